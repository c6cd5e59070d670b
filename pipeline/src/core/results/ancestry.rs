use std::collections::HashSet;
use std::sync::Arc;
use std::{iter, ptr};

use super::{Frame, SharedFrame, View};

/// The runs that a run inherits from, newest first. Later runs share the tail.
#[derive(Clone, Default)]
pub(crate) struct Ancestry(Option<Arc<Ancestor>>);

pub(crate) struct Ancestor {
    pub frame: SharedFrame,
    pub view: View,
    depth: usize,
    older: Ancestry,
}

impl Ancestry {
    pub fn with_newest(self, frame: SharedFrame, view: View) -> Self {
        Self(Some(Arc::new(Ancestor { frame, view, depth: self.depth() + 1, older: self })))
    }

    /// These runs, and then at most `depth` of the newest in `newer`.
    pub fn followed_by(self, newer: Self, depth: usize) -> Self {
        if self.0.is_none() && newer.depth() <= depth {
            return newer;
        }
        // Two parents can share ancestors, whose results must still count once.
        let mut seen = HashSet::new();
        let runs = newer.iter().take(depth).chain(self.iter());
        let runs = Vec::from_iter(runs.filter(|run| seen.insert(ptr::from_ref::<Frame>(&run.frame))));
        runs.into_iter().rfold(Self::default(), |older, run| older.with_newest(run.frame.clone(), run.view))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Ancestor> {
        iter::successors(self.0.as_deref(), |ancestor| ancestor.older.0.as_deref())
    }

    fn depth(&self) -> usize {
        self.0.as_ref().map_or(0, |newest| newest.depth)
    }
}

/// Unlinks in a loop, since recursion would overflow the stack on a long line of runs.
impl Drop for Ancestor {
    fn drop(&mut self) {
        let mut next = self.older.0.take();
        while let Some(mut ancestor) = next.and_then(Arc::into_inner) {
            next = ancestor.older.0.take();
        }
    }
}
