//! The wrapper that limits how many calls run at once.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::core::execute::{BlockingThread, Next, Wrapper};
use crate::core::results::{Error, Fault};
use crate::core::signature::Outcome;

/// Lets only so many calls run at once; the others wait in line. Clones share the limit.
#[derive(Debug, Clone)]
pub struct ConcurrencyLimit {
    limit: usize,
    permits: Arc<Semaphore>,
    max_wait: Duration,
}

impl ConcurrencyLimit {
    /// Allows at most `limit` calls at a time. By default, a call waits for as long as it takes.
    pub fn new(limit: usize) -> Self {
        Self { limit, permits: Arc::new(Semaphore::new(limit.min(Semaphore::MAX_PERMITS))), max_wait: Duration::MAX }
    }

    /// Fails a call with [`Fault::Overloaded`] if it could not start within `max_wait`. With zero, a call never waits.
    #[must_use]
    pub fn max_wait(self, max_wait: Duration) -> Self {
        Self { max_wait, ..self }
    }

    /// Waits up to `max_wait` for a permit.
    async fn permit(&self) -> Option<OwnedSemaphorePermit> {
        match self.permits.clone().try_acquire_owned() {
            Ok(permit) => Some(permit),
            Err(_) if self.max_wait.is_zero() => None,
            Err(_) => tokio::time::timeout(self.max_wait, self.permits.clone().acquire_owned()).await.ok()?.ok(),
        }
    }
}

impl Wrapper for ConcurrencyLimit {
    async fn around(&self, next: Next<'_>) -> Result<Outcome, Error> {
        let _guard = PermitGuard { permit: Some(self.permit().await.ok_or(Fault::Overloaded)?), thread: next.thread };
        next.run().await
    }

    fn name(&self) -> String {
        format!("ConcurrencyLimit({})", self.limit)
    }

    fn check(&self) -> Result<(), Error> {
        if self.limit == 0 { Err("the limit must be at least 1".into()) } else { Ok(()) }
    }
}

/// Holds a call's permit. A blocking call that timed out keeps the permit until its function has returned.
struct PermitGuard<'a> {
    permit: Option<OwnedSemaphorePermit>,
    thread: &'a BlockingThread,
}

impl Drop for PermitGuard<'_> {
    fn drop(&mut self) {
        self.thread.release_when_idle(self.permit.take());
    }
}
