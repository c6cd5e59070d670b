//! Lengths along a window's key.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::point::{Point, WindowKey};
use crate::core::millis;
use crate::records::{Number, Period, Time, format_duration};

/// A length along a window's key: a `Duration`, a [`Period`], or a number.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Distance {
    /// The length, or `None` if it is out of range, which the workflow's check reports. A month counts as 30 days.
    length: Option<Point>,
    pub(crate) is_duration: bool,
    /// The weeks or months in which the distance was given, if it was. Those start on dates that the calendar sets.
    #[serde(default)]
    pub(crate) calendar_period: Option<Period>,
}

impl Distance {
    pub(crate) fn of_number(length: impl WindowKey) -> Self {
        Self { length: length.point().ok(), is_duration: false, calendar_period: None }
    }

    /// Returns a distance of this length, which is a duration if `other` is.
    pub(crate) fn like(other: Self, length: Point) -> Self {
        Self { length: Some(length), calendar_period: None, ..other }
    }

    /// Returns a distance of the same kind that is at least so long. A duration is rounded up to whole hours, minutes,
    /// seconds or milliseconds, by the largest of which it has ten.
    pub(crate) fn with_length(self, length: Point) -> Self {
        let of_millis = |millis| Point::of_time(Time::from_millis(millis));
        // These are an hour, a minute and a second in milliseconds.
        let millis = [3_600_000, 60_000, 1000].into_iter().find(|unit| length >= of_millis(10 * unit)).unwrap_or(1);
        let step = if self.is_duration { of_millis(millis) } else { Point::LEAST_STEP };
        Self::like(self, (length + step - Point::LEAST_STEP).floor(step))
    }

    /// Returns the length. One that is out of range is negative, so that the check refuses it.
    pub(crate) fn length(self) -> Point {
        self.length.unwrap_or(Point::ZERO - Point::LEAST_STEP)
    }

    pub(crate) fn is_in_months(self) -> bool {
        matches!(self.calendar_period, Some(Period::Months(_)))
    }

    /// Returns the distance as a period, taking a number for milliseconds.
    pub(crate) fn period(self) -> Period {
        self.calendar_period.unwrap_or_else(|| Period::Elapsed(self.length().time() - Time::default()))
    }
}

impl From<Duration> for Distance {
    fn from(duration: Duration) -> Self {
        Self { is_duration: true, ..Self::of_number(millis(duration)) }
    }
}

impl From<Period> for Distance {
    fn from(period: Period) -> Self {
        let calendar_period = matches!(period, Period::Weeks(_) | Period::Months(_)).then_some(period);
        Self { calendar_period, ..period.nominal_duration().into() }
    }
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl From<$number> for Distance {
            fn from(distance: $number) -> Self {
                Self::of_number(distance)
            }
        }
    )*};
}

numbers!(i32, i64, u32, u64, usize, f64, Number);

impl fmt::Display for Distance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.calendar_period {
            Some(period) => period.fmt(f),
            None if self.is_duration => f.write_str(&format_duration(self.period().nominal_duration())),
            None => self.length().fmt(f),
        }
    }
}
