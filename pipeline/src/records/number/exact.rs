//! Decimal arithmetic without rounding.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::digits::Digits;
use super::{Currency, Number, NumberRepr};
use crate::records::limits::EXACT_DIGITS;

/// A decimal number of any length. A double stands for the digits that it prints as, so 0.1 is one tenth.
///
/// Each operation uses the cheapest of the forms that can hold its operands and its result.
#[derive(Clone)]
pub enum Exact {
    /// A 64-bit integer or a double.
    Number(Number),
    /// A decimal of up to 38 digits.
    Scaled(Scaled),
    /// A decimal of any length.
    Long(Box<Digits>),
}

/// The number `coefficient × 10^exponent`.
#[derive(Clone, Copy)]
// Without packing, the 16-byte alignment of an `i128` would make each window's state a third larger.
#[repr(Rust, packed(8))]
pub struct Scaled {
    pub(super) coefficient: i128,
    pub(super) exponent: i32,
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
    MixedCurrencies(Currency, Currency),
    #[error("multiplies two amounts that are both in {0}")]
    SquaredCurrency(Currency),
    #[error("divides by zero; to get null instead, write `a / b.null-if(0)`")]
    DivisionByZero,
    #[error("needs numbers that together span at most 38 digits")]
    LongRemainder,
}

/// The least number with sixteen digits. A decimal with fewer digits survives being stored in a double.
const SIXTEEN_DIGITS: u128 = 10u128.pow(15);

/// All powers of ten that fit an `i128`.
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
    /// Returns the decimal that the double prints as. Amounts with up to six places need no printing.
    #[inline]
    fn of_double(double: f64) -> Option<Self> {
        // Two decimal places are tried first, as money has, and then six.
        for (exponent, scale) in [(-2, 1e2), (-6, 1e6)] {
            let coefficient = (double * scale + 0.5f64.copysign(double)) as i64;
            if u128::from(coefficient.unsigned_abs()) < SIXTEEN_DIGITS && coefficient as f64 / scale == double {
                return Some(Self { coefficient: coefficient.into(), exponent });
            }
        }
        let mut buffer = [0; 32];
        Exact::of_json(print_float(double, &mut buffer)?)?.scaled()
    }

    /// Returns both coefficients for the lower of the two exponents, and that exponent.
    #[inline]
    pub(super) fn aligned(self, other: Self) -> Option<(i128, i128, i32)> {
        let exponent = self.exponent.min(other.exponent);
        let shifted = |number: Self| match number.exponent.abs_diff(exponent) {
            0 => Some(number.coefficient),
            places => POWERS_OF_TEN.get(places as usize)?.checked_mul(number.coefficient),
        };
        Some((shifted(self)?, shifted(other)?, exponent))
    }

    /// Divides with a single rounding. Returns `None` unless doubles hold the dividend and the divisor exactly.
    #[inline]
    fn fast_quotient(self, divisor: u64) -> Option<Number> {
        // With 15 places or more, the divisor would reach `SIXTEEN_DIGITS`.
        let places = usize::try_from(self.exponent.checked_neg()?).ok().filter(|&places| places < 15)?;
        let divisor = (POWERS_OF_TEN[places] as u64).checked_mul(divisor)?;
        if self.coefficient.unsigned_abs().max(divisor.into()) >= SIXTEEN_DIGITS {
            return None;
        }
        Number::from_f64(self.coefficient as i64 as f64 / divisor as f64)
    }
}

/// Returns the text that an `f32` or `f64` has in JSON output, which is `null` if it is not finite. The text is written
/// to `buffer`, which is long enough for any float.
pub fn print_float(float: impl serde::Serialize, buffer: &mut [u8; 32]) -> Option<&str> {
    let mut rest = &mut buffer[..];
    serde_json::to_writer(&mut rest, &float).ok()?;
    let unused = rest.len();
    str::from_utf8(&buffer[..buffer.len() - unused]).ok()
}

