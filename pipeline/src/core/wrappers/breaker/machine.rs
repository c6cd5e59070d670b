//! The decisions of a circuit breaker.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use crate::core::execute::CircuitState;

/// The least time for which the machine of a key is kept without a call.
const KEPT_WITHOUT_CALLS: Duration = Duration::from_secs(600);

/// The thresholds of a breaker. The methods of `CircuitBreaker` describe each one.
#[derive(Debug, Clone, Copy)]
pub(super) struct BreakerSettings {
    pub window: usize,
    pub min_calls: usize,
    pub failure_rate: f64,
    pub slow_after: Duration,
    pub slow_rate: f64,
    pub open_for: Duration,
    pub probes: usize,
}

/// How one call went.
#[derive(Debug, Clone, Copy)]
pub(super) struct CallSample {
    pub failed: bool,
    pub slow: bool,
}

/// Counts the changes of state, so that a call from before one is not held against the next.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct BreakerEpoch(u64);

/// A breaker's state. It reads no clock: each method is handed the time.
#[derive(Debug)]
pub(super) struct BreakerMachine {
    pub settings: BreakerSettings,
    phase: BreakerPhase,
    epoch: BreakerEpoch,
    window: SampleWindow,
    /// When a call last came or ended.
    last_used: Option<Instant>,
}

/// A [`CircuitState`] with its data. While half open, `since` is when the last probe was admitted.
#[derive(Debug, Clone, Copy)]
enum BreakerPhase {
    Closed,
    Open { since: Instant },
    HalfOpen { admitted: usize, since: Instant },
}

/// The samples of the latest calls, with running counts of the failed and the slow ones.
#[derive(Debug, Default)]
struct SampleWindow {
    samples: VecDeque<CallSample>,
    failed: usize,
    slow: usize,
}

impl SampleWindow {
    /// Adds a sample, and drops the oldest if there are more than `size`.
    fn push(&mut self, sample: CallSample, size: usize) {
        self.samples.push_back(sample);
        self.failed += usize::from(sample.failed);
        self.slow += usize::from(sample.slow);
        if self.samples.len() > size
            && let Some(oldest) = self.samples.pop_front()
        {
            self.failed -= usize::from(oldest.failed);
            self.slow -= usize::from(oldest.slow);
        }
    }

    /// Returns whether the share of failed or of slow calls has reached its threshold.
    fn is_unhealthy(&self, settings: &BreakerSettings) -> bool {
        let share = |count: usize| count as f64 / self.samples.len() as f64;
        share(self.failed) >= settings.failure_rate || share(self.slow) >= settings.slow_rate
    }
}

impl BreakerMachine {
    pub fn new(settings: BreakerSettings) -> Self {
        Self {
            settings,
            phase: BreakerPhase::Closed,
            epoch: BreakerEpoch::default(),
            window: SampleWindow::default(),
            last_used: None,
        }
    }

    /// Returns whether the machine has had no call for so long that what it knows is out of date.
    pub fn is_forgettable(&self, now: Instant) -> bool {
        let kept_for = self.settings.open_for.saturating_mul(2).max(KEPT_WITHOUT_CALLS);
        self.last_used.is_none_or(|last_used| now - last_used >= kept_for)
    }

    /// Makes any change of state that is due by `now`, and returns the state.
    pub fn state(&mut self, now: Instant) -> CircuitState {
        let BreakerSettings { open_for, slow_after, probes, .. } = self.settings;
        match self.phase {
            BreakerPhase::Open { since } if now - since >= open_for => {
                self.enter(BreakerPhase::HalfOpen { admitted: 0, since: now })
            }
            // Probes that hang would otherwise keep every call out for good.
            BreakerPhase::HalfOpen { admitted, since } if admitted == probes && now - since > slow_after => {
                self.enter(BreakerPhase::Open { since: now });
            }
            _ => {}
        }
        match self.phase {
            BreakerPhase::Closed => CircuitState::Closed,
            BreakerPhase::Open { .. } => CircuitState::Open,
            BreakerPhase::HalfOpen { .. } => CircuitState::HalfOpen,
        }
    }

