//! The [`Value`] type, with its accessors and conversions.

use std::borrow::Cow;
use std::fmt;
use std::ops::Index;

use serde::{Deserialize, Serialize};

use super::deserialize::Rounded;
use super::from_type::ValueSerializer;
use super::{Cell, LongNumber, Object, Text};
use crate::records::Number;

/// Any JSON value.
///
/// A value converts from and to `serde_json::Value`, and with [`of`](Self::of) and [`to`](Self::to) from and to your types.
/// Indexing gives null for what is missing, and it displays as compact JSON.
#[derive(Clone, Default)]
// With a discriminant of a whole word, a value can be moved in aligned words.
#[repr(u64)]
pub enum Value {
    /// JSON's `null`, which also stands for a missing field and a blank cell.
    #[default]
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// A number that fits a 64-bit integer or a double.
    Number(Number),
    /// A string.
    String(Text),
    /// An array.
    Array(Vec<Value>),
    /// An object, which keeps the order of its entries.
    Object(Object),
    /// A cell of a table. [`as_str`](Self::as_str) and [`as_number`](Self::as_number) both read it.
    Cell(Cell),
    /// A number that a [`Number`] would round, or that has a currency.
    LongNumber(LongNumber),
}

const _: () = assert!(size_of::<Value>() <= 32, "records are moved often, so a value has to stay small");

impl Value {
    /// Converts any serializable type to the value that it has in JSON. Fields keep their order, numbers keep every
    /// digit, and a float that is not finite becomes null.
    ///
    /// # Errors
    ///
    /// Fails if the type's `Serialize` fails, if a map has a key that is not a string, a finite number or a boolean, or
    /// if the value nests deeper than [`NESTING`](crate::records::limits::NESTING).
    pub fn of(value: &impl Serialize) -> Result<Self, serde_json::Error> {
        value.serialize(ValueSerializer::OUTERMOST)
    }

    /// Converts the value to any deserializable type. A cell becomes whatever type its field has.
    ///
    /// # Errors
    ///
    /// Fails if the value does not have the shape of a `T`.
    pub fn to<'a, T: Deserialize<'a>>(&'a self) -> Result<T, serde_json::Error> {
        T::deserialize(self)
    }

    /// Returns whether the value is null.
    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// Returns whether the value is neither null nor false. A cell is false if it says so, or stands for a missing
    /// value.
    pub fn is_true(&self) -> bool {
        match self {
            Self::Null | Self::Bool(false) => false,
            Self::Cell(cell) => cell.as_bool().unwrap_or_else(|| !cell.is_missing()),
            _ => true,
        }
    }

    /// Returns the number, if the value is one or is a cell that spells one. A [`LongNumber`] gives the nearest.
    #[inline]
    pub fn as_number(&self) -> Option<Number> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Cell(_) | Self::LongNumber(_) => self.quantity().ok()?.exact.nearest().ok(),
            _ => None,
        }
    }

    /// Returns the text of a string or a cell.
    #[inline(always)]
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::String(text) => Some(text),
            Self::Cell(cell) => Some(cell.as_str()),
            _ => None,
        }
    }

    /// Returns the elements, if the value is an array.
    #[inline]
    pub fn as_array(&self) -> Option<&[Value]> {
        if let Self::Array(elements) = self { Some(elements) } else { None }
    }

    /// Returns the object, if the value is one.
    #[inline]
    pub fn as_object(&self) -> Option<&Object> {
        if let Self::Object(object) = self { Some(object) } else { None }
    }

    /// Returns a string itself, a cell as it was written, and anything else as compact JSON.
    pub fn text(&self) -> Cow<'_, str> {
        match self.as_str() {
            Some(text) => text.into(),
            None => self.to_key().to_string().into(),
        }
    }

    /// Returns the field of this name, or else the field at a path such as `meta.time`, or else null.
    #[inline(always)]
    pub(crate) fn at(&self, name: &str) -> &Self {
        match &self[name] {
            Self::Null => self.at_path(name),
            value => value,
        }
    }

    #[inline(never)]
    fn at_path(&self, path: &str) -> &Self {
        path.split('.').fold(self, |value, part| &value[part])
    }

    /// Moves a field out of an object, and leaves null in its place. Returns null if there is no such field.
    #[inline]
    pub(crate) fn take_field(&mut self, key: &str) -> Self {
        self.field_mut(key).map(std::mem::take).unwrap_or_default()
    }

    /// Returns a field for changing, if the value is an object that has it.
    #[inline(always)]
    pub(crate) fn field_mut(&mut self, key: &str) -> Option<&mut Self> {
        match self {
            Self::Object(object) => object.get_mut(key),
            _ => None,
        }
    }

    /// Returns how many levels of arrays and objects the value has.
    pub(in crate::records) fn depth(&self) -> usize {
        match self {
            Self::Array(elements) => 1 + elements.iter().map(Self::depth).max().unwrap_or(0),
            Self::Object(object) => 1 + object.iter().map(|(_, value)| value.depth()).max().unwrap_or(0),
            _ => 0,
        }
    }

    /// Returns the first 60 characters of the value's JSON, for an error message.
    pub(crate) fn excerpt(&self) -> String {
        let json = self.to_string();
        match json.char_indices().nth(60) {
            Some((end, _)) => format!("{}…", &json[..end]),
            None => json,
        }
    }

    /// Returns the value's type and the start of its JSON, for an error message.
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
        if let Self::Object(object) = self
            && let Some(value) = object.get(key)
        {
            return value;
        }
        const { &Self::Null }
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

/// Implements `From` for the types that convert to each variant.
macro_rules! impl_from {
    ($($variant:ident: $($source:ty),*;)*) => {$($(
        impl From<$source> for Value {
            #[inline]
            fn from(source: $source) -> Self {
                Self::$variant(source.into())
            }
        }
    )*)*};
}

impl_from! {
    Bool: bool;
    Number: Number, i32, i64, u32, u64, usize;
    String: &str, String, Text;
    Array: Vec<Value>;
    Object: Object;
}

/// A double that is not finite becomes null.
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
