//! A JSON serializer that refuses what would not be read back as it was.
//!
//! `serde_json` writes NaN and `Some(None)` as `null`, and writes duplicate keys and nesting that its own reader loses
//! or refuses. It has no hook for finding those, so this serializer writes the brackets and commas itself, and leaves
//! numbers, text and keys to `serde_json`.

use std::ops::Range;
use std::{io, mem};

use serde::ser::{self, Serialize, SerializeMap as _, Serializer as _};
use serde_json::value::RawValue;

use super::error::{EncodeError, EncodeProblem, MAX_DEPTH, PathSegment};

/// `serde_json` passes JSON text, such as a [`RawValue`], as a struct whose name starts like this.
const RESERVED_PREFIX: &str = "$serde_json::private::";

/// Serde reads the numbers of a flattened field or an untagged enum as `f64` first. Rounding twice turns the shortest
/// spelling of this `f32` into its neighbour.
const TWICE_ROUNDED_F32: f32 = 7.038531e-26;

/// Writes one value as JSON. Its containers check their keys, and add their own place to any error from inside them.
#[derive(Default)]
pub(super) struct Serializer {
    output: Vec<u8>,
    /// Where the keys of all open objects are in the output, with their quotes.
    keys: Vec<Range<usize>>,
    depth: usize,
    /// Whether the next `Some` may hold a null value, provided that it is not inside a container.
    outermost_some_may_be_null: bool,
    /// Whether any `None` has been written, which tells `Some(None)` from `Some` of another null value.
    has_written_none: bool,
}

impl Serializer {
    /// Returns a serializer for a value whose outermost `Option` only says whether there is a value. It accepts `Some`
    /// of a null value there, but still refuses `Some(None)`.
    pub fn for_optional_value() -> Self {
        Self { outermost_some_may_be_null: true, ..Self::default() }
    }

    pub fn into_json(mut self, value: &(impl Serialize + ?Sized)) -> Result<Box<RawValue>, EncodeError> {
        value.serialize(&mut self)?;
        let text = String::from_utf8(self.output).expect("serde_json writes UTF-8");
        Ok(RawValue::from_string(text)?)
    }

    fn open(&mut self, bracket: u8) -> Result<(), EncodeError> {
        if self.depth == MAX_DEPTH {
            return Err(EncodeProblem::TooDeep.into());
        }
        self.depth += 1;
        self.output.push(bracket);
        Ok(())
    }

    fn close(&mut self, bracket: u8) {
        self.depth -= 1;
        self.output.push(bracket);
    }

    /// Opens the object that has an enum's variant as its only key.
    fn open_variant(&mut self, variant: &'static str) -> Result<(), EncodeError> {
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
    type SerializeSeq = ArrayWriter<'a>;
    type SerializeTuple = ArrayWriter<'a>;
    type SerializeTupleStruct = ArrayWriter<'a>;
    type SerializeTupleVariant = ArrayWriter<'a>;
    type SerializeMap = ObjectWriter<'a>;
    type SerializeStruct = StructWriter<'a>;
    type SerializeStructVariant = ObjectWriter<'a>;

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
            return Err(EncodeProblem::NotFinite(value).into());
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
            return Err(EncodeProblem::SomeOfNull.into());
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

    fn serialize_seq(self, _length: Option<usize>) -> Result<ArrayWriter<'a>, EncodeError> {
        ArrayWriter::open(self, None)
    }

