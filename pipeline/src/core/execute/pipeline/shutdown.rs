//! Closes a pipeline: waits for its work, calls its on-close handlers, and reports what failed.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::Notify;

use super::in_flight::{SharedPipeline, Unfinished};
use crate::core::base::lock;
use crate::core::execute::plan::Plan;
use crate::core::lineage::ComponentTag;
use crate::core::results::{Error, catch_async};

/// Why [`close`](crate::Pipeline::close) did not go cleanly.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum CloseError {
    /// Work was still going on when the timeout ran out. It has not been cancelled.
    #[error("closing timed out after {after:?}; unfinished: {unfinished}{}", failure_lines(.sinks, &[]))]
    TimedOut {
        /// The timeout.
        after: Duration,
        /// What had not ended.
        unfinished: Unfinished,
        /// The sinks that have failed so far.
        sinks: Vec<FailedSink>,
    },
    /// All work has ended, and some of it failed.
    #[error("the pipeline closed with failures:{}", failure_lines(.sinks, .handlers))]
    Failed {
        /// The sinks that failed with no caller to tell.
        sinks: Vec<FailedSink>,
        /// The errors of on-close handlers.
        handlers: Vec<Error>,
    },
}

/// The unhandled background failures of one sink.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct FailedSink {
    /// The name of the sink's pipeline, which may be a nested one.
    pub pipeline: String,
    /// The sink's id.
    pub id: String,
    /// How many of the sink's calls failed. Each failure was logged.
    pub failures: u64,
    /// The error of the first call that failed.
    pub first: Error,
}

/// The state of a pipeline's closing.
pub(crate) struct Shutdown {
    has_begun: AtomicBool,
    /// Wakes `close` whenever a piece of work ends.
    progress: Notify,
    timeout: Duration,
    /// Holds one entry for each sink, however often the sink fails.
    failed_sinks: Mutex<Vec<FailedSink>>,
    handlers: tokio::sync::Mutex<CloseHandlers>,
}

/// The on-close handlers that have not ended, and the errors of those that have.
struct CloseHandlers {
    /// A handler stays here until it has ended, so a `close` that gave up leaves it for the next.
    waiting: VecDeque<BoxFuture<'static, Result<(), Error>>>,
    errors: Vec<Error>,
}

impl SharedPipeline {
    /// Closes the pipeline. The future is boxed, because closing a pipeline also closes those inside it.
    pub fn close(&self) -> BoxFuture<'_, Result<(), CloseError>> {
        Box::pin(self.plan.shutdown.close(self))
    }
}

impl Shutdown {
    pub fn new(timeout: Duration, handlers: Vec<BoxFuture<'static, Result<(), Error>>>) -> Self {
        let handlers = CloseHandlers { waiting: handlers.into(), errors: Vec::new() }.into();
        Self { has_begun: false.into(), progress: Notify::new(), timeout, failed_sinks: Mutex::default(), handlers }
    }

    #[inline]
    pub fn has_begun(&self) -> bool {
        self.has_begun.load(SeqCst)
    }

    /// Tells a waiting `close` that a piece of work has ended.
    #[inline]
    pub fn notify_progress(&self) {
        if self.has_begun() {
            self.progress.notify_waiters();
        }
    }

    /// Keeps a background sink's failure for `close` to report.
    pub fn record_failure(&self, sink: &ComponentTag, error: &Error) {
        let pipeline = sink.pipeline_tag().pipeline();
        let id = sink.id();
        let mut failed = lock(&self.failed_sinks);
        match failed.iter_mut().find(|known| known.pipeline == pipeline && known.id == id) {
            Some(known) => known.failures += 1,
            None => {
                failed.push(FailedSink { pipeline: pipeline.into(), id: id.into(), failures: 1, first: error.clone() })
            }
        }
    }

    /// Refuses new runs, closes the open batches, waits for the work in flight, closes the inner pipelines and calls the
    /// handlers, all within the timeout.
    pub async fn close(&self, shared: &SharedPipeline) -> Result<(), CloseError> {
        self.has_begun.store(true, SeqCst);
        shared.plan.flush_batches();
        let mut is_drained = false;
        let closing = tokio::time::timeout(self.timeout, async {
            self.drain(shared).await;
            is_drained = true;
            let mut errors = close_inner_pipelines(&shared.plan).await;
            errors.extend(self.call_handlers().await);
            errors
        });
        let closed = closing.await;
        let sinks = lock(&self.failed_sinks).clone();
        match closed {
            Ok(handlers) if sinks.is_empty() && handlers.is_empty() => Ok(()),
            Ok(handlers) => Err(CloseError::Failed { sinks, handlers }),
            Err(_) => {
                let unfinished = Unfinished { on_close: is_drained, ..shared.unfinished() };
                Err(CloseError::TimedOut { after: self.timeout, unfinished, sinks })
            }
        }
    }

    /// Waits until no work is in flight.
    async fn drain(&self, shared: &SharedPipeline) {
        loop {
            let progress = self.progress.notified();
            if shared.is_idle() {
                return;
            }
            progress.await;
        }
    }

    /// Calls each handler that has not ended yet, and returns the errors of all handlers so far.
    async fn call_handlers(&self) -> Vec<Error> {
        let mut handlers = self.handlers.lock().await;
        while let Some(handler) = handlers.waiting.front_mut() {
            let result = catch_async(handler).await;
            handlers.waiting.pop_front();
            handlers.errors.extend(result.err());
        }
        handlers.errors.clone()
    }
}

/// Releases the nested and recovery pipelines, and returns the errors of those that this closed.
async fn close_inner_pipelines(plan: &Plan) -> Vec<Error> {
    let mut errors = Vec::new();
    for inner in &plan.inner_pipelines {
        match inner.close().await {
            Ok(()) => {}
            // The failures of their sinks were already recorded in this pipeline as they happened.
            Err(CloseError::Failed { handlers, .. }) => errors.extend(handlers),
            Err(timed_out) => errors.push(timed_out.into()),
        }
    }
    errors
}

/// Formats each failure on a line of its own.
fn failure_lines(sinks: &[FailedSink], handlers: &[Error]) -> String {
    let sinks = sinks.iter().map(|FailedSink { pipeline, id, failures, first }| {
        format!("\n  sink `{id}` of `{pipeline}` failed {failures} time(s), first with: {first}")
    });
    sinks.chain(handlers.iter().map(|error| format!("\n  an on-close handler failed: {error}"))).collect()
}

/// Like `Display`, because `main` and `unwrap` print this.
impl fmt::Debug for CloseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
