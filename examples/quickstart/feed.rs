//! The feed's CSV format, also as a spreadsheet saves it. Each line is one event.

use anyhow::{Context, ensure};
use serde::Serialize;

#[derive(Serialize)]
pub struct Quake {
    pub id: String,
    pub time: String,
    pub place: String,
    pub magnitude: Option<f64>,
}

#[derive(Debug, thiserror::Error)]
pub enum BadRow {
    #[error("{found} cells where the header has {expected}")]
    Width { found: usize, expected: usize },
    #[error("{0:?} is not a magnitude")]
    Magnitude(String),
    #[error("{0:?} is not a time")]
    Time(String),
}

pub struct Columns {
    separator: u8,
    names: Vec<String>,
}

/// The header, and the rows below it with their line numbers. Titles and blank rows are left out.
pub fn split(bytes: &[u8]) -> anyhow::Result<(Columns, Vec<(usize, String)>)> {
    let (text, _, is_garbled) = encoding_rs::UTF_8.decode(bytes);
    ensure!(!is_garbled, "the feed is not UTF-8; save it with that encoding");
    let text = text.replace("\r\n", "\n");
    let mut lines = (1..).zip(text.split(['\n', '\r']));
    let columns =
        lines.find_map(|(_, line)| Columns::of(line)).context("no header line names the columns `time` and `mag`")?;
    let rows = lines.filter(|(_, line)| line.contains(char::is_alphanumeric));
    Ok((columns, rows.map(|(number, line)| (number, line.to_owned())).collect()))
}

impl Columns {
    fn of(header: &str) -> Option<Self> {
        let candidates = b",;\t|".map(|separator| Self { separator, names: cells(&header.to_lowercase(), separator) });
        candidates.into_iter().find(|columns| ["time", "mag"].iter().all(|name| columns.find(name).is_some()))
    }

    fn find(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|column| column == name)
    }

    pub fn read(&self, row: &str) -> Result<Quake, BadRow> {
        let cells = cells(row, self.separator);
        if cells.len() != self.names.len() {
            return Err(BadRow::Width { found: cells.len(), expected: self.names.len() });
        }
        let cell = |name| self.find(name).map_or("", |column| &cells[column]);
        if !cell("time").contains(char::is_numeric) {
            return Err(BadRow::Time(cell("time").to_owned()));
        }
        let magnitude = match cell("mag") {
            "" => None,
            text => match text.replace(',', ".").replace('−', "-").parse() {
                Ok(magnitude @ -10.0..=10.0) => Some(magnitude),
                _ => return Err(BadRow::Magnitude(text.to_owned())),
            },
        };
        Ok(Quake { id: cell("id").into(), time: cell("time").into(), place: cell("place").into(), magnitude })
    }
}

fn cells(line: &str, separator: u8) -> Vec<String> {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).delimiter(separator).from_reader(line.as_bytes());
    let record = reader.records().flatten().next().unwrap_or_default();
    record.iter().map(|cell| cell.trim().to_owned()).collect()
}