impl Exact {
    /// Makes the number `coefficient × 10^-places`.
    #[inline]
    pub(in crate::records) fn with_places(coefficient: i64, places: usize) -> Self {
        match places {
            0 => Self::Number(coefficient.into()),
            _ => Self::Scaled(Scaled { coefficient: coefficient.into(), exponent: -(places as i32) }),
        }
    }

    /// Returns the arguments from which [`Self::with_places`] makes this number, if there are any.
    #[inline(always)]
    pub(super) fn as_short_decimal(&self) -> Option<(i64, u8)> {
        if let Self::Number(Number(NumberRepr::Signed(whole))) = self {
            return Some((*whole, 0));
        }
        let Scaled { coefficient, exponent } = self.scaled()?;
        Some((coefficient.try_into().ok()?, exponent.checked_neg()?.try_into().ok()?))
    }

    /// Makes a number of the digits before and after its decimal mark. Separators among `whole` are passed over.
    pub(in crate::records) fn of_parts(is_negative: bool, whole: &str, fraction: &str, exponent: i32) -> Option<Self> {
        let exponent = exponent.checked_sub(fraction.len().try_into().ok()?)?;
        let digits = whole.bytes().chain(fraction.bytes()).filter(u8::is_ascii_digit);
        if whole.len() + fraction.len() >= POWERS_OF_TEN.len() {
            let digits = digits.map(char::from).collect::<String>();
            return Some(Self::Long(Digits::new(is_negative, &digits, exponent.into()).into()));
        }
        let magnitude = digits.fold(0, |magnitude, digit| magnitude * 10 + i128::from(digit - b'0'));
        Some(Self::Scaled(Scaled { coefficient: if is_negative { -magnitude } else { magnitude }, exponent }))
    }

    /// Reads a number in the grammar of JSON.
    pub(in crate::records) fn of_json(json: &str) -> Option<Self> {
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

    /// Returns the number as a coefficient and an exponent, unless it is in the long form.
    #[inline]
    pub(super) fn scaled(&self) -> Option<Scaled> {
        match self {
            Self::Number(Number(NumberRepr::Double(double))) => Scaled::of_double(*double),
            Self::Number(whole) => Some(Scaled { coefficient: whole.as_i128()?, exponent: 0 }),
            Self::Scaled(scaled) => Some(*scaled),
            Self::Long(_) => None,
        }
    }

    /// Whether the number's magnitude is below the bound, and it has at most 38 digits and decimal places.
    #[cfg(feature = "stream")]
    #[inline(always)]
    pub fn is_below(&self, bound: u64) -> bool {
        let Some(Scaled { coefficient, exponent: exponent @ -38..=0 }) = self.scaled() else { return false };
        let (digits, bound) = (coefficient.unsigned_abs(), u128::from(bound));
        digits < bound || digits / POWERS_OF_TEN[exponent.unsigned_abs() as usize].unsigned_abs() < bound
    }

    /// Returns the number in the long form.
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
        if let (Self::Number(Number(NumberRepr::Signed(total))), Self::Number(Number(NumberRepr::Signed(more)))) =
            (&mut *self, other)
            && let Some(sum) = total.checked_add(*more)
        {
            *total = sum;
            return Ok(());
        }
        self.add_decimal(other)
    }

    /// Adds numbers that are not both small integers.
    fn add_decimal(&mut self, other: &Self) -> Result<(), ArithmeticError> {
        // A coefficient is below 10^39 and doubles reach 10^308, so a sum with an exponent below this is finite.
        const SURELY_FINITE: i32 = 260;
        if let (Some(a), Some(b)) = (self.scaled(), other.scaled())
            && let Some((a, b, exponent)) = a.aligned(b)
            && exponent < SURELY_FINITE
            && let Some(coefficient) = a.checked_add(b)
        {
            *self = Self::Scaled(Scaled { coefficient, exponent });
            return Ok(());
        }
        let sum = self.digits().checked_add(&other.digits()).ok_or(ArithmeticError::TooManyDigits)?;
        *self = Self::Long(sum.into()).finite()?;
        Ok(())
    }

