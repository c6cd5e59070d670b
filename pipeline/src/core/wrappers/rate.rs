use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

use crate::core::lock;
use crate::{Error, Fault, Next, Outcome, Wrapper};

/// Lets only so many calls start in any stretch of time; the others wait in line. Clones share the limit.
#[derive(Debug, Clone)]
pub struct RateLimit {
    shared: Arc<Shared>,
    max_wait: Duration,
}

#[derive(Debug)]
struct Shared {
    starts: Mutex<Starts>,
    /// Only the first in line watches the clock. Nothing is reserved, so a caller that gives up costs no turn.
    line: tokio::sync::Mutex<()>,
}

/// The starts within the last period, at most `calls` of them. A token bucket would let twice as many through.
#[derive(Debug)]
struct Starts {
    calls: usize,
    period: Duration,
    recent: VecDeque<Instant>,
}

impl Starts {
    /// Counts a start, or says how long it is until the next may be.
    fn admit(&mut self, now: Instant) -> Result<(), Duration> {
        while self.recent.front().is_some_and(|&start| now - start >= self.period) {
            self.recent.pop_front();
        }
        if let Some(&oldest) = self.recent.front().filter(|_| self.recent.len() >= self.calls) {
            return Err(self.period - (now - oldest));
        }
        self.recent.push_back(now);
        Ok(())
    }
}

impl RateLimit {
    /// At most `calls` starts in any `period`.
    pub fn new(calls: usize, period: Duration) -> Self {
        let starts = Mutex::new(Starts { calls, period, recent: VecDeque::new() });
        Self { shared: Arc::new(Shared { starts, line: Default::default() }), max_wait: Duration::MAX }
    }

    /// At most `calls` starts in any second.
    pub fn per_second(calls: usize) -> Self {
        Self::new(calls, Duration::from_secs(1))
    }

    /// Fails a call with [`Fault::RateLimited`] if it has no turn by then. Zero never waits.
    #[must_use]
    pub fn max_wait(self, max_wait: Duration) -> Self {
        Self { max_wait, ..self }
    }

    fn admit(&self) -> Result<(), Duration> {
        lock(&self.shared.starts).admit(Instant::now())
    }

    async fn turn(&self) {
        let _first = self.shared.line.lock().await;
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
            tokio::time::timeout(self.max_wait, self.turn()).await.map_err(|_| Fault::RateLimited)?;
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
