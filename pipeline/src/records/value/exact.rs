//! Decimal arithmetic without rounding.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::digits::Digits;
use super::number::Repr;
use super::{LongNumber, Number, Value};
use crate::records::limits::EXACT_DIGITS;

/// A decimal number of any length. A double stands for the digits that it prints as, so 0.1 is one tenth.
///
/// Each operation uses the cheapest of the forms that can hold its operands and its result.
#[derive(Clone)]
pub enum Exact {
    Number(Number),
    Scaled(Scaled),
    Long(Box<Digits>),
}

/// The number `coefficient × 10^exponent`.
#[derive(Clone, Copy)]
// The alignment of an `i128` would make each window's state a third larger.
#[repr(Rust, packed(8))]
pub struct Scaled {
    coefficient: i128,
    exponent: i32,
}

/// Why numbers cannot be combined.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum ArithmeticError {
    #[cfg(feature = "stream")]
    #[error("overflows")]
    Overflow,
    #[error("comes to a number that is not finite")]
    NotFinite,
    #[error("needs more than the limit of {EXACT_DIGITS} digits to be exact")]
    TooManyDigits,
    #[error("mixes the currencies {0} and {1}")]
    MixedCurrencies(super::Currency, super::Currency),
}

/// A double prints any number of fewer digits than this one as it was written.
const SIXTEEN_DIGITS: u128 = 10u128.pow(15);

const POWERS_OF_TEN: [i128; 39] = {
    let mut powers = [1; 39];
    let mut index = 1;
    while index < powers.len() {
        powers[index] = powers[index - 1] * 10;
        index += 1;
    }
    powers
};

impl Scaled {
    #[inline]
    fn of_double(double: f64) -> Option<Self> {
        for (exponent, scale) in [(-2, 1e2), (-6, 1e6)] {
            let coefficient = (double * scale + 0.5f64.copysign(double)) as i64;
            if u128::from(coefficient.unsigned_abs()) < SIXTEEN_DIGITS && coefficient as f64 / scale == double {
                return Some(Self { coefficient: coefficient.into(), exponent });
            }
        }
        let mut buffer = [0; 32];
        Exact::of_json(print_double(double, &mut buffer)?)?.scaled()
    }

    /// Returns both coefficients for the lower of the two exponents, and that exponent.
    #[inline]
    fn aligned(self, other: Self) -> Option<(i128, i128, i32)> {
        let exponent = self.exponent.min(other.exponent);
        let shifted = |number: Self| match number.exponent.abs_diff(exponent) {
            0 => Some(number.coefficient),
            places => POWERS_OF_TEN.get(places as usize)?.checked_mul(number.coefficient),
        };
        Some((shifted(self)?, shifted(other)?, exponent))
    }

    /// Divides with one rounding, which is possible if doubles hold both sides of the fraction.
    #[inline]
    fn short_quotient(self, divisor: u64) -> Option<Number> {
        let places = usize::try_from(self.exponent.checked_neg()?).ok().filter(|&places| places < 15)?;
        let divisor = (POWERS_OF_TEN[places] as u64).checked_mul(divisor)?;
        if self.coefficient.unsigned_abs().max(divisor.into()) >= SIXTEEN_DIGITS {
            return None;
        }
        Number::from_f64(self.coefficient as i64 as f64 / divisor as f64)
    }
}

/// Returns the text that the double has in JSON output.
fn print_double(double: f64, buffer: &mut [u8; 32]) -> Option<&str> {
    let mut rest = &mut buffer[..];
    serde_json::to_writer(&mut rest, &double).ok()?;
    let unused = rest.len();
    str::from_utf8(&buffer[..buffer.len() - unused]).ok()
}

impl Exact {
    #[inline]
    pub(super) fn with_places(coefficient: i64, places: usize) -> Self {
        match places {
            0 => Self::Number(coefficient.into()),
            _ => Self::Scaled(Scaled { coefficient: coefficient.into(), exponent: -(places as i32) }),
        }
    }

    /// Makes a number of the digits before and after its decimal mark. Separators among `whole` are passed over.
    pub(super) fn of_parts(is_negative: bool, whole: &str, fraction: &str, exponent: i32) -> Option<Self> {
        let exponent = exponent.checked_sub(fraction.len().try_into().ok()?)?;
        let digits = whole.bytes().chain(fraction.bytes()).filter(u8::is_ascii_digit);
        if whole.len() + fraction.len() >= POWERS_OF_TEN.len() {
            let digits = String::from_iter(digits.map(char::from));
            return Some(Self::Long(Digits::new(is_negative, &digits, exponent.into()).into()));
        }
        let size = digits.fold(0, |size, digit| size * 10 + i128::from(digit - b'0'));
        Some(Self::Scaled(Scaled { coefficient: if is_negative { -size } else { size }, exponent }))
    }

    /// Reads a number in the grammar of JSON.
    pub(super) fn of_json(json: &str) -> Option<Self> {
        let unsigned = json.strip_prefix('-').unwrap_or(json);
        let (whole, rest) = split_digits(unsigned);
        if whole.is_empty() || whole.len() > 1 && whole.starts_with('0') {
            return None;
        }
        let (fraction, rest) = match rest.strip_prefix('.').map(split_digits) {
            Some(("", _)) => return None,
            Some(parts) => parts,
            None => ("", rest),
        };
        let exponent = if rest.is_empty() { 0 } else { rest.strip_prefix(['e', 'E'])?.parse().ok()? };
        Self::of_parts(unsigned.len() < json.len(), whole, fraction, exponent)
    }

    #[inline]
    fn scaled(&self) -> Option<Scaled> {
        match self {
            Self::Number(Number(Repr::Double(double))) => Scaled::of_double(*double),
            Self::Number(whole) => Some(Scaled { coefficient: whole.as_i128()?, exponent: 0 }),
            Self::Scaled(scaled) => Some(*scaled),
            Self::Long(_) => None,
        }
    }

