//! Parses JSON text into a value, with every digit of its numbers.
//!
//! `serde_json` rounds long numbers and refuses half a surrogate pair. It reads all text first, and the rare text that
//! may have either is read again, one level at a time.

use std::fmt;

use serde::de::{Error as _, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Error;
use serde_json::value::RawValue;

use super::deserialize::{Rounded, ValueVisitor};
use super::{Object, Text, Value};
use crate::records::limits::NESTING;

impl Value {
    /// Parses JSON. Of an object it builds only the `fields`, if they are given, and just checks the others.
    pub(crate) fn parse(json: &str, fields: Option<&[Text]>) -> Result<Self, Error> {
        let mut parser = serde_json::Deserializer::from_str(json);
        let rounded = parser.deserialize_any(ValueVisitor::of_json(fields));
        let rounded = rounded.and_then(|value| parser.end().map(|()| value));
        let parse_again = || parse_exactly(serde_json::from_str(json)?, fields, NESTING);
        match rounded {
            Ok(Rounded { has_double: true, .. }) if has_long_number(json.as_bytes()) => parse_again(),
            Ok(Rounded { value, .. }) => Ok(value),
            Err(error) => parse_again().map_err(|_| error),
        }
    }

    /// Parses a message that is one record, as a Redis entry or a Kafka message is.
    #[cfg(any(feature = "redis", feature = "kafka"))]
    pub(crate) fn parse_message(json: &[u8]) -> Result<Self, Error> {
        let json = str::from_utf8(json).map_err(Error::custom)?;
        Self::parse(json.strip_prefix('\u{feff}').unwrap_or(json), None)
    }

    /// Parses the JSON value that the text starts with, and also returns its length. It gives up on half a surrogate
    /// pair, which only [`Self::parse`] reads.
    pub(crate) fn parse_start(text: &[u8]) -> Option<(Self, usize)> {
        let mut values = serde_json::Deserializer::from_slice(text).into_iter::<Rounded>();
        let Rounded { value, has_double } = values.next()?.ok()?;
        let json = &text[..values.byte_offset()];
        if has_double && has_long_number(json) {
            return Some((parse_exactly(serde_json::from_slice(json).ok()?, None, NESTING).ok()?, json.len()));
        }
        Some((value, json.len()))
    }
}

/// Returns whether the text may have a number that a double does not hold: one with 16 digits, or with an exponent.
fn has_long_number(json: &[u8]) -> bool {
    // This counts the digits and points of the current number, so 16 digits with a point make 17. It is `None` where no
    // number can be, as in most of a string.
    let mut length = Some(0);
    for byte in json {
        length = match (byte, length) {
            (b'0'..=b'9' | b'.', Some(16)) | (b'e' | b'E', Some(1..)) => return true,
            (b'0'..=b'9' | b'.', Some(length)) => Some(length + 1),
            (b':' | b',' | b'[' | b' ' | b'\t' | b'\r' | b'\n', _) | (b'-', Some(0)) => Some(0),
            _ => None,
        };
    }
    false
}

/// Builds a value from its JSON text one level at a time, so that no number is rounded. Its arrays and objects may nest
/// `levels` deep.
fn parse_exactly(raw: &RawValue, fields: Option<&[Text]>, levels: usize) -> Result<Value, Error> {
    let json = raw.get();
    let parse_inner = |inner| parse_exactly(inner, None, levels - 1);
    match json.as_bytes().first() {
        Some(b'[' | b'{') if levels == 0 => Err(Error::custom("recursion limit exceeded")),
        Some(b'[') => serde_json::from_str::<Vec<&RawValue>>(json)?.into_iter().map(parse_inner).collect(),
        Some(b'{') => {
            let mut entries = Vec::new();
            for (key, value) in serde_json::Deserializer::from_str(json).deserialize_map(RawEntriesVisitor)? {
                if fields.is_none_or(|fields| fields.contains(&key)) {
                    entries.push((key, parse_inner(value)?));
                }
            }
            Ok(Object::from_entries(entries).into())
        }
        Some(b'"') => serde_json::from_str(json).map(|LossyText(text)| text.into()),
        Some(b't' | b'f' | b'n') => serde_json::from_str::<Option<bool>>(json).map(Value::from),
        _ => Value::parse_number(json).ok_or_else(|| Error::custom("number out of range")),
    }
}

/// Reads the keys of an object, each with the text of its value.
struct RawEntriesVisitor;

impl<'de> Visitor<'de> for RawEntriesVisitor {
    type Value = Vec<(Text, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::new();
        while let Some((LossyText(key), value)) = map.next_entry()? {
            members.push((key, value));
        }
        Ok(members)
    }
}

/// A JSON string in which half a surrogate pair, as a cut through an emoji leaves, has become U+FFFD.
struct LossyText(Text);

impl<'de> Deserialize<'de> for LossyText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_bytes(Self(Text::default()))
    }
}

impl Visitor<'_> for LossyText {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    /// `serde_json` encodes a surrogate like any other character, as three bytes that start with 0xED.
    fn visit_bytes<E>(mut self, bytes: &[u8]) -> Result<Self, E> {
        for chunk in bytes.utf8_chunks() {
            self.0.push_str(chunk.valid());
            if chunk.invalid().starts_with(&[0xED]) {
                self.0.push(char::REPLACEMENT_CHARACTER);
            }
        }
        Ok(self)
    }
}
