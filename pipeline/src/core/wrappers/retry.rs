use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::ErrorFilter;
use crate::{Backoff, Error, Next, Outcome, Wrapper};

/// Calls again after a failure, and passes the last error on.
///
/// [Permanent](Error::is_permanent) errors are not retried; panics and missing arguments are among them.
#[derive(Clone)]
pub struct Retry {
    attempts: u32,
    backoff: Backoff,
    filter: Option<ErrorFilter>,
}

impl Retry {
    /// At most that many calls in all. The default backoff is exponential from 100 ms, jittered, and capped at 10 s.
    pub fn attempts(attempts: u32) -> Self {
        let backoff = Backoff::exponential(Duration::from_millis(100)).jittered().capped(Duration::from_secs(10));
        Self { attempts, backoff, filter: None }
    }

    /// Sets the wait between calls.
    #[must_use]
    pub fn backoff(self, backoff: Backoff) -> Self {
        Self { backoff, ..self }
    }

    /// Retries only errors that pass the test.
    #[must_use]
    pub fn only_if(self, test: impl Fn(&Error) -> bool + Send + Sync + 'static) -> Self {
        Self { filter: Some(Arc::new(test)), ..self }
    }

    fn is_worth_retrying(&self, error: &Error) -> bool {
        !error.is_permanent() && self.filter.as_ref().is_none_or(|test| test(error))
    }
}

impl Wrapper for Retry {
    async fn around(&self, next: Next<'_>) -> Result<Outcome, Error> {
        for attempt in 1..self.attempts {
            match next.run().await {
                Err(error) if self.is_worth_retrying(&error) => {
                    let delay = self.backoff.delay_after(attempt);
                    tracing::debug!(target: "pipeline", attempt, ?delay, error = error.to_string(), "retrying");
                    if delay.is_zero() { tokio::task::yield_now().await } else { tokio::time::sleep(delay).await }
                }
                result => return result,
            }
        }
        next.run().await
    }

    fn name(&self) -> String {
        format!("Retry({})", self.attempts)
    }

    fn check(&self) -> Result<(), Error> {
        if self.attempts == 0 { Err("attempts count calls, so there must be at least 1".into()) } else { Ok(()) }
    }
}

impl fmt::Debug for Retry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Retry")
            .field("attempts", &self.attempts)
            .field("backoff", &self.backoff)
            .finish_non_exhaustive()
    }
}
