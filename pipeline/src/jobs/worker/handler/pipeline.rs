//! A pipeline as a job handler.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::interface::{DynHandler, HandlerOutcome, outcome_of_result};
use super::pipeline_attempt::PipelineAttempt;
use crate::core::{Frame, Ownership, PipelineOwner, Plan, join_with_commas};
use crate::jobs::client::{Job, Queue, warn_of_stranded_calls_of_handler};
use crate::jobs::model::{JobError, decode, encode_result};
use crate::{CloseError, Context, Error, Output, Pipeline, Type};

/// What [`Queue::process`] takes: a [`Pipeline`] whose input is `Deserialize`, or one that is
/// [`returning`](Pipeline::returning) a result.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot handle jobs",
    note = "expected a built `Pipeline` whose input implements `serde::Deserialize`; for a closure, use `process_fn`"
)]
pub trait Handler {
    #[doc(hidden)]
    fn into_erased(self, job_type: &str) -> ErasedHandler;
}

/// Wraps the private trait object, so that the public trait [`Handler`] can return it.
pub struct ErasedHandler(pub(crate) Arc<dyn DynHandler>);

/// A pipeline that gives its jobs a result, from [`Pipeline::returning`].
pub struct Returning<I> {
    pipeline: PipelineOwner<I>,
    /// Closes the pipeline with its worker, unless the user has kept a clone.
    ownership: Ownership,
    result_type: Type,
    encode_result: fn(&Output) -> Result<Option<Box<RawValue>>, JobError>,
}

impl<I> Pipeline<I> {
    /// As a job handler, makes the run's newest `R` the job's result. To keep the pipeline, call it on a clone.
    ///
    /// [`Queue::process`] refuses the handler if no step makes an `R`.
    pub fn returning<R: Any + Serialize>(self) -> Returning<I> {
        Returning {
            ownership: self.clone().into_owned().erased().claim(),
            pipeline: self.into_owned(),
            result_type: Type::of::<R>(),
            encode_result: |output| output.results().current::<R>().map(|result| encode_result(result)).transpose(),
        }
    }
}

impl<I: DeserializeOwned + Any + Send + Sync> Handler for Pipeline<I> {
    fn into_erased(self, job_type: &str) -> ErasedHandler {
        self.returning::<()>().into_erased(job_type)
    }
}

impl<I: DeserializeOwned + Any + Send + Sync> Handler for Returning<I> {
    fn into_erased(self, job_type: &str) -> ErasedHandler {
        ErasedHandler(Arc::new(PipelineHandler { handler: self, job_type: job_type.into() }))
    }
}

/// Decodes a job's data as the pipeline's input, and runs the pipeline.
struct PipelineHandler<I> {
    handler: Returning<I>,
    job_type: Arc<str>,
}

impl<I: DeserializeOwned + Any + Send + Sync> DynHandler for PipelineHandler<I> {
    fn check(&self, queue: &Queue) -> Result<(), JobError> {
        let plan = self.handler.pipeline.plan();
        check_result_type(plan, self.handler.result_type)?;
        warn_of_stranded_calls_of_handler(queue, plan);
        Ok(())
    }

    fn handle<'a>(&'a self, data: &'a RawValue, job: &'a Job, ttl: Option<Duration>) -> BoxFuture<'a, HandlerOutcome> {
        Box::pin(async move {
            let input = match decode("the job's data", data.get()) {
                Ok(input) => input,
                Err(error) => return HandlerOutcome::Failed(Error::permanent(error)),
            };
            let attempt = PipelineAttempt::start(&self.job_type, job, ttl);
            match attempt.run(&self.handler.pipeline, input, Context::new(), Frame::enter_job).await {
                Ok(output) => outcome_of_result((self.handler.encode_result)(&output)),
                Err(outcome) => outcome,
            }
        })
    }

    fn close(&self) -> BoxFuture<'_, Result<(), JobError>> {
        Box::pin(async {
            match self.handler.ownership.close().await {
                // A sink's failure has been recorded as its job's.
                Err(CloseError::Failed { handlers, .. }) if handlers.is_empty() => Ok(()),
                closed => closed.map_err(|error| JobError::Close(error.to_string())),
            }
        })
    }
}

/// Refuses a type of result that no step makes, in the pipeline itself or in its nested and recovery pipelines.
fn check_result_type(plan: &Plan, wanted: Type) -> Result<(), JobError> {
    let mut product_types = Vec::new();
    for product in plan.products() {
        if !product_types.contains(&product.ty) {
            product_types.push(product.ty);
        }
    }
    if wanted == Type::of::<()>() || product_types.contains(&wanted) {
        return Ok(());
    }
    let alternative = if product_types.is_empty() {
        "leave `returning` out".to_owned()
    } else {
        format!(
            "name a type that its steps make: {}",
            join_with_commas(product_types.iter().map(|ty| format!("`{ty:#}`")))
        )
    };
    Err(JobError::Invalid(format!(
        "pipeline `{}` has `.returning::<{wanted}>()`, but no step makes a `{wanted:#}`; add a step that returns one, \
         or {alternative}",
        plan.layout.name
    )))
}
