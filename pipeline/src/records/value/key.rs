//! Values as keys: when two are equal, and how they are hashed.

use std::hash::{Hash, Hasher};
use std::mem;

use super::{Object, Value};

impl Value {
    /// Returns the value with each cell replaced by the number or string that has just the cell's text. So `7` becomes
    /// a number, while `1.10` and `007` become strings and stay apart from `1.1` and `7`.
    #[inline]
    pub(crate) fn to_key(&self) -> Self {
        match self {
            Self::Cell(cell) => match Self::key_with_text(cell.as_str()) {
                // The checkpoints of version 1 hold such a key as a string.
                Self::LongNumber(_) => cell.as_str().into(),
                key => key,
            },
            Self::Array(elements) => elements.iter().map(Self::to_key).collect(),
            Self::Object(object) => {
                Object::from_distinct(object.iter().map(|(name, value)| (name.into(), value.to_key())).collect()).into()
            }
            other => other.clone(),
        }
    }

    /// Returns the number that prints as this text, or else the text as a string.
    #[inline]
    pub(crate) fn key_with_text(text: &str) -> Self {
        let is_unsigned_integer = || text.bytes().all(|byte| byte.is_ascii_digit());
        match Self::parse_number(text) {
            Some(number) if is_unsigned_integer() || number.to_string() == text => number,
            _ => text.into(),
        }
    }
}

/// Numbers are equal however they are written. A cell equals the [`Number`](crate::records::Number) that prints as its
/// text, or else that text as a string.
impl PartialEq for Value {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::String(a), Self::String(b)) => a == b,
            (Self::Number(a), Self::Number(b)) => a == b,
            (Self::Null, Self::Null) => true,
            _ => self.equals_uncommon(other),
        }
    }
}

impl Eq for Value {}

impl Hash for Value {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Null => mem::discriminant(self).hash(state),
            Self::Bool(value) => value.hash(state),
            Self::Number(number) => number.hash(state),
            Self::String(text) => text.hash(state),
            Self::Array(elements) => elements.hash(state),
            Self::Object(object) => object.hash(state),
            Self::Cell(_) => self.to_key().hash(state),
            Self::LongNumber(long) => match long.exact().as_number() {
                Some(number) => number.hash(state),
                None => long.exact().digits().hash(state),
            },
        }
    }
}

impl Value {
    /// Compares the kinds of value that are rarely keys. It is kept apart so that `eq` stays small enough to inline.
    fn equals_uncommon(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Array(a), Self::Array(b)) => a == b,
            (Self::Object(a), Self::Object(b)) => a == b,
            (Self::Cell(a), Self::Cell(b)) if a.as_str() == b.as_str() => true,
            (cell @ Self::Cell(_), other) | (other, cell @ Self::Cell(_)) => cell.to_key() == *other,
            (Self::LongNumber(long), other @ (Self::Number(_) | Self::LongNumber(_)))
            | (other @ Self::Number(_), Self::LongNumber(long)) => {
                other.quantity().is_ok_and(|other| other.exact.compare(&long.exact()).is_eq())
            }
            _ => false,
        }
    }
}
