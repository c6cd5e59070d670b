//! CSV and TSV, as people and spreadsheets save them.

mod columns;
mod header;
mod number;
mod row;

use self::columns::Columns;
use self::row::{Cell, Dialect, Scan, cells};
use super::buffer::Buffer;
use super::error::{RecordError, broken, invalid, utf8};
use super::{Decoder, Options, Record};
use crate::records::Text;
use crate::records::limits::ROWS_ABOVE_HEADER;

pub(super) struct Table {
    options: Options,
    columns: Option<Columns>,
    scan: Scan,
    /// The first line that was passed over and is not empty.
    title: Option<u64>,
    /// A row that is the table's totals if no other follows.
    suspect: Option<Record>,
}

impl Table {
    pub fn new(options: Options) -> Self {
        Self { options, columns: None, scan: Scan::default(), title: None, suspect: None }
    }

    fn read_header(&mut self, buffer: &mut Buffer) -> Result<Option<Columns>, RecordError> {
        if !self.skip_preamble(buffer) {
            return buffer.check_size(None, "").map(|()| None);
        }
        let Some(header) = header::find(buffer.pending(), buffer.is_last, &self.options) else {
            return buffer.check_size(None, ", or no header is in sight").map(|()| None);
        };
        let first_line = buffer.line;
        let above = buffer.take(header.start);
        let is_title = |&byte: &u8| !byte.is_ascii_whitespace() && byte != header.dialect.separator;
        self.title = above.iter().any(is_title).then_some(first_line);
        let line = buffer.line;
        let Some(len) = row_length(&mut Scan::default(), buffer, header.dialect)? else { return Ok(None) };
        let row = utf8(buffer.take(len), line).map_err(RecordError::into_broken)?;
        let mut columns = Columns::new(row, line, header.dialect, &self.options).map_err(|why| broken(line, why))?;
        header::rows(buffer.pending(), header.dialect, buffer.is_last).for_each(|(_, row)| columns.preview(&row));
        Ok(Some(columns))
    }

    /// Passes empty lines, Excel's `sep=;`, and all above a header whose line is given. False if it needs more text.
    fn skip_preamble(&mut self, buffer: &mut Buffer) -> bool {
        loop {
            buffer.skip_line_breaks();
            let pending = buffer.pending();
            let end = memchr::memchr2(b'\n', b'\r', pending);
            let Some(len) = end.or(buffer.is_last.then_some(pending.len())).filter(|&len| len > 0) else {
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
}

impl Decoder for Table {
    fn decode(&mut self, buffer: &mut Buffer, fields: Option<&[Text]>) -> Result<Option<Record>, RecordError> {
        if self.columns.is_none() {
            self.columns = self.read_header(buffer)?;
        }
        let Some(columns) = &mut self.columns else { return self.without_header(buffer) };
        loop {
            buffer.skip_line_breaks();
            let line = buffer.line;
            let Some(len) = row_length(&mut self.scan, buffer, columns.dialect)? else {
                let totals = self.suspect.take_if(|_| buffer.is_last);
                return totals.map_or(Ok(None), |totals| Err(invalid(totals.line, &totals.value.to_string(), TOTALS)));
            };
            self.scan = Scan::default();
            // Where files were joined, the byte-order mark and the header come again.
            let row = utf8(&buffer.pending()[..len], line).map(|row| row.trim_start_matches('\u{feff}'));
            let is_record = |row| row != columns.header.0 && !cells(row, columns.dialect).all(Cell::is_empty);
            if row.as_ref().is_ok_and(|&row| !is_record(row)) {
                buffer.take(len);
                continue;
            }
            if let Some(record) = self.suspect.take() {
                let is_footnote =
                    row.is_ok_and(|row| cells(row, columns.dialect).filter(|cell| !cell.is_empty()).count() == 1);
                return if is_footnote {
                    Err(invalid(record.line, &record.value.to_string(), TOTALS))
                } else {
                    Ok(Some(record))
                };
            }
            let read = row.and_then(|row| {
                let spans_lines = memchr::memchr2(b'\n', b'\r', row.as_bytes()).is_some();
                if spans_lines && columns.has_stray_quote(row) {
                    return Err(broken(line, UNCLOSED));
                }
                let value = columns.record(row, fields.is_some()).map_err(|why| invalid(line, row, why))?;
                Ok((Record { value, line }, !self.options.keeps_totals && columns.looks_like_totals(row)))
            });
            buffer.take(len);
            match read? {
                (record, true) => self.suspect = Some(record),
                (record, false) => return Ok(Some(record)),
            }
        }
    }

    fn remark(&self) -> Option<String> {
        let (title, header) = (self.title?, self.columns.as_ref()?.header.1);
        Some(format!("line {header} is taken as the header, and the text from line {title} up to it is left out"))
    }
}

impl Table {
    fn without_header(&self, buffer: &Buffer) -> Result<Option<Record>, RecordError> {
        let has_text = || buffer.pending().iter().any(|byte| !byte.is_ascii_whitespace() && !b",;|\"".contains(byte));
        match self.options.header_line {
            _ if !buffer.is_last => Ok(None),
            Some(line) => Err(broken(line, "--header-line names a line that is empty or past the end")),
            None if has_text() => {
                Err(broken(buffer.line, format!("no header is in {ROWS_ABOVE_HEADER} rows from here")))
            }
            None => Ok(None),
        }
    }
}

const UNCLOSED: &str = "a quote that opens a cell here is not closed; if quotes are just text, give --no-quotes";
const TOTALS: &str =
    "the last row looks like the table's totals; leave it out with --skip-invalid, or take it with --keep-totals";

/// The length of the row at the start, if all of it is there.
fn row_length(scan: &mut Scan, buffer: &Buffer, dialect: Dialect) -> Result<Option<usize>, RecordError> {
    let end = scan.end(buffer.pending(), dialect);
    buffer.check_size(end, if scan.is_quoted { ", or a quote is not closed" } else { "" })?;
    match end {
        None if buffer.is_last && scan.is_quoted => Err(broken(buffer.line, UNCLOSED)),
        None if buffer.is_last => Ok(Some(buffer.pending().len()).filter(|&len| len > 0)),
        end => Ok(end),
    }
}
