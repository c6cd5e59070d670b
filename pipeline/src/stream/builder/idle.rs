//! The setting that says when windows stop waiting for a quiet input.

use std::collections::BTreeSet;
use std::time::Duration;

use super::task::Task;
use crate::Mistake;
use crate::core::lock;
use crate::stream::graph::{Graph, Role};
use crate::stream::model::{Key, Segment};

impl<I: Segment, O: Segment, K: Key> Task<I, O, K> {
    /// For a live input, how long it has to be quiet before windows stop waiting for it. Only time counts in which its
    /// source is reachable and fully read. The default is 3 seconds, and with `Duration::MAX` windows always wait.
    ///
    /// For a Redis stream, the same time applies to each workflow that writes to it.
    pub fn idle_timeout(self, timeout: Duration) -> Self {
        let mut mistake = None;
        let task = self.change(|outline, _| {
            outline.idle_timeout = timeout;
            if outline.role != Role::Input || timeout.is_zero() {
                let problem = format!("task `{}`: an idle timeout is for an input, and must be positive", outline.name);
                mistake = Some(Mistake::in_workflow(outline.location, problem));
            }
        });
        lock(&task.graph).mistakes.extend(mistake);
        task
    }
}

impl Graph {
    /// Finds the sets of several inputs that lead to one task's windows. `reach` has the tasks that each input leads to.
    pub(crate) fn inputs_that_share_windows(&self, reach: &[Vec<bool>]) -> BTreeSet<Vec<usize>> {
        let windowed = (0..self.tasks.len()).filter(|&task| !self.tasks[task].windows.is_empty());
        let sets = windowed.map(|task| Vec::from_iter((0..reach.len()).filter(|&input| reach[input][task])));
        sets.filter(|inputs| inputs.len() > 1).collect()
    }
}
