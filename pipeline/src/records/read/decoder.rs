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

/// The line on which a decoded record starts, or `None` if the buffer holds no whole record.
pub(super) type Decoded = Result<Option<u64>, DecodeError>;

/// Takes records of one format from a buffer, and never waits for more text.
pub(super) trait RecordDecoder: Send {
    /// Takes the next record, if all of it is in the buffer, and writes it over `record`. If `fields` are given, an
    /// object need have no others. Unless a line is returned, `record` is left with any content.
    fn decode(&mut self, buffer: &mut ReadBuffer, fields: Option<&[Text]>, record: &mut Value) -> Decoded;

    /// Returns a decoder that would read the following text just as this one, if this one is
    /// [independent](Self::is_independent).
    #[cfg(feature = "stream")]
    fn fork(&self) -> Option<Box<dyn RecordDecoder>> {
        None
    }

    /// Returns whether the decoder is between two lines, and no text that it has read or will read can change how it
    /// reads a later record.
    #[cfg(feature = "stream")]
    fn is_independent(&self) -> bool {
        false
    }

    /// Describes what the decoder left out that the user should hear of.
    fn remark(&self) -> Option<String> {
        None
    }
}
