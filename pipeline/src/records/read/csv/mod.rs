//! CSV and TSV, as people and spreadsheets save them.
//!
//! The [`TableDecoder`] works in two stages. First `preamble` looks at a `sample` of the first rows, in which `header`
//! finds the separator and the header, and `classify` recognises a row of units. Then `body` reads the other rows:
//! `split` finds the cells of each `row`, and `columns` makes a record of them.

mod body;
mod classify;
mod columns;
mod header;
mod preamble;
mod row;
mod sample;
mod split;

use self::body::BodyReader;
use self::preamble::PreambleReader;
use super::buffer::ReadBuffer;
use super::decoder::{Record, RecordDecoder};
use super::error::DecodeError;
use super::options::Options;
use crate::records::Text;

/// Decodes a record from each row of a table.
pub(super) struct TableDecoder {
    preamble: PreambleReader,
    /// The reader of the rows, which is `None` until the header has been read.
    body: Option<BodyReader>,
}

impl TableDecoder {
    pub fn new(options: Options) -> Self {
        Self { preamble: PreambleReader::new(options), body: None }
    }
}

impl RecordDecoder for TableDecoder {
    fn decode(&mut self, buffer: &mut ReadBuffer, fields: Option<&[Text]>) -> Result<Option<Record>, DecodeError> {
        if self.body.is_none() {
            self.body = self.preamble.read(buffer)?;
        }
        match &mut self.body {
            Some(body) => body.next_record(buffer, fields.is_some()),
            None => Ok(None),
        }
    }

    fn remark(&self) -> Option<String> {
        let remarks = &self.body.as_ref()?.remarks;
        (!remarks.is_empty()).then(|| remarks.join("; "))
    }
}
