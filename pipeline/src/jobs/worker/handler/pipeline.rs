//! A pipeline as a job handler.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::entries::read_entries;
use super::interface::{DynHandler, HandlerOutcome, outcome_of_result};
use super::pipeline_attempt::PipelineAttempt;
use super::resumable_attempt::ResumableAttempt;
use super::undo_counts::UndoCounts;
use crate::core::{Frame, Ownership, PipelineOwner};
use crate::jobs::client::{Job, Queue, warn_of_stranded_calls_of_handler};
use crate::jobs::model::{JobError, decode, encode_result};
use crate::jobs::resumable::{Journal, check_waits};
use crate::{CloseError, Context, Description, Error, Output, Pipeline, Type, Untyped};

/// What [`Queue::process`] takes: a [`Pipeline`] whose input is `Deserialize`. If the pipeline is
/// [`returning`](crate::Builder::returning) a result, that must be `Serialize`, and becomes the job's result.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot handle jobs",
    note = "expected a built `Pipeline` whose input implements `serde::Deserialize`, and whose result implements `serde::Serialize`",
    note = "for a closure, use `process_fn`"
)]
pub trait Handler {
    #[doc(hidden)]
    fn into_erased(self, job_type: &str) -> ErasedHandler;
}

/// Wraps the private trait object, so that the public trait [`Handler`] can return it.
pub struct ErasedHandler(pub(crate) Arc<dyn DynHandler>);

impl<I: DeserializeOwned + Any + Send + Sync> Handler for Pipeline<I, Untyped> {
    fn into_erased(self, job_type: &str) -> ErasedHandler {
        self.returning::<()>().into_erased(job_type)
    }
}

impl<I: DeserializeOwned + Any + Send + Sync, R: Serialize + Any> Handler for Pipeline<I, R> {
    fn into_erased(self, job_type: &str) -> ErasedHandler {
        ErasedHandler(Arc::new(PipelineHandler {
            ownership: self.clone().into_owned().erased().claim(),
            pipeline: self.into_owned(),
            job_type: job_type.into(),
            result_type: Type::of::<R>(),
            outcome_of: outcome_of::<R>,
        }))
    }
}

/// Returns the outcome of an attempt whose run has succeeded, with the run's newest `R` as its result.
fn outcome_of<R: Serialize + Any>(output: &Output) -> HandlerOutcome {
    match output.results().current::<R>() {
        Some(result) => outcome_of_result(encode_result(result).map(Some)),
        None if Type::of::<R>() == Type::of::<()>() => HandlerOutcome::Done(None),
        None => match output.check_no_result_promised(Type::of::<R>()) {
            Ok(()) => HandlerOutcome::Done(None),
            Err(error) => HandlerOutcome::Failed(error),
        },
    }
}

/// Decodes a job's data as the pipeline's input, and runs the pipeline.
struct PipelineHandler<I> {
    pipeline: PipelineOwner<I>,
    /// Closes the pipeline with its worker, unless the user has kept a clone.
    ownership: Ownership,
    job_type: Arc<str>,
    result_type: Type,
    outcome_of: fn(&Output) -> HandlerOutcome,
}

impl<I: DeserializeOwned + Any + Send + Sync> DynHandler for PipelineHandler<I> {
    fn check(&self, queue: &Queue) -> Result<(), JobError> {
        let plan = self.pipeline.plan();
        plan.check_can_make(self.result_type).map_err(JobError::Invalid)?;
        check_waits(plan)?;
        warn_of_stranded_calls_of_handler(queue, plan);
        Ok(())
    }

    fn stop_waiting(&self) {
        self.pipeline.plan().flush_batches();
    }

    fn can_undo(&self) -> bool {
        self.is_resumable() || self.pipeline.plan().leaves_work_to_undo()
    }

    fn is_resumable(&self) -> bool {
        self.pipeline.plan().resumability.is_resumable
    }

    fn describe_resumable(&self) -> Option<Description> {
        self.is_resumable().then(|| Description::of(self.pipeline.plan()))
    }

    fn handle<'a>(&'a self, data: &'a RawValue, job: &'a Job, ttl: Option<Duration>) -> BoxFuture<'a, HandlerOutcome> {
        Box::pin(async move { self.run(data, job, ttl).await.unwrap_or_else(|not_started| not_started) })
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

impl<I: DeserializeOwned + Any + Send + Sync> PipelineHandler<I> {
    /// Runs one attempt. The error is the outcome of an attempt whose run could not start.
    async fn run(&self, data: &RawValue, job: &Job, ttl: Option<Duration>) -> Result<HandlerOutcome, HandlerOutcome> {
        let input =
            decode("the job's data", data.get()).map_err(|error| match job.claim().run_flags.has_checkpoints {
                true => HandlerOutcome::Stuck(error.to_string()),
                false => HandlerOutcome::Failed(Error::permanent(error)),
            })?;
        let entries = if self.can_undo() { read_entries(job).await? } else { Vec::new() };
        let undo_counts = UndoCounts::of(&entries).map_err(|error| HandlerOutcome::Failed(error.into()))?;
        let attempt = PipelineAttempt::start(&self.job_type, job, ttl, undo_counts);
        if !self.is_resumable() {
            return Ok(attempt.run(&self.pipeline, input, Context::new(), Frame::enter_job, self.outcome_of).await);
        }
        let journal = Journal::load(job, self.pipeline.plan(), entries).map_err(HandlerOutcome::Stuck)?;
        let Self { result_type, outcome_of, .. } = *self;
        let attempt = ResumableAttempt { job: job.clone(), attempt, journal, result_type, outcome_of };
        Ok(Box::pin(attempt.run(&self.pipeline, input)).await)
    }
}
