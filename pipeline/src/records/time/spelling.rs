//! The ways in which records spell times.

use std::str::FromStr;

use jiff::fmt::strtime;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime, civil};
use winnow::ascii::{Caseless, digit1, space0, space1};
use winnow::combinator::{alt, eof, opt, preceded};
use winnow::error::EmptyError;
use winnow::prelude::*;
use winnow::token::{one_of, take_while};

use super::Time;
use crate::records::{Number, UnknownChoice, Value};

/// What an epoch number counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum TimeUnit {
    Seconds,
    Milliseconds,
    Microseconds,
    Nanoseconds,
    /// Days since 1899-12-30, which is how a spreadsheet keeps dates.
    SerialDays,
}

impl FromStr for TimeUnit {
    type Err = UnknownChoice;

    fn from_str(text: &str) -> Result<Self, UnknownChoice> {
        match &*text.to_lowercase() {
            "s" | "seconds" => Ok(Self::Seconds),
            "ms" | "milliseconds" => Ok(Self::Milliseconds),
            "us" | "µs" | "microseconds" => Ok(Self::Microseconds),
            "ns" | "nanoseconds" => Ok(Self::Nanoseconds),
            "serial" => Ok(Self::SerialDays),
            _ => Err(UnknownChoice("s, ms, us, ns, serial")),
        }
    }
}

/// Why a value is not a time. Each holds the start of the value, as JSON.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TimeError {
    /// It is null.
    #[error("the time is missing")]
    Missing,
    /// It is a date that does not start with its year.
    #[error("{0} could start with the day or the month; say which, as in --time-format '%d/%m/%Y' or '%m/%d/%Y %H:%M'")]
    DayOrMonthFirst(String),
    /// It is a number from 1e9 to 1e10 of either sign, and no unit is given.
    #[error("{0} looks like epoch seconds; say which it is with --time-unit s or --time-unit ms")]
    LooksLikeSeconds(String),
    /// It is a number outside the years -9999 to 9999.
    #[error("{0} is out of range for a time; say what it counts with --time-unit s, ms, us or ns")]
    OutOfRange(String),
    /// It does not fit the format that was given, for the reason in the second field.
    #[error("{0} does not fit the --time-format: {1}")]
    Misfit(String, String),
    /// It is anything else.
    #[error("{0} is not a valid time such as 2024-05-01T12:00:00Z; for another spelling, give --time-format")]
    Unreadable(String),
}

/// How records write their times. By default that is year first, in UTC unless a zone is given, or epoch milliseconds.
#[derive(Debug, Clone, Default)]
pub struct TimeSpelling {
    /// A `strptime` pattern such as `%d/%m/%Y %H:%M`.
    pub format: Option<String>,
    /// What numbers count.
    pub unit: Option<TimeUnit>,
}

impl TimeSpelling {
    /// The time that the value spells, rounded down.
    #[inline]
    pub fn read(&self, value: &Value) -> Result<Time, TimeError> {
        match (value, &self.format) {
            (Value::Null, _) => Err(TimeError::Missing),
            (_, Some(format)) => formatted(format, value.text().trim())
                .map_err(|error| TimeError::Misfit(value.excerpt(), error.to_string())),
            (Value::Number(number), None) => self.epoch(*number),
            (Value::String(text), None) => self.text(text, value),
            (Value::Cell(cell), None) => match usual(cell.as_str().as_bytes()) {
                Some(time) => Ok(time),
                None => {
                    cell.plain_number().map_or_else(|| self.text(cell.as_str(), value), |number| self.read(&number))
                }
            },
            _ => self.epoch(value.as_number().ok_or_else(|| TimeError::Unreadable(value.excerpt()))?),
        }
    }

    #[inline]
    fn text(&self, text: &str, value: &Value) -> Result<Time, TimeError> {
        match usual(text.as_bytes()).or_else(|| year_first.parse_next(&mut text.as_bytes().trim_ascii()).ok()) {
            Some(time) => Ok(time),
            None => self.uncommon(text.trim(), value),
        }
    }

