//! Converts between values and the exact numbers that arithmetic works on.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{LongNumber, Value};
use crate::records::advice::{Advice, Setting, advice};
use crate::records::number::{
    Convention, Decimal, Exact, ExactAmount, NotANumber, Number, NumberRepr, nearest_to, print_float,
};

impl Value {
    /// Returns the number if the value is a [`Number`], or a cell with a short, plain integer. This is a shortcut for
    /// the values that most arithmetic is done on, and [`Self::quantity`] reads all others.
    #[inline(always)]
    pub(crate) fn simple_number(&self) -> Option<Number> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Cell(cell) => short_integer(cell.as_str()).map(Number::from),
            _ => None,
        }
    }

    /// Reads the value as a number, which text may spell in any way that people save one.
    #[inline]
    pub(crate) fn quantity(&self) -> Result<ExactAmount, NotANumber> {
        match self {
            Self::Number(number) => Ok((*number).into()),
            Self::Cell(cell) => cell.read().map(|parsed| parsed.quantity),
            Self::String(text) => Convention::Points.read(text).map(|parsed| parsed.quantity),
            Self::LongNumber(long) => Ok(long.quantity()),
            Self::Null => Err(NotANumber::Missing),
            Self::Bool(_) | Self::Array(_) | Self::Object(_) => Err(NotANumber::WrongType),
        }
    }
}

/// Reads up to 18 digits without a leading zero, which mean the same in every convention and always fit an `i64`.
#[inline(always)]
fn short_integer(text: &str) -> Option<i64> {
    if text.len() > 18 || matches!(text.as_bytes(), [] | [b'0', _, ..]) {
        return None;
    }
    text.bytes().try_fold(0, |number, byte| byte.is_ascii_digit().then(|| number * 10 + i64::from(byte - b'0')))
}

impl NotANumber {
    /// Describes the value for a message that says it is no number, with the setting that would make it one.
    #[cold]
    pub(crate) fn describe(self, value: &Value) -> Advice {
        let mut description = Advice::from(value.described());
        if self == Self::Ambiguous {
            description = description.append(", which can be read in more than one way");
            if matches!(value, Value::Cell(_)) {
                let (point, comma) = (" point (1,234.5)", " comma (1.234,5)");
                description = advice![description, "; give ", Setting::Decimal, point, " or ", Setting::Decimal, comma];
            }
        }
        description
    }
}

impl Exact {
    /// Returns the number as a value, which is a [`LongNumber`] if a [`Number`] would round it.
    #[inline]
    pub(crate) fn to_value(&self) -> Value {
        match self.as_number_fast() {
            Some(number) => number.into(),
            None => self.to_value_written_as(&self.digits().to_string()),
        }
    }

    /// Like [`Self::to_value`], for a number whose text in JSON is already known.
    #[inline]
    pub(super) fn to_value_written_as(&self, json: &str) -> Value {
        if let Some(number) = self.as_number_fast() {
            return number.into();
        }
        let is_lossless = |number: &Number| match number.0 {
            // An integer that is too long for 64 bits would be printed with an exponent.
            NumberRepr::Double(_) if !json.contains(['.', 'e', 'E']) => false,
            NumberRepr::Double(double) if print_float(double, &mut [0; 32]) == Some(json) => true,
            _ => self.compare(&Self::Number(*number)).is_eq(),
        };
        match nearest_to(json).filter(is_lossless).or_else(|| self.as_integer()) {
            Some(number) => Value::Number(number),
            None => Value::LongNumber(LongNumber::new(json, None)),
        }
    }
}

impl ExactAmount {
    /// Returns a value that prints as the number and keeps the currency, so that a later sum cannot mix it with
    /// another.
    #[inline]
    pub(crate) fn to_value(&self) -> Value {
        let number = self.exact.to_value();
        match self.currency {
            None => number,
            currency => Value::LongNumber(LongNumber::new(&number.to_string(), currency)),
        }
    }
}

/// A checkpoint holds a quantity as a number, as version 1 did, or as text if it has a currency.
impl Serialize for ExactAmount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.currency {
            Some(currency) => serializer.collect_str(&format_args!("{currency} {}", self.exact.digits())),
            None => self.exact.to_value().serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for ExactAmount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let quantity = match Value::deserialize(deserializer)? {
            Value::String(text) => Convention::Explicit(Decimal::Plain).read(&text).map(|parsed| parsed.quantity),
            number => number.quantity(),
        };
        quantity.map_err(|_| D::Error::custom("expected a number"))
    }
}
