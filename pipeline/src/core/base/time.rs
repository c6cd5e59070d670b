//! Converts and adds durations without overflow.

use std::time::Duration;

/// The longest duration that is stored: a hundred thousand years. A time plus this is still exact in a Redis script.
pub(crate) const LONGEST_MILLIS: u64 = 36_500_000 * 86_400_000;

/// Converts a duration to at most [`LONGEST_MILLIS`] milliseconds. It rounds up, so that only zero becomes zero.
pub(crate) fn millis(duration: Duration) -> u64 {
    let fraction = duration.subsec_nanos().div_ceil(1_000_000).into();
    duration.as_secs().saturating_mul(1000).saturating_add(fraction).min(LONGEST_MILLIS)
}

/// Adds a duration to an instant. The duration is capped at a hundred years, so that the sum cannot overflow.
#[cfg(feature = "stream")]
pub(crate) fn later(instant: tokio::time::Instant, duration: Duration) -> tokio::time::Instant {
    instant + Duration::from_millis(millis(duration)).min(Duration::from_secs(100 * 365 * 86_400))
}
