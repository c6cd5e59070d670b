//! The decisions of a circuit breaker.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

/// Whether a [`CircuitBreaker`](super::CircuitBreaker) lets calls through.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CircuitState {
    /// It does.
    Closed,
    /// It does not.
    Open,
    /// Only a few, to see whether things have mended.
    HalfOpen,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Settings {
    pub window: usize,
    pub min_calls: usize,
    pub failure_rate: f64,
    pub slow_after: Duration,
    pub slow_rate: f64,
    pub open_for: Duration,
    pub probes: usize,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Verdict {
    pub failed: bool,
    pub slow: bool,
}

/// Counts the changes of state, so that a call from before one is not held against the next.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Epoch(u64);

#[derive(Debug)]
pub(super) struct Machine {
    pub settings: Settings,
    phase: Phase,
    epoch: Epoch,
    window: Window,
}

#[derive(Debug, Clone, Copy)]
enum Phase {
    Closed,
    Open { since: Instant },
    HalfOpen { admitted: usize, since: Instant },
}

#[derive(Debug, Default)]
struct Window {
    verdicts: VecDeque<Verdict>,
    failed: usize,
    slow: usize,
}

impl Window {
    fn push(&mut self, verdict: Verdict, size: usize) {
        self.verdicts.push_back(verdict);
        self.failed += usize::from(verdict.failed);
        self.slow += usize::from(verdict.slow);
        if self.verdicts.len() > size
            && let Some(oldest) = self.verdicts.pop_front()
        {
            self.failed -= usize::from(oldest.failed);
            self.slow -= usize::from(oldest.slow);
        }
    }

    fn is_bad(&self, settings: &Settings) -> bool {
        let share = |count: usize| count as f64 / self.verdicts.len() as f64;
        share(self.failed) >= settings.failure_rate || share(self.slow) >= settings.slow_rate
    }
}

impl Machine {
    pub fn new(settings: Settings) -> Self {
        Self { settings, phase: Phase::Closed, epoch: Epoch::default(), window: Window::default() }
    }

    pub fn state(&mut self, now: Instant) -> CircuitState {
        let Settings { open_for, slow_after, probes, .. } = self.settings;
        match self.phase {
            Phase::Open { since } if now - since >= open_for => self.enter(Phase::HalfOpen { admitted: 0, since: now }),
            // Probes that hang would otherwise keep every call out for good.
            Phase::HalfOpen { admitted, since } if admitted == probes && now - since > slow_after => {
                self.enter(Phase::Open { since: now });
            }
            _ => {}
        }
        match self.phase {
            Phase::Closed => CircuitState::Closed,
            Phase::Open { .. } => CircuitState::Open,
            Phase::HalfOpen { .. } => CircuitState::HalfOpen,
        }
    }

    pub fn admit(&mut self, now: Instant) -> Option<Epoch> {
        self.state(now);
        match self.phase {
            Phase::Closed => {}
            Phase::HalfOpen { admitted, .. } if admitted < self.settings.probes => {
                self.phase = Phase::HalfOpen { admitted: admitted + 1, since: now };
            }
            _ => return None,
        }
        Some(self.epoch)
    }

    /// A call that was admitted in `epoch` has ended. Without a verdict it said nothing about the service.
    pub fn record(&mut self, epoch: Epoch, verdict: Option<Verdict>, now: Instant) {
        if epoch != self.epoch {
            return;
        }
        let Settings { window, min_calls, probes, .. } = self.settings;
        match (self.phase, verdict) {
            (Phase::Closed, Some(verdict)) => {
                self.window.push(verdict, window);
                if self.window.verdicts.len() >= min_calls.min(window) && self.window.is_bad(&self.settings) {
                    self.enter(Phase::Open { since: now });
                }
            }
            (Phase::HalfOpen { .. }, Some(verdict)) => {
                self.window.push(verdict, probes);
                if self.window.verdicts.len() == probes {
                    self.enter(if self.window.is_bad(&self.settings) {
                        Phase::Open { since: now }
                    } else {
                        Phase::Closed
                    });
                }
            }
            (Phase::HalfOpen { admitted, since }, None) => {
                self.phase = Phase::HalfOpen { admitted: admitted - 1, since }
            }
            _ => {}
        }
    }

    fn enter(&mut self, phase: Phase) {
        self.phase = phase;
        self.epoch.0 += 1;
        self.window = Window::default();
    }
}
