//! Reads the rows below a table's header.

use std::mem;

use super::classify::UnitsLikelihood;
use super::columns::Columns;
use super::row::Row;
use super::split::Splitter;
use crate::records::advice::{Setting, advice};
use crate::records::limits::RECORD_BYTES;
use crate::records::read::buffer::{ReadBuffer, too_large};
use crate::records::read::decoder::Decoded;
use crate::records::read::error::{DecodeError, broken, invalid, utf8};
use crate::records::{Record, Value};

/// Makes records of a table's rows, and leaves out blank rows, repeated headers, units and totals.
pub(super) struct BodyReader {
    splitter: Splitter,
    columns: Columns,
    /// How much the next row looks like units. Only the first row can.
    units: Option<UnitsLikelihood>,
    keeps_totals: bool,
    /// A row that is held back, because it is the table's totals if no other record follows.
    possible_totals: Option<Record>,
    /// What the user should hear of, such as rows that were left out.
    pub remarks: Vec<String>,
}

impl BodyReader {
    pub fn new(splitter: Splitter, columns: Columns, units: Option<UnitsLikelihood>, keeps_totals: bool) -> Self {
        Self { splitter, columns, units, keeps_totals, possible_totals: None, remarks: Vec::new() }
    }

    /// Returns a reader of other rows of the same table.
    #[cfg(feature = "stream")]
    pub fn fork(&self) -> Self {
        Self::new(Splitter::new(self.splitter.dialect), self.columns.clone(), None, self.keeps_totals)
    }

    /// Returns whether the reader is between rows, holds none back, and has nothing more to learn about the table.
    #[cfg(feature = "stream")]
    pub fn is_independent(&self) -> bool {
        !self.splitter.is_within_row()
            && self.possible_totals.is_none()
            && self.units.is_none()
            && self.columns.knows_convention()
    }

    /// Takes the next record, if all of it is in the buffer, and writes it over `record`.
    #[inline]
    pub fn next_record(&mut self, buffer: &mut ReadBuffer, is_narrowed: bool, record: &mut Value) -> Decoded {
        loop {
            buffer.skip_line_breaks();
            let Some(len) = row_length(&mut self.splitter, buffer)? else {
                return match self.possible_totals.take_if(|_| buffer.is_at_end) {
                    Some(totals) => Err(invalid_totals(&totals)),
                    None => Ok(None),
                };
            };
            let bytes = &buffer.pending()[..len];
            if self.possible_totals.is_some()
                && let Some(settled) = self.resolve_possible_totals(bytes)
            {
                // The held row is returned first. The current row stays in the splitter, and the next call reads it.
                let Record { value, line } = settled?;
                *record = value;
                return Ok(Some(line));
            }
            let spans_lines = self.splitter.spans_lines();
            let decoded = self.read_row(buffer, len, is_narrowed, record);
            self.splitter.next_row();
            if spans_lines {
                buffer.take(len);
            } else {
                buffer.take_in_line(len);
            }
            if let Some(line) = decoded? {
                return Ok(Some(line));
            }
        }
    }

    /// Makes a record of the row in the buffer's first `len` bytes. Returns `None` for a row that is no record, or is
    /// held back because it may be the totals.
    #[inline(always)]
    fn read_row(&mut self, buffer: &ReadBuffer, len: usize, is_narrowed: bool, record: &mut Value) -> Decoded {
        let line = buffer.line;
        let text = utf8(&buffer.pending()[..len], line).inspect_err(|_| self.units = None)?;
        let row = self.splitter.row(text);
        if self.columns.is_filler(row) {
            return Ok(None);
        }
        if self.splitter.spans_lines()
            && let Some(quote) = self.columns.stray_quote(row)
        {
            return Err(unclosed_quote(buffer.line_at(quote)));
        }
        match self.units.take() {
            None => {}
            Some(UnitsLikelihood::Certain) => {
                self.remarks.push(format!("line {line} is taken as the columns' units, and is left out"));
                return Ok(None);
            }
            Some(UnitsLikelihood::Likely) => return Err(invalid_units(row, line, self.columns.first_line)),
            Some(UnitsLikelihood::Possible) => self.remarks.push(format!(
                "line {line} is taken as a record, although it has only words where the next row has values; if they \
                 are units, remove that line"
            )),
        }
        self.columns.write_record(row, is_narrowed, record).map_err(|why| invalid(line, text, why))?;
        if !self.keeps_totals && may_be_totals(row) && looks_like_totals(row) {
            self.possible_totals = Some(Record { value: mem::take(record), line });
            return Ok(None);
        }
        Ok(Some(line))
    }

