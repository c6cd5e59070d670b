//! The wrapper that limits how often calls start.
//!
//! This is written here rather than taken from a crate, because the usual token bucket lets twice the limit through in
//! one period.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

use super::keyed::{StatesByKey, name_suffix};
use crate::core::base::{KeyState, lock};
use crate::core::execute::{KeyFunction, Next, Wrapper, WrapperProfile};
use crate::core::results::{Error, Fault};
use crate::core::signature::Outcome;

/// Lets only so many calls start in any stretch of time; the others wait in line. Clones share the limit.
#[derive(Debug, Clone)]
pub struct RateLimit {
    calls: usize,
    period: Duration,
    shared: Arc<SharedLimiter>,
    by_key: Option<StatesByKey<SharedLimiter>>,
    max_wait: Duration,
}

/// What all clones of a [`RateLimit`] share, for all calls or for one key.
#[derive(Debug)]
struct SharedLimiter {
    starts: Mutex<RecentStarts>,
    /// The queue of waiting calls, of which only the first watches the clock. Nothing is reserved, so a call that gives
    /// up uses none of the limit.
    queue: tokio::sync::Mutex<()>,
}

/// The times of the starts within the last period, of which there are at most `calls`.
#[derive(Debug)]
struct RecentStarts {
    calls: usize,
    period: Duration,
    recent: VecDeque<Instant>,
}

impl RecentStarts {
    /// Counts a start, or says how long it is until the next may be.
    fn admit(&mut self, now: Instant) -> Result<(), Duration> {
        while self.recent.front().is_some_and(|&start| now - start >= self.period) {
            self.recent.pop_front();
        }
        if let Some(&oldest) = self.recent.front()
            && self.recent.len() >= self.calls
        {
            return Err(self.period - (now - oldest));
        }
        self.recent.push_back(now);
        Ok(())
    }
}

impl RateLimit {
    /// Allows at most `calls` starts in any `period`. By default, a call waits for as long as it takes.
    pub fn new(calls: usize, period: Duration) -> Self {
        Self {
            calls,
            period,
            shared: Arc::new(SharedLimiter::new(calls, period)),
            by_key: None,
            max_wait: Duration::MAX,
        }
    }

    /// Allows at most `calls` starts in any second.
    pub fn per_second(calls: usize) -> Self {
        Self::new(calls, Duration::from_secs(1))
    }

    /// Fails a call with [`Fault::RateLimited`] if it could not start within `max_wait`. With zero, a call never waits.
    #[must_use]
    pub fn max_wait(self, max_wait: Duration) -> Self {
        Self { max_wait, ..self }
    }

    /// Gives each key a limit of its own. A key is forgotten a period after its last call started.
    ///
    /// The parameters of the [`KeyFunction`] are found by their types, whether or not the step takes them. On a
    /// [batched](crate::Batch) component, each batch then has members of one key.
    #[must_use]
    pub fn by<Parameters>(self, key: impl KeyFunction<Parameters>) -> Self {
        Self { by_key: Some(StatesByKey::new(key.erase())), ..self }
    }
}

impl SharedLimiter {
    fn new(calls: usize, period: Duration) -> Self {
        Self { starts: Mutex::new(RecentStarts { calls, period, recent: VecDeque::new() }), queue: Default::default() }
    }

    fn admit(&self) -> Result<(), Duration> {
        lock(&self.starts).admit(Instant::now())
    }

    /// Waits in the queue for up to `max_wait` until this call may start, and counts the start.
    async fn start_within(&self, max_wait: Duration) -> Result<(), Fault> {
        if max_wait.is_zero() {
            return self.admit().map_err(|_| Fault::RateLimited);
        }
        let waiting = async {
            let _first = self.queue.lock().await;
            while let Err(wait) = self.admit() {
                tokio::time::sleep(wait).await;
            }
        };
        tokio::time::timeout(max_wait, waiting).await.map_err(|_| Fault::RateLimited)
    }
}

impl KeyState for SharedLimiter {
    fn is_idle(&self, now: Instant) -> bool {
        let starts = lock(&self.starts);
        starts.recent.back().is_none_or(|&last| now - last >= starts.period)
    }
}

impl Wrapper for RateLimit {
    async fn around(&self, next: Next<'_>) -> Result<Outcome, Error> {
        let limiter = match &self.by_key {
            Some(states) => states.state_of(next, || SharedLimiter::new(self.calls, self.period))?,
            None => self.shared.clone(),
        };
        limiter.start_within(self.max_wait).await?;
        next.run().await
    }

    fn name(&self) -> String {
        format!("RateLimit({} per {:?}{})", self.calls, self.period, name_suffix(self.by_key.as_ref()))
    }

    fn profile(&self) -> WrapperProfile {
        WrapperProfile::passing_success_on(self.by_key.as_ref().map(|states| states.key.clone()))
    }

    fn check(&self) -> Result<(), Error> {
        if self.calls == 0 || self.period.is_zero() {
            Err("calls and period must be above zero".into())
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_beyond_the_limit_waits_until_the_oldest_leaves_the_period() {
        let mut starts = RecentStarts { calls: 2, period: Duration::from_secs(10), recent: VecDeque::new() };
        let origin = Instant::now();
        let answers = [0, 4, 7, 10, 11].map(|second| starts.admit(origin + Duration::from_secs(second)));
        let wait = Err(Duration::from_secs(3));
        assert_eq!(answers, [Ok(()), Ok(()), wait, Ok(()), wait]);
    }
}