    /// Lets a call through and returns the epoch to record it under, or returns `None` to refuse it.
    pub fn admit(&mut self, now: Instant) -> Option<BreakerEpoch> {
        self.last_used = Some(now);
        self.state(now);
        match self.phase {
            BreakerPhase::Closed => {}
            BreakerPhase::HalfOpen { admitted, .. } if admitted < self.settings.probes => {
                self.phase = BreakerPhase::HalfOpen { admitted: admitted + 1, since: now };
            }
            _ => return None,
        }
        Some(self.epoch)
    }

    /// Records the end of a call that was admitted in `epoch`. A call without a sample said nothing about the service.
    pub fn record(&mut self, epoch: BreakerEpoch, sample: Option<CallSample>, now: Instant) {
        self.last_used = Some(now);
        if epoch != self.epoch {
            return;
        }
        let BreakerSettings { window, min_calls, probes, .. } = self.settings;
        match (self.phase, sample) {
            (BreakerPhase::Closed, Some(sample)) => {
                self.window.push(sample, window);
                if self.window.samples.len() >= min_calls.min(window) && self.window.is_unhealthy(&self.settings) {
                    self.enter(BreakerPhase::Open { since: now });
                }
            }
            (BreakerPhase::HalfOpen { .. }, Some(sample)) => {
                self.window.push(sample, probes);
                if self.window.samples.len() == probes {
                    self.enter(if self.window.is_unhealthy(&self.settings) {
                        BreakerPhase::Open { since: now }
                    } else {
                        BreakerPhase::Closed
                    });
                }
            }
            (BreakerPhase::HalfOpen { admitted, since }, None) => {
                self.phase = BreakerPhase::HalfOpen { admitted: admitted - 1, since }
            }
            _ => {}
        }
    }

    /// Changes the state, and forgets the calls so far.
    fn enter(&mut self, phase: BreakerPhase) {
        self.phase = phase;
        self.epoch.0 += 1;
        self.window = SampleWindow::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);
    const GOOD: Option<CallSample> = Some(CallSample { failed: false, slow: false });
    const FAILED: Option<CallSample> = Some(CallSample { failed: true, slow: false });

    fn closed() -> BreakerMachine {
        BreakerMachine::new(BreakerSettings {
            window: 4,
            min_calls: 2,
            failure_rate: 0.5,
            slow_after: 5 * SECOND,
            slow_rate: 1.0,
            open_for: 30 * SECOND,
            probes: 1,
        })
    }

    fn call(machine: &mut BreakerMachine, sample: Option<CallSample>, now: Instant) -> CircuitState {
        let epoch = machine.admit(now).unwrap();
        machine.record(epoch, sample, now);
        machine.state(now)
    }

    /// Returns a breaker that has just become half open, and the time.
    fn half_open() -> (BreakerMachine, Instant) {
        let mut machine = closed();
        let now = Instant::now();
        assert_eq!(call(&mut machine, FAILED, now), CircuitState::Closed);
        assert_eq!(call(&mut machine, GOOD, now), CircuitState::Open);
        assert_eq!(machine.admit(now + 29 * SECOND), None);
        assert_eq!(machine.state(now + 30 * SECOND), CircuitState::HalfOpen);
        (machine, now + 30 * SECOND)
    }

    #[test]
    fn the_probe_decides_whether_the_breaker_closes() {
        for (sample, state) in [(GOOD, CircuitState::Closed), (FAILED, CircuitState::Open)] {
            let (mut machine, now) = half_open();
            assert_eq!(call(&mut machine, sample, now), state);
        }
    }

    #[test]
    fn a_cancelled_probe_makes_room_for_another() {
        let (mut machine, now) = half_open();
        assert_eq!(call(&mut machine, None, now), CircuitState::HalfOpen);
        assert_eq!(call(&mut machine, GOOD, now), CircuitState::Closed);
    }

    #[test]
    fn a_probe_that_hangs_opens_the_breaker_and_its_late_answer_is_ignored() {
        let (mut machine, now) = half_open();
        let epoch = machine.admit(now).unwrap();
        assert_eq!(machine.admit(now), None);
        assert_eq!(machine.state(now + 6 * SECOND), CircuitState::Open);
        assert_eq!(machine.state(now + 36 * SECOND), CircuitState::HalfOpen);
        machine.record(epoch, GOOD, now + 36 * SECOND);
        assert_eq!(machine.state(now + 36 * SECOND), CircuitState::HalfOpen);
    }
}
