//! The settings with which a user describes a file.

use std::path::Path;
use std::str::FromStr;

use crate::records::{Audience, Decimal, Text, UnknownChoice};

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
    /// A table like [`Csv`](Self::Csv), for which tabs are tried first as the separator.
    Tsv,
}

impl Format {
    /// Returns the format that a file's extension names, in any letter case and before any `.gz`.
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

/// The settings of a [`Reader`](super::Reader). Most files need none. If a file is ambiguous, the error names the
/// setting that would settle it.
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
    /// The fields that the caller will ask for, sorted and distinct.
    pub(super) fields: Vec<Text>,
    pub(super) audience: Audience,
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
    /// Whether the bytes of an input that starts with this byte are its text, and so can be parsed as they are.
    #[cfg(feature = "stream")]
    pub(crate) fn needs_no_decoding(&self, first: u8) -> bool {
        self.encoding.is_none() && super::source::starts_plain_text(first)
    }

    /// Returns the options that a checkpoint must agree with.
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

    /// Sets the format. By default it is what the file's extension says, or else JSON lines.
    pub fn format(self, format: impl Into<Option<Format>>) -> Self {
        Self { format: format.into(), ..self }
    }

    /// Sets the format, unless one is set already.
    pub(crate) fn or_format(self, format: Option<Format>) -> Self {
        Self { format: self.format.or(format), ..self }
    }

    /// Sets the encoding by a label such as `windows-1252`. By default, text is UTF-8. A byte-order mark overrides
    /// both.
    pub fn encoding(self, label: impl Into<Option<String>>) -> Self {
        Self { encoding: label.into(), ..self }
    }

    /// Sets the ASCII character between a table's cells. By default it is detected from the first rows.
    pub fn separator(self, separator: impl Into<Option<u8>>) -> Self {
        Self { separator: separator.into().filter(u8::is_ascii), ..self }
    }

    /// Sets the line, from 1, that names a table's columns. By default it is detected from the first rows.
    pub fn header_line(self, line: impl Into<Option<u64>>) -> Self {
        Self { header_line: line.into(), ..self }
    }

    /// Sets whether a table's first row is a record, which by default it is not. The columns are then called `column1`,
    /// `column2` and so on, and a [header line](Self::header_line) says where that row is.
    pub fn no_header(self, lacks_header: bool) -> Self {
        Self { lacks_header, ..self }
    }

    /// Sets how a table writes its numbers. By default the decimal mark is a point, except that it is detected in a
    /// table that is separated by semicolons.
    pub fn decimal(self, decimal: impl Into<Option<Decimal>>) -> Self {
        Self { decimal: decimal.into(), ..self }
    }

    /// Sets whether a table's last row is a record even if it looks like its totals. By default such a row is invalid.
    pub fn keep_totals(self, keeps_totals: bool) -> Self {
        Self { keeps_totals, ..self }
    }

    /// Sets whether a quote in a table is text like any other, as in some TSV files. By default quotes enclose cells.
    pub fn no_quotes(self, lacks_quotes: bool) -> Self {
        Self { lacks_quotes, ..self }
    }

    /// Names the fields that the caller will ask for. They help to find a table's header, and match its columns in any
    /// letter case.
    pub fn fields<S: AsRef<str>>(self, names: impl IntoIterator<Item = S>) -> Self {
        let mut fields: Vec<Text> = names.into_iter().map(|name| name.as_ref().into()).collect();
        fields.sort();
        fields.dedup();
        Self { fields, ..self }
    }

    /// Sets for whom the reader's errors name settings. The default is the command line.
    #[cfg_attr(not(feature = "stream"), allow(dead_code, reason = "only workflows use it"))]
    pub(crate) fn audience(self, audience: Audience) -> Self {
        Self { audience, ..self }
    }
}
