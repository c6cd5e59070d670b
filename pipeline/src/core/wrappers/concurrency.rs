use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::core::run::Thread;
use crate::{Error, Fault, Next, Outcome, Wrapper};

/// Lets only so many calls run at once; the others wait in line. Clones share the limit.
#[derive(Debug, Clone)]
pub struct ConcurrencyLimit {
    limit: usize,
    places: Arc<Semaphore>,
    max_wait: Duration,
}

impl ConcurrencyLimit {
    /// At most `limit` calls at a time.
    pub fn new(limit: usize) -> Self {
        Self { limit, places: Arc::new(Semaphore::new(limit.min(Semaphore::MAX_PERMITS))), max_wait: Duration::MAX }
    }

    /// Fails a call with [`Fault::Overloaded`] if it has no place by then. Zero never waits.
    #[must_use]
    pub fn max_wait(self, max_wait: Duration) -> Self {
        Self { max_wait, ..self }
    }

    async fn place(&self) -> Option<OwnedSemaphorePermit> {
        match self.places.clone().try_acquire_owned() {
            Ok(place) => Some(place),
            Err(_) if self.max_wait.is_zero() => None,
            Err(_) => tokio::time::timeout(self.max_wait, self.places.clone().acquire_owned()).await.ok()?.ok(),
        }
    }
}

impl Wrapper for ConcurrencyLimit {
    async fn around(&self, next: Next<'_>) -> Result<Outcome, Error> {
        let _held = Held { place: Some(self.place().await.ok_or(Fault::Overloaded)?), thread: next.thread };
        next.run().await
    }

    fn name(&self) -> String {
        format!("ConcurrencyLimit({})", self.limit)
    }

    fn check(&self) -> Result<(), Error> {
        if self.limit == 0 { Err("the limit must be at least 1".into()) } else { Ok(()) }
    }
}

/// A blocking call that timed out still takes up its place.
struct Held<'a> {
    place: Option<OwnedSemaphorePermit>,
    thread: &'a Thread,
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.thread.release_when_vacated(self.place.take());
    }
}
