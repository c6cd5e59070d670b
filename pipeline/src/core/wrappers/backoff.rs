//! Computes the wait between attempts.
//!
//! This is written here rather than taken from a crate, because a job stores its backoff and another process must get
//! the wait from the number of failures alone.

use std::time::Duration;

use crate::core::base::random;

/// How long to wait after a failure. It depends only on the number of failures, so it needs no state.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Backoff {
    pub(crate) growth: Growth,
    pub(crate) delay: Option<Duration>,
    pub(crate) cap: Option<Duration>,
    pub(crate) jitter: bool,
}

/// How the wait of a [`Backoff`] grows with the number of failures.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Growth {
    Fixed,
    Exponential,
}

#[cfg(feature = "__queue")]
impl Growth {
    pub const ALL: [Self; 2] = [Self::Fixed, Self::Exponential];

    /// Returns the name by which stored jobs, the REST API and the command line know the growth.
    pub fn name(self) -> &'static str {
        match self {
            Self::Fixed => "fixed",
            Self::Exponential => "exponential",
        }
    }

    /// Finds the growth that has this name, in any letter case.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|growth| growth.name().eq_ignore_ascii_case(name))
    }
}

impl Backoff {
    pub(crate) fn new(growth: Growth, delay: Option<Duration>) -> Self {
        Self { growth, delay, cap: None, jitter: false }
    }

    /// Does not wait.
    pub fn none() -> Self {
        Self::fixed(Duration::ZERO)
    }

    /// Waits the same time after each failure. For a job, `None` stands for the job's own delay; elsewhere it means no
    /// wait.
    pub fn fixed(delay: impl Into<Option<Duration>>) -> Self {
        Self::new(Growth::Fixed, delay.into())
    }

    /// Waits `delay * (2^n - 1) / 2` after `n` failures: 0.5, 1.5, 3.5, 7.5 times `delay`, and so on. `None` means the
    /// same as in [`fixed`](Self::fixed).
    pub fn exponential(delay: impl Into<Option<Duration>>) -> Self {
        Self::new(Growth::Exponential, delay.into())
    }

    /// Never waits longer than `cap`.
    #[must_use]
    pub const fn capped(self, cap: Duration) -> Self {
        Self { cap: Some(cap), ..self }
    }

    /// Adds up to half as much again at random, so that calls that failed together do not return together.
    ///
    /// Near the [cap](Self::capped), the waits are spread between two thirds of the cap and the cap.
    #[must_use]
    pub const fn jittered(self) -> Self {
        Self { jitter: true, ..self }
    }

    /// Returns the wait after that many failures. It saturates rather than wrapping.
    pub fn delay_after(&self, failures: u32) -> Duration {
        let mut nanos = self.delay.unwrap_or_default().as_nanos();
        if self.growth == Growth::Exponential {
            nanos = nanos.saturating_mul(2_u128.saturating_pow(failures) - 1).div_ceil(2);
        }
        if self.jitter {
            if let Some(cap) = self.cap {
                // The jitter needs room below the cap, or the cap would make all waits equal again.
                nanos = nanos.min(cap.as_nanos() * 2 / 3);
            }
            nanos = nanos.saturating_add(nanos / 2048 * u128::from(random() % 1024));
        }
        let nanos = nanos.min(self.cap.unwrap_or(Duration::MAX).as_nanos());
        Duration::new((nanos / 1_000_000_000) as u64, (nanos % 1_000_000_000) as u32)
    }
}
