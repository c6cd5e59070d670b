//! The ways in which records spell times.

use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Time, TimeError, TimeZone, parse};
#[cfg(feature = "stream")]
use crate::records::advice::{Advice, Setting, advice};
use crate::records::{Number, UnknownChoice, Value};

/// The number that spreadsheets give to 1970-01-01.
const SERIAL_DAY_OF_1970: f64 = 25_569.0;

/// What an epoch number counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TimeUnit {
    /// Seconds since 1970.
    Seconds,
    /// Milliseconds since 1970.
    Milliseconds,
    /// Microseconds since 1970.
    Microseconds,
    /// Nanoseconds since 1970.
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

/// How records write their times. By default that is year first, in UTC unless a zone is given, or epoch milliseconds.
#[derive(Debug, Clone, Default)]
pub struct TimeSpelling {
    /// A `strptime` pattern such as `%d/%m/%Y %H:%M`.
    pub format: Option<String>,
    /// What numbers count.
    pub unit: Option<TimeUnit>,
}

impl TimeSpelling {
    /// The default spelling, for use in constants.
    pub(crate) const DEFAULT: Self = Self { format: None, unit: None };

    /// Returns the time that the value spells, rounded down to a millisecond. A time without an offset is UTC.
    ///
    /// # Errors
    ///
    /// Fails if the value is null, is not a time in this spelling, or could mean two different times.
    #[inline]
    pub fn read(&self, value: &Value) -> Result<Time, TimeError> {
        self.read_in(value, const { &TimeZone::UTC })
    }

    /// Like [`Self::read`], but a time or a date without an offset is a local time of the zone, and so is a
    /// spreadsheet's serial date. Other numbers count from 1970 in UTC, whatever the zone.
    ///
    /// A local time that the clock shows twice is the first of the two. One that the clock skips is moved on by the
    /// length of the gap, so 02:30 becomes 03:30.
    ///
    /// ```
    /// use pipeline::records::TimeSpelling;
    ///
    /// let time = TimeSpelling::default().read_in(&"2024-03-31".into(), &"America/New_York".parse()?)?;
    /// assert_eq!(time.to_string(), "2024-03-31T04:00:00.000Z");
    /// # Ok::<(), pipeline::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Fails as [`Self::read`] does.
    #[inline]
    pub fn read_in(&self, value: &Value, zone: &TimeZone) -> Result<Time, TimeError> {
        match (value, &self.format) {
            (Value::Null, _) => Err(TimeError::Missing),
            (_, Some(format)) => parse::with_format(format, value.text().trim(), zone)
                .map_err(|error| TimeError::Misfit(value.excerpt(), error.to_string())),
            (Value::Number(number), None) => self.read_epoch(*number, zone),
            (Value::String(text), None) => self.read_text(text, value, zone),
            (Value::Cell(cell), None) => {
                if let Some(time) = parse::rfc3339_utc(cell.as_str().as_bytes()) {
                    return Ok(time);
                }
                match cell.plain_number() {
                    Some(number) => self.read_in(&number, zone),
                    None => self.read_text(cell.as_str(), value, zone),
                }
            }
            _ => self.read_epoch(value.as_number().ok_or_else(|| TimeError::Unreadable(value.excerpt()))?, zone),
        }
    }

    /// Returns the time that a text spells in the format, or else with its year first. It reads no epoch numbers.
    pub(crate) fn recognize(&self, text: &str, zone: &TimeZone) -> Option<Time> {
        let text = text.trim();
        if let Some(time) = self.format.as_ref().and_then(|format| parse::with_format(format, text, zone).ok()) {
            return Some(time);
        }
        if !text.starts_with(|first: char| first.is_ascii_digit()) {
            return None;
        }
        parse::rfc3339_utc(text.as_bytes())
            .or_else(|| parse::year_first(text, zone))
            .or_else(|| parse::iso8601(text, zone))
    }

    /// Reads the text of `value`, trying the fastest parser first.
    #[inline]
    fn read_text(&self, text: &str, value: &Value, zone: &TimeZone) -> Result<Time, TimeError> {
        match parse::rfc3339_utc(text.as_bytes()).or_else(|| parse::year_first(text, zone)) {
            Some(time) => Ok(time),
            None => self.read_uncommon_text(text.trim(), value, zone),
        }
    }

