//! Pipelines and closures as what a worker does with a job.

use std::any::Any;
use std::marker::PhantomData;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{self, BoxFuture, Either};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::time::Instant;

use crate::core::results::Frame;
use crate::core::run::{Owned, Ownership};
use crate::jobs::definition::{decode, encode};
use crate::jobs::job::CONTEXT_KEY;
use crate::jobs::{Job, JobError};
use crate::{CloseError, Context, Error, Fault, Output, Pipeline};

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
    /// It ends only when all that it started has, so that the job keeps its slot and lease until then.
    fn handle<'a>(&'a self, data: &'a RawValue, job: &'a Job, ttl: Option<Duration>) -> BoxFuture<'a, Handled>;

    fn close(&self) -> BoxFuture<'_, Result<(), JobError>> {
        Box::pin(future::ok(()))
    }
}

/// What [`Queue::process`](crate::jobs::Queue::process) takes: a [`Pipeline`] whose input is `Deserialize`, or one that is
/// [`returning`](Pipeline::returning) a result.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot handle jobs",
    note = "expected a built `Pipeline` whose input implements `serde::Deserialize`; for a closure, use `process_fn`"
)]
pub trait Handler {
    #[doc(hidden)]
    fn into_work(self) -> Erased;
}

pub struct Erased(pub(super) Arc<dyn Work>);

/// A pipeline that gives its jobs a result.
pub struct Returning<I> {
    pipeline: Owned<I>,
    ownership: Ownership,
    result: ResultOf,
}

type ResultOf = fn(&Output) -> Result<Option<Box<RawValue>>, JobError>;

impl<I> Returning<I> {
    fn new(pipeline: Pipeline<I>, result: ResultOf) -> Self {
        Self { ownership: pipeline.clone().into_owned().inner().claim(), pipeline: pipeline.into_owned(), result }
    }
}

impl<I> Pipeline<I> {
    /// As a job handler, makes the run's newest `R` the job's result. To keep the pipeline, call it on a clone.
    pub fn returning<R: Any + Serialize>(self) -> Returning<I> {
        let result = |output: &Output| {
            output.results().current::<R>().map(|result| encode("the job's result", result)).transpose()
        };
        Returning::new(self, result)
    }
}

impl<I: DeserializeOwned + Any + Send + Sync> Handler for Pipeline<I> {
    fn into_work(self) -> Erased {
        Returning::new(self, |_| Ok(None)).into_work()
    }
}

impl<I: DeserializeOwned + Any + Send + Sync> Handler for Returning<I> {
    fn into_work(self) -> Erased {
        Erased(Arc::new(self))
    }
}

impl<I: DeserializeOwned + Any + Send + Sync> Work for Returning<I> {
    fn handle<'a>(&'a self, data: &'a RawValue, job: &'a Job, ttl: Option<Duration>) -> BoxFuture<'a, Handled> {
        Box::pin(async move {
            let input = match decode("the job's data", data.get()) {
                Ok(input) => input,
                Err(error) => return Handled::Failed(Error::permanent(error)),
            };
            match run_pipeline(&self.pipeline, input, Context::new(), |_| {}, job, ttl).await {
                Ok(output) => with_result((self.result)(&output)),
                Err(handled) => handled,
            }
        })
    }

    fn close(&self) -> BoxFuture<'_, Result<(), JobError>> {
        Box::pin(async {
            match self.ownership.close().await {
                // A sink's failure has been recorded as its job's.
                Err(CloseError::Failed { handlers, .. }) if handlers.is_empty() => Ok(()),
                closed => closed.map_err(|error| JobError::Close(error.to_string())),
            }
        })
    }
}

/// Runs the pipeline for a job, and waits for all that the run has started.
pub(in crate::jobs) async fn run_pipeline<I: Any + Send + Sync>(
    pipeline: &Owned<I>,
    input: I,
    context: Context,
    prepare: impl FnOnce(&Frame),
    job: &Job,
    ttl: Option<Duration>,
) -> Result<Output, Handled> {
    let mut context = context.with(CONTEXT_KEY, job.clone());
    context.deadline = ttl.map(|ttl| Instant::now() + ttl);
    let deadline = context.deadline;
    let run = pipeline.start(input, context);
    prepare(run.output.frame());
    let ledger = run.output.ledger.clone();
    let result = unless_cancelled(job, run.finish()).await;
    let is_late = deadline.is_some_and(|deadline| Instant::now() >= deadline);
    if is_late && matches!(result, Some(Err(_))) {
        job.cancel_attempt();
    }
    let outcomes = if let Some(ledger) = ledger { ledger.settled().await } else { Vec::new() };
    let failed_sink = outcomes.into_iter().find_map(|outcome| Some((outcome.result.err()?, outcome.tag)));
    match (result.ok_or(Handled::Cancelled)?, failed_sink, ttl) {
        (Ok(output), None, _) => Ok(output),
        (Ok(_), Some((error, tag)), _) => {
            Err(Handled::Failed(anyhow::Error::from(error).context(format!("sink `{}` failed", tag.id())).into()))
        }
        (Err(error), ..) if error.fault() == Some(&Fault::Closed) && error.component().is_none() => {
            Err(Handled::Refused)
        }
        (Err(error), _, Some(ttl)) if is_late && error.fault() == Some(&Fault::DeadlineExceeded) => Err(too_slow(ttl)),
        // That is marked permanent while its sinks run. They have ended now, so another attempt is safe.
        (Err(error), ..) if error.sinks_go_on() => Err(Handled::Failed(error.to_string().into())),
        (Err(error), ..) => Err(Handled::Failed(error.into())),
    }
}

pub(super) fn of_closure<D, R, F>(closure: impl Fn(D, Job) -> F + Send + Sync + 'static) -> Arc<dyn Work>
where
    D: DeserializeOwned + 'static,
    R: Serialize,
    F: Future<Output = Result<R, Error>> + Send + 'static,
{
    Arc::new(Closure(closure, PhantomData))
}

struct Closure<C, D>(C, PhantomData<fn(D)>);

impl<C, D, R, F> Work for Closure<C, D>
where
    C: Fn(D, Job) -> F + Send + Sync,
    D: DeserializeOwned,
    R: Serialize,
    F: Future<Output = Result<R, Error>> + Send,
{
    fn handle<'a>(&'a self, data: &'a RawValue, job: &'a Job, ttl: Option<Duration>) -> BoxFuture<'a, Handled> {
        Box::pin(async move {
            let handling = match decode("the job's data", data.get()) {
                Ok(data) => self.0(data, job.clone()),
                Err(error) => return Handled::Failed(Error::permanent(error)),
            };
            let handled = async {
                match unless_cancelled(job, handling).await {
                    Some(Ok(result)) => with_result(
                        encode("the job's result", &result).map(|json| (json.get() != "null").then_some(json)),
                    ),
                    Some(Err(error)) => Handled::Failed(error),
                    None => Handled::Cancelled,
                }
            };
            let Some(ttl) = ttl else { return handled.await };
            tokio::time::timeout(ttl, handled).await.unwrap_or_else(|_| {
                job.cancel_attempt();
                too_slow(ttl)
            })
        })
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
