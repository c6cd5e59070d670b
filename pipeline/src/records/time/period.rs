//! The [`Period`] type, and how it is written.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::core::{LONGEST_MILLIS, millis};
use crate::records::{DurationError, format_duration, parse_duration};

pub(super) const DAY_MILLIS: u64 = 86_400_000;

/// The length of the parts into which a query or a window divides time, such as `15m`, `1d`, `2w` or `3mo`.
///
/// Periods follow the clock of a [`TimeZone`](super::TimeZone), which by default is UTC. They are counted from the
/// start of 1970 on that clock.
///
/// ```
/// use std::time::Duration;
///
/// use pipeline::records::Period;
///
/// assert_eq!("3mo".parse(), Ok(Period::Months(3)));
/// assert_eq!("1.5h".parse(), Ok(Period::Elapsed(Duration::from_secs(5400))));
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Period {
    /// A duration, in whole milliseconds. The periods are aligned to the local clock, so one during which that clock is
    /// changed can be longer or shorter.
    Elapsed(Duration),
    /// A number of days, each of which starts at local midnight.
    Days(u32),
    /// A number of weeks, each of which starts on Monday.
    Weeks(u32),
    /// A number of months. Three months are a quarter, and twelve are a year.
    Months(u32),
}

/// Why a text is not a [`Period`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PeriodError {
    /// The text is not a number followed by a unit.
    #[error("expected a number with a unit, such as 500ms, 30s, 5m, 1h, 7d, 2w or 3mo")]
    Syntax,
    /// The number of weeks or months is negative, or has a fraction.
    #[error("weeks and months must be a positive whole number")]
    NotWhole,
    /// The text has a number and a unit, but they are not a valid duration.
    #[error(transparent)]
    Duration(DurationError),
}

impl From<DurationError> for PeriodError {
    fn from(error: DurationError) -> Self {
        if error == DurationError::Syntax { Self::Syntax } else { Self::Duration(error) }
    }
}

impl Period {
    /// Returns the usual length of the period. A day counts as 24 hours, and a month as 30 days.
    pub fn nominal_duration(self) -> Duration {
        let days = match self {
            Self::Elapsed(duration) => return duration,
            Self::Days(days) => u64::from(days),
            Self::Weeks(weeks) => u64::from(weeks) * 7,
            Self::Months(months) => u64::from(months) * 30,
        };
        Duration::from_secs(days * (DAY_MILLIS / 1000))
    }

    /// Returns whether the period is shorter than a millisecond. Queries and windows refuse such a period.
    pub fn is_zero(self) -> bool {
        millis(self.nominal_duration()) == 0
    }
}

impl From<Duration> for Period {
    fn from(duration: Duration) -> Self {
        Self::Elapsed(duration)
    }
}

/// Reads a whole number of weeks (`w`) or months (`mo`), or anything that [`parse_duration`] reads. A duration that is
/// written in days, and has no fraction of a day, gives [`Period::Days`].
impl FromStr for Period {
    type Err = PeriodError;

    fn from_str(text: &str) -> Result<Self, PeriodError> {
        if let Some(count) = text.strip_suffix("mo") {
            return parse_count(count, 100_000 * 12).map(Self::Months);
        }
        if let Some(count) = text.strip_suffix('w') {
            return parse_count(count, LONGEST_MILLIS / DAY_MILLIS / 7).map(Self::Weeks);
        }
        let duration = parse_duration(text)?;
        if text.ends_with('d') && millis(duration).is_multiple_of(DAY_MILLIS) {
            Ok(Self::Days((millis(duration) / DAY_MILLIS) as u32))
        } else {
            Ok(Self::Elapsed(duration))
        }
    }
}

/// Reads a number of weeks or months.
fn parse_count(text: &str, most: u64) -> Result<u32, PeriodError> {
    let count = text.parse().ok().filter(|count: &f64| count.is_finite()).ok_or(PeriodError::Syntax)?;
    if count > most as f64 {
        Err(DurationError::TooLong.into())
    } else if count < 0.0 || count.fract() != 0.0 {
        Err(PeriodError::NotWhole)
    } else {
        Ok(count as u32)
    }
}

/// Writes the period so that it is read back as the same variant.
impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Elapsed(duration) if !self.is_zero() && millis(duration).is_multiple_of(DAY_MILLIS) => {
                write!(f, "{}h", millis(duration) / 3_600_000)
            }
            Self::Elapsed(duration) => f.write_str(&format_duration(duration)),
            Self::Days(days) => write!(f, "{days}d"),
            Self::Weeks(weeks) => write!(f, "{weeks}w"),
            Self::Months(months) => write!(f, "{months}mo"),
        }
    }
}

impl Serialize for Period {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Period {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_prints_as_it_is_read() {
        for text in ["0ms", "500ms", "150s", "24h", "25h", "1d", "36500000d", "2w", "1mo", "1200000mo"] {
            assert_eq!(text.parse::<Period>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn only_whole_days_weeks_and_months_are_calendar_units() {
        assert_eq!("2.0d".parse(), Ok(Period::Days(2)));
        assert_eq!("0.5d".parse(), Ok(Period::Elapsed(Duration::from_secs(43_200))));
        assert_eq!("1.5mo".parse::<Period>(), Err(PeriodError::NotWhole));
        assert_eq!("-1w".parse::<Period>(), Err(PeriodError::NotWhole));
        assert_eq!("1e9w".parse::<Period>(), Err(PeriodError::Duration(DurationError::TooLong)));
        for text in ["w", "mo", "NaNw", "1y", "1 w"] {
            assert_eq!(text.parse::<Period>(), Err(PeriodError::Syntax), "{text}");
        }
    }
}
