//! An exact number with a currency. Queries and windows both add and compare through this.

use std::cmp::Ordering;

use super::{ArithmeticError, Currency, Exact, Number};

/// An exact number, with its currency if it was written with one. A number without a currency goes with any.
#[derive(Clone, Default)]
pub struct ExactAmount {
    pub(crate) exact: Exact,
    pub(in crate::records) currency: Option<Currency>,
}

/// Why a value cannot be read as a number.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NotANumber {
    /// The value is null, or text that stands for null, such as `n/a`.
    Missing,
    /// The value is text whose commas or points can be read in more than one way.
    Ambiguous,
    /// The value is any other text.
    Text,
    /// The value is a boolean, an array or an object.
    WrongType,
}

impl ExactAmount {
    /// Adds a quantity. After a failure, this one is unchanged.
    #[inline]
    pub(crate) fn add(&mut self, other: &Self) -> Result<(), ArithmeticError> {
        let currency = self.shared_currency(other)?;
        self.exact.add(&other.exact)?;
        self.currency = currency;
        Ok(())
    }

    /// Adds a plain number. This is faster than [`Self::add`], because there are no currencies to compare.
    #[inline(always)]
    pub(crate) fn add_number(&mut self, number: Number) -> Result<(), ArithmeticError> {
        self.exact.add(&Exact::Number(number))
    }

    /// Compares two quantities, and fails if their currencies differ.
    #[inline]
    pub(crate) fn compare(&self, other: &Self) -> Result<Ordering, ArithmeticError> {
        self.shared_currency(other)?;
        Ok(self.exact.compare(&other.exact))
    }

    /// Becomes the other quantity if that compares to this one as `wanted`, and keeps the currency of either.
    #[inline]
    pub(crate) fn keep_extreme(&mut self, other: Self, wanted: Ordering) -> Result<(), ArithmeticError> {
        self.currency = self.shared_currency(&other)?;
        if other.exact.compare(&self.exact) == wanted {
            self.exact = other.exact;
        }
        Ok(())
    }

    /// Returns the currency that either quantity has, and fails if they have different ones.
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

    /// Makes an amount in the given currency, if there is one.
    pub(crate) fn in_currency(exact: Exact, currency: Option<Currency>) -> Self {
        Self { exact, currency }
    }

    /// Returns another number in this quantity's currency.
    #[inline]
    pub(crate) fn with_number(&self, exact: Exact) -> Self {
        Self { exact, currency: self.currency }
    }

    /// Returns whether the quantity is zero and has no currency, as a total is at its start.
    pub(crate) fn is_plain_zero(&self) -> bool {
        self.currency.is_none() && self.exact.compare(&Exact::default()).is_eq()
    }
}

impl From<Exact> for ExactAmount {
    #[inline]
    fn from(exact: Exact) -> Self {
        Self { exact, currency: None }
    }
}

impl From<Number> for ExactAmount {
    #[inline]
    fn from(number: Number) -> Self {
        Exact::Number(number).into()
    }
}
