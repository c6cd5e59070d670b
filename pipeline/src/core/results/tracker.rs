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
    /// How many of the pending tasks end when their caller leaves.
    cancellable: usize,
    outcomes: Vec<SinkOutcome>,
    /// Whether the foreground sinks end when their caller leaves, instead of going on.
    sinks_end_with_caller: bool,
}

impl TaskTracker {
    /// Returns whether dropping the run would end all of its work that is under way.
    #[cfg(feature = "stream")]
    pub fn is_idle(&self) -> bool {
        let state = lock(&self.state);
        state.pending == state.cancellable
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

/// What becomes of a piece of work when its caller leaves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WorkKind {
    /// The work goes on, as a sink or a blocking call does.
    GoesOn,
    /// The work is cancelled soon after, as a batch is once all its members have left.
    Cancellable,
}

/// Keeps [`TaskTracker::settled`] waiting while it lives.
pub(crate) struct PendingTask {
    tracker: Arc<TaskTracker>,
    kind: WorkKind,
}

impl PendingTask {
    pub fn new(tracker: &Arc<TaskTracker>, kind: WorkKind) -> Self {
        let mut state = lock(&tracker.state);
        state.pending += 1;
        state.cancellable += usize::from(kind == WorkKind::Cancellable);
        Self { tracker: tracker.clone(), kind }
    }
}

impl Drop for PendingTask {
    fn drop(&mut self) {
        let mut state = lock(&self.tracker.state);
        state.pending -= 1;
        state.cancellable -= usize::from(self.kind == WorkKind::Cancellable);
        // Nobody can be waiting unless another handle on the tracker exists.
        if state.pending == 0 && Arc::strong_count(&self.tracker) > 1 {
            drop(state);
            self.tracker.idle.notify_waiters();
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
        let first = PendingTask::new(&tracker, WorkKind::GoesOn);
        let second = PendingTask::new(&tracker, WorkKind::GoesOn);
        let mut settled = Box::pin(tracker.settled());
        drop(first);
        assert!((&mut settled).now_or_never().is_none());
        drop(second);
        assert_eq!(settled.now_or_never().map(|outcomes| outcomes.len()), Some(0));
    }
}