    /// Decides by the next row whether the held row is a record or the totals. Returns `None` if the next row is only a
    /// filler, which decides nothing.
    #[cold]
    fn resolve_possible_totals(&mut self, next_row: &[u8]) -> Option<Result<Record, DecodeError>> {
        let row = str::from_utf8(next_row).ok().map(|text| self.splitter.row(text));
        if row.is_some_and(|row| self.columns.is_filler(row)) {
            return None;
        }
        // A row with one filled cell is taken for a footnote, which shows that the table has ended.
        let is_footnote = row.is_some_and(|row| row.cells().filter(|cell| !cell.is_empty()).count() == 1);
        let possible_totals = self.possible_totals.take()?;
        Some(if is_footnote { Err(invalid_totals(&possible_totals)) } else { Ok(possible_totals) })
    }
}

/// Returns the length of the row at the start of the buffer, if all of it is there.
#[inline(always)]
pub(super) fn row_length(splitter: &mut Splitter, buffer: &ReadBuffer) -> Result<Option<usize>, DecodeError> {
    let len = splitter.split(buffer.pending(), buffer.is_at_end);
    match splitter.open_quote() {
        Some(quote) if buffer.is_at_end => Err(unclosed_quote(buffer.line_at(quote))),
        Some(quote) if buffer.pending().len() > RECORD_BYTES => {
            Err(broken(buffer.line_at(quote), too_large(", or a quote that opens a cell here is not closed")))
        }
        _ => buffer.check_size(len, "").map(|()| len),
    }
}

/// The words, in lower case, with which a row of totals starts.
const TOTALS_LABELS: [&str; 4] = ["total", "totals", "sum", "grand total"];

/// Rules out most rows as totals by their first letter.
#[inline(always)]
fn may_be_totals(row: Row<'_>) -> bool {
    row.initial()
        .is_none_or(|initial| TOTALS_LABELS.iter().any(|word| word.as_bytes()[0] == initial.to_ascii_lowercase()))
}

/// Returns whether the row has a word like "Total" and otherwise only figures. A figure may have up to three letters,
/// for a unit or a currency such as `USD`.
#[inline(never)]
fn looks_like_totals(row: Row<'_>) -> bool {
    let mut filled = row.cells().map(|cell| cell.text()).filter(|text| !text.trim_start().is_empty());
    let is_label = |cell: &str| TOTALS_LABELS.iter().any(|word| cell.trim_end_matches(':').eq_ignore_ascii_case(word));
    let is_figure = |cell: &str| {
        cell.contains(|c: char| c.is_ascii_digit()) && cell.chars().filter(|c| c.is_alphabetic()).count() <= 3
    };
    filled.next().is_some_and(|first| is_label(&first))
        && filled.next().is_some_and(|second| is_figure(&second))
        && filled.all(|cell| is_figure(&cell))
}

fn unclosed_quote(line: u64) -> DecodeError {
    let problem = "a quote that opens a cell here is not closed; if quotes are just text, give ";
    broken(line, advice![problem, Setting::NoQuotes])
}

fn invalid_totals(totals: &Record) -> DecodeError {
    let reason = advice![
        "the last row looks like the table's totals; leave it out with ",
        Setting::SkipInvalid,
        ", or take it with ",
        Setting::KeepTotals,
    ];
    invalid(totals.line, &totals.value.to_string(), reason)
}

fn invalid_units(row: Row<'_>, line: u64, header_line: u64) -> DecodeError {
    let reason = advice![
        "the row under the header looks like the columns' units; leave it out with ",
        Setting::SkipInvalid,
        ", or take it as a record with ",
        Setting::HeaderLine,
        format!(" {header_line}"),
    ];
    invalid(line, row.text, reason)
}
