//! The circuit breaker.
//!
//! [`CircuitBreaker`] asks a [`BreakerMachine`] whether to admit each call, and reports how the call went when it ends
//! or is dropped. The machine makes all the decisions. It is written here rather than taken from a crate because it
//! must be handed the time, and must account for calls that are cancelled.

mod machine;

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

use self::machine::{BreakerEpoch, BreakerMachine, BreakerSettings, CallSample};
use super::ErrorFilter;
use super::keyed::StatesByKey;
use crate::core::base::{KeyState, lock, truncate};
use crate::core::execute::{CircuitState, KeyFunction, Next, Wrapper, WrapperProfile};
use crate::core::results::{Error, Fault};
use crate::core::signature::Outcome;

/// Stops calling something that fails or is slow too often, and fails with [`Fault::CircuitOpen`] instead. After a
/// while it lets a few probes through, and closes again if they do well.
///
/// Clones share one state and its settings, so one breaker can guard several components. Put it outside a
/// [`Timeout`](crate::Timeout), so that it sees the timeouts.
#[derive(Clone)]
pub struct CircuitBreaker {
    /// The breaker's machine. With keys, it only holds the settings for theirs.
    machine: Arc<Mutex<BreakerMachine>>,
    by_key: Option<StatesByKey<Mutex<BreakerMachine>>>,
    filter: Option<ErrorFilter>,
    /// The text of the last error that counted as a failure, under any key.
    last_failure: Arc<Mutex<Option<String>>>,
}

/// The text of a failure is cut to this many bytes.
const FAILURE_BYTES: usize = 1000;

impl CircuitBreaker {
    /// Returns a closed breaker with the defaults that each setting names.
    pub fn new() -> Self {
        let settings = BreakerSettings {
            window: 100,
            min_calls: 10,
            failure_rate: 0.5,
            slow_after: Duration::from_secs(60),
            slow_rate: 1.0,
            open_for: Duration::from_secs(30),
            probes: 3,
        };
        Self {
            machine: Arc::new(Mutex::new(BreakerMachine::new(settings))),
            by_key: None,
            filter: None,
            last_failure: Arc::default(),
        }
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
        self.set(|settings| {
            settings.slow_after = after;
            settings.slow_rate = rate;
        })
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

    /// Gives each key a breaker of its own. A key is forgotten once it has had no call for ten minutes, or for twice
    /// [`open_for`](Self::open_for) if that is longer.
    ///
    /// The parameters of the [`KeyFunction`] are found by their types, whether or not the step takes them. On a
    /// [batched](crate::Batch) component, each batch then has members of one key.
    #[must_use]
    pub fn by<Parameters>(self, key: impl KeyFunction<Parameters>) -> Self {
        Self { by_key: Some(StatesByKey::new(key.erase())), ..self }
    }

    /// Returns the breaker's present state. With [keys](Self::by), it is `Open` if that of any key is, and otherwise
    /// `HalfOpen` if that of any key is.
    pub fn state(&self) -> CircuitState {
        let now = Instant::now();
        let Some(by_key) = &self.by_key else { return lock(&self.machine).state(now) };
        let machines = by_key.all().into_iter().filter(|machine| !machine.is_idle(now));
        let states: Vec<_> = machines.map(|machine| lock(&machine).state(now)).collect();
        let worst = [CircuitState::Open, CircuitState::HalfOpen].into_iter().find(|state| states.contains(state));
        worst.unwrap_or(CircuitState::Closed)
    }

    fn set(self, change: impl FnOnce(&mut BreakerSettings)) -> Self {
        change(&mut lock(&self.machine).settings);
        self
    }

    /// Returns whether the error counts as a failure of the service, or `None` if it says nothing about the service.
    fn failed(&self, error: &Error) -> Option<bool> {
        use Fault::{CircuitOpen, MissingArgument, Overloaded, RateLimited, WrongArgumentType};
        match error.fault() {
            Some(MissingArgument { .. } | WrongArgumentType { .. } | CircuitOpen | Overloaded | RateLimited) => None,
            _ if error.is_snooze() => None,
            _ => Some(self.filter.as_ref().is_none_or(|test| test(error))),
        }
    }
}

impl Wrapper for CircuitBreaker {
    async fn around(&self, next: Next<'_>) -> Result<Outcome, Error> {
        let new_machine = || Mutex::new(BreakerMachine::new(lock(&self.machine).settings));
        let of_key = self.by_key.as_ref().map(|states| states.state_of(next, new_machine)).transpose()?;
        let machine = of_key.as_ref().unwrap_or(&self.machine);
        let started = Instant::now();
        let epoch = lock(machine).admit(started).ok_or(Fault::CircuitOpen)?;
        let mut admitted = AdmittedCall { machine, epoch, started, failed: None };
        let result = next.run().await;
        admitted.failed = match &result {
            Ok(_) => Some(false),
            Err(error) => self.failed(error),
        };
        if let (Some(true), Err(error)) = (admitted.failed, &result) {
            let text = truncate(&error.to_string(), FAILURE_BYTES);
            *lock(&self.last_failure) = Some(text);
        }
        result
    }

    fn circuit(&self) -> Option<CircuitState> {
        Some(self.state())
    }

    fn circuit_failure(&self) -> Option<String> {
        lock(&self.last_failure).clone()
    }

    fn profile(&self) -> WrapperProfile {
        WrapperProfile::passing_success_on(self.by_key.as_ref().map(|states| states.key.clone()))
    }

    fn check(&self) -> Result<(), Error> {
        let BreakerSettings { window, probes, failure_rate, slow_rate, .. } = lock(&self.machine).settings;
        if window == 0 || probes == 0 {
            return Err("the window and the probes must be at least 1 call".into());
        }
        match [failure_rate, slow_rate].into_iter().find(|&rate| !(rate > 0.0 && rate <= 1.0)) {
            Some(rate) => Err(format!("a rate must be above 0 and at most 1, not {rate}").into()),
            None => Ok(()),
        }
    }
}

impl KeyState for Mutex<BreakerMachine> {
    fn is_idle(&self, now: Instant) -> bool {
        lock(self).is_forgettable(now)
    }
}

/// Reports the call when dropped, so that one that is cancelled gives its probe back, or counts if it was slow.
struct AdmittedCall<'a> {
    machine: &'a Mutex<BreakerMachine>,
    epoch: BreakerEpoch,
    started: Instant,
    failed: Option<bool>,
}

impl Drop for AdmittedCall<'_> {
    fn drop(&mut self) {
        let mut machine = lock(self.machine);
        let now = Instant::now();
        let slow = now - self.started > machine.settings.slow_after;
        let sample = match self.failed {
            Some(failed) => Some(CallSample { failed, slow }),
            None if slow => Some(CallSample { failed: false, slow }),
            None => None,
        };
        machine.record(self.epoch, sample, now);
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
