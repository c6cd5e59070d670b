//! CSV and TSV, as people and spreadsheets save them.
//!
//! A [`Table`] is read in two stages. Its [`Head`] samples the first rows to find the separator, the header and any row
//! of units. Its [`Body`] then has `split` find each row's cells, and `columns` make a record of them.

mod body;
mod columns;
mod head;
mod header;
mod kinds;
mod number;
mod row;
mod sample;
mod split;

use self::body::Body;
use self::head::Head;
use super::buffer::Buffer;
use super::error::RecordError;
use super::{Decoder, Options, Record};
use crate::records::Text;

pub(super) struct Table {
    head: Head,
    /// `None` until the header has been read.
    body: Option<Body>,
}

impl Table {
    pub fn new(options: Options) -> Self {
        Self { head: Head::new(options), body: None }
    }
}

impl Decoder for Table {
    fn decode(&mut self, buffer: &mut Buffer, fields: Option<&[Text]>) -> Result<Option<Record>, RecordError> {
        if self.body.is_none() {
            self.body = self.head.read(buffer)?;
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
