//! The serializer's arrays and objects. They check keys, and add their own place to any error from inside them.

use std::io;

use serde::ser::{self, Serialize, SerializeMap as _, Serializer as _};

use super::error::{EncodeError, Problem, Segment};
use super::serializer::{MAX_DEPTH, RESERVED_PREFIX, Serializer};

/// What arrays and objects have in common. One that holds an enum's variant is wrapped in an object of one key.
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

    fn add_variant_to(&self, error: EncodeError) -> EncodeError {
        match self.variant {
            Some(variant) => error.inside(Segment::Key(variant.to_owned())),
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

pub(super) struct Array<'a>(Container<'a>);

impl<'a> Array<'a> {
    pub fn open(serializer: &'a mut Serializer, variant: Option<&'static str>) -> Result<Self, EncodeError> {
        Container::open(serializer, variant, b'[').map(Self)
    }
}

/// Implements Serde's four traits for arrays, which differ only in their names.
macro_rules! array_traits {
    ($($name:ident::$method:ident),* $(,)?) => {$(
        impl ser::$name for Array<'_> {
            type Ok = ();
            type Error = EncodeError;

            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), EncodeError> {
                let index = self.0.length;
                self.0.begin_item();
                let written = value.serialize(&mut *self.0.serializer);
                written.map_err(|error| self.0.add_variant_to(error.inside(Segment::Index(index))))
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

pub(super) struct Object<'a> {
    container: Container<'a>,
    /// Where this object's keys start in [`Serializer::keys`].
    first_key: usize,
}

impl<'a> Object<'a> {
    pub fn open(serializer: &'a mut Serializer, variant: Option<&'static str>) -> Result<Self, EncodeError> {
        let first_key = serializer.keys.len();
        Ok(Self { container: Container::open(serializer, variant, b'{')?, first_key })
    }

    /// The key at that index of [`Serializer::keys`], without its quotes.
    fn key_at(&self, index: usize) -> String {
        let Serializer { output, keys, .. } = &*self.container.serializer;
        let key = keys.get(index).and_then(|key| serde_json::from_slice(&output[key.clone()]).ok());
        key.unwrap_or_default()
    }

    /// Compares the keys as they were written, since keys that differ in Rust can have the same text.
    fn check_keys(&mut self) -> Result<(), Problem> {
        let Serializer { output, keys, .. } = &mut *self.container.serializer;
        let keys = &mut keys[self.first_key..];
        // Most keys differ in length, which is the cheaper comparison.
        keys.sort_unstable_by_key(|key| (key.len(), &output[key.clone()]));

        let mut previous: &[u8] = &[];
        for key in keys {
            let key = &output[key.clone()];
            if key == previous {
                return Err(Problem::DuplicateKey(String::from_utf8_lossy(key).into_owned()));
            }
            if key[1..].starts_with(RESERVED_PREFIX.as_bytes()) {
                return Err(Problem::ReservedKey(String::from_utf8_lossy(key).into_owned()));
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

impl ser::SerializeMap for Object<'_> {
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
        written.map_err(|error| self.container.add_variant_to(error.inside(Segment::Key(self.key_at(key_index)))))
    }

    fn end(mut self) -> Result<(), EncodeError> {
        self.check_keys().map_err(|problem| self.container.add_variant_to(problem.into()))?;
        self.container.serializer.keys.truncate(self.first_key);
        self.container.close(b'}');
        Ok(())
    }
}

impl ser::SerializeStructVariant for Object<'_> {
    type Ok = ();
    type Error = EncodeError;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, key: &'static str, value: &T) -> Result<(), EncodeError> {
        self.serialize_entry(key, value)
    }

    fn end(self) -> Result<(), EncodeError> {
        ser::SerializeMap::end(self)
    }
}

pub(super) enum Struct<'a> {
    Object(Object<'a>),
    /// One of `serde_json`'s own types, whose only field is JSON text that is copied as it is.
    JsonText {
        serializer: &'a mut Serializer,
        name: &'static str,
    },
}

impl ser::SerializeStruct for Struct<'_> {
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
                    return Err(Problem::TooDeep.into());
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
