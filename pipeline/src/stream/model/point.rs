//! Places along a window's key.

use std::cmp::Ordering;
use std::fmt;
use std::hint::select_unpredictable;
use std::ops::{Add, Sub};
use std::time::SystemTime;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::records::{Number, Time};

/// A window's key or bound: a number or epoch milliseconds. It has 18 decimal places, so sums of them are exact.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Point {
    /// The low half of an `i128` count of units. A whole `i128` would pad every extent with its alignment.
    low: u64,
    high: i64,
}

/// How many units make up the number 1.
const ONE: i128 = 10i128.pow(18);
/// The largest key. It is beyond any 64-bit integer, and small enough that a key and three distances cannot overflow.
const LARGEST: f64 = 2e19;

impl Point {
    pub(crate) const ZERO: Self = Self::from_units(0);
    pub(crate) const LEAST_STEP: Self = Self::from_units(1);
    pub(crate) const MIN: Self = Self::from_units(i128::MIN);
    pub(crate) const MAX: Self = Self::from_units(i128::MAX);

    #[inline(always)]
    const fn from_units(units: i128) -> Self {
        Self { low: units as u64, high: (units >> 64) as i64 }
    }

    #[inline(always)]
    fn units(self) -> i128 {
        i128::from(self.high) << 64 | i128::from(self.low)
    }

    pub(crate) fn of_time(time: Time) -> Self {
        Self::from_units(i128::from(time.millis()) * ONE)
    }

    /// Returns the point as a number: an exact integer if it is whole and fits 64 bits, and otherwise the nearest float.
    #[inline]
    pub fn number(self) -> Number {
        // Dividing 128 bits is slow, and most bounds are modest whole numbers.
        // So a float guesses the whole number from the bits above the lowest 50, and a multiplication checks the guess.
        let guess = (((self.units() >> 50) as i64) as f64 * ((1u64 << 50) as f64 / ONE as f64) + 0.5) as i64;
        if i128::from(guess) * ONE == self.units() {
            return guess.into();
        }
        self.large_or_fractional_number()
    }

    #[inline(never)]
    fn large_or_fractional_number(self) -> Number {
        let units = self.units();
        let whole = units / ONE;
        if whole * ONE == units {
            if let Ok(whole) = i64::try_from(whole) {
                return whole.into();
            }
            if let Ok(whole) = u64::try_from(whole) {
                return whole.into();
            }
        }
        format!("{units}e-18").parse().ok().and_then(Number::from_f64).unwrap_or_default()
    }

    /// Returns the point as a time, taking it for milliseconds since the Unix epoch and rounding down.
    pub fn time(self) -> Time {
        Time::from_millis(self.units().div_euclid(ONE).clamp(i64::MIN.into(), i64::MAX.into()) as i64)
    }

    /// Converts a float by way of its shortest decimal digits, so that 0.3 is three tenths. Places beyond the 18th are
    /// rounded down. Returns `None` if the number is out of range.
    fn from_f64(number: f64) -> Option<Self> {
        if number.is_nan() || number.abs() > LARGEST {
            return None;
        }
        let printed = format!("{number:e}");
        let (mantissa, exponent) = printed.split_once('e')?;
        let places = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i32);
        let digits: i128 = mantissa.replace('.', "").parse().ok()?;
        // A unit is 10^-18, and 10^38 is the greatest power of ten that fits an `i128`.
        let shift = exponent.parse::<i32>().ok()? - places + 18;
        let scale = 10i128.pow(shift.unsigned_abs().min(38));
        Some(Self::from_units(if shift >= 0 { digits * scale } else { digits.div_euclid(scale) }))
    }

    /// Returns the greatest multiple of `step` that is not above this point.
    pub(crate) fn floor(self, step: Self) -> Self {
        Self::from_units(self.units() - self.units().rem_euclid(step.units()))
    }

    /// Returns how many whole times `other` fits into this length.
    pub(crate) fn ratio(self, other: Self) -> i128 {
        self.units() / other.units()
    }

    /// Multiplies this length by a share, and rounds up. The share counts to nine decimal places.
    pub(crate) fn share(self, share: f64) -> Self {
        const PARTS: i128 = 1_000_000_000;
        let parts = (share * PARTS as f64).round() as i128;
        Self::from_units(self.units() / PARTS * parts + (self.units() % PARTS * parts + PARTS - 1) / PARTS)
    }
}

impl Ord for Point {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        self.units().cmp(&other.units())
    }

    #[inline(always)]
    fn max(self, other: Self) -> Self {
        Self::from_units(select_unpredictable(self < other, other.units(), self.units()))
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
        Self::from_units(self.units() + other.units())
    }
}

impl Sub for Point {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self::from_units(self.units() - other.units())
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

/// Writes a number in JSON, and the exact units in a checkpoint.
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
            i128::deserialize(deserializer).map(Self::from_units)
        }
    }
}

/// What a window's key can be: a time or a number. `None` and `Err` reject the segment.
pub trait WindowKey {
    /// Whether such keys are times, and so can be compared with the wall clock.
    const IS_TIME: bool = false;

    /// Converts the key to its place in a window.
    ///
    /// # Errors
    ///
    /// Returns the reason for which the segment is rejected, such as a key that is missing or out of range.
    fn point(self) -> Result<Point, String>;
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl WindowKey for $integer {
            #[inline]
            fn point(self) -> Result<Point, String> {
                Ok(Point::from_units(self as i128 * ONE))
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
        self.as_i128().map_or_else(|| self.as_f64().point(), |whole| Ok(Point::from_units(whole * ONE)))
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
