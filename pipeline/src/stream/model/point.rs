//! Places and distances along a window's key.

use std::cmp::Ordering;
use std::fmt;
use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime};

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::core::millis;
use crate::records::{Number, Time, format_duration};

/// A window's key or bound: a number or epoch milliseconds. It has 18 decimal places, so sums of them are exact.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Point {
    /// The halves of an `i128`, whose alignment would pad every extent.
    low: u64,
    high: i64,
}

const ONE: i128 = 10i128.pow(18);
/// Beyond any 64-bit integer, and small enough that a key and three distances cannot overflow.
const LARGEST: f64 = 2e19;

impl Point {
    pub(crate) const ZERO: Self = Self::of(0);
    pub(crate) const LEAST_STEP: Self = Self::of(1);
    pub(crate) const MIN: Self = Self::of(i128::MIN);
    pub(crate) const MAX: Self = Self::of(i128::MAX);

    #[inline(always)]
    const fn of(units: i128) -> Self {
        Self { low: units as u64, high: (units >> 64) as i64 }
    }

    #[inline(always)]
    fn units(self) -> i128 {
        i128::from(self.high) << 64 | i128::from(self.low)
    }

    pub(crate) fn of_time(time: Time) -> Self {
        Self::of(i128::from(time.millis()) * ONE)
    }

    /// As a number.
    pub fn number(self) -> Number {
        // Dividing 128 bits is slow, and most bounds are modest whole numbers.
        let guess = (((self.units() >> 50) as i64) as f64 * ((1u64 << 50) as f64 / ONE as f64) + 0.5) as i64;
        if i128::from(guess) * ONE == self.units() {
            return guess.into();
        }
        let (units, whole) = (self.units(), self.units() / ONE);
        let exact = i64::try_from(whole).map(Number::from).or_else(|_| u64::try_from(whole).map(Number::from));
        let nearest = || format!("{units}e-18").parse().ok().and_then(Number::from_f64).unwrap_or_default();
        exact.ok().filter(|_| whole * ONE == units).unwrap_or_else(nearest)
    }

    /// As a time.
    pub fn time(self) -> Time {
        Time::from_millis(self.units().div_euclid(ONE).clamp(i64::MIN.into(), i64::MAX.into()) as i64)
    }

    /// By way of its shortest decimal digits, so that 0.3 is three tenths. Further places are rounded down.
    fn from_f64(number: f64) -> Option<Self> {
        let printed = format!("{:e}", Some(number).filter(|number| number.abs() <= LARGEST)?);
        let (mantissa, exponent) = printed.split_once('e')?;
        let places = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i32);
        let (digits, shift) =
            (mantissa.replace('.', "").parse::<i128>().ok()?, exponent.parse::<i32>().ok()? - places + 18);
        let scale = 10i128.pow(shift.unsigned_abs().min(38));
        Some(Self::of(if shift >= 0 { digits * scale } else { digits.div_euclid(scale) }))
    }

    /// The greatest multiple of `step` that is not above it.
    pub(crate) fn floor(self, step: Self) -> Self {
        Self::of(self.units() - self.units().rem_euclid(step.units()))
    }

    pub(crate) fn ratio(self, other: Self) -> i128 {
        self.units() / other.units()
    }

    /// This share of it, rounded up. The share counts to nine decimal places.
    pub(crate) fn share(self, share: f64) -> Self {
        const PARTS: i128 = 1_000_000_000;
        let parts = (share * PARTS as f64).round() as i128;
        Self::of(self.units() / PARTS * parts + (self.units() % PARTS * parts + PARTS - 1) / PARTS)
    }
}

impl Ord for Point {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        self.units().cmp(&other.units())
    }

    #[inline(always)]
    fn max(self, other: Self) -> Self {
        Self::of(self.units().max(other.units()))
    }
}

impl PartialOrd for Point {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }

    #[inline(always)]
    fn lt(&self, other: &Self) -> bool {
        self.units() < other.units()
    }

    #[inline(always)]
    fn le(&self, other: &Self) -> bool {
        self.units() <= other.units()
    }
}

impl Add for Point {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self::of(self.units() + other.units())
    }
}

impl Sub for Point {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self::of(self.units() - other.units())
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number().fmt(f)
    }
}

