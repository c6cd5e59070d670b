//! Finds a table's separator and header in its first rows.

use std::borrow::Cow;
use std::cmp::Reverse;

use foldhash::HashSet;

use super::number::is_number;
use super::row::{Cell, Scan, cells};
use crate::records::limits::{COLUMNS, ROWS_ABOVE_HEADER};
use crate::records::{Format, Options};

pub(super) struct Header {
    pub separator: u8,
    /// Where in the text it starts.
    pub start: usize,
}

/// The complete rows at the start of the text, each with where it starts. An empty line is a row.
pub(super) fn rows(text: &[u8], separator: u8, is_last: bool) -> impl Iterator<Item = (usize, Cow<'_, str>)> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let (start, rest) = (next, text.get(next..).filter(|rest| !rest.is_empty())?);
        let len = Scan::default().end(rest, separator).or(is_last.then_some(rest.len()))?;
        next += len + if rest[len..].starts_with(b"\r\n") { 2 } else { 1 };
        Some((start, String::from_utf8_lossy(&rest[..len])))
    })
}

/// `None` if it takes more text to tell, or there is no row.
pub(super) fn find(text: &[u8], is_last: bool, options: &Options) -> Option<Header> {
    let named = HashSet::from_iter(options.named.iter().map(|name| name.as_str().to_lowercase()));
    let separators: &[u8] = match &options.separator {
        Some(separator) => std::slice::from_ref(separator),
        None if options.format == Some(Format::Tsv) => b"\t,;|",
        None => b",;\t|",
    };
    let candidates = separators.iter().filter_map(|&separator| {
        let limit = if options.header_line.is_some() { 2 } else { ROWS_ABOVE_HEADER + 2 };
        let rows =
            rows(text, separator, is_last).take(limit).map(|(start, row)| Row::of(start, &row, separator, &named));
        Candidate::among(&Vec::from_iter(rows), separator, options.header_line.is_some(), limit)
    });
    // The earlier separator wins a tie.
    let best = candidates.rev().max_by_key(Candidate::rank)?;
    let is_clear = (best.row.matches > 0 || best.row.is_tabular && named.is_empty()) && best.fits_next_row;
    (is_last || is_clear || best.has_seen_enough).then_some(Header { separator: best.separator, start: best.row.start })
}

#[derive(Clone, Copy)]
struct Row {
    start: usize,
    width: usize,
    filled: usize,
    /// How many of the fields that the caller names are among its cells.
    matches: usize,
    /// Whether it has several cells, and not only numbers.
    is_tabular: bool,
}

impl Row {
    fn of(start: usize, row: &str, separator: u8, named: &HashSet<String>) -> Self {
        let cells = Vec::from_iter(cells(row, separator).take(COLUMNS + 1).map(Cell::text));
        let filled = Vec::from_iter(cells.iter().map(|cell| cell.trim()).filter(|cell| !cell.is_empty()));
        let matches = filled.iter().filter(|cell| named.contains(&cell.to_lowercase())).count();
        let is_tabular = filled.len() > 1 && !filled.iter().all(|cell| is_number(cell));
        Self { start, width: cells.len(), filled: filled.len(), matches, is_tabular }
    }
}

/// The likeliest header, given a separator.
struct Candidate {
    separator: u8,
    row: Row,
    fits_next_row: bool,
    has_seen_enough: bool,
}

impl Candidate {
    /// Only a row that is fuller than all above it can be the header, so no record is taken for one.
    fn among(rows: &[Row], separator: u8, is_first: bool, limit: usize) -> Option<Self> {
        let mut fullest = 0;
        let fuller =
            rows[..if is_first { rows.len().min(1) } else { rows.len() }].iter().enumerate().filter(|(_, row)| {
                let is_fuller = row.filled > fullest;
                fullest = fullest.max(row.filled);
                is_fuller
            });
        let (index, &row) = fuller.max_by_key(|&(index, row)| {
            let follows_gap = index > 0 && rows[index - 1].filled == 0 && row.is_tabular;
            (row.matches, row.is_tabular && row.matches == 0, follows_gap, Reverse(index))
        })?;
        let below = Vec::from_iter(rows[index + 1..].iter().filter(|row| row.filled > 0));
        let fits_next_row = below.first().is_some_and(|next| next.width == row.width);
        let has_seen_enough = rows.len() == limit || row.is_tabular && below.len() >= 10;
        Some(Self { separator, row, fits_next_row, has_seen_enough })
    }

    fn rank(&self) -> impl Ord + use<> {
        let Row { matches, is_tabular, start, width, .. } = self.row;
        (matches, is_tabular, self.fits_next_row, Reverse(start), width)
    }
}
