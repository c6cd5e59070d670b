mod machine;

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use machine::CircuitState;
use machine::{Epoch, Machine, Settings, Verdict};
use tokio::time::Instant;

use super::ErrorFilter;
use crate::core::lock;
use crate::{Error, Fault, Next, Outcome, Wrapper};

/// Stops calling something that fails or is slow too often, and fails with [`Fault::CircuitOpen`] instead. After a
/// while it lets a few probes through, and closes again if they do well.
///
/// Clones share one state and its settings, so one breaker can guard several components. Put it outside a
/// [`Timeout`](crate::Timeout), so that it sees the timeouts.
#[derive(Clone)]
pub struct CircuitBreaker {
    machine: Arc<Mutex<Machine>>,
    filter: Option<ErrorFilter>,
}

impl CircuitBreaker {
    /// A breaker with the defaults that each setting names.
    pub fn new() -> Self {
        let settings = Settings {
            window: 100,
            min_calls: 10,
            failure_rate: 0.5,
            slow_after: Duration::from_secs(60),
            slow_rate: 1.0,
            open_for: Duration::from_secs(30),
            probes: 3,
        };
        Self { machine: Arc::new(Mutex::new(Machine::new(settings))), filter: None }
    }

    /// Judges by the last so many calls. The default is 100.
    #[must_use]
    pub fn window(self, calls: usize) -> Self {
        self.set(|settings| settings.window = calls)
    }

    /// Does not judge before so many calls, or a full window. The default is 10.
    #[must_use]
    pub fn min_calls(self, calls: usize) -> Self {
        self.set(|settings| settings.min_calls = calls)
    }

    /// Opens when this share of the calls failed. The default is 0.5.
    #[must_use]
    pub fn failure_rate(self, rate: f64) -> Self {
        self.set(|settings| settings.failure_rate = rate)
    }

    /// Opens when `rate` of the calls took longer than `after`. The defaults are 60 seconds and 1.0.
    #[must_use]
    pub fn slow_calls(self, after: Duration, rate: f64) -> Self {
        self.set(|settings| (settings.slow_after, settings.slow_rate) = (after, rate))
    }

    /// Stays open this long. The default is 30 seconds.
    #[must_use]
    pub fn open_for(self, wait: Duration) -> Self {
        self.set(|settings| settings.open_for = wait)
    }

    /// Lets so many calls through when half open, and judges them by the same rates. The default is 3.
    #[must_use]
    pub fn probes(self, calls: usize) -> Self {
        self.set(|settings| settings.probes = calls)
    }

    /// Counts only errors that pass the test as failures; a "not found" is a healthy service's answer.
    #[must_use]
    pub fn only_if(self, test: impl Fn(&Error) -> bool + Send + Sync + 'static) -> Self {
        Self { filter: Some(Arc::new(test)), ..self }
    }

    /// Its state now.
    pub fn state(&self) -> CircuitState {
        lock(&self.machine).state(Instant::now())
    }

    fn set(self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut lock(&self.machine).settings);
        self
    }

    /// Whether the service failed; `None` if the call never reached it.
    fn failed(&self, error: &Error) -> Option<bool> {
        use Fault::{CircuitOpen, MissingArgument, Overloaded, RateLimited, WrongArgumentType};
        match error.fault() {
            Some(MissingArgument { .. } | WrongArgumentType { .. } | CircuitOpen | Overloaded | RateLimited) => None,
            _ => Some(self.filter.as_ref().is_none_or(|test| test(error))),
        }
    }
}

impl Wrapper for CircuitBreaker {
    async fn around(&self, next: Next<'_>) -> Result<Outcome, Error> {
        let started = Instant::now();
        let epoch = lock(&self.machine).admit(started).ok_or(Fault::CircuitOpen)?;
        let mut admitted = Admitted { machine: &self.machine, epoch, started, failed: None };
        let result = next.run().await;
        admitted.failed = result.as_ref().err().map_or(Some(false), |error| self.failed(error));
        result
    }

    fn circuit(&self) -> Option<CircuitState> {
        Some(self.state())
    }

    fn check(&self) -> Result<(), Error> {
        let Settings { window, probes, failure_rate, slow_rate, .. } = lock(&self.machine).settings;
        if window == 0 || probes == 0 {
            return Err("the window and the probes must be at least 1 call".into());
        }
        match [failure_rate, slow_rate].into_iter().find(|&rate| !(rate > 0.0 && rate <= 1.0)) {
            Some(rate) => Err(format!("a rate must be above 0 and at most 1, not {rate}").into()),
            None => Ok(()),
        }
    }
}

/// Reports the call when dropped, so that one that is cancelled gives its probe back, or counts if it was slow.
struct Admitted<'a> {
    machine: &'a Mutex<Machine>,
    epoch: Epoch,
    started: Instant,
    failed: Option<bool>,
}

impl Drop for Admitted<'_> {
    fn drop(&mut self) {
        let (mut machine, now) = (lock(self.machine), Instant::now());
        let slow = now - self.started > machine.settings.slow_after;
        let verdict = self.failed.or(slow.then_some(false)).map(|failed| Verdict { failed, slow });
        machine.record(self.epoch, verdict, now);
    }
}

impl Default for CircuitBreaker {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for CircuitBreaker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CircuitBreaker").field(&self.state()).finish()
    }
}