impl fmt::Debug for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A number in JSON, and exact in a checkpoint.
impl Serialize for Point {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            self.number().serialize(serializer)
        } else {
            serializer.serialize_i128(self.units())
        }
    }
}

impl<'de> Deserialize<'de> for Point {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            Number::deserialize(deserializer)?.point().map_err(D::Error::custom)
        } else {
            i128::deserialize(deserializer).map(Self::of)
        }
    }
}

/// What a window's key can be: a time or a number. `None` and `Err` reject the segment.
pub trait WindowKey {
    /// Whether such keys are times, and so can be compared with the wall clock.
    const IS_TIME: bool = false;

    /// Its place, or why it has none.
    fn point(self) -> Result<Point, String>;
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl WindowKey for $integer {
            #[inline]
            fn point(self) -> Result<Point, String> {
                Ok(Point::of(self as i128 * ONE))
            }
        }

        impl From<$integer> for Distance {
            fn from(distance: $integer) -> Self {
                Self { length: distance.point().ok(), is_duration: false }
            }
        }
    )*};
}

integers!(i32, i64, u32, u64, usize);

impl WindowKey for f64 {
    fn point(self) -> Result<Point, String> {
        Point::from_f64(self).ok_or_else(|| format!("the window's key {self:e} is beyond the limit of ±{LARGEST:e}"))
    }
}

impl WindowKey for Number {
    #[inline]
    fn point(self) -> Result<Point, String> {
        self.as_i128().map_or_else(|| self.as_f64().point(), |whole| Ok(Point::of(whole * ONE)))
    }
}

impl WindowKey for Time {
    const IS_TIME: bool = true;

    #[inline]
    fn point(self) -> Result<Point, String> {
        self.millis().point()
    }
}

impl WindowKey for SystemTime {
    const IS_TIME: bool = true;

    fn point(self) -> Result<Point, String> {
        Time::from(self).point()
    }
}

impl WindowKey for Point {
    #[inline]
    fn point(self) -> Result<Point, String> {
        Ok(self)
    }
}

impl<K: WindowKey> WindowKey for Option<K> {
    const IS_TIME: bool = K::IS_TIME;

    #[inline]
    fn point(self) -> Result<Point, String> {
        self.ok_or("the window's key is missing")?.point()
    }
}

impl<K: WindowKey, E: fmt::Display> WindowKey for Result<K, E> {
    const IS_TIME: bool = K::IS_TIME;

    #[inline]
    fn point(self) -> Result<Point, String> {
        self.map_err(|error| error.to_string())?.point()
    }
}

/// A length along a window's key: a `Duration`, or a number.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Distance {
    /// `None` if it is out of range, which the workflow's check reports.
    length: Option<Point>,
    pub(crate) is_duration: bool,
}

impl Distance {
    pub(crate) fn of_number(length: Point) -> Self {
        Self { length: Some(length), is_duration: false }
    }

    /// Returns a distance of the same kind that is at least so long. A duration is rounded up to whole hours, minutes,
    /// seconds or milliseconds, by the largest of which it has ten.
    pub(crate) fn with_length(self, length: Point) -> Self {
        let mut units = [3_600_000, 60_000, 1000].into_iter();
        let millis = units.find(|unit| length >= Point::of(10 * unit * ONE)).unwrap_or(1);
        let step = if self.is_duration { Point::of(millis * ONE) } else { Point::LEAST_STEP };
        Self { length: Some((length + step - Point::LEAST_STEP).floor(step)), ..self }
    }

    pub(crate) fn length(self) -> Point {
        self.length.unwrap_or(Point::of(-1))
    }
}

impl From<Duration> for Distance {
    fn from(duration: Duration) -> Self {
        Self { length: millis(duration).point().ok(), is_duration: true }
    }
}

impl From<Number> for Distance {
    fn from(distance: Number) -> Self {
        Self { length: distance.point().ok(), is_duration: false }
    }
}

impl From<f64> for Distance {
    fn from(distance: f64) -> Self {
        Self { length: distance.point().ok(), is_duration: false }
    }
}

impl fmt::Display for Distance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_duration {
            f.write_str(&format_duration(self.length().time() - Time::default()))
        } else {
            self.length().fmt(f)
        }
    }
}
