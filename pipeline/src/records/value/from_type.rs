//! Builds a value from a user's type, for [`Value::of`].
//!
//! The result is what writing the type as JSON and parsing that text would give. Only the fragments that are text
//! already, and the numbers whose printed digits matter, are parsed.

use compact_str::ToCompactString;
use serde::ser::{self, Error as _};
use serde::{Serialize, Serializer};
use serde_json::Error;

use super::deserialize::{PRECISE_NUMBER, RAW_VALUE};
use super::from_type_key::KeySerializer;
use super::{Object, Text, Value};
use crate::records::limits::NESTING;
use crate::records::number::print_float;

/// A serde serializer whose output is a [`Value`].
#[derive(Clone, Copy)]
pub(super) struct ValueSerializer {
    /// How many more levels of arrays and objects the value may have.
    levels_left: usize,
}

impl ValueSerializer {
    /// The serializer for a whole record.
    pub const OUTERMOST: Self = Self { levels_left: NESTING };

    /// Returns the serializer for what lies so many levels deeper, or fails at the nesting limit.
    fn descend(self, levels: usize) -> Result<Self, Error> {
        match self.levels_left.checked_sub(levels) {
            Some(levels_left) => Ok(Self { levels_left }),
            None => Err(Error::custom("recursion limit exceeded")),
        }
    }

    /// Starts an array, which is the content of an enum's variant if one is named.
    fn start_array(self, len: usize, variant: Option<&'static str>) -> Result<ArrayBuilder, Error> {
        let inner = self.descend(1 + usize::from(variant.is_some()))?;
        Ok(ArrayBuilder { inner, variant, elements: Vec::with_capacity(len) })
    }

    /// Starts an object, which is the content of an enum's variant if one is named.
    fn start_object(self, len: usize, variant: Option<&'static str>) -> Result<ObjectBuilder, Error> {
        let inner = self.descend(1 + usize::from(variant.is_some()))?;
        Ok(ObjectBuilder { inner, variant, entries: Vec::with_capacity(len), key: None })
    }
}

/// Wraps the content of an enum's variant as `{"Variant": content}`. Without a variant, it returns the content.
fn in_variant(variant: Option<&'static str>, content: Value) -> Value {
    match variant {
        Some(name) => Object::from_distinct(vec![(name.into(), content)]).into(),
        None => content,
    }
}

/// Returns the number that has exactly these digits.
fn from_digits(json: &str) -> Result<Value, Error> {
    Value::parse_number(json).ok_or_else(|| Error::custom("number out of range"))
}

/// Returns the number that a float prints as, or null if the float is not finite.
fn from_printed(float: impl Serialize) -> Value {
    print_float(float, &mut [0; 32]).and_then(Value::parse_number).unwrap_or_default()
}

/// Implements methods that convert their argument to a value by way of the type after `as`.
macro_rules! serialize_scalars {
    ($($method:ident($source:ty as $wide:ty);)*) => {$(
        #[inline]
        fn $method(self, scalar: $source) -> Result<Value, Error> {
            Ok(<$wide>::from(scalar).into())
        }
    )*};
}

impl Serializer for ValueSerializer {
    type Ok = Value;
    type Error = Error;
    type SerializeSeq = ArrayBuilder;
    type SerializeTuple = ArrayBuilder;
    type SerializeTupleStruct = ArrayBuilder;
    type SerializeTupleVariant = ArrayBuilder;
    type SerializeMap = ObjectBuilder;
    type SerializeStruct = StructBuilder;
    type SerializeStructVariant = ObjectBuilder;

    serialize_scalars! {
        serialize_bool(bool as bool);
        serialize_i8(i8 as i64);
        serialize_i16(i16 as i64);
        serialize_i32(i32 as i64);
        serialize_i64(i64 as i64);
        serialize_u8(u8 as u64);
        serialize_u16(u16 as u64);
        serialize_u32(u32 as u64);
        serialize_u64(u64 as u64);
        serialize_str(&str as Text);
    }

    fn serialize_i128(self, number: i128) -> Result<Value, Error> {
        from_digits(&number.to_compact_string())
    }

    fn serialize_u128(self, number: u128) -> Result<Value, Error> {
        from_digits(&number.to_compact_string())
    }

    /// Converts the digits that the float prints as, because widening it would turn `0.1` into `0.10000000149011612`.
    fn serialize_f32(self, number: f32) -> Result<Value, Error> {
        Ok(from_printed(number))
    }

    /// Converts the digits that the double prints as. Below 10^15 the double itself gives the same value, so it need
    /// not be printed.
    fn serialize_f64(self, number: f64) -> Result<Value, Error> {
        Ok(if number.abs() < 1e15 { number.into() } else { from_printed(number) })
    }

