//! The [`Time`] type and its arithmetic.

use std::fmt;
use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime};

use jiff::Timestamp;

use crate::core::millis;

/// An instant, in whole milliseconds since 1970 in UTC.
///
/// In JSON it is written as RFC 3339, and read as a record's time is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Default)]
pub struct Time(pub(super) i64);

impl Time {
    /// Makes the time so many milliseconds after 1970. It is clamped to 36 million years either way.
    pub fn from_millis(millis: i64) -> Self {
        Self(millis.clamp(-1 << 60, 1 << 60))
    }

    /// Returns the milliseconds since 1970.
    pub fn millis(self) -> i64 {
        self.0
    }

    /// Returns the system's time.
    pub fn now() -> Self {
        SystemTime::now().into()
    }
}

impl From<i64> for Time {
    fn from(millis: i64) -> Self {
        Self::from_millis(millis)
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        match time.duration_since(SystemTime::UNIX_EPOCH) {
            Ok(since) => Self::from_millis(since.as_millis().try_into().unwrap_or(i64::MAX)),
            Err(before) => Self(0) - before.duration(),
        }
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(millis(duration).cast_signed()))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(millis(duration).cast_signed()))
    }
}

/// The difference is zero if `earlier` is in fact later.
impl Sub for Time {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }
}

/// Writes RFC 3339 in UTC, or the milliseconds if the year is outside -9999 to 9999.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Timestamp::from_millisecond(self.0) {
            Ok(timestamp) => write!(f, "{timestamp:.3}"),
            Err(_) => write!(f, "{}", self.0),
        }
    }
}

impl fmt::Debug for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// These methods help to tell a count of milliseconds that starts at zero from a date that was misread as milliseconds.
#[cfg(feature = "stream")]
impl Time {
    /// Returns whether the time is after 10^10 milliseconds, on 26 April 1970. That is far beyond what a serial date or
    /// `20240501` comes to as milliseconds.
    pub(crate) fn is_after_april_1970(self) -> bool {
        self.0 > 10_000_000_000
    }

    /// Returns whether the milliseconds equal a serial date that stands for no date: 0, or 2,958,465 for 9999-12-31.
    pub(crate) fn may_be_placeholder(self) -> bool {
        matches!(self.0, 0 | 2_958_465)
    }

    /// Returns whether the time is a whole tenth of a second, as counted milliseconds often are and dates rarely are.
    pub(crate) fn is_round(self) -> bool {
        self.0 % 100 == 0
    }
}
