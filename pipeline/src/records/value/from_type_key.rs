//! Turns the key of a user's map into the text of an object's key, by the rules of `serde_json`.

use compact_str::ToCompactString;
use serde::ser::{Error as _, Impossible};
use serde::{Serialize, Serializer};
use serde_json::Error;

use super::Text;
use crate::records::number::print_float;

/// A serde serializer that takes strings, numbers, booleans and unit variants, and refuses anything else.
pub(super) struct KeySerializer;

/// The builder of a compound key, which is never made.
type NoCompound = Impossible<Text, Error>;

fn not_a_key() -> Error {
    Error::custom("key must be a string")
}

/// Returns the float as JSON writes it.
fn float_key(float: impl Serialize, is_finite: bool) -> Result<Text, Error> {
    match print_float(float, &mut [0; 32]) {
        Some(printed) if is_finite => Ok(printed.into()),
        _ => Err(Error::custom("float key must be finite (got NaN or +/-inf)")),
    }
}

/// Implements methods whose key is their argument as it displays.
macro_rules! display_keys {
    ($($method:ident($source:ty);)*) => {$(
        fn $method(self, key: $source) -> Result<Text, Error> {
            Ok(key.to_compact_string())
        }
    )*};
}

/// Implements methods for what cannot be a key.
macro_rules! refuse_keys {
    ($($method:ident($($parameter:ty),*) -> $output:ty;)*) => {$(
        fn $method(self, $(_: $parameter),*) -> Result<$output, Error> {
            Err(not_a_key())
        }
    )*};
}

impl Serializer for KeySerializer {
    type Ok = Text;
    type Error = Error;
    type SerializeSeq = NoCompound;
    type SerializeTuple = NoCompound;
    type SerializeTupleStruct = NoCompound;
    type SerializeTupleVariant = NoCompound;
    type SerializeMap = NoCompound;
    type SerializeStruct = NoCompound;
    type SerializeStructVariant = NoCompound;

    display_keys! {
        serialize_bool(bool);
        serialize_char(char);
        serialize_i8(i8);
        serialize_i16(i16);
        serialize_i32(i32);
        serialize_i64(i64);
        serialize_i128(i128);
        serialize_u8(u8);
        serialize_u16(u16);
        serialize_u32(u32);
        serialize_u64(u64);
        serialize_u128(u128);
    }

    refuse_keys! {
        serialize_bytes(&[u8]) -> Text;
        serialize_none() -> Text;
        serialize_unit() -> Text;
        serialize_unit_struct(&'static str) -> Text;
        serialize_seq(Option<usize>) -> NoCompound;
        serialize_tuple(usize) -> NoCompound;
        serialize_tuple_struct(&'static str, usize) -> NoCompound;
        serialize_tuple_variant(&'static str, u32, &'static str, usize) -> NoCompound;
        serialize_map(Option<usize>) -> NoCompound;
        serialize_struct(&'static str, usize) -> NoCompound;
        serialize_struct_variant(&'static str, u32, &'static str, usize) -> NoCompound;
    }

    #[inline]
    fn serialize_str(self, key: &str) -> Result<Text, Error> {
        Ok(key.into())
    }

    fn serialize_f32(self, key: f32) -> Result<Text, Error> {
        float_key(key, key.is_finite())
    }

    fn serialize_f64(self, key: f64) -> Result<Text, Error> {
        float_key(key, key.is_finite())
    }

    fn serialize_some<T: Serialize + ?Sized>(self, key: &T) -> Result<Text, Error> {
        key.serialize(self)
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Result<Text, Error> {
        Ok(variant.into())
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, key: &T) -> Result<Text, Error> {
        key.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        _: &'static str,
        _: &T,
    ) -> Result<Text, Error> {
        Err(not_a_key())
    }
}
