//! Tells windows which inputs are idle, so that their watermarks do not wait for those.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::feed::Progress;
use super::{Halt, InputInfo, Shared};
use crate::stream::model::Writers;

const CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// What the windows have been told.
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

    /// Returns what has changed. Inputs that are active again come first, so that no watermark passes them.
    pub(super) fn changes(
        &mut self,
        inputs: &[InputInfo],
        progress: &[Progress],
        now: Instant,
    ) -> Vec<(usize, Writers)> {
        let is_idle = |input: &usize| inputs[*input].activity.check_idle(now);
        // When one input ends a silence of them all, the others get their timeout again, as they may resume too.
        for set in &self.sets {
            let mut live = set.iter().filter(|&&input| !progress[input].is_drained);
            if live.clone().all(|input| self.idle.contains(input)) && !live.all(is_idle) {
                set.iter().for_each(|&input| inputs[input].activity.restart_timeout(now));
            }
        }
        let idle = BTreeSet::from_iter(self.members.iter().copied().filter(is_idle));
        let mut changes = Vec::from_iter(self.idle.difference(&idle).map(|&input| (input, Writers::Active)));
        changes.extend(idle.difference(&self.idle).map(|&input| (input, Writers::Idle)));
        self.idle = idle;
        changes
    }
}

/// Looks for idle inputs until the run is stopped.
pub(super) async fn announce_idle_inputs(shared: Arc<Shared>) -> Result<(), Halt> {
    if shared.sequence.lock().await.idle.sets.is_empty() {
        return Ok(());
    }
    loop {
        sleep(CHECK_INTERVAL).await;
        let mut sequence = shared.sequence.lock().await;
        if shared.stopping.initialized() {
            return Ok(());
        }
        sequence.mark_idle_inputs(&shared.inputs).await;
    }
}
