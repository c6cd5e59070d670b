//! A value from serde data, whole or with only some fields.

use std::fmt;

use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer};

use super::{Number, Object, Text, Value};

/// Asked for a newtype of this name, `serde_json` hands over a value's text, as a map with the name as its only key.
/// A [`Value`] hands over its cells and long numbers as they are, and other formats ignore the name.
pub(super) const VERBATIM: &str = "$serde_json::private::RawValue";

/// `serde_json` hands a number over under this key, once any crate of the program turns on `arbitrary_precision`.
const PRECISE_NUMBER: &str = "$serde_json::private::Number";

/// The letter in front of a long number in binary formats. Cells have other letters.
pub(super) const LONG_NUMBER_TAG: char = 'n';

impl<'de> Deserialize<'de> for Value {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Builder { fields: None, asks_verbatim: true }.deserialize(deserializer).map(|built| built.value)
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer)?.as_number().ok_or_else(|| D::Error::custom("expected a number"))
    }
}

/// A value with its numbers as the format reads them by itself.
pub(super) struct Rounded {
    pub value: Value,
    /// Whether any number came as a double, which may have lost digits.
    pub has_double: bool,
}

impl Rounded {
    #[inline]
    fn exact<E>(value: impl Into<Value>) -> Result<Self, E> {
        Ok(Self { value: value.into(), has_double: false })
    }
}

impl<'de> Deserialize<'de> for Rounded {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Builder::of_json(None))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Builder<'a> {
    /// The only fields of the outermost object that are built.
    fields: Option<&'a [Text]>,
    /// Whether it asks for each value as [`VERBATIM`].
    asks_verbatim: bool,
}

impl<'a> Builder<'a> {
    pub fn of_json(fields: Option<&'a [Text]>) -> Self {
        Self { fields, asks_verbatim: false }
    }

    fn inner(self) -> Self {
        Self { fields: None, ..self }
    }
}

fn number<E: Error>(json: &str) -> Result<Rounded, E> {
    Rounded::exact(Value::parse_number(json).ok_or_else(|| E::custom("number out of range"))?)
}

impl<'de> DeserializeSeed<'de> for Builder<'_> {
    type Value = Rounded;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Rounded, D::Error> {
        if self.asks_verbatim && deserializer.is_human_readable() {
            deserializer.deserialize_newtype_struct(VERBATIM, self)
        } else {
            deserializer.deserialize_any(self)
        }
    }
}

impl<'de> Visitor<'de> for Builder<'_> {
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
        number(&whole.to_string())
    }

    fn visit_u128<E: Error>(self, whole: u128) -> Result<Rounded, E> {
        number(&whole.to_string())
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
            Some(number) => Value::tagged_number(number),
            None => Value::tagged_cell(tagged),
        });
        Rounded::exact(value.ok_or_else(|| E::invalid_type(Unexpected::Bytes(bytes), &self))?)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Rounded, A::Error> {
        let (mut elements, mut has_double) = (Vec::new(), false);
        while let Some(element) = sequence.next_element_seed(self.inner())? {
            has_double |= element.has_double;
            elements.push(element.value);
        }
        Ok(Rounded { value: elements.into(), has_double })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Rounded, A::Error> {
        let (mut entries, mut has_double) = (Vec::with_capacity(self.fields.map_or(0, <[_]>::len)), false);
        while let Some(key) = map.next_key_seed(Wanted(self.fields))? {
            match key {
                Some(key) if entries.is_empty() && key == PRECISE_NUMBER => return number(&map.next_value::<Text>()?),
                Some(key) if entries.is_empty() && self.asks_verbatim && key == VERBATIM => {
                    let json: Text = map.next_value()?;
                    return Rounded::exact(Value::parse(&json, None).map_err(A::Error::custom)?);
                }
                Some(key) => {
                    let member = map.next_value_seed(self.inner())?;
                    has_double |= member.has_double;
                    entries.push((key, member.value));
                }
                None => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(Rounded { value: Object::from_entries(entries).into(), has_double })
    }
}

/// Reads a key, and gives `None` for one that is not among these.
struct Wanted<'a>(Option<&'a [Text]>);

impl<'de> DeserializeSeed<'de> for Wanted<'_> {
    type Value = Option<Text>;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Option<Text>, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for Wanted<'_> {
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
