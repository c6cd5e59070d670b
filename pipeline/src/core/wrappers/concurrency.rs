//! The wrapper that limits how many calls run at once.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use super::keyed::{StatesByKey, name_suffix};
use crate::core::base::KeyState;
use crate::core::execute::{BlockingThread, KeyFunction, Next, Wrapper, WrapperProfile};
use crate::core::results::{Error, Fault};
use crate::core::signature::Outcome;

/// Lets only so many calls run at once; the others wait in line. Clones share the limit.
#[derive(Debug, Clone)]
pub struct ConcurrencyLimit {
    limit: usize,
    permits: Arc<Semaphore>,
    by_key: Option<StatesByKey<Semaphore>>,
    max_wait: Duration,
}

impl ConcurrencyLimit {
    /// Allows at most `limit` calls at a time. By default, a call waits for as long as it takes.
    pub fn new(limit: usize) -> Self {
        Self { limit, permits: Arc::new(new_semaphore(limit)), by_key: None, max_wait: Duration::MAX }
    }

    /// Fails a call with [`Fault::Overloaded`] if it could not start within `max_wait`. With zero, a call never waits.
    #[must_use]
    pub fn max_wait(self, max_wait: Duration) -> Self {
        Self { max_wait, ..self }
    }

    /// Gives each key a limit of its own. A key is forgotten while it has no calls.
    ///
    /// The parameters of the [`KeyFunction`] are found by their types, whether or not the step takes them. On a
    /// [batched](crate::Batch) component, each batch then has members of one key.
    #[must_use]
    pub fn by<Parameters>(self, key: impl KeyFunction<Parameters>) -> Self {
        Self { by_key: Some(StatesByKey::new(key.erase())), ..self }
    }

    /// Waits up to `max_wait` for a permit.
    async fn permit(&self, next: Next<'_>) -> Result<OwnedSemaphorePermit, Error> {
        let permits = match &self.by_key {
            Some(states) => states.state_of(next, || new_semaphore(self.limit))?,
            None => self.permits.clone(),
        };
        let permit = match permits.clone().try_acquire_owned() {
            Ok(permit) => Some(permit),
            Err(_) if self.max_wait.is_zero() => None,
            Err(_) => tokio::time::timeout(self.max_wait, permits.acquire_owned()).await.ok().and_then(Result::ok),
        };
        Ok(permit.ok_or(Fault::Overloaded)?)
    }
}

fn new_semaphore(limit: usize) -> Semaphore {
    Semaphore::new(limit.min(Semaphore::MAX_PERMITS))
}

/// The map of keys asks `is_idle` only when it holds the last `Arc` of the semaphore. Each call that has a permit, or
/// waits for one, has such an `Arc` too. So all permits are free whenever the semaphore is asked.
impl KeyState for Semaphore {
    fn is_idle(&self, _: Instant) -> bool {
        true
    }
}

impl Wrapper for ConcurrencyLimit {
    async fn around(&self, next: Next<'_>) -> Result<Outcome, Error> {
        let permit = self.permit(next).await?;
        #[cfg(feature = "__queue")]
        if let Some((call, resumer)) = next.call_that_may_wait() {
            let _guard = resumer.hold_permit(call, permit);
            return next.run().await;
        }
        let _guard = PermitGuard { permit: Some(permit), thread: next.thread };
        next.run().await
    }

    fn name(&self) -> String {
        format!("ConcurrencyLimit({}{})", self.limit, name_suffix(self.by_key.as_ref()))
    }

    fn profile(&self) -> WrapperProfile {
        WrapperProfile::passing_success_on(self.by_key.as_ref().map(|states| states.key.clone()))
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