    fn serialize_tuple(self, _length: usize) -> Result<ArrayWriter<'a>, EncodeError> {
        ArrayWriter::open(self, None)
    }

    fn serialize_tuple_struct(self, _name: &'static str, _length: usize) -> Result<ArrayWriter<'a>, EncodeError> {
        ArrayWriter::open(self, None)
    }

    fn serialize_tuple_variant(
        self,
        _name: &'static str,
        _index: u32,
        variant: &'static str,
        _length: usize,
    ) -> Result<ArrayWriter<'a>, EncodeError> {
        ArrayWriter::open(self, Some(variant))
    }

    fn serialize_map(self, _length: Option<usize>) -> Result<ObjectWriter<'a>, EncodeError> {
        ObjectWriter::open(self, None)
    }

    fn serialize_struct(self, name: &'static str, _length: usize) -> Result<StructWriter<'a>, EncodeError> {
        if name.starts_with(RESERVED_PREFIX) {
            return Ok(StructWriter::JsonText { serializer: self, name });
        }
        ObjectWriter::open(self, None).map(StructWriter::Object)
    }

    fn serialize_struct_variant(
        self,
        _name: &'static str,
        _index: u32,
        variant: &'static str,
        _length: usize,
    ) -> Result<ObjectWriter<'a>, EncodeError> {
        ObjectWriter::open(self, Some(variant))
    }
}

/// The state that arrays and objects share. A container that holds an enum's variant is wrapped in an object of one
/// key.
struct Container<'a> {
    serializer: &'a mut Serializer,
    variant: Option<&'static str>,
    length: usize,
}

impl<'a> Container<'a> {
    fn open(serializer: &'a mut Serializer, variant: Option<&'static str>, bracket: u8) -> Result<Self, EncodeError> {
        if let Some(variant) = variant {
            serializer.open_variant(variant)?;
        }
        serializer.open(bracket)?;
        Ok(Self { serializer, variant, length: 0 })
    }

    fn begin_item(&mut self) {
        if self.length > 0 {
            self.serializer.output.push(b',');
        }
        self.length += 1;
    }

    /// Adds the container's variant, if it has one, to the path of an error from inside it.
    fn add_variant_to(&self, error: EncodeError) -> EncodeError {
        match self.variant {
            Some(variant) => error.inside(PathSegment::Key(variant.to_owned())),
            None => error,
        }
    }

    fn close(self, bracket: u8) {
        self.serializer.close(bracket);
        if self.variant.is_some() {
            self.serializer.close(b'}');
        }
    }
}

/// Writes the items of an open array.
pub(super) struct ArrayWriter<'a>(Container<'a>);

impl<'a> ArrayWriter<'a> {
    fn open(serializer: &'a mut Serializer, variant: Option<&'static str>) -> Result<Self, EncodeError> {
        Container::open(serializer, variant, b'[').map(Self)
    }
}

/// Implements Serde's four traits for arrays, which differ only in their names.
macro_rules! array_traits {
    ($($name:ident::$method:ident),* $(,)?) => {$(
        impl ser::$name for ArrayWriter<'_> {
            type Ok = ();
            type Error = EncodeError;

            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), EncodeError> {
                let index = self.0.length;
                self.0.begin_item();
                let written = value.serialize(&mut *self.0.serializer);
                written.map_err(|error| self.0.add_variant_to(error.inside(PathSegment::Index(index))))
            }

            fn end(self) -> Result<(), EncodeError> {
                self.0.close(b']');
                Ok(())
            }
        }
    )*};
}

array_traits! {
    SerializeSeq::serialize_element,
    SerializeTuple::serialize_element,
    SerializeTupleStruct::serialize_field,
    SerializeTupleVariant::serialize_field,
}

/// Writes the entries of an open object, and checks their keys at its end.
pub(super) struct ObjectWriter<'a> {
    container: Container<'a>,
    /// Where this object's keys start in [`Serializer::keys`].
    first_key: usize,
}

impl<'a> ObjectWriter<'a> {
    fn open(serializer: &'a mut Serializer, variant: Option<&'static str>) -> Result<Self, EncodeError> {
        let first_key = serializer.keys.len();
        Ok(Self { container: Container::open(serializer, variant, b'{')?, first_key })
    }

    /// Returns the key at that index of [`Serializer::keys`], without its quotes.
    fn key_at(&self, index: usize) -> String {
        let Serializer { output, keys, .. } = &*self.container.serializer;
        let key = keys.get(index).and_then(|key| serde_json::from_slice(&output[key.clone()]).ok());
        key.unwrap_or_default()
    }