    /// The text of an error, if numbers whose times all lie in this range were probably not meant as epoch milliseconds.
    #[cfg(feature = "stream")]
    pub(crate) fn doubt(&self, [earliest, latest]: [Time; 2]) -> Option<String> {
        if self.format.is_some() || self.unit.is_some() {
            return None;
        }
        let all_in = |least, most| least <= earliest.0 && latest.0 <= most;
        let (meaning, option) = if all_in(20_000, 60_000) {
            ("a spreadsheet's serial date", "--time-unit serial")
        } else if all_in(19_000_101, 21_001_231) {
            ("a date without separators", "--time-format %Y%m%d")
        } else if all_in(19_000_101_000_000, 21_001_231_235_959) {
            ("a date and time without separators", "--time-format %Y%m%d%H%M%S")
        } else {
            return None;
        };
        Some(format!(
            "{} looks like {meaning}, but as epoch milliseconds it is {earliest}; say which it is with {option} or \
             --time-unit ms",
            earliest.0
        ))
    }

    fn epoch(&self, number: Number) -> Result<Time, TimeError> {
        let (times, per) = match self.unit {
            None if (1e9..=1e10).contains(&number.as_f64().abs()) => {
                return Err(TimeError::LooksLikeSeconds(number.to_string()));
            }
            // To the second, because a fraction of a day is rarely saved more exactly.
            Some(TimeUnit::SerialDays) => {
                let seconds = ((number.as_f64() - 25_569.0) * 86_400.0).round() as i64;
                return Self { format: None, unit: Some(TimeUnit::Seconds) }.epoch(seconds.into());
            }
            Some(TimeUnit::Seconds) => (1000, 1),
            Some(TimeUnit::Milliseconds) | None => (1, 1),
            Some(TimeUnit::Microseconds) => (1, 1000),
            Some(TimeUnit::Nanoseconds) => (1, 1_000_000),
        };
        let millis = match number.as_i64() {
            Some(whole) => whole.saturating_mul(times).div_euclid(per),
            // By way of microseconds, so that 1.001 seconds is not rounded down from 1000.9999.
            None => ((number.as_f64() * (times * 1000) as f64).round() as i64).div_euclid(per * 1000),
        };
        Timestamp::from_millisecond(millis).map(|_| Time(millis)).map_err(|_| TimeError::OutOfRange(number.to_string()))
    }

    fn uncommon(&self, text: &str, value: &Value) -> Result<Time, TimeError> {
        // Shorter digits could be a year or a date.
        let is_epoch = self.unit.is_some() || text.len() >= 10;
        if let Some(number) = serde_json::from_str(text).ok().filter(|_| is_epoch) {
            return self.epoch(number);
        }
        let zoned = || text.parse::<ZonedDateTime>().map(|zoned| zoned.timestamp());
        let in_utc = || text.parse().and_then(|civil| TimeZone::UTC.to_timestamp(civil));
        text.parse().or_else(|_| zoned()).or_else(|_| in_utc()).map(rounded_down).map_err(|_| {
            match (digits(1, 2), one_of(*b"-/."), digits(1, 2), one_of(*b"-/.")).parse_next(&mut text.as_bytes()) {
                Ok(_) => TimeError::DayOrMonthFirst(value.excerpt()),
                Err(_) => TimeError::Unreadable(value.excerpt()),
            }
        })
    }
}

fn rounded_down(timestamp: Timestamp) -> Time {
    Time(timestamp.as_nanosecond().div_euclid(1_000_000) as i64)
}

fn formatted(format: &str, text: &str) -> Result<Time, jiff::Error> {
    let parts = strtime::parse(format, text)?;
    let timestamp = if parts.iana_time_zone().is_some() {
        parts.to_zoned_datetime()?.timestamp()
    } else if parts.offset().is_some() || parts.timestamp().is_some() {
        parts.to_timestamp()?
    } else {
        TimeZone::UTC.to_timestamp(parts.to_datetime()?)?
    };
    Ok(rounded_down(timestamp))
}

type Parsed<T> = winnow::Result<T, EmptyError>;

fn digits<'a>(least: usize, most: usize) -> impl Parser<&'a [u8], i64, EmptyError> {
    take_while(least..=most, b'0'..=b'9')
        .map(|digits: &[u8]| digits.iter().fold(0, |number, digit| number * 10 + i64::from(digit - b'0')))
}

