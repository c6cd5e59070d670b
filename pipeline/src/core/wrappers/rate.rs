//! The wrapper that limits how often calls start.
//!
//! This is written here rather than taken from a crate, because the usual token bucket lets twice the limit through in
//! one period.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

use crate::core::base::lock;
use crate::core::execute::{Next, Wrapper};
use crate::core::results::{Error, Fault};
use crate::core::signature::Outcome;

/// Lets only so many calls start in any stretch of time; the others wait in line. Clones share the limit.
#[derive(Debug, Clone)]
pub struct RateLimit {
    shared: Arc<SharedLimiter>,
    max_wait: Duration,
}

/// What all clones of a [`RateLimit`] share.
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
        let starts = Mutex::new(RecentStarts { calls, period, recent: VecDeque::new() });
        Self { shared: Arc::new(SharedLimiter { starts, queue: Default::default() }), max_wait: Duration::MAX }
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

    fn admit(&self) -> Result<(), Duration> {
        lock(&self.shared.starts).admit(Instant::now())
    }

    /// Waits in the queue until this call may start, and counts the start.
    async fn wait_for_start(&self) {
        let _first = self.shared.queue.lock().await;
        while let Err(wait) = self.admit() {
            tokio::time::sleep(wait).await;
        }
    }
}

impl Wrapper for RateLimit {
    async fn around(&self, next: Next<'_>) -> Result<Outcome, Error> {
        if self.max_wait.is_zero() {
            self.admit().map_err(|_| Fault::RateLimited)?;
        } else {
            tokio::time::timeout(self.max_wait, self.wait_for_start()).await.map_err(|_| Fault::RateLimited)?;
        }
        next.run().await
    }

    fn name(&self) -> String {
        let starts = lock(&self.shared.starts);
        format!("RateLimit({} per {:?})", starts.calls, starts.period)
    }

    fn check(&self) -> Result<(), Error> {
        let starts = lock(&self.shared.starts);
        if starts.calls == 0 || starts.period.is_zero() {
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
