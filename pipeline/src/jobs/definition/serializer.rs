//! A JSON serializer that refuses what would not be read back as it was.
//!
//! `serde_json` writes NaN and `Some(None)` as `null`, and writes duplicate keys and nesting that its own reader loses or
//! refuses. It has no hook for finding those, so this serializer writes the brackets and commas itself, and leaves
//! numbers, text and keys to `serde_json`.

use std::mem;
use std::ops::Range;

use serde::ser::{self, Serialize};
use serde_json::value::RawValue;

use super::container::{Array, Object, Struct};
use super::error::{EncodeError, Problem};

/// The deepest nesting of arrays and objects that `serde_json` reads.
pub(super) const MAX_DEPTH: usize = 127;

/// `serde_json` passes JSON text, such as a [`RawValue`], as a struct whose name starts like this.
pub(super) const RESERVED_PREFIX: &str = "$serde_json::private::";

/// Serde reads the numbers of a flattened field or an untagged enum as `f64` first. Rounding twice turns the shortest
/// spelling of this `f32` into its neighbour.
const TWICE_ROUNDED_F32: f32 = 7.038531e-26;

#[derive(Default)]
pub(super) struct Serializer {
    pub output: Vec<u8>,
    /// Where the keys of all open objects are in the output, with their quotes.
    pub keys: Vec<Range<usize>>,
    depth: usize,
    outermost_some_may_be_null: bool,
    has_written_none: bool,
}

impl Serializer {
    /// A serializer for a value whose outermost `Option` only says whether there is a value. It accepts `Some` of a null
    /// value there, but still refuses `Some(None)`.
    pub fn for_optional_value() -> Self {
        Self { outermost_some_may_be_null: true, ..Self::default() }
    }

    pub fn into_json(mut self, value: &(impl Serialize + ?Sized)) -> Result<Box<RawValue>, EncodeError> {
        value.serialize(&mut self)?;
        let text = String::from_utf8(self.output).expect("serde_json writes UTF-8");
        Ok(RawValue::from_string(text)?)
    }

    pub fn open(&mut self, bracket: u8) -> Result<(), EncodeError> {
        if self.depth == MAX_DEPTH {
            return Err(Problem::TooDeep.into());
        }
        self.depth += 1;
        self.output.push(bracket);
        Ok(())
    }

    pub fn close(&mut self, bracket: u8) {
        self.depth -= 1;
        self.output.push(bracket);
    }

    /// Opens the object that has an enum's variant as its only key.
    pub fn open_variant(&mut self, variant: &'static str) -> Result<(), EncodeError> {
        self.open(b'{')?;
        self.write_scalar(variant)?;
        self.output.push(b':');
        Ok(())
    }

    fn write_scalar(&mut self, value: impl Serialize) -> Result<(), EncodeError> {
        Ok(serde_json::to_writer(&mut self.output, &value)?)
    }
}

/// Implements the methods for the types that JSON always holds exactly.
macro_rules! exact_scalars {
    ($($method:ident($scalar:ty)),* $(,)?) => {$(
        fn $method(self, value: $scalar) -> Result<(), EncodeError> {
            self.write_scalar(value)
        }
    )*};
}

impl<'a> ser::Serializer for &'a mut Serializer {
    type Ok = ();
    type Error = EncodeError;
    type SerializeSeq = Array<'a>;
    type SerializeTuple = Array<'a>;
    type SerializeTupleStruct = Array<'a>;
    type SerializeTupleVariant = Array<'a>;
    type SerializeMap = Object<'a>;
    type SerializeStruct = Struct<'a>;
    type SerializeStructVariant = Object<'a>;

    exact_scalars! {
        serialize_bool(bool), serialize_char(char), serialize_str(&str),
        serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64), serialize_i128(i128),
        serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64), serialize_u128(u128),
    }

    fn serialize_f32(self, value: f32) -> Result<(), EncodeError> {
        if !value.is_finite() || value.abs() == TWICE_ROUNDED_F32 {
            return self.serialize_f64(value.into());
        }
        self.write_scalar(value)
    }

    fn serialize_f64(self, value: f64) -> Result<(), EncodeError> {
        if !value.is_finite() {
            return Err(Problem::NotFinite(value).into());
        }
        self.write_scalar(value)
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result<(), EncodeError> {
        self.collect_seq(bytes)
    }

    fn serialize_none(self) -> Result<(), EncodeError> {
        self.has_written_none = true;
        self.serialize_unit()
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), EncodeError> {
        let may_be_null = mem::take(&mut self.outermost_some_may_be_null) && self.depth == 0;
        let start = self.output.len();
        value.serialize(&mut *self)?;
        let is_null = &self.output[start..] == b"null";
        if is_null && (!may_be_null || self.has_written_none) {
            return Err(Problem::SomeOfNull.into());
        }
        Ok(())
    }

    fn serialize_unit(self) -> Result<(), EncodeError> {
        self.write_scalar(())
    }

    fn serialize_unit_struct(self, _name: &'static str) -> Result<(), EncodeError> {
        self.serialize_unit()
    }

    fn serialize_unit_variant(
        self,
        _name: &'static str,
        _index: u32,
        variant: &'static str,
    ) -> Result<(), EncodeError> {
        self.write_scalar(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _name: &'static str,
        value: &T,
    ) -> Result<(), EncodeError> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _name: &'static str,
        _index: u32,
        variant: &'static str,
        value: &T,
    ) -> Result<(), EncodeError> {
        self.collect_map([(variant, value)])
    }

    fn serialize_seq(self, _length: Option<usize>) -> Result<Array<'a>, EncodeError> {
        Array::open(self, None)
    }

    fn serialize_tuple(self, _length: usize) -> Result<Array<'a>, EncodeError> {
        Array::open(self, None)
    }

    fn serialize_tuple_struct(self, _name: &'static str, _length: usize) -> Result<Array<'a>, EncodeError> {
        Array::open(self, None)
    }

    fn serialize_tuple_variant(
        self,
        _name: &'static str,
        _index: u32,
        variant: &'static str,
        _length: usize,
    ) -> Result<Array<'a>, EncodeError> {
        Array::open(self, Some(variant))
    }

    fn serialize_map(self, _length: Option<usize>) -> Result<Object<'a>, EncodeError> {
        Object::open(self, None)
    }

    fn serialize_struct(self, name: &'static str, _length: usize) -> Result<Struct<'a>, EncodeError> {
        if name.starts_with(RESERVED_PREFIX) {
            return Ok(Struct::JsonText { serializer: self, name });
        }
        Object::open(self, None).map(Struct::Object)
    }

    fn serialize_struct_variant(
        self,
        _name: &'static str,
        _index: u32,
        variant: &'static str,
        _length: usize,
    ) -> Result<Object<'a>, EncodeError> {
        Object::open(self, Some(variant))
    }
}
