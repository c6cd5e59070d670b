//! The one way to write a duration: a number and a unit.
//!
//! This is our own code because jiff's "friendly" format is another language. It refuses `0.5d`, `1e3ms` and more than
//! about 20,000 years of days, which we accept. It accepts `1h 30m` and `2 weeks ago`, which we refuse. Its errors do
//! not tell the three kinds of [`DurationError`] apart, and it prints 150 seconds as `2m 30s`, which we could not read
//! back.

use std::time::Duration;

use crate::core::{LONGEST_MILLIS, millis};

/// The name and the milliseconds of each unit, from the largest.
const UNITS: [(&str, u64); 5] = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];

/// Why a text is not a duration.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DurationError {
    /// The text is not a number followed by a unit.
    #[error("expected a number with a unit, such as 500ms, 30s, 5m, 1h or 7d")]
    Syntax,
    /// The duration is negative, or has a fraction of a millisecond.
    #[error("a duration must come to a positive whole number of milliseconds")]
    NotWhole,
    /// The duration is over 100,000 years.
    #[error("a duration can be at most 100,000 years")]
    TooLong,
}

/// Reads a duration such as `500ms`, `1.5s`, `5m`, `1h` or `7d`. A day is 24 hours.
///
/// # Errors
///
/// Fails unless the text is one number and one of those units, and comes to a whole number of milliseconds between zero
/// and 100,000 years.
pub fn parse_duration(text: &str) -> Result<Duration, DurationError> {
    let (number, unit_name) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let Some(&(_, unit_millis)) = UNITS.iter().find(|(name, _)| *name == unit_name) else {
        return Err(DurationError::Syntax);
    };
    let number: f64 = number.parse().map_err(|_| DurationError::Syntax)?;
    let millis = (number * unit_millis as f64).round();
    if millis > LONGEST_MILLIS as f64 {
        Err(DurationError::TooLong)
    } else if millis < 0.0 || millis / unit_millis as f64 != number {
        Err(DurationError::NotWhole)
    } else {
        Ok(Duration::from_millis(millis as u64))
    }
}

/// Writes a duration in the largest unit that divides it, as in `150s` or `2h`.
pub(crate) fn format_duration(duration: Duration) -> String {
    let millis = millis(duration);
    for (name, unit_millis) in UNITS {
        if millis >= unit_millis && millis.is_multiple_of(unit_millis) {
            return format!("{}{name}", millis / unit_millis);
        }
    }
    "0ms".to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_prints_as_it_is_read() {
        for text in ["0ms", "500ms", "150s", "5m", "25h", "7d", "36500000d"] {
            assert_eq!(format_duration(parse_duration(text).unwrap()), text);
        }
    }

    /// If this fails, jiff has learnt these spellings, and may be able to replace the parser.
    #[test]
    fn jiff_refuses_spellings_that_we_accept() {
        for text in ["0.5d", "1e3ms", "36500000d"] {
            assert!(parse_duration(text).is_ok());
            assert!(text.parse::<jiff::Span>().is_err(), "{text}");
        }
    }
}
