//! What the values of one aggregate measure, which has to be the same for all of them.

use std::fmt;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::records::{ArithmeticError, Currency, ExactAmount, Text};

/// What a value measures.
#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    /// A number without a currency, which goes with any currency.
    Number,
    Money(Currency),
    Time,
}

/// Why values cannot be in one aggregate. The message continues the aggregation's name.
#[derive(Debug, thiserror::Error)]
pub enum MixedUnits {
    #[error(transparent)]
    Currencies(#[from] ArithmeticError),
    #[error("mixes times and numbers")]
    TimesAndNumbers,
}

impl Unit {
    /// Returns the unit of an amount.
    #[inline]
    pub fn of(amount: &ExactAmount) -> Self {
        amount.currency.map_or(Self::Number, Self::Money)
    }

    /// Returns the currency, if the unit is one.
    pub fn currency(self) -> Option<Currency> {
        if let Self::Money(currency) = self { Some(currency) } else { None }
    }

    /// Returns the unit of an aggregate once a value of this unit has joined it. An empty aggregate has no unit.
    #[inline]
    pub fn after(self, earlier: Option<Self>) -> Result<Self, MixedUnits> {
        match (earlier.unwrap_or(self), self) {
            (earlier, own) if earlier == own => Ok(own),
            (Self::Time, _) | (_, Self::Time) => Err(MixedUnits::TimesAndNumbers),
            (Self::Money(earlier), Self::Money(own)) => Err(ArithmeticError::MixedCurrencies(earlier, own).into()),
            (Self::Number, money) | (money, Self::Number) => Ok(money),
        }
    }
}

/// Writes the unit as checkpoints hold it.
impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number => f.write_str("number"),
            Self::Money(currency) => currency.fmt(f),
            Self::Time => f.write_str("time"),
        }
    }
}

impl Serialize for Unit {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Unit {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Text::deserialize(deserializer)?.as_str() {
            "number" => Ok(Self::Number),
            "time" => Ok(Self::Time),
            name => Currency::named(name).map(Self::Money).ok_or_else(|| D::Error::custom("expected a unit")),
        }
    }
}