    fn serialize_char(self, character: char) -> Result<Value, Error> {
        self.serialize_str(character.encode_utf8(&mut [0; 4]))
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result<Value, Error> {
        self.collect_seq(bytes)
    }

    fn serialize_none(self) -> Result<Value, Error> {
        Ok(Value::Null)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<Value, Error> {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Result<Value, Error> {
        Ok(Value::Null)
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result<Value, Error> {
        Ok(Value::Null)
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Result<Value, Error> {
        Ok(variant.into())
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Result<Value, Error> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Result<Value, Error> {
        Ok(in_variant(Some(variant), value.serialize(self.descend(1)?)?))
    }

    fn serialize_seq(self, len: Option<usize>) -> Result<ArrayBuilder, Error> {
        self.start_array(len.unwrap_or(0), None)
    }

    fn serialize_tuple(self, len: usize) -> Result<ArrayBuilder, Error> {
        self.start_array(len, None)
    }

    fn serialize_tuple_struct(self, _: &'static str, len: usize) -> Result<ArrayBuilder, Error> {
        self.start_array(len, None)
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        len: usize,
    ) -> Result<ArrayBuilder, Error> {
        self.start_array(len, Some(variant))
    }

    fn serialize_map(self, len: Option<usize>) -> Result<ObjectBuilder, Error> {
        self.start_object(len.unwrap_or(0), None)
    }

    fn serialize_struct(self, name: &'static str, len: usize) -> Result<StructBuilder, Error> {
        match name {
            RAW_VALUE | PRECISE_NUMBER => Ok(StructBuilder::Json { serializer: self, parsed: Value::Null }),
            _ => self.start_object(len, None).map(StructBuilder::Object),
        }
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        len: usize,
    ) -> Result<ObjectBuilder, Error> {
        self.start_object(len, Some(variant))
    }
}

/// Collects the elements of a sequence or a tuple.
pub(super) struct ArrayBuilder {
    /// The serializer for the elements.
    inner: ValueSerializer,
    /// The enum's variant that the array is the content of, if any.
    variant: Option<&'static str>,
    elements: Vec<Value>,
}

/// Implements serde's traits for sequences, which differ only in the name of a method.
macro_rules! impl_array_traits {
    ($($name:ident::$method:ident),*) => {$(
        impl ser::$name for ArrayBuilder {
            type Ok = Value;
            type Error = Error;

            fn $method<T: Serialize + ?Sized>(&mut self, element: &T) -> Result<(), Error> {
                self.elements.push(element.serialize(self.inner)?);
                Ok(())
            }

            fn end(self) -> Result<Value, Error> {
                Ok(in_variant(self.variant, self.elements.into()))
            }
        }
    )*};
}

impl_array_traits!(
    SerializeSeq::serialize_element,
    SerializeTuple::serialize_element,
    SerializeTupleStruct::serialize_field,
    SerializeTupleVariant::serialize_field
);

/// Collects the entries of a map, or the fields of a struct.
pub(super) struct ObjectBuilder {
    /// The serializer for the entries' values.
    inner: ValueSerializer,
    /// The enum's variant that the object is the content of, if any.
    variant: Option<&'static str>,
    entries: Vec<(Text, Value)>,
    /// A map's key that waits for its value.
    key: Option<Text>,
}

impl ObjectBuilder {
    fn push<T: Serialize + ?Sized>(&mut self, key: Text, value: &T) -> Result<(), Error> {
        self.entries.push((key, value.serialize(self.inner)?));
        Ok(())
    }

    fn finish(self) -> Value {
        in_variant(self.variant, Object::from_entries(self.entries).into())
    }
}

impl ser::SerializeMap for ObjectBuilder {
    type Ok = Value;
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Error> {
        self.key = Some(key.serialize(KeySerializer)?);
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        let key = self.key.take().ok_or_else(|| Error::custom("a map's value came before its key"))?;
        self.push(key, value)
    }

    fn end(self) -> Result<Value, Error> {
        Ok(self.finish())
    }
}

impl ser::SerializeStructVariant for ObjectBuilder {
    type Ok = Value;
    type Error = Error;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Result<(), Error> {
        self.push(name.into(), value)
    }

    fn end(self) -> Result<Value, Error> {
        Ok(self.finish())
    }
}

/// Builds the value of a struct.
pub(super) enum StructBuilder {
    Object(ObjectBuilder),
    /// One of `serde_json`'s marker structs, whose only field is JSON text.
    Json {
        serializer: ValueSerializer,
        parsed: Value,
    },
}

impl ser::SerializeStruct for StructBuilder {
    type Ok = Value;
    type Error = Error;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Result<(), Error> {
        match self {
            Self::Object(object) => object.push(name.into(), value),
            Self::Json { serializer, parsed } => {
                *parsed = Value::parse(&value.serialize(KeySerializer)?, None)?;
                serializer.descend(parsed.depth())?;
                Ok(())
            }
        }
    }

    fn end(self) -> Result<Value, Error> {
        match self {
            Self::Object(object) => Ok(object.finish()),
            Self::Json { parsed, .. } => Ok(parsed),
        }
    }
}
