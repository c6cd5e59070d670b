//! Tracks the parts of a call that go on when its future is dropped: blocking components and sinks.

use std::sync::Arc;

use crate::core::{Run, TaskTracker};

/// A handle on the work of one call that can outlast the call's future.
#[derive(Clone)]
pub struct DetachedWork {
    tracker: Arc<TaskTracker>,
    /// Whether the only such work is one async sink, which can be cancelled without leaving the run half written.
    is_one_async_sink: bool,
}

impl DetachedWork {
    /// Returns the handle for a run, or `None` if dropping the run's future ends all of its work.
    pub(super) fn of(run: &Run) -> Option<Self> {
        let tracker = run.output.tracker.clone()?;
        Some(Self { tracker, is_one_async_sink: run.plan().detaches_only_one_async_sink() })
    }

    /// Whether [`Self::cancel_sink`] and dropping the call's future would stop all that is running now.
    pub fn can_be_cancelled(&self) -> bool {
        self.is_one_async_sink || self.tracker.is_idle()
    }

    /// Makes a running sink end when the call's future is dropped.
    pub fn cancel_sink(&self) {
        self.tracker.cancel_sinks_with_caller();
    }

    /// Waits until none of the work is running.
    pub async fn finished(&self) {
        self.tracker.settled().await;
    }
}
