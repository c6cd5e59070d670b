//! The group of a segment in a workflow file.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::records::{Number, Text, Value, bytes_equal};

/// A [`Value`] in less memory, since a window may hold millions. It is compared, hashed and saved as that value is.
#[derive(Clone)]
pub(super) enum JsonGroup {
    Null,
    Number(Number),
    Text(Text),
    Other(Box<Value>),
}

const _: () = assert!(size_of::<JsonGroup>() <= 24);

impl JsonGroup {
    #[inline]
    fn to_value(&self) -> Cow<'_, Value> {
        match self {
            Self::Other(value) => Cow::Borrowed(value),
            plain => Cow::Owned(plain.clone().into()),
        }
    }
}

impl From<Value> for JsonGroup {
    #[inline]
    fn from(value: Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Number(number) => Self::Number(number),
            Value::String(text) => Self::Text(text),
            other => Self::Other(Box::new(other)),
        }
    }
}

impl From<JsonGroup> for Value {
    #[inline]
    fn from(group: JsonGroup) -> Self {
        match group {
            JsonGroup::Null => Self::Null,
            JsonGroup::Number(number) => Self::Number(number),
            JsonGroup::Text(text) => Self::String(text),
            JsonGroup::Other(value) => *value,
        }
    }
}

impl PartialEq for JsonGroup {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Text(a), Self::Text(b)) => bytes_equal(a, b),
            (Self::Number(a), Self::Number(b)) => a == b,
            (Self::Null, Self::Null) => true,
            _ => are_equal_values(self, other),
        }
    }
}

#[inline(never)]
fn are_equal_values(a: &JsonGroup, b: &JsonGroup) -> bool {
    a.to_value() == b.to_value()
}

impl Eq for JsonGroup {}

impl Hash for JsonGroup {
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Null => Value::Null.hash(state),
            Self::Number(number) => number.hash(state),
            Self::Text(text) => text.hash(state),
            Self::Other(value) => value.hash(state),
        }
    }
}

impl Serialize for JsonGroup {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Text(text) => serializer.serialize_str(text),
            other => other.to_value().serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for JsonGroup {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer).map(Self::from)
    }
}
