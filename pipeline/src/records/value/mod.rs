//! JSON values. They are our own because objects keep their order, `1` equals `1.0`, short text needs no allocation, no
//! number is rounded, and a table's [`Cell`] keeps its text until its use says what it is.
//!
//! Whatever needs a number reads a value as a [`Quantity`], by the [`Convention`] of its table if it is a cell, and does
//! its arithmetic with [`Exact`].

mod cell;
mod convention;
mod currency;
mod deserialize;
mod digits;
mod exact;
mod key;
mod long;
mod number;
mod object;
mod parse;
mod quantity;
mod serialize;
mod typed;

use std::borrow::Cow;
use std::fmt;
use std::ops::Index;

pub use cell::Cell;
pub(crate) use compact_str::CompactString as Text;
pub(crate) use convention::Convention;
pub(crate) use currency::Currency;
use deserialize::Rounded;
pub(crate) use exact::{ArithmeticError, Exact};
pub use long::LongNumber;
pub use number::Number;
pub use object::Object;
pub(crate) use object::is_same;
pub(crate) use quantity::{NoNumber, Quantity};
use serde::{Deserialize, Serialize};

/// Any JSON value.
///
/// It converts from and to `serde_json::Value`, and with [`of`](Self::of) and [`to`](Self::to) from and to your types.
/// Indexing gives null for what is missing, and it displays as compact JSON.
#[derive(Clone, Default)]
#[expect(missing_docs)]
// A tag of a whole word lets a value be moved in aligned words.
#[repr(u64)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Number(Number),
    String(Text),
    Array(Vec<Value>),
    Object(Object),
    /// A cell of a table. [`as_str`](Self::as_str) and [`as_number`](Self::as_number) both read it.
    Cell(Cell),
    /// A number that a [`Number`] would round, or that has a currency.
    LongNumber(LongNumber),
}

const _: () = assert!(size_of::<Value>() <= 32, "records are moved often, so a value has to stay small");

impl Value {
    /// What `value` serializes to.
    pub fn of(value: &impl Serialize) -> Result<Self, serde_json::Error> {
        Self::parse(&serde_json::to_string(value)?, None)
    }

    /// Deserializes a `T` from it.
    pub fn to<'a, T: Deserialize<'a>>(&'a self) -> Result<T, serde_json::Error> {
        T::deserialize(self)
    }

    /// Whether it is null.
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// Whether it is neither null nor false. A cell is false if it says so, or stands for a missing value.
    pub fn is_true(&self) -> bool {
        match self {
            Self::Null | Self::Bool(false) => false,
            Self::Cell(cell) => cell.as_bool().unwrap_or_else(|| !cell.is_missing()),
            _ => true,
        }
    }

    /// The number, if it is one or a cell that spells one. A [`LongNumber`] gives the nearest.
    #[inline]
    pub fn as_number(&self) -> Option<Number> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Cell(_) | Self::LongNumber(_) => self.quantity().ok()?.exact.nearest().ok(),
            _ => None,
        }
    }

    /// The string if it is one, or the text of a cell.
    #[inline]
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::String(text) => Some(text),
            Self::Cell(cell) => Some(cell.as_str()),
            _ => None,
        }
    }

    /// The elements, if it is an array.
    pub fn as_array(&self) -> Option<&[Value]> {
        if let Self::Array(elements) = self { Some(elements) } else { None }
    }

    /// The object, if it is one.
    pub fn as_object(&self) -> Option<&Object> {
        if let Self::Object(object) = self { Some(object) } else { None }
    }

    /// A string itself, a cell as it was written, and anything else as compact JSON.
    pub fn text(&self) -> Cow<'_, str> {
        self.as_str().map_or_else(|| self.to_key().to_string().into(), Cow::from)
    }

    /// A field by its name, or else by a path such as `meta.time`.
    #[inline]
    pub(crate) fn at(&self, name: &str) -> &Self {
        match &self[name] {
            Self::Null => name.split('.').fold(self, |value, part| &value[part]),
            value => value,
        }
    }

    /// Its field, or null.
    #[inline]
    pub(crate) fn take_field(&mut self, key: &str) -> Self {
        match self {
            Self::Object(object) => object.get_mut(key).map(std::mem::take).unwrap_or_default(),
            _ => Self::Null,
        }
    }

    /// Its start, for a message.
    pub(crate) fn excerpt(&self) -> String {
        let json = self.to_string();
        json.char_indices().nth(60).map_or_else(|| json.clone(), |(cut, _)| format!("{}…", &json[..cut]))
    }

    /// Its type and start, for a message.
    pub(crate) fn described(&self) -> String {
        let kind = match self {
            Self::Null | Self::Bool(_) => "",
            Self::Number(_) | Self::LongNumber(_) => "the number ",
            Self::Cell(_) => "the cell ",
            Self::String(_) => "the string ",
            Self::Array(_) => "the array ",
            Self::Object(_) => "the object ",
        };
        format!("{kind}{}", self.excerpt())
    }
}

impl Index<&str> for Value {
    type Output = Self;

    #[inline(always)]
    fn index(&self, key: &str) -> &Self {
        self.as_object().and_then(|object| object.get(key)).unwrap_or(const { &Self::Null })
    }
}

impl Index<usize> for Value {
    type Output = Self;

    fn index(&self, index: usize) -> &Self {
        self.as_array().and_then(|elements| elements.get(index)).unwrap_or(const { &Self::Null })
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

macro_rules! from {
    ($($variant:ident: $($source:ty),*;)*) => {$($(
        impl From<$source> for Value {
            #[inline]
            fn from(source: $source) -> Self {
                Self::$variant(source.into())
            }
        }
    )*)*};
}

from! {
    Bool: bool;
    Number: Number, i32, i64, u32, u64, usize;
    String: &str, String, Text;
    Array: Vec<Value>;
    Object: Object;
}

/// Null if it is not finite.
impl From<f64> for Value {
    fn from(number: f64) -> Self {
        Number::from_f64(number).into()
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, T::into)
    }
}

impl From<serde_json::Value> for Value {
    fn from(value: serde_json::Value) -> Self {
        Rounded::deserialize(value).map(|built| built.value).unwrap_or_default()
    }
}

/// `serde_json` rounds a [`LongNumber`], unless the program turns on its feature `arbitrary_precision`.
impl From<Value> for serde_json::Value {
    fn from(value: Value) -> Self {
        match value {
            Value::Array(elements) => elements.into_iter().map(Self::from).collect(),
            Value::Object(object) => object.into_iter().map(|(key, value)| (key, Self::from(value))).collect(),
            // Only a number beyond the range of doubles fails.
            scalar => serde_json::to_value(&scalar).unwrap_or_else(|_| scalar.text().into()),
        }
    }
}

/// Compares the value as it is written in JSON.
impl PartialEq<serde_json::Value> for Value {
    fn eq(&self, other: &serde_json::Value) -> bool {
        match (Self::of(self), Rounded::deserialize(other)) {
            (Ok(own), Ok(other)) => own == other.value,
            _ => false,
        }
    }
}

impl<T: Into<Value>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(elements: I) -> Self {
        Self::Array(elements.into_iter().map(T::into).collect())
    }
}