    /// Says why numbers whose times all lie in this range were probably not meant as epoch milliseconds, if so.
    #[cfg(feature = "stream")]
    pub(crate) fn suspicion(&self, [earliest, latest]: [Time; 2]) -> Option<Advice> {
        if self.format.is_some() || self.unit.is_some() {
            return None;
        }
        let all_in = |least, most| least <= earliest.0 && latest.0 <= most;
        // The first range is the serial dates from 1954 to 2064. The others are the years 1900 to 2100, written as
        // digits.
        let (meaning, setting, choice) = if all_in(20_000, 60_000) {
            ("a spreadsheet's serial date", Setting::TimeUnit, "serial")
        } else if all_in(19_000_101, 21_001_231) {
            ("a date without separators", Setting::TimeFormat, "%Y%m%d")
        } else if all_in(19_000_101_000_000, 21_001_231_235_959) {
            ("a date and time without separators", Setting::TimeFormat, "%Y%m%d%H%M%S")
        } else {
            return None;
        };
        let problem = format!("{} looks like {meaning}, but as epoch milliseconds it is {earliest}", earliest.0);
        Some(advice![problem, "; say which it is with ", setting, " ", choice, " or ", Setting::TimeUnit, " ms"])
    }

    /// Reads a number as a count of the unit, which by default is milliseconds.
    fn read_epoch(&self, number: Number, zone: &TimeZone) -> Result<Time, TimeError> {
        let (multiplier, divisor) = match self.unit {
            // As seconds, these are the years 2001 to 2286. As milliseconds, they would all be early in 1970.
            None if (1e9..=1e10).contains(&number.as_f64().abs()) => {
                return Err(TimeError::LooksLikeSeconds(number.to_string()));
            }
            // A serial date is rounded to the second, because a fraction of a day is rarely saved more exactly.
            Some(TimeUnit::SerialDays) => {
                let seconds = ((number.as_f64() - SERIAL_DAY_OF_1970) * 86_400.0).round() as i64;
                let local = Self { format: None, unit: Some(TimeUnit::Seconds) }.read_epoch(seconds.into(), zone)?;
                return zone.instant_of(local).ok_or_else(|| TimeError::OutOfRange(number.to_string()));
            }
            Some(TimeUnit::Seconds) => (1000, 1),
            Some(TimeUnit::Milliseconds) | None => (1, 1),
            Some(TimeUnit::Microseconds) => (1, 1000),
            Some(TimeUnit::Nanoseconds) => (1, 1_000_000),
        };
        let millis = match number.as_i64() {
            Some(whole) => whole.saturating_mul(multiplier).div_euclid(divisor),
            // A fraction is first rounded to microseconds, so that 1.001 seconds is not rounded down from 1000.9999 ms.
            None => ((number.as_f64() * (multiplier * 1000) as f64).round() as i64).div_euclid(divisor * 1000),
        };
        Timestamp::from_millisecond(millis).map(|_| Time(millis)).map_err(|_| TimeError::OutOfRange(number.to_string()))
    }

    /// Reads text that is a number or a rarer form of ISO 8601, or else says why it is no time.
    fn read_uncommon_text(&self, text: &str, value: &Value, zone: &TimeZone) -> Result<Time, TimeError> {
        // Without a unit, fewer than ten digits could be a year or a date such as `20240501`.
        let is_epoch = self.unit.is_some() || text.len() >= 10;
        if let Some(number) = serde_json::from_str(text).ok().filter(|_| is_epoch) {
            return self.read_epoch(number, zone);
        }
        match parse::iso8601(text, zone) {
            Some(time) => Ok(time),
            None if parse::starts_with_day_or_month(text) => Err(TimeError::DayOrMonthFirst(value.excerpt())),
            None => Err(TimeError::Unreadable(value.excerpt())),
        }
    }
}

/// Parses the text as a record's time, with the default [`TimeSpelling`].
impl FromStr for Time {
    type Err = TimeError;

    fn from_str(text: &str) -> Result<Self, TimeError> {
        TimeSpelling::default().read(&text.into())
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() { serializer.collect_str(self) } else { serializer.serialize_i64(self.0) }
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            TimeSpelling::default().read(&Value::deserialize(deserializer)?).map_err(serde::de::Error::custom)
        } else {
            i64::deserialize(deserializer).map(Self::from_millis)
        }
    }
}
