//! Finds a table's separator and header in its first rows.

use std::borrow::Cow;
use std::cmp::Reverse;

use foldhash::HashSet;

use super::number::is_number;
use super::row::{Cell, Dialect, Scan, cells};
use crate::records::limits::{COLUMNS, ROWS_ABOVE_HEADER};
use crate::records::{Format, Options};

pub(super) struct Header {
    pub dialect: Dialect,
    /// Where in the text it starts.
    pub start: usize,
}

/// The complete rows at the start of the text, each with where it starts. An empty line is a row.
pub(super) fn rows(text: &[u8], dialect: Dialect, is_last: bool) -> impl Iterator<Item = (usize, Cow<'_, str>)> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let (start, rest) = (next, text.get(next..).filter(|rest| !rest.is_empty())?);
        let len = Scan::default().end(rest, dialect).or(is_last.then_some(rest.len()))?;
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
    let places = if options.header_line.is_some() { 1 } else { ROWS_ABOVE_HEADER + 1 };
    let candidates = separators.iter().filter_map(|&separator| {
        let dialect = Dialect { separator, has_quotes: !options.lacks_quotes };
        let rows = rows(text, dialect, is_last).take(places + WITNESSES);
        Candidate::among(
            &Vec::from_iter(rows.map(|(start, row)| Row::of(start, &row, dialect, &named))),
            dialect,
            places,
        )
    });
    // The earlier separator wins a tie.
    let Candidate { dialect, row, fits_next_row, rows_below } = candidates.rev().max_by_key(Candidate::rank)?;
    let is_clear = fits_next_row && (row.matches > 0 || row.is_tabular) || rows_below > 1;
    (is_last || is_clear).then_some(Header { dialect, start: row.start })
}

/// So many rows below a header that is not the first row are looked at.
const WITNESSES: usize = 5;

#[derive(Clone, Copy)]
struct Row {
    start: usize,
    width: usize,
    filled: usize,
    /// How many of the fields that the caller names are among its cells.
    matches: usize,
    /// Whether it has several cells, and not only numbers.
    is_tabular: bool,
    /// Whether a cell starts with a digit, as numbers and dates do.
    has_figures: bool,
}

impl Row {
    fn of(start: usize, row: &str, dialect: Dialect, named: &HashSet<String>) -> Self {
        let cells = Vec::from_iter(cells(row, dialect).take(COLUMNS + 1).map(Cell::text));
        let texts = Vec::from_iter(cells.iter().map(|cell| cell.trim()).filter(|cell| !cell.is_empty()));
        let has_unnamed_index = !texts.is_empty() && cells[0].is_empty() && texts.len() + 1 == cells.len();
        let filled = texts.len() + usize::from(has_unnamed_index);
        let matches = texts.iter().filter(|cell| named.contains(&cell.to_lowercase())).count();
        let is_tabular = filled > 1 && !texts.iter().all(|cell| is_number(cell));
        let has_figures = texts.iter().any(|cell| cell.starts_with(|c: char| c.is_ascii_digit()));
        Self { start, width: cells.len(), filled, matches, is_tabular, has_figures }
    }

    /// Whether it can be the header although other rows come first. It must differ from them as no record would.
    fn outranks(&self, above: &[Self], below: &[Self]) -> bool {
        let follows_gap = above.last().is_some_and(|row| row.filled == 0);
        let fullest = above.iter().map(|row| row.filled).max().unwrap_or(0);
        let witnesses = Vec::from_iter(below.iter().filter(|row| row.filled > 0).take(WITNESSES));
        let is_followed = 2 * witnesses.iter().filter(|row| row.width == self.width).count() > witnesses.len();
        let stands_out = self.filled > fullest || follows_gap && self.filled == fullest;
        let first_has_figures = above.iter().find(|row| row.filled > 1).is_some_and(|row| row.has_figures);
        match self {
            Self { matches: 1.., .. } => stands_out && (is_followed || witnesses.is_empty()),
            Self { is_tabular: false, .. } => false,
            _ if fullest == 1 => is_followed || follows_gap && witnesses.is_empty(),
            _ => {
                follows_gap
                    && is_followed
                    && !self.has_figures
                    && (self.filled > fullest || stands_out && first_has_figures)
            }
        }
    }
}

/// The likeliest header, given a separator.
struct Candidate {
    dialect: Dialect,
    row: Row,
    fits_next_row: bool,
    rows_below: usize,
}

impl Candidate {
    fn among(rows: &[Row], dialect: Dialect, places: usize) -> Option<Self> {
        let first = rows.iter().take(places).position(|row| row.filled > 0)?;
        let later = (first + 1..places.min(rows.len()))
            .filter(|&index| rows[index].outranks(&rows[..index], &rows[index + 1..]));
        // Of rows that match alike, a later one has outranked the earlier, unless those have the fields too.
        let index = later.fold(first, |best, index| {
            if rows[index].matches > rows[best].matches || rows[best].matches == 0 { index } else { best }
        });
        let (row, below) = (rows[index], Vec::from_iter(rows[index + 1..].iter().filter(|row| row.filled > 0)));
        Some(Self {
            dialect,
            row,
            fits_next_row: below.first().is_some_and(|next| next.width == row.width),
            rows_below: below.len(),
        })
    }

    fn rank(&self) -> impl Ord + use<> {
        let Row { matches, is_tabular, start, width, .. } = self.row;
        (matches, is_tabular, self.fits_next_row, Reverse(start), width)
    }
}
