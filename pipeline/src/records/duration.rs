//! The one way to write a duration: a number and a unit.

use std::time::Duration;

use crate::core::{LONGEST_MILLIS, millis};

const UNITS: [(&str, u64); 5] = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];

/// Why a text is not a duration.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DurationError {
    /// It is not a number followed by a unit.
    #[error("expected a number with a unit, such as 500ms, 30s, 5m, 1h or 7d")]
    Syntax,
    /// It is negative, or has a fraction of a millisecond.
    #[error("a duration must come to a positive whole number of milliseconds")]
    NotWhole,
    /// It is over 100,000 years.
    #[error("a duration can be at most 100,000 years")]
    TooLong,
}

/// Reads a duration such as `500ms`, `1.5s`, `5m`, `1h` or `7d`. A day is 24 hours.
pub fn parse_duration(text: &str) -> Result<Duration, DurationError> {
    let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let &(_, unit) = UNITS.iter().find(|(name, _)| *name == unit).ok_or(DurationError::Syntax)?;
    let number: f64 = number.parse().map_err(|_| DurationError::Syntax)?;
    let millis = (number * unit as f64).round();
    if millis > LONGEST_MILLIS as f64 {
        Err(DurationError::TooLong)
    } else if millis < 0.0 || millis / unit as f64 != number {
        Err(DurationError::NotWhole)
    } else {
        Ok(Duration::from_millis(millis as u64))
    }
}

/// In the largest unit that divides it.
pub(crate) fn format_duration(duration: Duration) -> String {
    let millis = millis(duration);
    let (name, unit) =
        UNITS.into_iter().find(|&(_, unit)| millis >= unit && millis.is_multiple_of(unit)).unwrap_or(("ms", 1));
    format!("{}{name}", millis / unit)
}