    /// Returns the product. A product of more than 38 digits is rounded to a double.
    pub fn times(&self, other: &Self) -> Result<Self, ArithmeticError> {
        if let Some(product) = self.exact_product(other) {
            return product.finite();
        }
        let product = Number::from_f64(self.nearest()?.as_f64() * other.nearest()?.as_f64());
        product.map(Self::Number).ok_or(ArithmeticError::NotFinite)
    }

    /// Returns the product if it has at most 38 digits.
    pub(super) fn exact_product(&self, other: &Self) -> Option<Self> {
        let (a, b) = (self.scaled()?, other.scaled()?);
        let coefficient = a.coefficient.checked_mul(b.coefficient)?;
        Some(Self::Scaled(Scaled { coefficient, exponent: a.exponent.checked_add(b.exponent)? }))
    }

    /// Returns the number with the opposite sign.
    pub(super) fn negated(&self) -> Self {
        let short = self.exact_product(&Self::Number((-1).into()));
        short.unwrap_or_else(|| Self::Long(self.digits().into_owned().negated().into()))
    }

    /// Returns the number, unless it is beyond the range of doubles.
    pub(super) fn finite(self) -> Result<Self, ArithmeticError> {
        self.nearest().map(|_| self)
    }

    /// Returns the mean of `count` numbers that have this total, or `None` if there are none.
    pub fn mean(&self, count: u64) -> Option<Number> {
        let short = self.scaled().and_then(|total| total.fast_quotient(count));
        short.or_else(|| self.nearest().ok()?.checked_div(count.into()))
    }

    /// Compares two numbers exactly.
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
        let nearest = self.as_number_fast().or_else(|| nearest_to(&self.digits().to_string()));
        nearest.ok_or(ArithmeticError::NotFinite)
    }

    /// Returns the equal [`Number`] if it can be found without printing any digits.
    #[inline]
    pub(in crate::records) fn as_number_fast(&self) -> Option<Number> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Scaled(scaled) => scaled.fast_quotient(1),
            Self::Long(_) => None,
        }
    }

    /// Returns the [`Number`] that is equal to this one, if there is one.
    #[inline]
    pub fn as_number(&self) -> Option<Number> {
        self.as_number_fast()
            .or_else(|| self.nearest().ok().filter(|&number| self.compare(&Self::Number(number)).is_eq()))
    }

    /// Returns whether the number is whole and fits 64 bits.
    #[cfg(feature = "stream")]
    #[inline]
    pub fn is_integer(&self) -> bool {
        self.as_integer().is_some()
    }

    /// Returns the number if it is whole and fits 64 bits, however it is written.
    #[inline]
    pub(in crate::records) fn as_integer(&self) -> Option<Number> {
        self.as_number().filter(|number| number.as_i128().is_some())
    }
}

impl Default for Exact {
    fn default() -> Self {
        Self::Number(Number::default())
    }
}

impl Number {
    /// Returns the number nearest to the decimal sum, unless that is not finite. So 0.1 and 0.2 make 0.3.
    #[inline]
    pub fn checked_add(self, other: Self) -> Option<Self> {
        let mut sum = Exact::Number(self);
        sum.add(&Exact::Number(other)).and_then(|()| sum.nearest()).ok()
    }

    /// Returns the number nearest to the decimal product, unless that is not finite.
    pub fn checked_mul(self, other: Self) -> Option<Self> {
        Exact::Number(self).times(&Exact::Number(other)).and_then(|product| product.nearest()).ok()
    }
}

/// Returns the [`Number`] nearest to a JSON number, unless that is beyond the range of doubles.
pub fn nearest_to(json: &str) -> Option<Number> {
    if let Ok(signed) = json.parse::<i64>() {
        Some(signed.into())
    } else if let Ok(unsigned) = json.parse::<u64>() {
        Some(unsigned.into())
    } else {
        Number::from_f64(json.parse().ok()?)
    }
}

/// Splits the text after the ASCII digits that it starts with.
pub(in crate::records) fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len()))
}
