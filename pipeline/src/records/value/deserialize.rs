//! A value from serde data, whole or with only some fields.

use std::fmt;

use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::{Number, Object, Text, Value};

impl Value {
    /// Parses JSON. Of an object it builds only the `fields`, if they are given, and just checks the others.
    pub(crate) fn parse(json: &str, fields: Option<&[Text]>) -> Result<Self, serde_json::Error> {
        let mut parser = serde_json::Deserializer::from_str(json);
        let value = parser.deserialize_any(Builder(fields))?;
        parser.end().map(|()| value)
    }
}

impl<'de> Deserialize<'de> for Value {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Builder(None))
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer)?.as_number().ok_or_else(|| D::Error::custom("expected a number"))
    }
}

struct Builder<'a>(Option<&'a [Text]>);

impl<'de> Visitor<'de> for Builder<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_i128<E>(self, number: i128) -> Result<Value, E> {
        Ok((number as f64).into())
    }

    fn visit_u128<E>(self, number: u128) -> Result<Value, E> {
        Ok((number as f64).into())
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| elements.next_element::<Value>().transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut entries = Vec::with_capacity(self.0.map_or(0, <[_]>::len));
        while let Some(key) = map.next_key_seed(Wanted(self.0))? {
            match key {
                // How serde_json hands a number over, once any crate of the program turns on `arbitrary_precision`.
                Some(key) if key == "$serde_json::private::Number" && entries.is_empty() => {
                    return map.next_value::<Text>()?.parse::<f64>().map(Value::from).map_err(A::Error::custom);
                }
                Some(key) => entries.push((key, map.next_value()?)),
                None => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(Object::from_entries(entries).into())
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
            Some(fields) => fields.iter().find(|field| *field == key).cloned(),
            None => Some(key.into()),
        })
    }
}
