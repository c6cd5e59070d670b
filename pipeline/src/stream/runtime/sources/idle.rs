//! Decides which inputs are idle, so that the watermarks of windows do not wait for those.

use std::collections::BTreeSet;

use tokio::time::Instant;

use super::progress::InputProgress;
use crate::stream::model::WriterUpdate;
use crate::stream::runtime::context::InputInfo;

/// Remembers which inputs the windows have been told are idle.
pub struct IdleInputs {
    /// For each task whose windows or interval join have more than one input, the indexes of those inputs. A watermark
    /// with only one input has no other to go on with, so it does not matter whether that input is idle.
    sets: BTreeSet<Vec<usize>>,
    /// The live inputs in those sets.
    members: BTreeSet<usize>,
    idle: BTreeSet<usize>,
}

impl IdleInputs {
    /// Creates the tracker of these sets. A stored input is never idle.
    pub fn new(sets: BTreeSet<Vec<usize>>, is_stored: impl Fn(usize) -> bool) -> Self {
        let members = sets.iter().flatten().copied().filter(|&input| !is_stored(input)).collect();
        Self { members, sets, idle: BTreeSet::new() }
    }

    /// Whether a live input shares a watermark with another input, so that it matters whether it is idle.
    pub fn is_needed(&self) -> bool {
        !self.members.is_empty()
    }

    pub fn has_idle(&self) -> bool {
        !self.idle.is_empty()
    }

    /// Returns the index of each input that has become idle or active since the last call, with the update to send to
    /// its windows. The active ones come first. Otherwise a window could stop waiting for one input, and move its
    /// watermark on, before it learns that another input has segments again.
    pub fn changes(
        &mut self,
        inputs: &[InputInfo],
        progress: &[InputProgress],
        now: Instant,
    ) -> Vec<(usize, WriterUpdate)> {
        let is_idle = |input: &usize| inputs[*input].activity.check_idle(now);
        // Suppose that all inputs of a window were idle, as in a pause of the whole source, and one now has segments
        // again. The others are probably about to resume too. Their idle timeouts restart, so that the first input does
        // not move the watermark on alone and make their segments late.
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
