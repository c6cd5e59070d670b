//! Writes records as JSON lines.
//!
//! Most records have the same keys as the one before, and often some of its values, as a window's firings do. Copying
//! the text of those is faster than encoding them again.

use std::ops::Range;

use serde::Serialize;

use super::{Object, Value, bytes_equal};

/// Appends records to a text, one on each line.
pub(crate) struct LineWriter<'a> {
    text: Vec<u8>,
    /// For each position in an object, the entry that was last encoded there.
    entries: Vec<WrittenEntry<'a>>,
}

/// An entry of an object, and where the text has it.
struct WrittenEntry<'a> {
    key: &'a str,
    value: &'a Value,
    /// The entry's text starts with the `{` or `,` before its key.
    text: Range<usize>,
    value_start: usize,
}

impl<'a> LineWriter<'a> {
    /// Makes a writer with room for this many bytes.
    pub fn with_capacity(bytes: usize) -> Self {
        Self { text: Vec::with_capacity(bytes), entries: Vec::new() }
    }

    /// Appends a record's JSON and a line break.
    #[inline]
    pub fn write(&mut self, record: &'a Value) -> serde_json::Result<()> {
        match record {
            Value::Object(object) if !object.is_empty() => self.write_object(object),
            _ => self.write_serializable(record),
        }
    }

    /// Like [`Self::write`], for any type. Nothing is copied from earlier lines.
    pub fn write_serializable(&mut self, record: &impl Serialize) -> serde_json::Result<()> {
        serde_json::to_writer(&mut self.text, record)?;
        self.text.push(b'\n');
        Ok(())
    }

    pub fn into_text(self) -> Vec<u8> {
        self.text
    }

    fn write_object(&mut self, object: &'a Object) -> serde_json::Result<()> {
        let text = &mut self.text;
        for (position, (key, value)) in object.iter().enumerate() {
            let start = text.len();
            match self.entries.get(position).filter(|earlier| bytes_equal(earlier.key, key)) {
                Some(earlier) if has_same_text(earlier.value, value) => {
                    text.extend_from_within(earlier.text.clone());
                    continue;
                }
                Some(earlier) => text.extend_from_within(earlier.text.start..earlier.value_start),
                None => {
                    text.push(if position == 0 { b'{' } else { b',' });
                    serde_json::to_writer(&mut *text, key)?;
                    text.push(b':');
                }
            }
            let value_start = text.len();
            serde_json::to_writer(&mut *text, value)?;
            let written = WrittenEntry { key, value, text: start..text.len(), value_start };
            match self.entries.get_mut(position) {
                Some(earlier) => *earlier = written,
                None => self.entries.push(written),
            }
        }
        text.extend_from_slice(b"}\n");
        Ok(())
    }
}

/// Whether two values are the same string or the same integer. Other values that are equal may be spelt differently.
#[inline]
fn has_same_text(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::String(a), Value::String(b)) => bytes_equal(a, b),
        (Value::Number(a), Value::Number(b)) => a.as_i64().is_some_and(|a| Some(a) == b.as_i64()),
        _ => false,
    }
}
