//! A pipeline as a job handler.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::{Handled, PipelineAttempt, Work, with_result};
use crate::core::{Frame, Ownership, PipelineOwner, Plan, listed};
use crate::jobs::definition::{decode, encode_result};
use crate::jobs::durable::warn_of_stranded_calls_of_handler;
use crate::jobs::{Job, JobError, Queue};
use crate::{CloseError, Context, Error, Output, Pipeline, Type};

/// What [`Queue::process`] takes: a [`Pipeline`] whose input is `Deserialize`, or one that is
/// [`returning`](Pipeline::returning) a result.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot handle jobs",
    note = "expected a built `Pipeline` whose input implements `serde::Deserialize`; for a closure, use `process_fn`"
)]
pub trait Handler {
    #[doc(hidden)]
    fn into_work(self, job_type: &str) -> Erased;
}

pub struct Erased(pub(in crate::jobs) Arc<dyn Work>);

/// A pipeline that gives its jobs a result.
pub struct Returning<I> {
    pipeline: PipelineOwner<I>,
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
            ownership: self.clone().into_owned().inner().claim(),
            pipeline: self.into_owned(),
            result_type: Type::of::<R>(),
            encode_result: |output| output.results().current::<R>().map(|result| encode_result(result)).transpose(),
        }
    }
}

impl<I: DeserializeOwned + Any + Send + Sync> Handler for Pipeline<I> {
    fn into_work(self, job_type: &str) -> Erased {
        self.returning::<()>().into_work(job_type)
    }
}

impl<I: DeserializeOwned + Any + Send + Sync> Handler for Returning<I> {
    fn into_work(self, job_type: &str) -> Erased {
        Erased(Arc::new(PipelineWork { handler: self, job_type: job_type.into() }))
    }
}

struct PipelineWork<I> {
    handler: Returning<I>,
    job_type: Arc<str>,
}

impl<I: DeserializeOwned + Any + Send + Sync> Work for PipelineWork<I> {
    fn check(&self, queue: &Queue) -> Result<(), JobError> {
        let plan = self.handler.pipeline.plan();
        check_result_type(plan, self.handler.result_type)?;
        warn_of_stranded_calls_of_handler(queue, plan);
        Ok(())
    }

    fn handle<'a>(&'a self, data: &'a RawValue, job: &'a Job, ttl: Option<Duration>) -> BoxFuture<'a, Handled> {
        Box::pin(async move {
            let input = match decode("the job's data", data.get()) {
                Ok(input) => input,
                Err(error) => return Handled::Failed(Error::permanent(error)),
            };
            let attempt = PipelineAttempt::start(&self.job_type, job, ttl);
            match attempt.run(&self.handler.pipeline, input, Context::new(), Frame::enter_job).await {
                Ok(output) => with_result((self.handler.encode_result)(&output)),
                Err(handled) => handled,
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
    let mut made = Vec::new();
    for product in plan.products() {
        if !made.contains(&product.ty) {
            made.push(product.ty);
        }
    }
    if wanted == Type::of::<()>() || made.contains(&wanted) {
        return Ok(());
    }
    let alternative = if made.is_empty() {
        "leave `returning` out".to_owned()
    } else {
        format!("name a type that its steps make: {}", listed(made.iter().map(|ty| format!("`{ty:#}`"))))
    };
    Err(JobError::Invalid(format!(
        "pipeline `{}` has `.returning::<{wanted}>()`, but no step makes a `{wanted:#}`; add a step that returns one, \
         or {alternative}",
        plan.layout.name
    )))
}
