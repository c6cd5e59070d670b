//! Finds a table's separator and header in its first rows.

use std::cmp::Reverse;

use foldhash::HashSet;

use super::kinds;
use super::number::is_number;
use super::row::Dialect;
use super::sample::{self, SampleRow};
use crate::records::limits::ROWS_ABOVE_HEADER;
use crate::records::{Format, Options};

/// The row that names the columns, or in a table without a header, the first row.
pub(super) struct Header {
    pub dialect: Dialect,
    /// Where in the text it starts.
    pub start: usize,
    /// Whether a field that the caller asks for is among its cells.
    pub has_named_field: bool,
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
        let rows = sample::rows(text, dialect, is_last).map(|row| Row::of(row, &named));
        if options.lacks_header {
            let rows = Vec::from_iter(rows.skip_while(|row| row.filled == 0).take(places + WITNESSES));
            let title = if options.header_line.is_some() { 0 } else { title_rows(&rows) };
            Candidate::among(&rows[title..], dialect, 1)
        } else {
            Candidate::among(&Vec::from_iter(rows.take(places + WITNESSES)), dialect, places)
        }
    });
    // The earlier separator wins a tie.
    let best = if options.lacks_header {
        candidates.rev().max_by_key(Candidate::rank_without_header)
    } else {
        candidates.rev().max_by_key(Candidate::rank)
    };
    let Candidate { dialect, row, fits_next_row, rows_below, .. } = best?;
    let is_clear = if options.lacks_header {
        options.separator.is_some() || fits_next_row
    } else {
        fits_next_row && (row.matches > 0 || row.is_tabular)
    };
    (is_last || is_clear || rows_below > 1).then_some(Header {
        dialect,
        start: row.start,
        has_named_field: row.matches > 0,
    })
}

/// How many rows are a title above a table without a header. They have one cell each, and a gap follows them.
fn title_rows(rows: &[Row]) -> usize {
    let first_full = rows.iter().position(|row| row.filled > 1).unwrap_or(0);
    let above = &rows[..first_full];
    let is_title = above.last().is_some_and(|row| row.filled == 0) && above.iter().all(|row| !row.has_figures);
    if is_title { first_full } else { 0 }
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
    /// Whether every cell could be the name of a column.
    has_only_names: bool,
    /// Whether it is a single cell that starts with `#`.
    is_comment: bool,
}

impl Row {
    fn of(SampleRow { start, cells }: SampleRow, named: &HashSet<String>) -> Self {
        let texts = Vec::from_iter(cells.iter().filter(|cell| !cell.is_empty()));
        let has_unnamed_index = !texts.is_empty() && cells[0].is_empty() && texts.len() + 1 == cells.len();
        let filled = texts.len() + usize::from(has_unnamed_index);
        let matches = texts.iter().filter(|cell| named.contains(&cell.to_lowercase())).count();
        let is_tabular = filled > 1 && !texts.iter().all(|cell| is_number(cell));
        let has_figures = texts.iter().any(|cell| cell.starts_with(|c: char| c.is_ascii_digit()));
        let has_only_names = !has_figures && kinds::are_names(&cells);
        let is_comment = filled == 1 && cells[0].starts_with('#');
        Self { start, width: cells.len(), filled, matches, is_tabular, has_figures, has_only_names, is_comment }
    }

    /// Whether it is the header although the rows above are as full, as a row that groups the columns is, or the title
    /// of a single column. It must be the last row of words before the figures start.
    fn heads_figures(&self, above: &[Self], below: &[Self]) -> bool {
        let is_last_of_words = self.has_only_names
            && above.iter().all(|row| !row.has_figures)
            && below.first().is_some_and(|next| next.has_figures && next.width == self.width);
        let is_set_apart = above.last().is_some_and(|row| row.filled == 0 || row.is_comment);
        is_last_of_words && (self.matches > 0 || self.width == 1 && is_set_apart)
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
    fits_all_rows: bool,
    rows_below: usize,
}

impl Candidate {
    fn among(rows: &[Row], dialect: Dialect, places: usize) -> Option<Self> {
        let first = rows.iter().take(places).position(|row| row.filled > 0)?;
        let later = (first + 1..places.min(rows.len())).filter(|&index| {
            let (above, below) = (&rows[..index], &rows[index + 1..]);
            rows[index].outranks(above, below) || rows[index].heads_figures(above, below)
        });
        // Of rows that match alike, a later one has outranked the earlier, unless those have the fields too.
        let index = later.fold(first, |best, index| {
            if rows[index].matches > rows[best].matches || rows[best].matches == 0 { index } else { best }
        });
        let (row, below) = (rows[index], Vec::from_iter(rows[index + 1..].iter().filter(|row| row.filled > 0)));
        Some(Self {
            dialect,
            row,
            fits_next_row: below.first().is_some_and(|next| next.width == row.width),
            fits_all_rows: below.iter().take(WITNESSES).all(|other| other.width == row.width),
            rows_below: below.len(),
        })
    }

    fn rank(&self) -> impl Ord + use<> {
        let Row { matches, is_tabular, start, width, .. } = self.row;
        (matches, is_tabular, self.fits_next_row, Reverse(start), width)
    }

    /// Records may hold only numbers, with commas in them. Any other separator that splits all rows alike is no accident.
    fn rank_without_header(&self) -> impl Ord + use<> {
        let has_several_cells = self.row.width > 1;
        let splits_all_alike = has_several_cells && self.fits_all_rows;
        (
            splits_all_alike,
            splits_all_alike && self.dialect.separator != b',',
            has_several_cells,
            self.fits_next_row,
            self.row.width,
        )
    }
}