    pub fn digits(&self) -> Cow<'_, Digits> {
        if let Self::Long(digits) = self {
            return Cow::Borrowed(digits);
        }
        let Scaled { coefficient, exponent } = self.scaled().expect("a double prints fewer than 38 digits");
        Cow::Owned(Digits::new(coefficient < 0, &coefficient.unsigned_abs().to_string(), exponent.into()))
    }

    /// Adds a number. After a failure, this number is unchanged.
    #[inline]
    pub fn add(&mut self, other: &Self) -> Result<(), ArithmeticError> {
        if let (Self::Number(Number(Repr::Signed(total))), Self::Number(Number(Repr::Signed(more)))) =
            (&mut *self, other)
            && let Some(sum) = total.checked_add(*more)
        {
            *total = sum;
            return Ok(());
        }
        self.add_decimal(other)
    }

    fn add_decimal(&mut self, other: &Self) -> Result<(), ArithmeticError> {
        // With a greater exponent, the sum may be beyond the range of doubles.
        const SURELY_FINITE: i32 = 260;
        if let (Some(a), Some(b)) = (self.scaled(), other.scaled())
            && let Some((a, b, exponent @ ..SURELY_FINITE)) = a.aligned(b)
            && let Some(coefficient) = a.checked_add(b)
        {
            *self = Self::Scaled(Scaled { coefficient, exponent });
            return Ok(());
        }
        let sum = self.digits().checked_add(&other.digits()).ok_or(ArithmeticError::TooManyDigits)?;
        let sum = Self::Long(sum.into());
        sum.nearest()?;
        *self = sum;
        Ok(())
    }

    /// Returns the product. One of more than 38 digits is rounded to a double.
    pub fn times(&self, other: &Self) -> Result<Self, ArithmeticError> {
        if let (Some(a), Some(b)) = (self.scaled(), other.scaled())
            && let Some(coefficient) = a.coefficient.checked_mul(b.coefficient)
            && let Some(exponent) = a.exponent.checked_add(b.exponent)
        {
            let product = Self::Scaled(Scaled { coefficient, exponent });
            return product.nearest().map(|_| product);
        }
        let product = Number::from_f64(self.nearest()?.as_f64() * other.nearest()?.as_f64());
        product.map(Self::Number).ok_or(ArithmeticError::NotFinite)
    }

    /// Returns the mean of so many numbers that have this total.
    pub fn mean(&self, count: u64) -> Option<Number> {
        let short = self.scaled().and_then(|total| total.short_quotient(count));
        short.or_else(|| self.nearest().ok()?.checked_div(count.into()))
    }

    #[inline]
    pub fn compare(&self, other: &Self) -> Ordering {
        if let (Self::Number(a), Self::Number(b)) = (self, other) {
            return a.cmp(b);
        }
        match self.scaled().zip(other.scaled()).and_then(|(a, b)| a.aligned(b)) {
            Some((a, b, _)) => a.cmp(&b),
            None => self.digits().cmp(&other.digits()),
        }
    }

    /// Returns the [`Number`] that is equal or nearest to this one.
    #[inline]
    pub fn nearest(&self) -> Result<Number, ArithmeticError> {
        let nearest = self.as_short().or_else(|| nearest_to(&self.digits().to_string()));
        nearest.ok_or(ArithmeticError::NotFinite)
    }

    #[inline]
    fn as_short(&self) -> Option<Number> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Scaled(scaled) => scaled.short_quotient(1),
            Self::Long(_) => None,
        }
    }

    /// Returns the [`Number`] that is equal to this one, if there is one.
    #[inline]
    pub fn as_number(&self) -> Option<Number> {
        self.as_short().or_else(|| self.nearest().ok().filter(|&number| self.compare(&Self::Number(number)).is_eq()))
    }

    #[inline]
    pub fn to_value(&self) -> Value {
        match self.as_short() {
            Some(number) => number.into(),
            None => self.to_value_written_as(&self.digits().to_string()),
        }
    }

    /// Makes a value of this number, whose text in JSON is given.
    #[inline]
    pub(super) fn to_value_written_as(&self, json: &str) -> Value {
        if let Some(number) = self.as_short() {
            return number.into();
        }
        let is_kept = |number: &Number| match number.0 {
            // An integer that is too long for 64 bits would be printed with an exponent.
            Repr::Double(_) if !json.contains(['.', 'e', 'E']) => false,
            Repr::Double(double) if print_double(double, &mut [0; 32]) == Some(json) => true,
            _ => self.compare(&Self::Number(*number)).is_eq(),
        };
        let number = nearest_to(json).filter(is_kept).or_else(|| self.as_integer());
        number.map_or_else(|| Value::LongNumber(LongNumber::new(json, None)), Value::Number)
    }

    /// Whether the number is whole and fits 64 bits.
    #[cfg(feature = "stream")]
    #[inline]
    pub fn is_integer(&self) -> bool {
        self.as_integer().is_some()
    }

    /// Returns the number if it is whole and fits 64 bits, however it is written.
    #[inline]
    pub(super) fn as_integer(&self) -> Option<Number> {
        self.as_number().filter(|number| number.as_i128().is_some())
    }
}

impl Default for Exact {
    fn default() -> Self {
        Self::Number(Number::default())
    }
}

fn nearest_to(json: &str) -> Option<Number> {
    let integer = json.parse::<i64>().map(Number::from).or_else(|_| json.parse::<u64>().map(Number::from));
    integer.ok().or_else(|| Number::from_f64(json.parse().ok()?))
}

/// Splits the text after the ASCII digits that it starts with.
pub(super) fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len()))
}
