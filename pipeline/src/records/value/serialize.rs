//! Writes a value in a serde format. Binary formats get cells and long numbers as tagged bytes, so that a checkpoint
//! restores them as they were.

use compact_str::format_compact;
use serde::ser::{Error, SerializeMap};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use super::deserialize::LONG_NUMBER_TAG;
use super::{Cell, LongNumber, Object, Text, Value};

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(value) => value.serialize(serializer),
            Self::Number(number) => number.serialize(serializer),
            Self::String(text) => serializer.serialize_str(text),
            Self::Array(elements) => elements.serialize(serializer),
            Self::Object(object) => object.serialize(serializer),
            Self::Cell(cell) => cell.serialize(serializer),
            Self::LongNumber(long) => long.serialize(serializer),
        }
    }
}

impl Serialize for Cell {
    #[inline(never)]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !serializer.is_human_readable() {
            return serializer.serialize_bytes(self.tagged().as_bytes());
        }
        let Some(number) = self.plain_number() else { return serializer.serialize_str(self.as_str()) };
        match self.trailing_zeros() {
            "" => number.serialize(serializer),
            zeros => {
                let json = number.to_string();
                if json.contains('e') {
                    number.serialize(serializer)
                } else {
                    serialize_json(&(json + zeros), serializer)
                }
            }
        }
    }
}

impl LongNumber {
    /// Returns the text with a letter in front that tells it from a cell.
    pub(super) fn tagged(&self) -> Text {
        match self.currency() {
            Some(currency) => format_compact!("{LONG_NUMBER_TAG}{currency} {self}"),
            None => format_compact!("{LONG_NUMBER_TAG}{self}"),
        }
    }
}

impl Serialize for LongNumber {
    #[inline(never)]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !serializer.is_human_readable() {
            return serializer.serialize_bytes(self.tagged().as_bytes());
        }
        serialize_json(self.as_str(), serializer)
    }
}

/// Writes a number exactly as `json` spells it.
fn serialize_json<S: Serializer>(json: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serde_json::from_str::<&RawValue>(json).map_err(S::Error::custom)?.serialize(serializer)
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(self.len()))?;
        for (key, value) in self.iter() {
            map.serialize_entry(key, value)?;
        }
        map.end()
    }
}
