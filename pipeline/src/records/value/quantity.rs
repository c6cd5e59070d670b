//! A value where a number is needed. Queries and windows both add and compare through this.

use std::cmp::Ordering;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{ArithmeticError, Convention, Currency, Exact, LongNumber, Number, Value};
use crate::records::Decimal;

/// An exact number, with its currency if it was written with one. A number without a currency goes with any.
#[derive(Clone, Default)]
pub struct Quantity {
    pub(crate) exact: Exact,
    pub(super) currency: Option<Currency>,
}

/// Why a value is no number.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NoNumber {
    /// It is null, or text that stands for null, such as `n/a`.
    Missing,
    /// It is text whose commas or points can be read in more than one way.
    Ambiguous,
    /// It is any other text.
    Text,
    /// It is a boolean, an array or an object.
    WrongType,
}

impl NoNumber {
    /// Describes the value for a message that says it is no number.
    #[cold]
    pub fn describe(self, value: &Value) -> String {
        let hint = match (self, value) {
            (Self::Ambiguous, Value::Cell(_)) => {
                ", which can be read in more than one way; give --decimal point (1,234.5) or --decimal comma (1.234,5)"
            }
            (Self::Ambiguous, _) => ", which can be read in more than one way",
            _ => "",
        };
        format!("{}{hint}", value.described())
    }
}

impl Value {
    /// Reads the value as a number, which text may spell in any way that people save one.
    #[inline]
    pub(crate) fn quantity(&self) -> Result<Quantity, NoNumber> {
        match self {
            Self::Number(number) => Ok((*number).into()),
            Self::Cell(cell) => cell.read().map(|written| written.quantity),
            Self::String(text) => Convention::Points.read(text).map(|written| written.quantity),
            Self::LongNumber(long) => Ok(long.quantity()),
            Self::Null => Err(NoNumber::Missing),
            Self::Bool(_) | Self::Array(_) | Self::Object(_) => Err(NoNumber::WrongType),
        }
    }
}

impl Quantity {
    /// Adds a quantity. After a failure, this one is unchanged.
    #[inline]
    pub(crate) fn add(&mut self, other: &Self) -> Result<(), ArithmeticError> {
        let currency = self.shared_currency(other)?;
        self.exact.add(&other.exact)?;
        self.currency = currency;
        Ok(())
    }

    #[inline]
    pub(crate) fn compare(&self, other: &Self) -> Result<Ordering, ArithmeticError> {
        self.shared_currency(other)?;
        Ok(self.exact.compare(&other.exact))
    }

    /// Becomes the other quantity if that compares to this one as `wins` says, and remembers the currency of either.
    #[inline]
    pub(crate) fn keep_extreme(&mut self, other: Self, wins: Ordering) -> Result<(), ArithmeticError> {
        self.currency = self.shared_currency(&other)?;
        if other.exact.compare(&self.exact) == wins {
            self.exact = other.exact;
        }
        Ok(())
    }

    #[inline]
    fn shared_currency(&self, other: &Self) -> Result<Option<Currency>, ArithmeticError> {
        other.currency_with(self.currency)
    }

    /// Returns the currency of a group of quantities once this one has joined it.
    #[inline]
    pub(crate) fn currency_with(&self, earlier: Option<Currency>) -> Result<Option<Currency>, ArithmeticError> {
        match (earlier, self.currency) {
            (Some(earlier), Some(own)) if earlier != own => Err(ArithmeticError::MixedCurrencies(earlier, own)),
            _ => Ok(earlier.or(self.currency)),
        }
    }

    /// Returns another number in this quantity's currency.
    #[inline]
    pub(crate) fn with_number(&self, exact: Exact) -> Self {
        Self { exact, currency: self.currency }
    }

    /// Returns a value that prints as the number and keeps the currency, so that a later sum cannot mix it with another.
    #[inline]
    pub(crate) fn to_value(&self) -> Value {
        let number = self.exact.to_value();
        match self.currency {
            None => number,
            currency => Value::LongNumber(LongNumber::new(&number.to_string(), currency)),
        }
    }

    /// Whether it is zero and has no currency, as a total is at its start.
    pub(crate) fn is_blank(&self) -> bool {
        self.currency.is_none() && self.exact.compare(&Exact::default()).is_eq()
    }
}

impl From<Exact> for Quantity {
    #[inline]
    fn from(exact: Exact) -> Self {
        Self { exact, currency: None }
    }
}

impl From<Number> for Quantity {
    #[inline]
    fn from(number: Number) -> Self {
        Exact::Number(number).into()
    }
}

/// A checkpoint holds a quantity as a number, as version 1 did, or as text if it has a currency.
impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.currency {
            Some(currency) => serializer.collect_str(&format_args!("{currency} {}", self.exact.digits())),
            None => self.exact.to_value().serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let quantity = match Value::deserialize(deserializer)? {
            Value::String(text) => Convention::Given(Decimal::Plain).read(&text).map(|written| written.quantity),
            number => number.quantity(),
        };
        quantity.map_err(|_| D::Error::custom("expected a number"))
    }
}
