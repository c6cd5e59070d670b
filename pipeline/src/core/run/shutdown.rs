use std::collections::VecDeque;
use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::Notify;

use super::Plan;
use super::gate::Gate;
use crate::core::error::catch_async;
use crate::core::{listed, lock};
use crate::{ComponentTag, Error};

/// Why [`close`](crate::Pipeline::close) did not go cleanly.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum CloseError {
    /// Work was still going on when the timeout ran out. It has not been cancelled.
    #[error("closing timed out after {after:?}; unfinished: {unfinished}{}", lines(.sinks, &[]))]
    TimedOut {
        /// The timeout.
        after: Duration,
        /// What had not ended.
        unfinished: Unfinished,
        /// The sinks that have failed so far.
        sinks: Vec<FailedSink>,
    },
    /// All work has ended, and some of it failed.
    #[error("the pipeline closed with failures:{}", lines(.sinks, .handlers))]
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
    /// How many of its calls failed. Each was logged.
    pub failures: u64,
    /// The error of the first.
    pub first: Error,
}

/// The work that `close` gave up waiting for.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unfinished {
    /// Runs whose callers are still waiting.
    pub runs: usize,
    /// The id of each sink, blocking step or nested pipeline that has calls outstanding, and their number.
    pub calls: Vec<(String, usize)>,
    /// Whether an on-close handler was running.
    pub on_close: bool,
}

pub(crate) struct Shutdown {
    has_begun: AtomicBool,
    progress: Notify,
    timeout: Duration,
    /// One entry for each sink, however often it fails.
    failed_sinks: Mutex<Vec<FailedSink>>,
    handlers: tokio::sync::Mutex<Handlers>,
}

struct Handlers {
    /// A handler stays here until it has ended, so a `close` that gave up leaves it for the next.
    waiting: VecDeque<BoxFuture<'static, Result<(), Error>>>,
    errors: Vec<Error>,
}

impl Shutdown {
    pub fn new(timeout: Duration, handlers: Vec<BoxFuture<'static, Result<(), Error>>>) -> Self {
        let handlers = Handlers { waiting: handlers.into(), errors: Vec::new() }.into();
        Self { has_begun: false.into(), progress: Notify::new(), timeout, failed_sinks: Mutex::default(), handlers }
    }

    #[inline]
    pub fn has_begun(&self) -> bool {
        self.has_begun.load(SeqCst)
    }

    #[inline]
    pub fn note_progress(&self) {
        if self.has_begun() {
            self.progress.notify_waiters();
        }
    }

    pub fn note_failure(&self, sink: &ComponentTag, error: &Error) {
        let (pipeline, id) = (sink.pipeline_tag().pipeline(), sink.id());
        let mut failed = lock(&self.failed_sinks);
        match failed.iter_mut().find(|known| known.pipeline == pipeline && known.id == id) {
            Some(known) => known.failures += 1,
            None => {
                failed.push(FailedSink { pipeline: pipeline.into(), id: id.into(), failures: 1, first: error.clone() })
            }
        }
    }

    pub async fn close(&self, gate: &Gate) -> Result<(), CloseError> {
        self.has_begun.store(true, SeqCst);
        let mut is_drained = false;
        let closing = tokio::time::timeout(self.timeout, async {
            self.drain(gate).await;
            is_drained = true;
            let mut errors = close_inner_pipelines(&gate.plan).await;
            errors.extend(self.call_handlers().await);
            errors
        });
        let handlers = closing.await;
        let sinks = lock(&self.failed_sinks).clone();
        match handlers {
            Ok(handlers) if sinks.is_empty() && handlers.is_empty() => Ok(()),
            Ok(handlers) => Err(CloseError::Failed { sinks, handlers }),
            Err(_) => {
                let unfinished = Unfinished { on_close: is_drained, ..gate.unfinished() };
                Err(CloseError::TimedOut { after: self.timeout, unfinished, sinks })
            }
        }
    }

    async fn drain(&self, gate: &Gate) {
        loop {
            let progress = self.progress.notified();
            if gate.is_idle() {
                return;
            }
            progress.await;
        }
    }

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

async fn close_inner_pipelines(plan: &Plan) -> Vec<Error> {
    let mut errors = Vec::new();
    for inner in &plan.inner_pipelines {
        match inner.close().await {
            Ok(()) => {}
            // Their sinks' failures were noted here as they happened.
            Err(CloseError::Failed { handlers, .. }) => errors.extend(handlers),
            Err(timed_out) => errors.push(timed_out.into()),
        }
    }
    errors
}

fn lines(sinks: &[FailedSink], handlers: &[Error]) -> String {
    let sinks = sinks.iter().map(|FailedSink { pipeline, id, failures, first }| {
        format!("\n  sink `{id}` of `{pipeline}` failed {failures} time(s), first with: {first}")
    });
    sinks.chain(handlers.iter().map(|error| format!("\n  an on-close handler failed: {error}"))).collect()
}

impl fmt::Display for Unfinished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs = (self.runs > 0).then(|| format!("{} run(s)", self.runs));
        let calls = self.calls.iter().map(|(id, count)| format!("{count} call(s) of `{id}`"));
        let handler = self.on_close.then(|| "an on-close handler".to_owned());
        f.write_str(&listed(runs.into_iter().chain(calls).chain(handler)))
    }
}

/// Like `Display`, because `main` and `unwrap` print this.
impl fmt::Debug for CloseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
