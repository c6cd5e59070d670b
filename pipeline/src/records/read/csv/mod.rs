//! CSV and TSV, as people and spreadsheets save them.
//!
//! The [`TableDecoder`] works in two stages. First `preamble` looks at a `sample` of the first rows, in which `header`
//! finds the separator and the header, and `classify` recognises a row of units. Then `body` reads the other rows:
//! `split` finds the cells of each `row`, and `columns` makes a record of them.
//!
//! - The *preamble* is all text up to the end of the header, including any *title* above it. A *gap* is a blank row.
//! - A *dialect* is the separator and whether quotes enclose cells. A *convention* says whether the decimal mark is a
//!   point or a comma.
//! - A row of *units*, such as `kg,m/s`, may follow the header, and a row of *totals* may end the table. A *filler* is
//!   a blank row or a repeated header. None of these is a record.
//! - A *figure* is a cell that looks like a number or a date. A *filled* cell is one that is not empty.
//! - The *wanted* or *named* fields are those that the caller will ask for. A *narrowed* record has no others.
//! - After an *invalid* row the reading goes on, but after a *broken* table it ends. The reason is an `Advice`, a
//!   message that may name a `Setting` for the user to change. A *remark* tells the user of something that is no error.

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
use super::decoder::{Decoded, RecordDecoder};
use super::options::Options;
use crate::records::{Text, Value};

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
    fn decode(&mut self, buffer: &mut ReadBuffer, fields: Option<&[Text]>, record: &mut Value) -> Decoded {
        if self.body.is_none() {
            self.body = self.preamble.read(buffer)?;
        }
        match &mut self.body {
            Some(body) => body.next_record(buffer, fields.is_some(), record),
            None => Ok(None),
        }
    }

    #[cfg(feature = "stream")]
    fn fork(&self) -> Option<Box<dyn RecordDecoder>> {
        let body = Some(self.body.as_ref()?.fork());
        Some(Box::new(Self { body, ..Self::new(Options::default()) }))
    }

    #[cfg(feature = "stream")]
    fn is_independent(&self) -> bool {
        self.body.as_ref().is_some_and(BodyReader::is_independent)
    }

    fn remark(&self) -> Option<String> {
        let remarks = &self.body.as_ref()?.remarks;
        (!remarks.is_empty()).then(|| remarks.join("; "))
    }
}
