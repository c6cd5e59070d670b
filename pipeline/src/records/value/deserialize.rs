//! Builds a value from a serde format, whole or with only some of its fields.

use std::fmt;

use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer};

use super::{Object, Text, Value};
use crate::records::Number;

/// The name of `serde_json`'s `RawValue`. Asked for a newtype of this name, `serde_json` hands over a value's text, as
/// a map with the name as its only key. A [`Value`] hands over its cells and long numbers as they are, and other
/// formats ignore the name.
pub(super) const RAW_VALUE: &str = "$serde_json::private::RawValue";

/// `serde_json` hands a number over under this key, once any crate of the program turns on `arbitrary_precision`.
pub(super) const PRECISE_NUMBER: &str = "$serde_json::private::Number";

/// The letter in front of a long number in binary formats. Cells have other letters.
pub(super) const LONG_NUMBER_TAG: char = 'n';

impl<'de> Deserialize<'de> for Value {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        ValueVisitor { fields: None, asks_for_raw_value: true }.deserialize(deserializer).map(|built| built.value)
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer)?.as_number().ok_or_else(|| D::Error::custom("expected a number"))
    }
}

/// A value whose numbers are as the format read them, which may have rounded the long ones.
pub(super) struct Rounded {
    pub value: Value,
    /// Whether any number came as a double, which may have lost digits.
    pub has_double: bool,
}

impl Rounded {
    /// Wraps a value that has lost no digits.
    #[inline]
    fn exact<E>(value: impl Into<Value>) -> Result<Self, E> {
        Ok(Self { value: value.into(), has_double: false })
    }
}

impl<'de> Deserialize<'de> for Rounded {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ValueVisitor::of_json(None))
    }
}

/// The serde visitor that builds a value.
#[derive(Clone, Copy)]
pub(super) struct ValueVisitor<'a> {
    /// The only fields of the outermost object that are built.
    fields: Option<&'a [Text]>,
    /// Whether to ask the format for each value as a [`RAW_VALUE`], which keeps every digit.
    asks_for_raw_value: bool,
}

impl<'a> ValueVisitor<'a> {
    /// Returns the visitor for a first, fast pass over JSON text, which may round numbers.
    pub fn of_json(fields: Option<&'a [Text]>) -> Self {
        Self { fields, asks_for_raw_value: false }
    }

    /// Returns the visitor for the elements and fields of a value, which are always built whole.
    fn for_nested(self) -> Self {
        Self { fields: None, ..self }
    }
}

/// Reads a JSON number with all of its digits.
fn exact_number<E: Error>(json: &str) -> Result<Rounded, E> {
    Rounded::exact(Value::parse_number(json).ok_or_else(|| E::custom("number out of range"))?)
}

impl<'de> DeserializeSeed<'de> for ValueVisitor<'_> {
    type Value = Rounded;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Rounded, D::Error> {
        if self.asks_for_raw_value && deserializer.is_human_readable() {
            deserializer.deserialize_newtype_struct(RAW_VALUE, self)
        } else {
            deserializer.deserialize_any(self)
        }
    }
}

impl<'de> Visitor<'de> for ValueVisitor<'_> {
    type Value = Rounded;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Rounded, E> {
        Rounded::exact(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Rounded, E> {
        Rounded::exact(Value::Null)
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Rounded, D::Error> {
        deserializer.deserialize_any(self)
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, deserializer: D) -> Result<Rounded, D::Error> {
        deserializer.deserialize_any(self)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Rounded, E> {
        Rounded::exact(value)
    }

    fn visit_i64<E>(self, number: i64) -> Result<Rounded, E> {
        Rounded::exact(number)
    }

    fn visit_u64<E>(self, number: u64) -> Result<Rounded, E> {
        Rounded::exact(number)
    }

    fn visit_i128<E: Error>(self, whole: i128) -> Result<Rounded, E> {
        exact_number(&whole.to_string())
    }

    fn visit_u128<E: Error>(self, whole: u128) -> Result<Rounded, E> {
        exact_number(&whole.to_string())
    }

    fn visit_f64<E>(self, number: f64) -> Result<Rounded, E> {
        Ok(Rounded { value: number.into(), has_double: true })
    }

    fn visit_str<E>(self, text: &str) -> Result<Rounded, E> {
        Rounded::exact(text)
    }

    /// Reads a cell or a long number, as they are written in binary formats.
    fn visit_bytes<E: Error>(self, bytes: &[u8]) -> Result<Rounded, E> {
        let value = str::from_utf8(bytes).ok().and_then(|tagged| match tagged.strip_prefix(LONG_NUMBER_TAG) {
            Some(number) => Value::from_tagged_number(number),
            None => Value::from_tagged_cell(tagged),
        });
        Rounded::exact(value.ok_or_else(|| E::invalid_type(Unexpected::Bytes(bytes), &self))?)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Rounded, A::Error> {
        let mut elements = Vec::new();
        let mut has_double = false;
        while let Some(element) = sequence.next_element_seed(self.for_nested())? {
            has_double |= element.has_double;
            elements.push(element.value);
        }
        Ok(Rounded { value: elements.into(), has_double })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Rounded, A::Error> {
        let mut entries = Vec::with_capacity(self.fields.map_or(0, <[_]>::len));
        let mut has_double = false;
        while let Some(key) = map.next_key_seed(KeyFilter(self.fields))? {
            match key {
                Some(key) if entries.is_empty() && key == PRECISE_NUMBER => {
                    return exact_number(&map.next_value::<Text>()?);
                }
                Some(key) if entries.is_empty() && self.asks_for_raw_value && key == RAW_VALUE => {
                    let json: Text = map.next_value()?;
                    return Rounded::exact(Value::parse(&json, None).map_err(A::Error::custom)?);
                }
                Some(key) => {
                    let member = map.next_value_seed(self.for_nested())?;
                    has_double |= member.has_double;
                    entries.push((key, member.value));
                }
                None => {
                    map.next_value::<IgnoredAny>()?;
                }
            }
        }
        Ok(Rounded { value: Object::from_entries(entries).into(), has_double })
    }
}

/// Reads an object's key, and gives `None` for a key that is not among the wanted fields. Without a list, all are
/// wanted.
struct KeyFilter<'a>(Option<&'a [Text]>);

impl<'de> DeserializeSeed<'de> for KeyFilter<'_> {
    type Value = Option<Text>;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Option<Text>, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for KeyFilter<'_> {
    type Value = Option<Text>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string as the key")
    }

    #[inline]
    fn visit_str<E>(self, key: &str) -> Result<Option<Text>, E> {
        Ok(match self.0 {
            Some(fields) if key != PRECISE_NUMBER => fields.iter().find(|field| *field == key).cloned(),
            _ => Some(key.into()),
        })
    }
}
