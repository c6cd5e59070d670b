//! The trait through which a worker calls any handler, and the parts that its implementations share.

use std::time::Duration;

use futures_util::future::{self, BoxFuture};
use serde_json::value::RawValue;

use crate::jobs::client::{Job, Queue};
use crate::jobs::model::JobError;
use crate::jobs::store::{RunUpdate, Suspension};
use crate::{Description, Error};

/// What came of one attempt.
pub(crate) enum HandlerOutcome {
    /// The handler succeeded, with this result as JSON.
    Done(Option<Box<RawValue>>),
    /// The handler returned this error, which may be a [`Snooze`](crate::jobs::Snooze).
    Failed(Error),
    /// The job is no longer this attempt's.
    Cancelled,
    /// The handler takes no more jobs, and did not start this one.
    Refused,
    /// The job's resumable run waits.
    Suspended(Box<Suspension>),
    /// The job's checkpoints do not fit the handler, for this reason.
    Stuck(String),
    /// Any other outcome of a resumable run, and the checkpoints that are saved together with it.
    WithCheckpoints(Box<HandlerOutcome>, Box<RunUpdate>),
}

/// A job handler whose types are erased.
pub(crate) trait DynHandler: Send + Sync {
    /// Checks the handler, once, before its worker starts.
    fn check(&self, _queue: &Queue) -> Result<(), JobError> {
        Ok(())
    }

    /// Runs one attempt. The future ends only when all that it started has, so that the job keeps its slot and lease
    /// until then.
    fn handle<'a>(&'a self, data: &'a RawValue, job: &'a Job, ttl: Option<Duration>) -> BoxFuture<'a, HandlerOutcome>;

    /// Tells the handler that no more jobs will come, so that those which now wait for a batch to fill need not.
    fn stop_waiting(&self) {}

    /// Returns whether a cancelled attempt may need a moment to undo its steps, or to record them.
    fn can_undo(&self) -> bool {
        false
    }

    /// Returns whether the handler is a resumable pipeline.
    fn is_resumable(&self) -> bool {
        false
    }

    /// Describes the handler, if it is a resumable pipeline.
    fn describe_resumable(&self) -> Option<Description> {
        None
    }

    /// Releases what the handler owns, after its worker has stopped.
    fn close(&self) -> BoxFuture<'_, Result<(), JobError>> {
        Box::pin(future::ok(()))
    }
}

/// Runs `work`, or returns `None` if the attempt is cancelled first. The work is polled first, so that it gets to see
/// the cancellation before it is dropped.
pub(super) async fn unless_cancelled<T>(job: &Job, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        output = work => Some(output),
        () = job.cancelled() => None,
    }
}

/// Returns the outcome for a handler's encoded result. An error is permanent, because running the job again would not
/// make its result fit.
pub(super) fn outcome_of_result(result: Result<Option<Box<RawValue>>, JobError>) -> HandlerOutcome {
    match result {
        Ok(result) => HandlerOutcome::Done(result),
        Err(error) => HandlerOutcome::Failed(Error::permanent(error)),
    }
}

/// Returns the outcome of an attempt that took too long.
pub(super) fn ttl_exceeded(ttl: Duration) -> HandlerOutcome {
    HandlerOutcome::Failed(format!("it ran past its ttl of {ttl:?}").into())
}