    /// Compares the keys as they were written, since keys that differ in Rust can have the same text.
    fn check_keys(&mut self) -> Result<(), EncodeProblem> {
        let Serializer { output, keys, .. } = &mut *self.container.serializer;
        let keys = &mut keys[self.first_key..];
        // Most keys differ in length, which is the cheaper comparison.
        keys.sort_unstable_by_key(|key| (key.len(), &output[key.clone()]));

        let mut previous: &[u8] = &[];
        for key in keys {
            let key = &output[key.clone()];
            if key == previous {
                return Err(EncodeProblem::DuplicateKey(String::from_utf8_lossy(key).into_owned()));
            }
            // The first byte is the key's opening quote.
            if key[1..].starts_with(RESERVED_PREFIX.as_bytes()) {
                return Err(EncodeProblem::ReservedKey(String::from_utf8_lossy(key).into_owned()));
            }
            previous = key;
        }
        Ok(())
    }
}

/// Leaves out an object's opening brace, so that `serde_json` can be asked to write a key alone.
struct KeyFormatter;

impl serde_json::ser::Formatter for KeyFormatter {
    fn begin_object<W: io::Write + ?Sized>(&mut self, _writer: &mut W) -> io::Result<()> {
        Ok(())
    }
}

impl ser::SerializeMap for ObjectWriter<'_> {
    type Ok = ();
    type Error = EncodeError;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), EncodeError> {
        self.container.begin_item();
        let Serializer { output, keys, .. } = &mut *self.container.serializer;
        let start = output.len();
        serde_json::Serializer::with_formatter(&mut *output, KeyFormatter).serialize_map(None)?.serialize_key(key)?;
        keys.push(start..output.len());
        output.push(b':');
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), EncodeError> {
        let key_index = self.container.serializer.keys.len().saturating_sub(1);
        let written = value.serialize(&mut *self.container.serializer);
        written.map_err(|error| self.container.add_variant_to(error.inside(PathSegment::Key(self.key_at(key_index)))))
    }

    fn end(mut self) -> Result<(), EncodeError> {
        self.check_keys().map_err(|problem| self.container.add_variant_to(problem.into()))?;
        self.container.serializer.keys.truncate(self.first_key);
        self.container.close(b'}');
        Ok(())
    }
}

impl ser::SerializeStructVariant for ObjectWriter<'_> {
    type Ok = ();
    type Error = EncodeError;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, key: &'static str, value: &T) -> Result<(), EncodeError> {
        self.serialize_entry(key, value)
    }

    fn end(self) -> Result<(), EncodeError> {
        ser::SerializeMap::end(self)
    }
}

/// Writes the fields of a struct.
pub(super) enum StructWriter<'a> {
    Object(ObjectWriter<'a>),
    /// One of `serde_json`'s own types, whose only field is JSON text that is copied as it is.
    JsonText {
        serializer: &'a mut Serializer,
        name: &'static str,
    },
}

impl ser::SerializeStruct for StructWriter<'_> {
    type Ok = ();
    type Error = EncodeError;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, key: &'static str, value: &T) -> Result<(), EncodeError> {
        match self {
            Self::Object(object) => object.serialize_entry(key, value),
            Self::JsonText { serializer, name } => {
                let output = &mut serializer.output;
                let start = output.len();
                serde_json::Serializer::new(&mut *output).serialize_struct(name, 1)?.serialize_field(key, value)?;
                // The text is decoded apart from what surrounds it, so only its own depth counts.
                if is_too_deep(&output[start..]) {
                    return Err(EncodeProblem::TooDeep.into());
                }
                Ok(())
            }
        }
    }

    fn end(self) -> Result<(), EncodeError> {
        match self {
            Self::Object(object) => object.end(),
            Self::JsonText { .. } => Ok(()),
        }
    }
}

/// Whether valid JSON text nests arrays and objects more than [`MAX_DEPTH`] deep.
fn is_too_deep(json: &[u8]) -> bool {
    let mut depth = 0;
    let mut in_string = false;
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => {
                bytes.next();
            }
            _ if in_string => {}
            b'[' | b'{' if depth == MAX_DEPTH => return true,
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            _ => {}
        }
    }
    false
}
