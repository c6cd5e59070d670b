//! What the decoder of each format implements, and the record that it returns.

use super::buffer::ReadBuffer;
use super::error::DecodeError;
use crate::records::{Text, Value};

/// A value, and the line on which it starts.
#[derive(Debug, Clone, PartialEq)]
pub struct Record {
    /// The record's content. A table's row is an object.
    pub value: Value,
    /// The line on which the record starts, from 1.
    pub line: u64,
}

/// Takes records of one format from a buffer, and never waits for more text.
pub(super) trait RecordDecoder: Send {
    /// Takes the next record, if all of it is in the buffer. If `fields` are given, an object need have no others.
    fn decode(&mut self, buffer: &mut ReadBuffer, fields: Option<&[Text]>) -> Result<Option<Record>, DecodeError>;

    /// Describes what the decoder left out that the user should hear of.
    fn remark(&self) -> Option<String> {
        None
    }
}
