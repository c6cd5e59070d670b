//! The error of every operation on a queue.

use super::limits;
use super::state::State;
use crate::core::{catch, truncate};
use crate::store::StoreError;

/// Why an operation on a queue failed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the fields")]
pub enum JobError {
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// A value or a name is over its [limit](crate::jobs::limits).
    #[error("{what} has {bytes} bytes, and the limit is {limit}")]
    TooLarge { what: &'static str, bytes: usize, limit: usize },
    /// A name or a setting makes no sense.
    #[error("{0}")]
    Invalid(String),
    /// A value has no JSON form, or JSON is not of the type that was asked for.
    #[error("{what} {problem}")]
    Json { what: &'static str, problem: String },
    /// There is no such job, or it was removed.
    #[error("there is no job {0}")]
    NotFound(u64),
    /// The store has no schedule with this name.
    #[error("there is no schedule {0:?}")]
    ScheduleNotFound(String),
    /// No job of that type has that idempotency key.
    #[error("there is no job of type `{job_type}` with the key `{key}`")]
    KeyNotFound { job_type: String, key: String },
    /// The job has received [`limits::SIGNALS`](crate::jobs::limits::SIGNALS) different signals.
    #[error("job {0} has received {limit} different signals, which is the limit", limit = limits::SIGNALS)]
    TooManySignals(u64),
    /// The job's state does not allow the operation.
    #[error("job {id} is {state}")]
    WrongState { id: u64, state: State },
    /// The job has changed since the time that a [condition](crate::jobs::ConditionalChange::and_updated_at) names.
    #[error("job {0} has changed in the meantime")]
    Changed(u64),
    /// This attempt no longer owns the job, so its write changed nothing.
    #[error("this attempt no longer holds job {0}")]
    Stale(u64),
    /// The job whose result was awaited has failed.
    #[error("job {id} failed: {error}")]
    Failed { id: u64, error: String },
    /// A subscriber fell behind the event log. It goes on with the oldest event that is left.
    #[error("the subscriber fell behind, and missed up to {missed} events")]
    Lagged { missed: u64 },
    /// [`save_all`](crate::jobs::Queue::save_all) failed after it had saved its first jobs.
    #[error("only the first {} jobs were saved: {cause}", .saved.len())]
    PartlySaved { saved: Vec<u64>, cause: Box<JobError> },
    /// A workflow cannot read a job type, because another workflow or workers take its jobs.
    #[error(
        "the jobs of type `{job_type}` are taken by {}; a type has one workflow that reads it, or workers",
        .workflow.as_ref().map_or("workers".to_owned(), |name| format!("a run of the workflow `{name}`"))
    )]
    Taken { job_type: String, workflow: Option<String> },
    /// Too many writes are waiting for the store.
    #[error("too many writes are waiting for the store")]
    Backlog,
    /// There is no tokio runtime, or the one that opened the queue has stopped.
    #[error("the queue's tokio runtime is not running")]
    NoRuntime,
    /// A worker could not record its last jobs. They run again when their leases end.
    #[error("the worker stopped before the store had recorded its last jobs; they run again when their leases end")]
    Unrecorded,
    /// A worker's pipeline did not close cleanly.
    #[error("{0}")]
    Close(String),
}

/// Returns the text of a handler's error, cut to the length of a log line.
pub(crate) fn error_text(error: &crate::Error) -> String {
    // The error's `Display` is the user's code, and may panic.
    let message = catch(|| Ok(error.to_string())).unwrap_or_else(|panic| panic.to_string());
    truncate(&message, limits::LINE_BYTES)
}
