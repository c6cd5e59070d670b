//! Prints answers as JSON lines, a table or CSV.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};

use clap::ValueEnum;
use indicatif::ProgressBar;
use unicode_width::UnicodeWidthStr;

use super::rows::Rows;
use crate::Error;
use crate::query::Answer;
use crate::records::Value;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Output {
    /// One JSON value on each line
    Json,
    /// Aligned columns, with a row for each result or group
    Table,
    /// The same rows, for other programs
    Csv,
}

pub(super) struct Printer {
    output: Output,
    with_time: bool,
    rows: Rows,
    /// Those of the header that was printed last.
    widths: Vec<usize>,
    text: Vec<u8>,
    progress: ProgressBar,
}

impl Printer {
    /// So many cells are seen before a table's columns are fixed.
    const CELLS: usize = 200_000;
    const BYTES: usize = 64 << 10;
    /// A longer cell of a table pushes the rest of its own row along, and no other.
    const WIDEST: usize = 80;

    pub fn new(output: Output, with_time: bool, grouping: &[String], progress: ProgressBar) -> Self {
        Self { output, with_time, rows: Rows::new(with_time, grouping), widths: Vec::new(), text: Vec::new(), progress }
    }

    pub fn print(&mut self, answer: Answer) -> Result<(), Error> {
        match self.output {
            Output::Json if self.with_time => {
                writeln!(self.text, r#"{{"time":"{}","value":{}}}"#, answer.time, answer.value)?
            }
            Output::Json => {
                serde_json::to_writer(&mut self.text, &answer.value)?;
                self.text.push(b'\n');
            }
            Output::Table | Output::Csv => self.rows.add(answer)?,
        }
        if self.text.len() > Self::BYTES || self.rows.cells() > Self::CELLS { self.flush(true) } else { Ok(()) }
    }

    pub fn flush(&mut self, with_rows: bool) -> Result<(), Error> {
        match self.output {
            _ if !with_rows || self.rows.is_empty() => self.write(),
            Output::Csv => self.csv(),
            _ => self.table(),
        }
    }

    pub fn finish(&mut self) -> Result<(), Error> {
        self.progress.finish_and_clear();
        self.flush(true)
    }

    fn write(&mut self) -> Result<(), Error> {
        let mut stdout = io::stdout().lock();
        let shares_screen = !self.progress.is_hidden() && stdout.is_terminal();
        let mut write = || stdout.write_all(&self.text).and_then(|()| stdout.flush());
        let written = if shares_screen && !self.text.is_empty() { self.progress.suspend(write) } else { write() };
        self.text.clear();
        Ok(written?)
    }

    fn line(&mut self, line: &str) -> Result<(), Error> {
        writeln!(self.text, "{line}")?;
        if self.text.len() > Self::BYTES { self.write() } else { Ok(()) }
    }

    fn csv(&mut self) -> Result<(), Error> {
        let (header, rows) = self.rows.take();
        let is_first = self.widths.is_empty();
        if let Some(new) = header.get(self.widths.len()).filter(|_| !is_first) {
            let advice = "name the columns with select(…)";
            return Err(format!("a result has the field {new}, which the CSV header lacks; {advice}").into());
        }
        self.widths.resize(header.len(), 0);
        for row in is_first.then_some(header).into_iter().chain(rows) {
            let line = Vec::from_iter(row.iter().map(csv_cell)).join(",");
            // An empty line would be read as no row.
            self.line(if line.is_empty() { "\"\"" } else { &line })?;
        }
        self.write()
    }

    /// The header comes again whenever a column is added or has to grow.
    fn table(&mut self) -> Result<(), Error> {
        let (header, rows) = self.rows.take();
        let mut widths = self.widths.clone();
        widths.resize(header.len(), 0);
        let mut has_text = vec![false; header.len()];
        for (column, name) in header.iter().enumerate() {
            widths[column] = widths[column].max(shown(name).width());
        }
        for (column, cell) in rows.clone().flat_map(|row| row.into_iter().enumerate()) {
            widths[column] = widths[column].max(shown(&cell).width().min(Self::WIDEST));
            has_text[column] |= !cell.is_null() && !is_figure(&cell);
        }
        let header = (widths != self.widths).then_some(header);
        for row in header.into_iter().chain(rows) {
            let cells = row.iter().map(shown).zip(widths.iter().zip(&has_text)).map(|(cell, (width, &has_text))| {
                let padding = " ".repeat(width.saturating_sub(cell.width()));
                if has_text { cell + &padding } else { padding + &cell }
            });
            self.line(Vec::from_iter(cells).join("  ").trim_end())?;
        }
        self.widths = widths;
        self.write()
    }
}

/// Whether the value is a number in JSON.
fn is_figure(value: &Value) -> bool {
    match value {
        Value::Cell(cell) => cell.plain_number().is_some(),
        other => matches!(other, Value::Number(_) | Value::LongNumber(_)),
    }
}

/// A table's cell stays as it was written, unless it is a plain number that other programs would not read, as `2,50`.
fn text_of(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        Value::Cell(cell) if !is_number(cell.as_str()) && is_figure(value) => value.to_string().into(),
        Value::Array(_) | Value::Object(_) => value.to_string().into(),
        _ => value.text(),
    }
}

/// With no control character for a terminal to act on.
fn shown(cell: &Value) -> String {
    let text = text_of(cell);
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() }).collect()
}

fn csv_cell(cell: &Value) -> String {
    let mut text = text_of(cell).into_owned();
    // A spreadsheet would run it as a formula.
    if text.starts_with(['=', '+', '-', '@', '\t', '\r']) && !is_number(&text) {
        text.insert(0, '\'');
    }
    if text.contains([',', ';', '\t', '"', '\n', '\r']) || text.trim() != text {
        format!("\"{}\"", text.replace('"', "\"\""))
    } else {
        text
    }
}

/// As the key of a group of negative numbers is.
fn is_number(text: &str) -> bool {
    Value::parse_number(text).is_some()
}
