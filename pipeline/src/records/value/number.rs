//! Numbers, which are integers while that is exact.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use super::{Exact, Value};

/// A finite JSON number. Whole numbers that fit 64 bits are exact, however they were written; others are doubles.
#[derive(Clone, Copy, PartialEq)]
pub struct Number(pub(super) Repr);

/// Each number has one form: the first that can hold it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Repr {
    Signed(i64),
    Unsigned(u64),
    Double(f64),
}

const TWO_TO_THE_63: f64 = (1u64 << 63) as f64;

impl Number {
    /// `None` unless it is finite.
    pub fn from_f64(number: f64) -> Option<Self> {
        let repr = if number as i64 as f64 == number && number < TWO_TO_THE_63 {
            Repr::Signed(number as i64)
        } else if (TWO_TO_THE_63..2.0 * TWO_TO_THE_63).contains(&number) {
            Repr::Unsigned(number as u64)
        } else {
            Repr::Double(number)
        };
        number.is_finite().then_some(Self(repr))
    }

    /// The nearest double.
    pub fn as_f64(self) -> f64 {
        match self.0 {
            Repr::Signed(number) => number as f64,
            Repr::Unsigned(number) => number as f64,
            Repr::Double(number) => number,
        }
    }

    /// `None` unless it is whole and fits.
    pub fn as_i64(self) -> Option<i64> {
        if let Repr::Signed(number) = self.0 { Some(number) } else { None }
    }

    /// `None` unless it is whole and fits 64 bits, with or without a sign.
    pub fn as_i128(self) -> Option<i128> {
        match self.0 {
            Repr::Signed(number) => Some(number.into()),
            Repr::Unsigned(number) => Some(number.into()),
            Repr::Double(_) => None,
        }
    }

    /// The number nearest to the decimal sum, unless that is not finite. So 0.1 and 0.2 make 0.3.
    #[inline]
    pub fn checked_add(self, other: Self) -> Option<Self> {
        let mut sum = Exact::Number(self);
        sum.add(&Exact::Number(other)).and_then(|()| sum.nearest()).ok()
    }

    /// The number nearest to the decimal product, unless that is not finite.
    pub fn checked_mul(self, other: Self) -> Option<Self> {
        Exact::Number(self).times(&Exact::Number(other)).and_then(|product| product.nearest()).ok()
    }

    /// The quotient, unless it is not finite.
    pub fn checked_div(self, other: Self) -> Option<Self> {
        let whole = |a: i128, b| (a.checked_rem(b)? == 0).then(|| a / b);
        self.exactly(other, whole).or_else(|| Self::from_f64(self.as_f64() / other.as_f64()))
    }

    #[inline]
    fn exactly(self, other: Self, operation: impl Fn(i128, i128) -> Option<i128>) -> Option<Self> {
        let result = operation(self.as_i128()?, other.as_i128()?)?;
        i64::try_from(result).map(Self::from).or_else(|_| u64::try_from(result).map(Self::from)).ok()
    }
}

impl From<i64> for Number {
    fn from(number: i64) -> Self {
        Self(Repr::Signed(number))
    }
}

impl From<u64> for Number {
    fn from(number: u64) -> Self {
        Self(number.try_into().map_or(Repr::Unsigned(number), Repr::Signed))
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
        // Only `u64::MAX` and its neighbours round to a number that is kept as a double, and they are below it.
        let is_double = |number: &Self| matches!(number.0, Repr::Double(_));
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
            Repr::Signed(number) => number as u64,
            Repr::Unsigned(number) => number,
            Repr::Double(number) => number.to_bits(),
        });
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Value::Number(*self).fmt(f)
    }
}

impl fmt::Debug for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
