//! What a worker does with a job. The worker knows only the trait [`Work`], which pipelines and closures implement.

mod closure;
mod pipeline;
mod pipeline_attempt;

use std::pin::pin;
use std::time::Duration;

pub(super) use closure::of_closure;
use futures_util::future::{self, BoxFuture, Either};
pub use pipeline::{Handler, Returning};
pub(in crate::jobs) use pipeline_attempt::PipelineAttempt;
use serde_json::value::RawValue;

use crate::Error;
use crate::jobs::{Job, JobError, Queue};

/// What came of one attempt.
pub(in crate::jobs) enum Handled {
    /// With its result, as JSON.
    Done(Option<Box<RawValue>>),
    Failed(Error),
    /// The job is no longer this attempt's.
    Cancelled,
    /// The handler takes no more jobs, and did not start this one.
    Refused,
}

pub(in crate::jobs) trait Work: Send + Sync {
    /// Checks the handler, once, before its worker starts.
    fn check(&self, _queue: &Queue) -> Result<(), JobError> {
        Ok(())
    }

    /// It ends only when all that it started has, so that the job keeps its slot and lease until then.
    fn handle<'a>(&'a self, data: &'a RawValue, job: &'a Job, ttl: Option<Duration>) -> BoxFuture<'a, Handled>;

    fn close(&self) -> BoxFuture<'_, Result<(), JobError>> {
        Box::pin(future::ok(()))
    }
}

/// The work is polled first, so that it gets to see the cancellation before it is dropped.
async fn unless_cancelled<T>(job: &Job, work: impl Future<Output = T>) -> Option<T> {
    match future::select(pin!(work), pin!(job.cancelled())).await {
        Either::Left((output, _)) => Some(output),
        Either::Right(_) => None,
    }
}

/// Running the job again would not make its result fit.
fn with_result(result: Result<Option<Box<RawValue>>, JobError>) -> Handled {
    result.map_or_else(|error| Handled::Failed(Error::permanent(error)), Handled::Done)
}

fn too_slow(ttl: Duration) -> Handled {
    Handled::Failed(format!("it ran past its ttl of {ttl:?}").into())
}
