//! Prints answers as JSON lines, a table or CSV.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};

use clap::ValueEnum;
use indicatif::ProgressBar;
use unicode_width::UnicodeWidthStr;

use super::rows::TableRows;
use crate::Error;
use crate::query::Answer;
use crate::records::{TimeZone, Value};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum OutputFormat {
    /// One JSON value on each line
    Json,
    /// Aligned columns, with a row for each result or group
    Table,
    /// Comma-separated values, with a row for each result or group
    Csv,
}

/// Formats answers into a buffer, and writes the buffer to stdout.
pub(super) struct AnswerPrinter {
    output: OutputFormat,
    /// The zone in which the time of each answer is printed, if it is printed.
    time_zone: Option<TimeZone>,
    rows: TableRows,
    /// The widths of the columns when the header was last printed. It is empty before the first header.
    widths: Vec<usize>,
    buffer: Vec<u8>,
    progress: ProgressBar,
}

impl AnswerPrinter {
    /// A table collects up to this many cells before it fixes its columns and is written.
    const MAX_BUFFERED_CELLS: usize = 200_000;
    /// The buffer is written once it has more than this many bytes.
    const MAX_BUFFERED_BYTES: usize = 64 << 10;
    /// A longer cell does not widen its column. It only pushes the rest of its own row along.
    const MAX_COLUMN_WIDTH: usize = 80;

    pub fn new(output: OutputFormat, time_zone: Option<TimeZone>, grouping: &[String], progress: ProgressBar) -> Self {
        Self {
            output,
            rows: TableRows::new(time_zone.is_some(), grouping),
            time_zone,
            widths: Vec::new(),
            buffer: Vec::new(),
            progress,
        }
    }

    pub fn print(&mut self, answer: Answer) -> Result<(), Error> {
        let time = self.time_zone.as_ref().map(|zone| zone.format(answer.time));
        match (self.output, time) {
            (OutputFormat::Json, Some(time)) => {
                writeln!(self.buffer, r#"{{"time":"{time}","value":{}}}"#, answer.value)?
            }
            (OutputFormat::Json, None) => {
                serde_json::to_writer(&mut self.buffer, &answer.value)?;
                self.buffer.push(b'\n');
            }
            (OutputFormat::Table | OutputFormat::Csv, time) => self.rows.add(time, answer.value)?,
        }
        if self.buffer.len() > Self::MAX_BUFFERED_BYTES || self.rows.cells() > Self::MAX_BUFFERED_CELLS {
            self.flush(true)
        } else {
            Ok(())
        }
    }

    /// Writes the buffer to stdout, and also the collected rows if `with_rows` is set.
    pub fn flush(&mut self, with_rows: bool) -> Result<(), Error> {
        match self.output {
            _ if !with_rows || self.rows.is_empty() => self.write_buffer(),
            OutputFormat::Csv => self.write_csv(),
            _ => self.write_table(),
        }
    }

    pub fn finish(&mut self) -> Result<(), Error> {
        self.progress.finish_and_clear();
        self.flush(true)
    }

    /// Writes the buffer to stdout, and hides the progress bar meanwhile if both are on the terminal.
    fn write_buffer(&mut self) -> Result<(), Error> {
        let mut stdout = io::stdout().lock();
        let shares_screen = !self.progress.is_hidden() && stdout.is_terminal();
        let mut write = || stdout.write_all(&self.buffer).and_then(|()| stdout.flush());
        let written = if shares_screen && !self.buffer.is_empty() { self.progress.suspend(write) } else { write() };
        self.buffer.clear();
        Ok(written?)
    }

    fn write_line(&mut self, line: &str) -> Result<(), Error> {
        writeln!(self.buffer, "{line}")?;
        if self.buffer.len() > Self::MAX_BUFFERED_BYTES { self.write_buffer() } else { Ok(()) }
    }

    /// Writes the collected rows as CSV. The header is written once, so a later row cannot add a column.
    fn write_csv(&mut self) -> Result<(), Error> {
        let (header, rows) = self.rows.take();
        let is_first = self.widths.is_empty();
        if !is_first && let Some(new) = header.get(self.widths.len()) {
            let advice = "name the columns with select(…)";
            return Err(format!("a result has the field {new}, which the CSV header lacks; {advice}").into());
        }
        self.widths.resize(header.len(), 0);
        for row in is_first.then_some(header).into_iter().chain(rows) {
            let line = row.iter().map(csv_cell).collect::<Vec<_>>().join(",");
            // An empty line would be read as no row.
            self.write_line(if line.is_empty() { "\"\"" } else { &line })?;
        }
        self.write_buffer()
    }

    /// Writes the collected rows as a table. The header is repeated whenever a column is added or has to grow.
    fn write_table(&mut self) -> Result<(), Error> {
        let (header, rows) = self.rows.take();
        let mut widths = self.widths.clone();
        widths.resize(header.len(), 0);
        let mut has_text = vec![false; header.len()];
        for (column, name) in header.iter().enumerate() {
            widths[column] = widths[column].max(terminal_text(name).width());
        }
        for (column, cell) in rows.clone().flat_map(|row| row.into_iter().enumerate()) {
            widths[column] = widths[column].max(terminal_text(&cell).width().min(Self::MAX_COLUMN_WIDTH));
            has_text[column] |= !cell.is_null() && !is_json_number(&cell);
        }
        let header = (widths != self.widths).then_some(header);
        for row in header.into_iter().chain(rows) {
            let cells =
                row.iter().map(terminal_text).zip(widths.iter().zip(&has_text)).map(|(cell, (width, &has_text))| {
                    let padding = " ".repeat(width.saturating_sub(cell.width()));
                    if has_text { cell + &padding } else { padding + &cell }
                });
            self.write_line(cells.collect::<Vec<_>>().join("  ").trim_end())?;
        }
        self.widths = widths;
        self.write_buffer()
    }
}

/// Returns whether the value would be printed as a number in JSON.
fn is_json_number(value: &Value) -> bool {
    match value {
        Value::Cell(cell) => cell.plain_number().is_some(),
        other => matches!(other, Value::Number(_) | Value::LongNumber(_)),
    }
}

/// Returns the text of a cell. A cell from a table stays as it was written, unless it is a plain number that other
/// programs would not read, such as `2,50`.
fn cell_text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        Value::Cell(cell) if !spells_number(cell.as_str()) && is_json_number(value) => value.to_string().into(),
        Value::Array(_) | Value::Object(_) => value.to_string().into(),
        _ => value.text(),
    }
}

/// Returns the text of a cell with its control characters escaped, so that a terminal does not act on them.
fn terminal_text(cell: &Value) -> String {
    let text = cell_text(cell);
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() }).collect()
}

/// Returns the text of a cell, quoted for CSV if it needs to be.
fn csv_cell(cell: &Value) -> String {
    let mut text = cell_text(cell).into_owned();
    // Without the apostrophe, a spreadsheet would run such a text as a formula.
    if text.starts_with(['=', '+', '-', '@', '\t', '\r']) && !spells_number(&text) {
        text.insert(0, '\'');
    }
    if text.contains([',', ';', '\t', '"', '\n', '\r']) || text.trim() != text {
        format!("\"{}\"", text.replace('"', "\"\""))
    } else {
        text
    }
}

/// Returns whether the text spells a number. The key of a group is text even when it is a negative number.
fn spells_number(text: &str) -> bool {
    Value::parse_number(text).is_some()
}
