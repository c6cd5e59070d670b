//! The list of earlier runs whose results a run inherits.

use std::collections::HashSet;
use std::sync::Arc;
use std::{iter, ptr};

use super::search::ResultView;
use super::storage::{Frame, SharedFrame};

/// The runs that a run inherits from, newest first. Later runs share the tail.
#[derive(Clone, Default)]
pub(crate) struct Ancestry(Option<Arc<Ancestor>>);

/// One inherited run, with the part of its frame that can be seen.
pub(crate) struct Ancestor {
    pub frame: SharedFrame,
    pub view: ResultView,
    /// The length of the list from this run on.
    depth: usize,
    older: Ancestry,
}

impl Ancestry {
    /// The ancestry of a run that inherits nothing.
    pub const NONE: Self = Self(None);

    /// Puts a run at the front of the list.
    pub fn with_newest(self, frame: SharedFrame, view: ResultView) -> Self {
        Self(Some(Arc::new(Ancestor { frame, view, depth: self.depth() + 1, older: self })))
    }

    /// Puts the `depth` newest runs of `newer` in front of these runs.
    pub fn followed_by(self, newer: Self, depth: usize) -> Self {
        if self.0.is_none() && newer.depth() <= depth {
            return newer;
        }
        // Two parents can share ancestors, whose results must still count once.
        let mut seen = HashSet::new();
        let runs = newer.iter().take(depth).chain(self.iter());
        let runs: Vec<_> = runs.filter(|run| seen.insert(ptr::from_ref::<Frame>(&run.frame))).collect();
        let mut merged = Self::default();
        for run in runs.into_iter().rev() {
            merged = merged.with_newest(run.frame.clone(), run.view);
        }
        merged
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
