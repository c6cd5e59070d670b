//! A closure as a job handler.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout_at};

use super::interface::{DynHandler, HandlerOutcome, outcome_of_result, ttl_exceeded, unless_cancelled};
use crate::Error;
use crate::jobs::client::Job;
use crate::jobs::model::{decode, encode_result};

/// Erases the types of a closure that takes a job's data and returns its result.
pub(crate) fn closure_handler<D, R, F>(closure: impl Fn(D, Job) -> F + Send + Sync + 'static) -> Arc<dyn DynHandler>
where
    D: DeserializeOwned + 'static,
    R: Serialize,
    F: Future<Output = Result<R, Error>> + Send + 'static,
{
    Arc::new(ClosureHandler { closure, data: PhantomData })
}

/// Decodes a job's data as a `D`, and calls the closure with it.
struct ClosureHandler<C, D> {
    closure: C,
    data: PhantomData<fn(D)>,
}

impl<C, D, R, F> DynHandler for ClosureHandler<C, D>
where
    C: Fn(D, Job) -> F + Send + Sync,
    D: DeserializeOwned,
    R: Serialize,
    F: Future<Output = Result<R, Error>> + Send,
{
    fn handle<'a>(&'a self, data: &'a RawValue, job: &'a Job, ttl: Option<Duration>) -> BoxFuture<'a, HandlerOutcome> {
        Box::pin(async move {
            let started = Instant::now();
            let handling = match decode("the job's data", data.get()) {
                Ok(data) => (self.closure)(data, job.clone()),
                Err(error) => return HandlerOutcome::Failed(Error::permanent(error)),
            };
            let outcome = async {
                match unless_cancelled(job, handling).await {
                    Some(Ok(result)) => {
                        outcome_of_result(encode_result(&result).map(|json| (json.get() != "null").then_some(json)))
                    }
                    Some(Err(error)) => HandlerOutcome::Failed(error),
                    None => HandlerOutcome::Cancelled,
                }
            };
            let Some(ttl) = ttl else { return outcome.await };
            let deadline = started + ttl;
            match timeout_at(deadline, outcome).await {
                // A closure that blocks its thread gives the timer no chance.
                Ok(HandlerOutcome::Done(_)) if Instant::now() >= deadline => ttl_exceeded(ttl),
                Ok(outcome) => outcome,
                Err(_) => {
                    job.cancel_attempt();
                    ttl_exceeded(ttl)
                }
            }
        })
    }
}
