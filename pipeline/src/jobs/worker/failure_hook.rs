//! The hook that a worker calls when a job is about to fail for good.

use std::pin::pin;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use crate::Error;
use crate::core::catch_async;
use crate::jobs::client::{Job, occupancy};

type ErasedHook = dyn Fn(Job, Error) -> BoxFuture<'static, Result<(), Error>> + Send + Sync;

/// A user's hook, whose type is erased. Clones share it.
#[derive(Clone)]
pub(super) struct FailureHook(Arc<ErasedHook>);

impl FailureHook {
    pub fn new<F>(hook: impl Fn(Job, Error) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), Error>> + Send + 'static,
    {
        Self(Arc::new(move |job, error| Box::pin(hook(job, error))))
    }

    /// Calls the hook. A panic becomes an error.
    pub async fn call(&self, job: &Job, error: &Error) -> Result<(), Error> {
        catch_async(pin!(occupancy::as_handler(async { self.0(job.clone(), error.clone()).await }))).await
    }
}
