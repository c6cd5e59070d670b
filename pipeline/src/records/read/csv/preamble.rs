//! Reads a table up to and including its header.

use super::body::{BodyReader, row_length};
use super::classify::{self, UnitsLikelihood};
use super::columns::Columns;
use super::header::{self, Header};
use super::sample::{self, SampleRow};
use super::split::Splitter;
use crate::records::Options;
use crate::records::advice::{Setting, advice};
use crate::records::limits::{RECORD_BYTES, ROWS_ABOVE_HEADER};
use crate::records::read::buffer::ReadBuffer;
use crate::records::read::error::{DecodeError, broken, utf8};

/// Up to this size, the text is searched for a header whenever more has come, which a live pipe needs. Beyond it, the
/// search waits until the text has doubled, so that all searches together take linear time.
const EAGER_SEARCH_BYTES: usize = 256 << 10;

/// Searches the start of a table for its header, again each time that more text has come.
pub(super) struct PreambleReader {
    options: Options,
    /// How much text the last search had.
    searched: usize,
}

/// What the first rows have shown.
struct TableStart {
    header: Header,
    /// Whether the supposed header looks like a record, which is an error.
    looks_like_data: bool,
    /// How much the row under the header looks like units, if it does at all.
    units: Option<UnitsLikelihood>,
}

impl PreambleReader {
    pub fn new(options: Options) -> Self {
        Self { options, searched: 0 }
    }

    /// Reads through the header, and returns the reader of the rows below it. Returns `None` if it takes more text to
    /// find the header, or if the input is empty.
    pub fn read(&mut self, buffer: &mut ReadBuffer) -> Result<Option<BodyReader>, DecodeError> {
        let len = buffer.pending().len();
        // A row that is over the limit is refused at its own line, once the rows above it have been read.
        let is_final = buffer.is_at_end || len > RECORD_BYTES;
        if !is_final && len > EAGER_SEARCH_BYTES && len < 2 * self.searched {
            return Ok(None);
        }
        self.searched = len;
        if !self.skip_leading_lines(buffer) {
            buffer.check_size(None, "")?;
            return self.check_end(buffer).map(|()| None);
        }
        let is_final = buffer.is_at_end || buffer.pending().len() > RECORD_BYTES;
        match self.examine(buffer.pending(), is_final) {
            Some(table_start) => self.read_header(buffer, table_start).map(Some),
            None => {
                buffer.check_size(None, ", or no header is in sight")?;
                self.check_end(buffer).map(|()| None)
            }
        }
    }

    /// Skips empty lines, Excel's `sep=;`, and everything above a header whose line is given. Returns false if it needs
    /// more text.
    fn skip_leading_lines(&mut self, buffer: &mut ReadBuffer) -> bool {
        loop {
            buffer.skip_line_breaks();
            let pending = buffer.pending();
            let end = memchr::memchr2(b'\n', b'\r', pending);
            let Some(len) = end.or(buffer.is_at_end.then_some(pending.len())).filter(|&len| len > 0) else {
                return false;
            };
            match &pending[..len] {
                [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator] if separator.is_ascii() => {
                    self.options.separator.get_or_insert(*separator);
                }
                _ if self.options.header_line.is_some_and(|header| buffer.line < header) => {}
                _ => return true,
            }
            buffer.take_in_line(len);
        }
    }

    /// Finds the header, and judges it by the two rows below it. Returns `None` if it takes more text to tell.
    fn examine(&self, text: &[u8], is_final: bool) -> Option<TableStart> {
        let header = header::find(text, is_final, &self.options)?;
        if self.options.lacks_header {
            return Some(TableStart { header, looks_like_data: false, units: None });
        }
        let mut rows = sample::rows(&text[header.start..], header.dialect, is_final);
        let names = rows.next()?.cells;
        let is_repeated_header = |row: &SampleRow| names.len() > 1 && row.cells == names;
        let mut below = rows.filter(|row| !row.is_empty() && !is_repeated_header(row)).map(|row| row.cells);
        let first = below.next().or(is_final.then(Vec::new))?;
        let second = below.next();
        if second.is_none() && !is_final && classify::may_be_units(&first) {
            return None;
        }
        let is_known_header = header.has_named_field || self.options.header_line.is_some();
        let looks_like_data = !is_known_header && classify::looks_like_data(&names, &first);
        let units = match classify::units(&first, &second.unwrap_or_default()) {
            Some(UnitsLikelihood::Likely) if self.options.header_line.is_some() => Some(UnitsLikelihood::Possible),
            units => units,
        };
        Some(TableStart { header, looks_like_data, units })
    }

    /// Takes the text up to the end of the header from the buffer, and returns the reader of the rows below it.
    fn read_header(&self, buffer: &mut ReadBuffer, table_start: TableStart) -> Result<BodyReader, DecodeError> {
        let dialect = table_start.header.dialect;
        let first_line = buffer.line;
        let above = buffer.take(table_start.header.start);
        let has_title = above.iter().any(|&byte| !byte.is_ascii_whitespace() && byte != dialect.separator);

        let line = buffer.line;
        let mut splitter = Splitter::new(dialect);
        let len = row_length(&mut splitter, buffer)?.ok_or_else(|| broken(line, "the header is incomplete"))?;
        let row = splitter.row(utf8(&buffer.pending()[..len], line).map_err(DecodeError::into_broken)?);
        let mut columns = Columns::new(row, line, dialect, &self.options).map_err(|why| broken(line, why))?;
        if table_start.looks_like_data {
            let reason = advice![
                "the first row looks like data, not like the names of columns; give ",
                Setting::NoHeader,
                " to call the columns column1, column2 and so on, or if it is the header, ",
                Setting::HeaderLine,
                format!(" {line}"),
            ];
            return Err(broken(line, reason));
        }
        splitter.next_row();
        if !self.options.lacks_header {
            buffer.take(len);
        }
        columns.preview(sample::rows(buffer.pending(), dialect, buffer.is_at_end));

        let mut body = BodyReader::new(splitter, columns, table_start.units, self.options.keeps_totals);
        if has_title {
            let role = if self.options.lacks_header { "first row" } else { "header" };
            body.remarks.push(format!(
                "line {line} is taken as the {role}, and the text from line {first_line} up to it is left out"
            ));
        }
        Ok(body)
    }

    /// Fails if the input has ended without the header that it should have had.
    fn check_end(&self, buffer: &ReadBuffer) -> Result<(), DecodeError> {
        let has_text = || buffer.pending().iter().any(|byte| !byte.is_ascii_whitespace() && !b",;|\"".contains(byte));
        match self.options.header_line {
            _ if !buffer.is_at_end => Ok(()),
            Some(line) => {
                Err(broken(line, advice![Setting::HeaderLine, " names a line that is empty or past the end"]))
            }
            None if has_text() => {
                Err(broken(buffer.line, format!("no header is in {ROWS_ABOVE_HEADER} rows from here")))
            }
            None => Ok(()),
        }
    }
}
