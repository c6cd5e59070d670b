//! What a user can say about a file.

use std::path::Path;
use std::str::FromStr;

use crate::records::{Text, UnknownChoice};

/// How records are written. Each may also be gzipped.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Format {
    /// One JSON value on each line.
    #[default]
    JsonLines,
    /// A JSON array of records, or JSON values one after another on any number of lines.
    Json,
    /// A table with a header, separated by commas, semicolons, tabs or bars.
    Csv,
    /// The same, but tabs are tried first.
    Tsv,
}

impl Format {
    /// The format that a file's extension names, in any letter case and before any `.gz`.
    pub fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        name.trim_end_matches(".gz").rsplit_once('.')?.1.parse().ok()
    }
}

impl FromStr for Format {
    type Err = UnknownChoice;

    fn from_str(text: &str) -> Result<Self, UnknownChoice> {
        match text.to_lowercase().trim_end_matches(".gz") {
            "jsonl" | "ndjson" => Ok(Self::JsonLines),
            "json" => Ok(Self::Json),
            "csv" => Ok(Self::Csv),
            "tsv" | "tab" => Ok(Self::Tsv),
            _ => Err(UnknownChoice("jsonl, json, csv, tsv")),
        }
    }
}

/// How a table writes its numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decimal {
    /// `1234.5` and `1,234.5`.
    Point,
    /// `1234,5` and `1.234,5`.
    Comma,
    /// `1234.5` alone, so a cell with a comma is text.
    Plain,
}

impl FromStr for Decimal {
    type Err = UnknownChoice;

    fn from_str(text: &str) -> Result<Self, UnknownChoice> {
        match &*text.to_lowercase() {
            "point" | "." => Ok(Self::Point),
            "comma" | "," => Ok(Self::Comma),
            "plain" => Ok(Self::Plain),
            _ => Err(UnknownChoice("point, comma, plain")),
        }
    }
}

/// The settings of a [`Reader`](super::Reader). Most files need none; an error names the one that would settle a doubt.
#[derive(Debug, Clone, Default)]
pub struct Options {
    pub(super) format: Option<Format>,
    pub(super) encoding: Option<String>,
    pub(super) separator: Option<u8>,
    pub(super) header_line: Option<u64>,
    pub(super) lacks_header: bool,
    pub(super) decimal: Option<Decimal>,
    pub(super) keeps_totals: bool,
    pub(super) lacks_quotes: bool,
    pub(super) named: Vec<Text>,
}

/// The options that decide which text of a file counts as which record. Checkpoints hold them.
#[cfg(feature = "stream")]
#[derive(Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct RecordLayout {
    is_table: bool,
    is_document: bool,
    header_line: Option<u64>,
    lacks_header: bool,
    lacks_quotes: bool,
}

impl Options {
    #[cfg(feature = "stream")]
    pub(crate) fn layout(&self) -> RecordLayout {
        RecordLayout {
            is_table: matches!(self.format, Some(Format::Csv | Format::Tsv)),
            is_document: self.format == Some(Format::Json),
            header_line: self.header_line,
            lacks_header: self.lacks_header,
            lacks_quotes: self.lacks_quotes,
        }
    }

    /// By default it is what the file's extension says, or else JSON lines.
    pub fn format(self, format: impl Into<Option<Format>>) -> Self {
        Self { format: format.into(), ..self }
    }

    /// The format, unless one is set.
    pub(crate) fn or_format(self, format: Option<Format>) -> Self {
        Self { format: self.format.or(format), ..self }
    }

    /// A label such as `windows-1252`, for text that is not UTF-8 and has no byte-order mark.
    pub fn encoding(self, label: impl Into<Option<String>>) -> Self {
        Self { encoding: label.into(), ..self }
    }

    /// The ASCII character between a table's cells.
    pub fn separator(self, separator: impl Into<Option<u8>>) -> Self {
        Self { separator: separator.into().filter(u8::is_ascii), ..self }
    }

    /// The line, from 1, that names a table's columns.
    pub fn header_line(self, line: impl Into<Option<u64>>) -> Self {
        Self { header_line: line.into(), ..self }
    }

    /// Whether a table's first row is a record. Its columns are then called `column1`, `column2` and so on, and a
    /// [header line](Self::header_line) says where that row is.
    pub fn no_header(self, lacks_header: bool) -> Self {
        Self { lacks_header, ..self }
    }

    /// How a table writes its numbers.
    pub fn decimal(self, decimal: impl Into<Option<Decimal>>) -> Self {
        Self { decimal: decimal.into(), ..self }
    }

    /// Whether a table's last row is a record even if it looks like its totals.
    pub fn keep_totals(self, keeps_totals: bool) -> Self {
        Self { keeps_totals, ..self }
    }

    /// Whether a quote in a table is text like any other, as in some TSV files.
    pub fn no_quotes(self, lacks_quotes: bool) -> Self {
        Self { lacks_quotes, ..self }
    }

    /// The fields that the caller will ask for. They help to find a table's header, and match its columns in any
    /// letter case.
    pub fn fields<S: AsRef<str>>(self, names: impl IntoIterator<Item = S>) -> Self {
        let mut named = Vec::from_iter(names.into_iter().map(|name| Text::from(name.as_ref())));
        named.sort();
        named.dedup();
        Self { named, ..self }
    }
}
