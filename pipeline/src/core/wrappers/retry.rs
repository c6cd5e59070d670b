//! The wrapper that repeats a failed call.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::ErrorFilter;
use super::backoff::Backoff;
use super::retry_policy::{RetryPolicy, RetryScope};
use crate::core::execute::{AfterFailure, Next, Wrapper, WrapperProfile};
use crate::core::lineage::ComponentTag;
use crate::core::results::Error;
use crate::core::signature::Outcome;

/// Calls again after a failure, and passes the last error on.
///
/// [Permanent](Error::is_permanent) errors are not retried; panics and missing arguments are among them. An error
/// that [asks for a wait](crate::RetryAfter) gets that, if it is longer than the backoff.
#[derive(Clone)]
pub struct Retry {
    policy: RetryPolicy,
    filter: Option<ErrorFilter>,
    on_failure: Option<Arc<FailureCallback>>,
}

type FailureCallback = dyn Fn(&FailedAttempt<'_>) + Send + Sync;

/// One failed attempt, as [`Retry::on_failure`] reports it.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct FailedAttempt<'a> {
    /// The tag of the call, which is the same for all its attempts.
    pub tag: &'a ComponentTag,
    /// The attempt's number, from 1.
    pub attempt: u32,
    /// Why the attempt failed.
    pub error: &'a Error,
    /// The wait before the next attempt, or `None` if the error is passed on.
    pub wait: Option<Duration>,
}

impl Retry {
    /// Makes at most `attempts` calls in all. The default backoff is exponential from 100 ms, jittered, and capped at
    /// 10 s.
    pub fn attempts(attempts: u32) -> Self {
        let backoff = Backoff::exponential(Duration::from_millis(100)).jittered().capped(Duration::from_secs(10));
        Self { policy: RetryPolicy::new(attempts, backoff, RetryScope::Call), filter: None, on_failure: None }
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

    /// Caps the wait that an error can [ask for](crate::RetryAfter). The default is a minute.
    #[must_use]
    pub fn max_retry_after(self, cap: Duration) -> Self {
        Self { policy: RetryPolicy { max_retry_after: cap, ..self.policy }, ..self }
    }

    /// Calls `callback` after each failed attempt, including the last.
    #[must_use]
    pub fn on_failure(self, callback: impl Fn(&FailedAttempt<'_>) + Send + Sync + 'static) -> Self {
        Self { on_failure: Some(Arc::new(callback)), ..self }
    }

    /// Makes the attempts after the first, which has failed with `error`.
    async fn retry(&self, next: Next<'_>, mut error: Error) -> Result<Outcome, Error> {
        for attempt in 1..=self.policy.attempts {
            if error.is_snooze() {
                break;
            }
            let wait = self.policy.delay_after(attempt, &error);
            let wait = wait.filter(|_| self.filter.as_ref().is_none_or(|test| test(&error)));
            if let Some(callback) = &self.on_failure {
                callback(&FailedAttempt { tag: next.tag(), attempt, error: &error, wait });
            }
            let Some(delay) = wait else { break };
            tracing::debug!(target: "pipeline", attempt, ?delay, error = error.to_string(), "retrying");
            if delay.is_zero() {
                tokio::task::yield_now().await;
            } else {
                tokio::time::sleep(delay).await;
            }
            match next.run().await {
                Ok(outcome) => return Ok(outcome),
                Err(again) => error = again,
            }
        }
        Err(error)
    }
}

impl AfterFailure for Retry {
    fn after_failure<'a>(&'a self, next: Next<'a>, error: Error) -> BoxFuture<'a, Result<Outcome, Error>> {
        Box::pin(self.retry(next, error))
    }
}

impl Wrapper for Retry {
    async fn around(&self, next: Next<'_>) -> Result<Outcome, Error> {
        next.attempt(None, Some(self)).await
    }

    fn profile(&self) -> WrapperProfile {
        WrapperProfile { after_failure: Some(Arc::new(self.clone())), ..WrapperProfile::passing_success_on(None) }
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