/// A shortcut for what programs write: `2024-05-01T12:00:00Z`, with or without milliseconds.
#[inline]
fn usual(text: &[u8]) -> Option<Time> {
    let number = |digits: &[u8]| {
        digits.iter().try_fold(0, |number, digit| digit.is_ascii_digit().then(|| number * 10 + i64::from(digit - b'0')))
    };
    let (start @ [_, _, _, _, b'-', _, _, b'-', _, _, b'T', _, _, b':', _, _, b':', _, _], end) =
        text.split_first_chunk()?
    else {
        return None;
    };
    let millis = match *end {
        [b'Z'] => 0,
        [b'.', a, b, c, b'Z'] => number(&[a, b, c])?,
        _ => return None,
    };
    let (hour, minute, second) = (number(&start[11..13])?, number(&start[14..16])?, number(&start[17..19])?);
    let midnight = midnight(number(&start[..4])?, number(&start[5..7])?, number(&start[8..10])?)?;
    (hour < 24 && minute < 60 && second < 60)
        .then_some(Time(midnight + ((hour * 60 + minute) * 60 + second) * 1000 + millis))
}

#[inline]
fn midnight(year: i64, month: i64, day: i64) -> Option<i64> {
    let date = civil::Date::new(year as i16, month as i8, day as i8).ok()?;
    Some(date.duration_since(const { civil::date(1970, 1, 1) }).as_secs() * 1000)
}

fn year_first(input: &mut &[u8]) -> Parsed<Time> {
    let (year, separator, month) = (digits(4, 4), one_of(*b"-/."), digits(1, 2)).parse_next(input)?;
    let day = preceded(separator, digits(1, 2)).parse_next(input)?;
    let midnight = midnight(year, month, day).ok_or(EmptyError)?;
    let gap = alt((one_of(*b"Tt_").void(), (opt(b','), space1).void()));
    let time = opt(preceded(gap, time_of_day)).parse_next(input)?;
    let (_, offset, _) = (space0, opt(offset), eof).parse_next(input)?;

    Ok(Time(midnight + time.unwrap_or(0) - offset.unwrap_or(0)))
}

fn time_of_day(input: &mut &[u8]) -> Parsed<i64> {
    let (hour, _, minute) = (digits(1, 2), b':', digits(2, 2)).parse_next(input)?;
    let fraction = preceded(one_of(*b".,"), digit1)
        .map(|digits: &[u8]| digits.iter().zip([100, 10, 1]).map(|(digit, unit)| i64::from(digit - b'0') * unit).sum());
    let (second, millis) = opt((preceded(b':', digits(2, 2)), opt(fraction))).parse_next(input)?.unwrap_or_default();
    let half = opt(preceded(space0, alt((Caseless("am").value(0), Caseless("pm").value(12))))).parse_next(input)?;
    let hour = match half {
        Some(half) if (1..=12).contains(&hour) => hour % 12 + half,
        None if hour < 24 => hour,
        _ => return Err(EmptyError),
    };
    // A leap second counts as the one before it.
    let seconds = (hour * 60 + minute) * 60 + second.min(59);
    (minute < 60 && second <= 60).then_some(seconds * 1000 + millis.unwrap_or(0)).ok_or(EmptyError)
}

fn offset(input: &mut &[u8]) -> Parsed<i64> {
    let utc = || alt((Caseless("utc"), Caseless("gmt")));
    let minutes = opt(preceded(opt(b':'), digits(2, 2))).map(Option::unwrap_or_default);
    let numeric = (opt(utc()), alt((b'+'.value(1), b'-'.value(-1))), digits(1, 2), minutes)
        .verify_map(|(_, sign, hours, minutes)| (hours < 24 && minutes < 60).then_some(sign * (hours * 60 + minutes)));
    alt((one_of(*b"Zz").value(0), numeric, utc().value(0))).map(|minutes| minutes * 60_000).parse_next(input)
}

/// These help to tell milliseconds that count from zero from dates that were taken for milliseconds.
#[cfg(feature = "stream")]
impl Time {
    /// Whether the time is far beyond what a serial date or `20240501` comes to as milliseconds.
    pub(crate) fn is_after_april_1970(self) -> bool {
        self.0 > 10_000_000_000
    }

    /// Whether the milliseconds are what a spreadsheet saves for an empty date, or for 9999-12-31.
    pub(crate) fn may_be_placeholder(self) -> bool {
        matches!(self.0, 0 | 2_958_465)
    }

    /// Whether the time is a whole tenth of a second, as counted milliseconds often are and dates rarely are.
    pub(crate) fn is_round(self) -> bool {
        self.0 % 100 == 0
    }
}
