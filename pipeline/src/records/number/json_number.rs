//! The public number type, which is an integer whenever that is exact.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use serde::{Serialize, Serializer};

/// A finite JSON number. Whole numbers that fit 64 bits are exact, however they were written; others are doubles.
#[derive(Clone, Copy, PartialEq)]
pub struct Number(pub(in crate::records) NumberRepr);

/// How a [`Number`] is stored. Each number has one form: the first that can hold it.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::records) enum NumberRepr {
    Signed(i64),
    Unsigned(u64),
    Double(f64),
}

/// The least whole number that is too large for an `i64`. Twice this is the least that is too large for a `u64`.
const TWO_TO_THE_63: f64 = (1u64 << 63) as f64;

impl Number {
    /// Converts a double, or returns `None` if it is not finite.
    pub fn from_f64(number: f64) -> Option<Self> {
        let repr = if number as i64 as f64 == number && number < TWO_TO_THE_63 {
            NumberRepr::Signed(number as i64)
        } else if (TWO_TO_THE_63..2.0 * TWO_TO_THE_63).contains(&number) {
            NumberRepr::Unsigned(number as u64)
        } else {
            NumberRepr::Double(number)
        };
        number.is_finite().then_some(Self(repr))
    }

    /// Returns the nearest double.
    pub fn as_f64(self) -> f64 {
        match self.0 {
            NumberRepr::Signed(number) => number as f64,
            NumberRepr::Unsigned(number) => number as f64,
            NumberRepr::Double(number) => number,
        }
    }

    /// Returns the number if it is whole and fits an `i64`.
    pub fn as_i64(self) -> Option<i64> {
        if let NumberRepr::Signed(number) = self.0 { Some(number) } else { None }
    }

    /// Returns the number if it is whole and fits an `i64` or a `u64`.
    pub fn as_i128(self) -> Option<i128> {
        match self.0 {
            NumberRepr::Signed(number) => Some(number.into()),
            NumberRepr::Unsigned(number) => Some(number.into()),
            NumberRepr::Double(_) => None,
        }
    }

    /// Returns the quotient, unless it is not finite. It is exact if the numbers are integers that divide evenly.
    pub fn checked_div(self, other: Self) -> Option<Self> {
        self.whole_quotient(other).or_else(|| Self::from_f64(self.as_f64() / other.as_f64()))
    }

    /// Returns the quotient if both numbers are integers and the division leaves no remainder.
    #[inline]
    fn whole_quotient(self, divisor: Self) -> Option<Self> {
        let dividend = self.as_i128()?;
        let divisor = divisor.as_i128()?;
        if dividend.checked_rem(divisor)? != 0 {
            return None;
        }
        let quotient = dividend / divisor;
        match i64::try_from(quotient) {
            Ok(signed) => Some(signed.into()),
            Err(_) => u64::try_from(quotient).ok().map(Self::from),
        }
    }
}

impl From<i64> for Number {
    fn from(number: i64) -> Self {
        Self(NumberRepr::Signed(number))
    }
}

impl From<u64> for Number {
    fn from(number: u64) -> Self {
        Self(number.try_into().map_or(NumberRepr::Unsigned(number), NumberRepr::Signed))
    }
}

impl From<i32> for Number {
    fn from(number: i32) -> Self {
        i64::from(number).into()
    }
}

impl From<u32> for Number {
    fn from(number: u32) -> Self {
        i64::from(number).into()
    }
}

impl From<usize> for Number {
    fn from(number: usize) -> Self {
        (number as u64).into()
    }
}

impl Default for Number {
    fn default() -> Self {
        0.into()
    }
}

impl Eq for Number {}

impl Ord for Number {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        // An integer and a double tie only when an integer near `u64::MAX` rounds up to 2^64, so the double is greater.
        let is_double = |number: &Self| matches!(number.0, NumberRepr::Double(_));
        match (self.as_i128(), other.as_i128()) {
            (Some(a), Some(b)) => a.cmp(&b),
            _ => self.as_f64().total_cmp(&other.as_f64()).then(is_double(self).cmp(&is_double(other))),
        }
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Number {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(match self.0 {
            NumberRepr::Signed(number) => number as u64,
            NumberRepr::Unsigned(number) => number,
            NumberRepr::Double(number) => number.to_bits(),
        });
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            NumberRepr::Signed(number) => serializer.serialize_i64(number),
            NumberRepr::Unsigned(number) => serializer.serialize_u64(number),
            NumberRepr::Double(number) => serializer.serialize_f64(number),
        }
    }
}
