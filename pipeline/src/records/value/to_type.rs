//! Converts a value to a user's type, for [`Value::to`]. A cell becomes whatever type its field has.

use serde::de::value::{BorrowedStrDeserializer, MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{Error as _, IntoDeserializer, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};
use serde_json::Error;

use super::deserialize::RAW_VALUE;
use super::{Cell, Object, Value};
use crate::records::Audience;
use crate::records::number::{Exact, NotANumber, Number, NumberRepr};

/// Gives the visitor a number in the form in which it is stored.
fn visit_number<'de, V: Visitor<'de>>(number: Number, visitor: V) -> Result<V::Value, Error> {
    match number.0 {
        NumberRepr::Signed(number) => visitor.visit_i64(number),
        NumberRepr::Unsigned(number) => visitor.visit_u64(number),
        NumberRepr::Double(number) => visitor.visit_f64(number),
    }
}

/// Gives the visitor the nearest 64-bit integer or double.
fn visit_nearest<'de, V: Visitor<'de>>(exact: &Exact, visitor: V) -> Result<V::Value, Error> {
    visit_number(exact.nearest().map_err(|_| Error::custom("number out of range"))?, visitor)
}

/// Gives a whole number of up to 128 bits, and refuses any other rather than round it.
fn visit_integer<'de, V: Visitor<'de>>(exact: &Exact, visitor: V) -> Result<V::Value, Error> {
    if let Some(number) = exact.as_integer() {
        return visit_number(number, visitor);
    }
    let text = exact.digits().to_string();
    match (text.parse(), text.parse()) {
        (Ok(unsigned), _) => visitor.visit_u128(unsigned),
        (_, Ok(signed)) => visitor.visit_i128(signed),
        _ => Err(Error::invalid_type(serde::de::Unexpected::Other(&exact.to_value().described()), &visitor)),
    }
}

/// Gives a cell to a type that does not say what it wants, such as a field of a flattened struct.
fn visit_cell<'de, V: Visitor<'de>>(cell: &'de Cell, visitor: V) -> Result<V::Value, Error> {
    match (cell.plain_number(), cell.as_str()) {
        (Some(Value::Number(number)), _) => visit_number(number, visitor),
        (_, "true" | "True" | "TRUE") => visitor.visit_bool(true),
        (_, "false" | "False" | "FALSE") => visitor.visit_bool(false),
        (_, text) => visitor.visit_borrowed_str(text),
    }
}

/// Implements the methods for number types, which also take text that spells a number.
macro_rules! deserialize_numbers {
    ($visit:ident: $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            if let Value::Number(number) = self {
                return visit_number(*number, visitor);
            }
            match self.quantity() {
                Ok(quantity) => $visit(&quantity.exact, visitor),
                Err(why @ NotANumber::Ambiguous) => {
                    Err(Error::custom(format!("found {}", why.describe(self).render(Audience::CommandLine))))
                }
                Err(_) => self.deserialize_any(visitor),
            }
        }
    )*};
}

/// Returns a deserializer of the object's entries.
fn entries(object: &Object) -> MapDeserializer<'_, impl Iterator<Item = (KeyDeserializer<'_>, &Value)>, Error> {
    MapDeserializer::new(object.iter().map(|(key, value)| (KeyDeserializer(key), value)))
}

impl<'de> Deserializer<'de> for &'de Value {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Value::Null => visitor.visit_unit(),
            Value::Bool(value) => visitor.visit_bool(*value),
            Value::Number(number) => visit_number(*number, visitor),
            Value::LongNumber(long) => visit_nearest(&long.exact(), visitor),
            Value::Cell(cell) => visit_cell(cell, visitor),
            Value::String(text) => visitor.visit_borrowed_str(text),
            Value::Array(elements) => SeqDeserializer::new(elements.iter()).deserialize_any(visitor),
            Value::Object(object) => entries(object).deserialize_any(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if let Value::Cell(cell) = self
            && let Some(value) = cell.as_bool()
        {
            return visitor.visit_bool(value);
        }
        self.deserialize_any(visitor)
    }

    deserialize_numbers!(visit_integer: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128);
    deserialize_numbers!(visit_integer: deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128);
    deserialize_numbers!(visit_nearest: deserialize_f32 deserialize_f64);

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Value::Cell(cell) => visitor.visit_borrowed_str(cell.as_str()),
            Value::LongNumber(long) => visitor.visit_borrowed_str(long.as_str()),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &str, visitor: V) -> Result<V::Value, Error> {
        match (name, self) {
            (RAW_VALUE, Value::Cell(cell)) => visitor.visit_bytes(cell.tagged().as_bytes()),
            (RAW_VALUE, Value::LongNumber(long)) => visitor.visit_bytes(long.tagged().as_bytes()),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        match self {
            Value::String(variant) => visitor.visit_enum(BorrowedStrDeserializer::new(variant)),
            Value::Cell(cell) => visitor.visit_enum(BorrowedStrDeserializer::new(cell.as_str())),
            Value::Object(object) if object.len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(entries(object)))
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        bytes byte_buf unit unit_struct seq tuple tuple_struct map struct
    }
}

impl<'de> IntoDeserializer<'de, Error> for &'de Value {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// An object's key, which a map with number keys reads as a number.
struct KeyDeserializer<'de>(&'de str);

/// Implements methods that parse the key's text as JSON.
macro_rules! deserialize_as_json {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            let mut json = serde_json::Deserializer::from_str(self.0);
            json.$method(visitor).and_then(|key| json.end().map(|()| key))
        }
    )*};
}

impl<'de> Deserializer<'de> for KeyDeserializer<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_borrowed_str(self.0)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        visitor.visit_enum(BorrowedStrDeserializer::new(self.0))
    }

    deserialize_as_json! {
        deserialize_bool deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
    }

    forward_to_deserialize_any! {
        f32 f64 char str string bytes byte_buf option unit unit_struct seq tuple tuple_struct map struct identifier
        ignored_any
    }
}

impl<'de> IntoDeserializer<'de, Error> for KeyDeserializer<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
