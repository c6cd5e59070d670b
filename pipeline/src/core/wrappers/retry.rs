//! The wrapper that repeats a failed call.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::ErrorFilter;
use super::backoff::Backoff;
use super::retry_policy::{RetryPolicy, RetryScope};
use crate::core::execute::{Next, Wrapper};
use crate::core::results::Error;
use crate::core::signature::Outcome;

/// Calls again after a failure, and passes the last error on.
///
/// [Permanent](Error::is_permanent) errors are not retried; panics and missing arguments are among them.
#[derive(Clone)]
pub struct Retry {
    policy: RetryPolicy,
    filter: Option<ErrorFilter>,
}

impl Retry {
    /// Makes at most `attempts` calls in all. The default backoff is exponential from 100 ms, jittered, and capped at
    /// 10 s.
    pub fn attempts(attempts: u32) -> Self {
        let backoff = Backoff::exponential(Duration::from_millis(100)).jittered().capped(Duration::from_secs(10));
        Self { policy: RetryPolicy { attempts, backoff, scope: RetryScope::Call }, filter: None }
    }

    /// Sets the wait between calls.
    #[must_use]
    pub fn backoff(self, backoff: Backoff) -> Self {
        Self { policy: RetryPolicy { backoff, ..self.policy }, ..self }
    }

    /// Retries only errors that pass the test.
    #[must_use]
    pub fn only_if(self, test: impl Fn(&Error) -> bool + Send + Sync + 'static) -> Self {
        Self { filter: Some(Arc::new(test)), ..self }
    }

    /// Returns the wait before the next call, or `None` if `error` is passed on.
    fn delay_after(&self, attempt: u32, error: &Error) -> Option<Duration> {
        let delay = self.policy.delay_after(attempt, error)?;
        self.filter.as_ref().is_none_or(|test| test(error)).then_some(delay)
    }
}

impl Wrapper for Retry {
    async fn around(&self, next: Next<'_>) -> Result<Outcome, Error> {
        let mut attempt = 1;
        loop {
            let error = match next.run().await {
                Ok(outcome) => return Ok(outcome),
                Err(error) => error,
            };
            let Some(delay) = self.delay_after(attempt, &error) else { return Err(error) };
            tracing::debug!(target: "pipeline", attempt, ?delay, error = error.to_string(), "retrying");
            if delay.is_zero() {
                tokio::task::yield_now().await;
            } else {
                tokio::time::sleep(delay).await;
            }
            attempt += 1;
        }
    }

    fn name(&self) -> String {
        format!("Retry({})", self.policy.attempts)
    }

    fn check(&self) -> Result<(), Error> {
        if self.policy.attempts == 0 { Err("attempts count calls, so there must be at least 1".into()) } else { Ok(()) }
    }
}

impl fmt::Debug for Retry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Retry")
            .field("attempts", &self.policy.attempts)
            .field("backoff", &self.policy.backoff)
            .finish_non_exhaustive()
    }
}
