//! A number of jobs for each period, and its text form.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Serialize, Serializer};

use super::error::JobError;
use crate::core::millis;

/// The milliseconds and the names of each unit, from the largest. A rate is printed with a unit's first name.
const UNITS: [(u64, &[&str]); 5] = [
    (86_400_000, &["day", "days", "d"]),
    (3_600_000, &["hour", "hours", "hr", "h"]),
    (60_000, &["min", "mins", "minute", "minutes", "m"]),
    (1000, &["s", "sec", "secs", "second", "seconds"]),
    (1, &["ms"]),
];

/// A limit on how many jobs start in any span of time of one length.
///
/// A rate parses from text such as `10/s`, `100/min`, `5/30s` or `1000/hour`, and prints and serializes in that form.
///
/// ```
/// # use std::time::Duration;
/// # use pipeline::jobs::Rate;
/// assert_eq!("5/30s".parse(), Ok(Rate::new(5, Duration::from_secs(30))));
/// assert_eq!(Rate::new(100, Duration::from_secs(60)).to_string(), "100/min");
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rate {
    /// The most jobs that start within one period.
    pub count: u32,
    /// The length of the span. A store rounds it up to whole milliseconds.
    pub period: Duration,
}

impl Rate {
    /// Returns the rate of `count` jobs for each `period`.
    pub const fn new(count: u32, period: Duration) -> Self {
        Self { count, period }
    }
}

impl FromStr for Rate {
    type Err = JobError;

    fn from_str(text: &str) -> Result<Self, JobError> {
        parse(text).ok_or_else(|| {
            JobError::Invalid(format!(
                "{text:?} is not a rate; give whole numbers above 0, as in 10/s, 100/min, 5/30s, 1000/hour or 50/day"
            ))
        })
    }
}

fn parse(text: &str) -> Option<Rate> {
    let (count, period) = text.split_once('/')?;
    let count: u32 = count.trim().parse().ok()?;
    let period = period.trim();
    let (number, unit) = period.split_at(period.trim_end_matches(char::is_alphabetic).len());
    let number: u64 = if number.is_empty() { 1 } else { number.trim().parse().ok()? };
    let (unit_millis, _) = UNITS.iter().find(|(_, names)| names.contains(&unit))?;
    let period = Duration::from_millis(number.checked_mul(*unit_millis)?);
    (count > 0 && number > 0).then_some(Rate { count, period })
}

/// Writes the period in the largest unit that divides it.
impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let period = millis(self.period);
        match UNITS.iter().find(|&&(unit, _)| period >= unit && period.is_multiple_of(unit)) {
            Some((unit, names)) if period == *unit => write!(f, "{}/{}", self.count, names[0]),
            Some((unit, names)) => write!(f, "{}/{}{}", self.count, period / unit, names[0]),
            None => write!(f, "{}/0ms", self.count),
        }
    }
}

impl Serialize for Rate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_is_read_as_users_type_it_and_reads_back_what_it_prints() {
        let cases = [
            ("10/s", 10, 1000, "10/s"),
            ("100/minute", 100, 60_000, "100/min"),
            ("5/30s", 5, 30_000, "5/30s"),
            ("1000/hour", 1000, 3_600_000, "1000/hour"),
            ("7 / 120 m", 7, 7_200_000, "7/2hour"),
            ("1/1500ms", 1, 1500, "1/1500ms"),
        ];
        for (text, count, period, printed) in cases {
            let rate = Rate::new(count, Duration::from_millis(period));
            assert_eq!((text.parse(), printed.parse()), (Ok(rate), Ok(rate)));
            assert_eq!(rate.to_string(), printed);
        }
    }

    #[test]
    fn a_rate_needs_a_count_and_a_period_above_zero() {
        for text in ["", "10", "10/", "/s", "0/s", "1/0s", "-1/s", "1.5/s", "10/30", "1/week", "1/999999999999999999d"]
        {
            assert!(text.parse::<Rate>().is_err(), "{text}");
        }
    }
}
