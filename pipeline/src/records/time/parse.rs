//! The parsers of times that are written as text.

use jiff::fmt::strtime;
use jiff::{Timestamp, ZonedDateTime, civil};
use winnow::ascii::{Caseless, digit1, space0, space1};
use winnow::combinator::{alt, eof, opt, preceded};
use winnow::error::EmptyError;
use winnow::prelude::*;
use winnow::token::{one_of, take_while};

use super::{Time, TimeZone};

/// Converts a timestamp to a time, rounding down to a millisecond.
fn rounded_down(timestamp: Timestamp) -> Time {
    Time(timestamp.as_nanosecond().div_euclid(1_000_000) as i64)
}

/// Parses text by a `strptime` pattern. A time without a zone or an offset is local to `zone`.
pub(super) fn with_format(format: &str, text: &str, zone: &TimeZone) -> Result<Time, jiff::Error> {
    let parts = strtime::parse(format, text)?;
    let timestamp = if parts.iana_time_zone().is_some() {
        parts.to_zoned_datetime()?.timestamp()
    } else if parts.offset().is_some() || parts.timestamp().is_some() {
        parts.to_timestamp()?
    } else {
        zone.rules().to_timestamp(parts.to_datetime()?)?
    };
    Ok(rounded_down(timestamp))
}

type TimeParse<T> = winnow::Result<T, EmptyError>;

/// Parses a number with between `least` and `most` digits.
fn digits<'a>(least: usize, most: usize) -> impl Parser<&'a [u8], i64, EmptyError> {
    take_while(least..=most, b'0'..=b'9')
        .map(|digits: &[u8]| digits.iter().fold(0, |number, digit| number * 10 + i64::from(digit - b'0')))
}

/// Parses just what programs write, and fast: `2024-05-01T12:00:00Z`, with or without milliseconds.
#[inline]
pub(super) fn rfc3339_utc(text: &[u8]) -> Option<Time> {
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

/// Returns the epoch milliseconds at which the day starts in UTC, if the date exists.
#[inline]
fn midnight(year: i64, month: i64, day: i64) -> Option<i64> {
    civil::Date::new(year as i16, month as i8, day as i8).ok()?;
    // jiff's difference of two dates is too slow for every record. Here, years start in March, so that a
    // leap day is the last of its year. They are counted from the year -400, so that none is negative.
    const DAYS_TO_1970: i64 = 865_565;
    let (year, month) = if month > 2 { (year + 400, month - 3) } else { (year + 399, month + 9) };
    let (year, month) = (year as u64, month as u64);
    let days_to_month = year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5;
    Some((days_to_month as i64 - DAYS_TO_1970 + day - 1) * 86_400_000)
}

/// Parses a date that starts with its year, with an optional time of day and offset, as in `2024/5/1 3:05 pm`.
pub(super) fn year_first(text: &str, zone: &TimeZone) -> Option<Time> {
    match date_and_time.parse_next(&mut text.as_bytes().trim_ascii()).ok()? {
        (local, Some(offset)) => Some(Time(local.0 - offset)),
        (local, None) => zone.instant_of(local),
    }
}

/// Parses all of the input as a year, a month and a day, then an optional time of day and an optional offset. Returns
/// the time as if it were UTC, and the offset in milliseconds.
fn date_and_time(input: &mut &[u8]) -> TimeParse<(Time, Option<i64>)> {
    let (year, separator, month) = (digits(4, 4), one_of(*b"-/."), digits(1, 2)).parse_next(input)?;
    let day = preceded(separator, digits(1, 2)).parse_next(input)?;
    let midnight = midnight(year, month, day).ok_or(EmptyError)?;
    let gap = alt((one_of(*b"Tt_").void(), (opt(b','), space1).void()));
    let time = opt(preceded(gap, time_of_day)).parse_next(input)?;
    let (_, offset, _) = (space0, opt(offset), eof).parse_next(input)?;

    Ok((Time(midnight + time.unwrap_or(0)), offset))
}

/// Parses a time on a 12-hour or 24-hour clock into milliseconds since midnight.
fn time_of_day(input: &mut &[u8]) -> TimeParse<i64> {
    let (hour, _, minute) = (digits(1, 2), b':', digits(2, 2)).parse_next(input)?;
    // The first three digits of the fraction give the milliseconds, and any others are dropped.
    let fraction = preceded(one_of(*b".,"), digit1)
        .map(|digits: &[u8]| digits.iter().zip([100, 10, 1]).map(|(digit, unit)| i64::from(digit - b'0') * unit).sum());
    let (second, millis) = opt((preceded(b':', digits(2, 2)), opt(fraction))).parse_next(input)?.unwrap_or_default();
    let added_hours =
        opt(preceded(space0, alt((Caseless("am").value(0), Caseless("pm").value(12))))).parse_next(input)?;
    let hour = match added_hours {
        Some(added_hours) if (1..=12).contains(&hour) => hour % 12 + added_hours,
        None if hour < 24 => hour,
        _ => return Err(EmptyError),
    };
    // A leap second counts as the one before it.
    let seconds = (hour * 60 + minute) * 60 + second.min(59);
    (minute < 60 && second <= 60).then_some(seconds * 1000 + millis.unwrap_or(0)).ok_or(EmptyError)
}

/// Parses `Z`, `UTC`, `+02:00` or the like into milliseconds ahead of UTC.
fn offset(input: &mut &[u8]) -> TimeParse<i64> {
    let utc = || alt((Caseless("utc"), Caseless("gmt")));
    let minutes = opt(preceded(opt(b':'), digits(2, 2))).map(Option::unwrap_or_default);
    let numeric = (opt(utc()), alt((b'+'.value(1), b'-'.value(-1))), digits(1, 2), minutes)
        .verify_map(|(_, sign, hours, minutes)| (hours < 24 && minutes < 60).then_some(sign * (hours * 60 + minutes)));
    alt((one_of(*b"Zz").value(0), numeric, utc().value(0))).map(|minutes| minutes * 60_000).parse_next(input)
}

/// Parses the other forms of ISO 8601 that jiff knows: with an offset, with a named zone, or else local to `zone`.
pub(super) fn iso8601(text: &str, zone: &TimeZone) -> Option<Time> {
    let timestamp = if let Ok(timestamp) = text.parse::<Timestamp>() {
        timestamp
    } else if let Ok(zoned) = text.parse::<ZonedDateTime>() {
        zoned.timestamp()
    } else {
        zone.rules().to_timestamp(text.parse().ok()?).ok()?
    };
    Some(rounded_down(timestamp))
}

/// Returns whether the text starts like `03/04/`, which could have the day or the month first.
pub(super) fn starts_with_day_or_month(text: &str) -> bool {
    (digits(1, 2), one_of(*b"-/."), digits(1, 2), one_of(*b"-/.")).parse_next(&mut text.as_bytes()).is_ok()
}
