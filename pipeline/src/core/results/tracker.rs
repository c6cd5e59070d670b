//! Tracks the work of one run that has no caller waiting for it.

use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use super::error::Error;
use crate::core::base::lock;
use crate::core::lineage::ComponentTag;

/// How one background call ended, from [`Output::background`](crate::Output::background).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SinkOutcome {
    /// The tag of the sink's call.
    pub tag: ComponentTag,
    /// The call's result, which is also `Ok` if a handler recovered.
    pub result: Result<(), Error>,
}

/// Counts a run's outstanding sinks and blocking calls, and collects the outcomes of its background sinks.
#[derive(Default)]
pub(crate) struct TaskTracker {
    state: Mutex<TrackerState>,
    idle: Notify,
}

/// The part of a [`TaskTracker`] that is behind its lock.
#[derive(Default)]
struct TrackerState {
    pending: usize,
    outcomes: Vec<SinkOutcome>,
    /// Whether the foreground sinks end when their caller leaves, instead of going on.
    sinks_end_with_caller: bool,
}

impl TaskTracker {
    /// Returns whether no sink or blocking call of the run is under way.
    #[cfg(feature = "stream")]
    pub fn is_idle(&self) -> bool {
        lock(&self.state).pending == 0
    }

    /// Makes the foreground sinks end when the run's future is dropped.
    #[cfg(feature = "stream")]
    pub fn cancel_sinks_with_caller(&self) {
        lock(&self.state).sinks_end_with_caller = true;
    }

    pub(crate) fn sinks_end_with_caller(&self) -> bool {
        lock(&self.state).sinks_end_with_caller
    }

    /// Keeps the outcome of a background call for [`Self::settled`].
    pub fn record(&self, outcome: SinkOutcome) {
        lock(&self.state).outcomes.push(outcome);
    }

    /// Waits until no work is pending, and returns the outcomes so far.
    pub async fn settled(&self) -> Vec<SinkOutcome> {
        loop {
            let idle = self.idle.notified();
            if let TrackerState { pending: 0, outcomes, .. } = &*lock(&self.state) {
                return outcomes.clone();
            }
            idle.await;
        }
    }
}

/// Keeps [`TaskTracker::settled`] waiting while it lives.
pub(crate) struct PendingTask(Arc<TaskTracker>);

impl PendingTask {
    pub fn new(tracker: &Arc<TaskTracker>) -> Self {
        lock(&tracker.state).pending += 1;
        Self(tracker.clone())
    }
}

impl Drop for PendingTask {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        state.pending -= 1;
        if state.pending == 0 {
            drop(state);
            self.0.idle.notify_waiters();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_tracker_settles_when_its_last_task_is_dropped() {
        let tracker = Arc::new(TaskTracker::default());
        let first = PendingTask::new(&tracker);
        let second = PendingTask::new(&tracker);
        let mut settled = Box::pin(tracker.settled());
        drop(first);
        assert!((&mut settled).now_or_never().is_none());
        drop(second);
        assert_eq!(settled.now_or_never().map(|outcomes| outcomes.len()), Some(0));
    }
}
