//! The one rule for trying again, which the `Retry` wrapper, a job's attempts and a stream's requeues all follow.

use std::time::Duration;

use super::backoff::Backoff;
use crate::core::results::Error;

/// What is repeated after a failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RetryScope {
    /// One call is repeated, in the same process and with the same arguments. A panic, a missing argument or a closed
    /// pipeline would only happen again.
    Call,
    /// A whole job is repeated, perhaps by another process or a newer version of the program. Only an error that the
    /// user marked as permanent rules that out.
    #[cfg(feature = "__queue")]
    Job,
}

impl RetryScope {
    /// Returns the longest wait that an error can ask for by default. A call's caller is waiting, whereas a job only
    /// lies in its store.
    pub const fn max_retry_after(self) -> Duration {
        match self {
            Self::Call => Duration::from_secs(60),
            #[cfg(feature = "__queue")]
            Self::Job => Duration::from_secs(24 * 3600),
        }
    }

    /// Tells whether another attempt could end differently than in `error`.
    pub fn allows_retry_after(self, error: &Error) -> bool {
        match self {
            Self::Call => !error.is_permanent(),
            #[cfg(feature = "__queue")]
            Self::Job => !error.is_marked_permanent(),
        }
    }
}

/// Decides whether a failure is followed by another attempt, and when.
#[derive(Debug, Clone, Copy)]
pub(crate) struct RetryPolicy {
    /// The number of attempts in all, including the first.
    pub attempts: u32,
    pub backoff: Backoff,
    pub scope: RetryScope,
    /// The cap on the wait that an error can ask for.
    pub max_retry_after: Duration,
}

impl RetryPolicy {
    pub const fn new(attempts: u32, backoff: Backoff, scope: RetryScope) -> Self {
        Self { attempts, backoff, scope, max_retry_after: scope.max_retry_after() }
    }

    /// Returns how long `error` asks to wait, up to the cap. It is zero if the error does not say.
    pub fn requested_wait(&self, error: &Error) -> Duration {
        error.requested_wait().unwrap_or_default().min(self.max_retry_after)
    }

    /// Returns the wait before the next attempt, or `None` if `error` is final. `attempt` counts from 1.
    pub fn delay_after(&self, attempt: u32, error: &Error) -> Option<Duration> {
        let is_retried = attempt < self.attempts && self.scope.allows_retry_after(error);
        is_retried.then(|| self.backoff.delay_after(attempt).max(self.requested_wait(error)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Fault;

    const SECOND: Duration = Duration::from_secs(1);

    fn policy(scope: RetryScope) -> RetryPolicy {
        RetryPolicy::new(3, Backoff::exponential(2 * SECOND), scope)
    }

    #[test]
    fn each_attempt_but_the_last_is_followed_by_its_backoff() {
        let delays = [1, 2, 3].map(|attempt| policy(RetryScope::Call).delay_after(attempt, &"down".into()));
        assert_eq!(delays, [Some(SECOND), Some(3 * SECOND), None]);
    }

    #[test]
    fn an_error_can_lengthen_the_wait_up_to_the_cap() {
        let asking = |seconds| Error::retry_after("busy", Duration::from_secs(seconds));
        let delays = [0, 7, u64::MAX].map(|seconds| policy(RetryScope::Call).delay_after(1, &asking(seconds)));
        assert_eq!(delays, [Some(SECOND), Some(7 * SECOND), Some(60 * SECOND)]);
    }

    #[test]
    fn a_call_is_not_repeated_after_a_permanent_error_or_a_closed_pipeline() {
        assert_eq!(policy(RetryScope::Call).delay_after(1, &Error::permanent("bad")), None);
        assert_eq!(policy(RetryScope::Call).delay_after(1, &Fault::Closed.into()), None);
    }

    #[cfg(feature = "__queue")]
    #[test]
    fn a_job_is_repeated_unless_its_error_is_marked_permanent() {
        assert_eq!(policy(RetryScope::Job).delay_after(1, &Error::permanent("bad")), None);
        assert_eq!(policy(RetryScope::Job).delay_after(1, &Fault::Closed.into()), Some(SECOND));
    }
}
