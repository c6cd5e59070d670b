//! JSON numbers that are kept as text.

use std::fmt;

use super::{Text, Value};
use crate::records::{Currency, Exact, ExactAmount};

/// A number that says more than a [`Number`](crate::records::Number) can. It is either a JSON number that a `Number`
/// would round, such as an id of 23 digits, or a result that remembers the currency of the amounts that it was computed
/// from.
#[derive(Clone)]
pub struct LongNumber(LongNumberRepr);

/// How a long number is stored. The currency is boxed, so that the number is no larger than a string.
#[derive(Clone)]
enum LongNumberRepr {
    Plain(Text),
    WithCurrency(Box<(Text, Currency)>),
}

impl LongNumber {
    /// Keeps `json`, which must be a valid JSON number.
    pub(super) fn new(json: &str, currency: Option<Currency>) -> Self {
        match currency {
            Some(currency) => Self(LongNumberRepr::WithCurrency(Box::new((json.into(), currency)))),
            None => Self(LongNumberRepr::Plain(json.into())),
        }
    }

    /// Returns the number as JSON.
    pub fn as_str(&self) -> &str {
        match &self.0 {
            LongNumberRepr::Plain(json) => json,
            LongNumberRepr::WithCurrency(amount) => &amount.0,
        }
    }

    pub(super) fn currency(&self) -> Option<Currency> {
        match &self.0 {
            LongNumberRepr::Plain(_) => None,
            LongNumberRepr::WithCurrency(amount) => Some(amount.1),
        }
    }

    pub(super) fn quantity(&self) -> ExactAmount {
        ExactAmount { exact: self.exact(), currency: self.currency() }
    }

    pub(super) fn exact(&self) -> Exact {
        Exact::of_json(self.as_str()).expect("a long number is made only of a valid one")
    }
}

impl Value {
    /// Reads a JSON number of any length.
    #[inline]
    pub(crate) fn parse_number(json: &str) -> Option<Self> {
        Some(Exact::of_json(json)?.to_value_written_as(json))
    }

    /// Reads what [`LongNumber::tagged`] wrote after its tag.
    pub(super) fn from_tagged_number(text: &str) -> Option<Self> {
        let Some((currency, json)) = text.split_once(' ') else { return Self::parse_number(text) };
        Some(ExactAmount { exact: Exact::of_json(json)?, currency: Some(Currency::named(currency)?) }.to_value())
    }
}

impl fmt::Display for LongNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for LongNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
