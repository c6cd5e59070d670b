//! Decides which inputs are idle, so that the watermarks of windows do not wait for those.

use std::collections::BTreeSet;

use tokio::time::Instant;

use super::progress::InputProgress;
use crate::stream::model::WriterUpdate;
use crate::stream::runtime::context::InputInfo;

/// Remembers which inputs the windows have been told are idle.
pub struct IdleInputs {
    /// Each set of several inputs that lead to the same windows. No other input can hold up a watermark.
    sets: BTreeSet<Vec<usize>>,
    /// The inputs in those sets.
    members: BTreeSet<usize>,
    idle: BTreeSet<usize>,
}

impl IdleInputs {
    pub fn new(sets: BTreeSet<Vec<usize>>) -> Self {
        Self { members: sets.iter().flatten().copied().collect(), sets, idle: BTreeSet::new() }
    }

    /// Whether any window has several inputs, so that it matters which are idle.
    pub fn is_needed(&self) -> bool {
        !self.sets.is_empty()
    }

    /// Returns each input that has changed since the last call. Inputs that are active again come first, so that no
    /// watermark passes them.
    pub fn changes(
        &mut self,
        inputs: &[InputInfo],
        progress: &[InputProgress],
        now: Instant,
    ) -> Vec<(usize, WriterUpdate)> {
        let is_idle = |input: &usize| inputs[*input].activity.check_idle(now);
        // When one input ends a silence of them all, the others get their timeout again, as they may resume too.
        for set in &self.sets {
            let mut live = set.iter().filter(|&&input| !progress[input].is_drained);
            let were_all_idle = live.clone().all(|input| self.idle.contains(input));
            if were_all_idle && !live.all(is_idle) {
                for &input in set {
                    inputs[input].activity.restart_timeout(now);
                }
            }
        }
        let idle: BTreeSet<_> = self.members.iter().copied().filter(is_idle).collect();
        let mut changes: Vec<_> = self.idle.difference(&idle).map(|&input| (input, WriterUpdate::Active)).collect();
        changes.extend(idle.difference(&self.idle).map(|&input| (input, WriterUpdate::Idle)));
        self.idle = idle;
        changes
    }
}
