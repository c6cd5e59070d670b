//! Tracks the parts of a call that go on when its future is dropped: blocking components and sinks.

use std::cell::Cell;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::SegmentCall;
use crate::core::{Run, TaskTracker};
use crate::{Context, Error};

tokio::task_local! {
    /// Passes a run's detached work to [`start`], through any adapters that a [`SegmentCall`] is wrapped in.
    static STARTED: Cell<Option<DetachedWork>>;
}

/// A handle on the work of one call that can outlast the call's future.
#[derive(Clone)]
pub struct DetachedWork {
    tracker: Arc<TaskTracker>,
    /// Whether the only such work is one async sink, which can be cancelled without leaving the run half written.
    is_one_async_sink: bool,
}

/// Starts a call. The handle is `None` if dropping the future ends all of the call's work.
pub fn start<I, O>(
    call: &SegmentCall<I, O>,
    segment: &I,
    context: Context,
) -> (BoxFuture<'static, Result<Vec<O>, Error>>, Option<DetachedWork>) {
    STARTED.sync_scope(Cell::new(None), || {
        let future = call(segment, context);
        (future, STARTED.with(Cell::take))
    })
}

/// Hands the detached work of this run to the enclosing [`start`].
pub(super) fn register(run: &Run) {
    if let Some(tracker) = &run.output.tracker {
        let work =
            DetachedWork { tracker: tracker.clone(), is_one_async_sink: run.plan().detaches_only_one_async_sink() };
        // Ticks and predicates are called without `start`, because they are never replayed.
        let _ = STARTED.try_with(|started| started.set(Some(work)));
    }
}

impl DetachedWork {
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
