//! The arithmetic of expressions: the five operations, and rounding to decimal places.

use super::digits::Rounding;
use super::{ArithmeticError, Currency, Exact, ExactAmount, Number};

/// An operation on two numbers.
#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Operation {
    /// Returns the sign that stands for the operation.
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Remainder => "%",
        }
    }

    /// Returns the currency of the result, given those of the operands.
    fn currency(self, left: Option<Currency>, right: Option<Currency>) -> Result<Option<Currency>, ArithmeticError> {
        match (self, left, right) {
            (_, Some(left), Some(right)) if left != right => Err(ArithmeticError::MixedCurrencies(left, right)),
            (Self::Multiply, Some(currency), Some(_)) => Err(ArithmeticError::SquaredCurrency(currency)),
            (Self::Divide, _, Some(_)) => Ok(None),
            _ => Ok(left.or(right)),
        }
    }

    /// Returns the result if both operands and the result are integers of 64 bits, as they are most often.
    #[inline]
    fn on_integers(self, left: &Exact, right: &Exact) -> Option<i64> {
        let (Exact::Number(left), Exact::Number(right)) = (left, right) else { return None };
        let (left, right) = (left.as_i64()?, right.as_i64()?);
        match self {
            Self::Add => left.checked_add(right),
            Self::Subtract => left.checked_sub(right),
            Self::Multiply => left.checked_mul(right),
            Self::Divide => (left.checked_rem(right)? == 0).then(|| left / right),
            Self::Remainder => left.checked_rem(right),
        }
    }

    /// Returns the exact result, or `None` for a product or a quotient that has too many digits.
    fn on_decimals(self, left: &Exact, right: &Exact) -> Result<Option<Exact>, ArithmeticError> {
        let sum = |more: &Exact| {
            let mut sum = left.clone();
            sum.add(more).map(|()| Some(sum))
        };
        let result = match self {
            Self::Add => return sum(right),
            Self::Subtract => return sum(&right.negated()),
            Self::Multiply => left.exact_product(right),
            Self::Divide => left.exact_quotient(right),
            Self::Remainder => Some(left.remainder(right).ok_or(ArithmeticError::LongRemainder)?),
        };
        result.map(Exact::finite).transpose()
    }

    /// Returns the result in the precision of doubles.
    fn on_doubles(self, left: &Exact, right: &Exact) -> Result<Exact, ArithmeticError> {
        let (a, b) = (left.nearest()?.as_f64(), right.nearest()?.as_f64());
        let result = match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => left.nearest_quotient(right).unwrap_or(a / b),
            Self::Remainder => a % b,
        };
        Number::from_f64(result).map(Exact::Number).ok_or(ArithmeticError::NotFinite)
    }
}

/// An operand or a result within a calculation.
pub struct Calculated {
    pub amount: ExactAmount,
    /// Whether an earlier operation had to round. The later ones then use doubles, because exact arithmetic on a
    /// rounded number would only invent digits, and make `1 / 3 * 3` differ from 1.
    is_rounded: bool,
}

impl Calculated {
    /// Applies an operation, with this number on its left.
    #[inline]
    pub fn apply(&self, operation: Operation, right: &Self) -> Result<Self, ArithmeticError> {
        let currency = operation.currency(self.amount.currency, right.amount.currency)?;
        let is_rounded = self.is_rounded || right.is_rounded;
        let (left, right) = (&self.amount.exact, &right.amount.exact);
        let result = |exact, is_rounded| Ok(Self { amount: ExactAmount { exact, currency }, is_rounded });

        if let Some(integer) = operation.on_integers(left, right) {
            return result(Exact::Number(integer.into()), is_rounded);
        }
        if matches!(operation, Operation::Divide | Operation::Remainder) && right.compare(&Exact::default()).is_eq() {
            return Err(ArithmeticError::DivisionByZero);
        }
        if !is_rounded && let Some(exact) = operation.on_decimals(left, right)? {
            return result(exact, false);
        }
        result(operation.on_doubles(left, right)?, true)
    }

    /// Returns the number with the opposite sign.
    pub fn negated(self) -> Self {
        Self { amount: self.amount.with_number(self.amount.exact.negated()), ..self }
    }
}

impl From<ExactAmount> for Calculated {
    #[inline]
    fn from(amount: ExactAmount) -> Self {
        Self { amount, is_rounded: false }
    }
}

impl Exact {
    /// Returns the number without its sign.
    pub fn abs(&self) -> Self {
        if self.compare(&Self::default()).is_lt() { self.negated() } else { self.clone() }
    }

    /// Rounds to so many decimal places. With -2 places, the result is a multiple of 100.
    pub fn rounded(&self, places: i64, rounding: Rounding) -> Result<Self, ArithmeticError> {
        if places >= 0 && matches!(self, Self::Number(number) if number.as_i128().is_some()) {
            return Ok(self.clone());
        }
        let digits = self.digits().rounded(places, rounding).ok_or(ArithmeticError::TooManyDigits)?;
        Self::Long(digits.into()).finite()
    }
}
