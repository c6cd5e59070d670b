//! A closure as a job handler.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout_at};

use super::{Handled, Work, too_slow, unless_cancelled, with_result};
use crate::Error;
use crate::jobs::Job;
use crate::jobs::definition::{decode, encode_result};

pub(in crate::jobs) fn of_closure<D, R, F>(closure: impl Fn(D, Job) -> F + Send + Sync + 'static) -> Arc<dyn Work>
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
            let started = Instant::now();
            let handling = match decode("the job's data", data.get()) {
                Ok(data) => self.0(data, job.clone()),
                Err(error) => return Handled::Failed(Error::permanent(error)),
            };
            let handled = async {
                match unless_cancelled(job, handling).await {
                    Some(Ok(result)) => {
                        with_result(encode_result(&result).map(|json| (json.get() != "null").then_some(json)))
                    }
                    Some(Err(error)) => Handled::Failed(error),
                    None => Handled::Cancelled,
                }
            };
            let Some(ttl) = ttl else { return handled.await };
            let deadline = started + ttl;
            match timeout_at(deadline, handled).await {
                // A closure that blocks its thread gives the timer no chance.
                Ok(Handled::Done(_)) if Instant::now() >= deadline => too_slow(ttl),
                Ok(handled) => handled,
                Err(_) => {
                    job.cancel_attempt();
                    too_slow(ttl)
                }
            }
        })
    }
}
