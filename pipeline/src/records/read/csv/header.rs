//! Finds a table's separator and header in its first rows.

use std::cmp::Reverse;

use foldhash::HashSet;

use super::classify::{self, is_number};
use super::row::Dialect;
use super::sample::{self, SampleRow};
use crate::records::limits::ROWS_ABOVE_HEADER;
use crate::records::{Format, Options};

/// The row that names the columns, or in a table without a header, the first row.
pub(super) struct Header {
    pub dialect: Dialect,
    /// The offset of the row in the text.
    pub start: usize,
    /// Whether a field that the caller asks for is among its cells.
    pub has_named_field: bool,
}

/// Tries each separator, and returns the likeliest header. Returns `None` if it takes more text to tell, or if there is
/// no row.
pub(super) fn find(text: &[u8], is_at_end: bool, options: &Options) -> Option<Header> {
    let wanted: HashSet<_> = options.fields.iter().map(|name| name.as_str().to_lowercase()).collect();
    let separators: &[u8] = match &options.separator {
        Some(separator) => std::slice::from_ref(separator),
        None if options.format == Some(Format::Tsv) => b"\t,;|",
        None => b",;\t|",
    };
    let max_rows = if options.header_line.is_some() { 1 } else { ROWS_ABOVE_HEADER + 1 };
    let candidates = separators.iter().filter_map(|&separator| {
        let dialect = Dialect { separator, has_quotes: !options.lacks_quotes };
        let rows = sample::rows(text, dialect, is_at_end).map(|row| RowProfile::of(row, &wanted));
        if options.lacks_header {
            let rows: Vec<_> = rows.skip_while(|row| row.filled == 0).take(max_rows + ROWS_COMPARED).collect();
            let title = if options.header_line.is_some() { 0 } else { count_title_rows(&rows) };
            HeaderCandidate::best_among(&rows[title..], dialect, 1)
        } else {
            HeaderCandidate::best_among(&rows.take(max_rows + ROWS_COMPARED).collect::<Vec<_>>(), dialect, max_rows)
        }
    });
    // The earlier separator wins a tie.
    let best = if options.lacks_header {
        candidates.rev().max_by_key(HeaderCandidate::rank_without_header)
    } else {
        candidates.rev().max_by_key(HeaderCandidate::rank)
    };
    let HeaderCandidate { dialect, row, fits_next_row, rows_below, .. } = best?;
    // An unclear choice waits for more text, until two rows follow the header or the input ends.
    let is_clear = if options.lacks_header {
        options.separator.is_some() || fits_next_row
    } else {
        fits_next_row && (row.matches > 0 || row.is_tabular)
    };
    (is_at_end || is_clear || rows_below > 1).then_some(Header {
        dialect,
        start: row.start,
        has_named_field: row.matches > 0,
    })
}

/// Counts the rows of a title above a table without a header. They have one cell each, and a gap follows them.
fn count_title_rows(rows: &[RowProfile]) -> usize {
    let first_full = rows.iter().position(|row| row.filled > 1).unwrap_or(0);
    let above = &rows[..first_full];
    let is_title = above.last().is_some_and(|row| row.filled == 0) && above.iter().all(|row| !row.has_figures);
    if is_title { first_full } else { 0 }
}

/// How many of the rows below a possible header are compared with it.
const ROWS_COMPARED: usize = 5;

/// The facts about a row that tell whether it is the header.
#[derive(Clone, Copy)]
struct RowProfile {
    /// The offset of the row in the text.
    start: usize,
    /// How many cells the row has.
    width: usize,
    /// How many cells are not empty. The unnamed index column of a data frame counts too.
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

impl RowProfile {
    /// Profiles a row. The wanted fields are in lower case.
    fn of(SampleRow { start, cells }: SampleRow, wanted: &HashSet<String>) -> Self {
        let texts: Vec<_> = cells.iter().filter(|cell| !cell.is_empty()).collect();
        let has_unnamed_index = !texts.is_empty() && cells[0].is_empty() && texts.len() + 1 == cells.len();
        let filled = texts.len() + usize::from(has_unnamed_index);
        let matches = texts.iter().filter(|cell| wanted.contains(&cell.to_lowercase())).count();
        let is_tabular = filled > 1 && !texts.iter().all(|cell| is_number(cell));
        let has_figures = texts.iter().any(|cell| cell.starts_with(|c: char| c.is_ascii_digit()));
        let has_only_names = !has_figures && classify::are_names(&cells);
        let is_comment = filled == 1 && cells[0].starts_with('#');
        Self { start, width: cells.len(), filled, matches, is_tabular, has_figures, has_only_names, is_comment }
    }

    /// Returns whether the row is the header because it is the last row of words before the figures start. That finds a
    /// header below rows that are as full, such as a row that groups the columns, or the title of a single column.
    fn is_last_row_of_words(&self, above: &[Self], below: &[Self]) -> bool {
        let is_last_of_words = self.has_only_names
            && above.iter().all(|row| !row.has_figures)
            && below.first().is_some_and(|next| next.has_figures && next.width == self.width);
        let is_set_apart = above.last().is_some_and(|row| row.filled == 0 || row.is_comment);
        is_last_of_words && (self.matches > 0 || self.width == 1 && is_set_apart)
    }

    /// Returns whether the row can be the header although other rows come first. It must differ from them as no record
    /// would.
    fn stands_out_as_header(&self, above: &[Self], below: &[Self]) -> bool {
        let follows_gap = above.last().is_some_and(|row| row.filled == 0);
        let fullest = above.iter().map(|row| row.filled).max().unwrap_or(0);
        let compared: Vec<_> = below.iter().filter(|row| row.filled > 0).take(ROWS_COMPARED).collect();
        // Most of the rows below must be as wide as this one.
        let is_followed = 2 * compared.iter().filter(|row| row.width == self.width).count() > compared.len();
        let stands_out = self.filled > fullest || follows_gap && self.filled == fullest;
        let first_has_figures = above.iter().find(|row| row.filled > 1).is_some_and(|row| row.has_figures);
        match self {
            // A row that names a wanted field needs the least further evidence.
            Self { matches: 1.., .. } => stands_out && (is_followed || compared.is_empty()),
            Self { is_tabular: false, .. } => false,
            // The rows above have one cell at most, as a title has.
            _ if fullest == 1 => is_followed || follows_gap && compared.is_empty(),
            // The rows above look like a table too, so only a row of words after a gap can be the header.
            _ => {
                follows_gap
                    && is_followed
                    && !self.has_figures
                    && (self.filled > fullest || stands_out && first_has_figures)
            }
        }
    }
}

/// The likeliest header for one separator.
struct HeaderCandidate {
    dialect: Dialect,
    row: RowProfile,
    /// Whether the next row that is not blank has as many cells.
    fits_next_row: bool,
    /// Whether all the rows that are compared with it have as many cells.
    fits_all_rows: bool,
    /// How many rows of the sample follow it and are not blank.
    rows_below: usize,
}

impl HeaderCandidate {
    /// Chooses the header among the first `max_rows` rows.
    fn best_among(rows: &[RowProfile], dialect: Dialect, max_rows: usize) -> Option<Self> {
        let first = rows.iter().take(max_rows).position(|row| row.filled > 0)?;
        let mut best = first;
        for index in first + 1..max_rows.min(rows.len()) {
            let (above, row, below) = (&rows[..index], &rows[index], &rows[index + 1..]);
            let may_be_header = row.stands_out_as_header(above, below) || row.is_last_row_of_words(above, below);
            // A later row replaces an earlier one, unless the earlier one has wanted fields and the later has no more.
            if may_be_header && (row.matches > rows[best].matches || rows[best].matches == 0) {
                best = index;
            }
        }
        let row = rows[best];
        let below: Vec<_> = rows[best + 1..].iter().filter(|row| row.filled > 0).collect();
        Some(Self {
            dialect,
            row,
            fits_next_row: below.first().is_some_and(|next| next.width == row.width),
            fits_all_rows: below.iter().take(ROWS_COMPARED).all(|other| other.width == row.width),
            rows_below: below.len(),
        })
    }

    /// Returns a key by which a likelier header sorts higher.
    fn rank(&self) -> impl Ord + use<> {
        let RowProfile { matches, is_tabular, start, width, .. } = self.row;
        (matches, is_tabular, self.fits_next_row, Reverse(start), width)
    }

    /// Like [`Self::rank`], for a table without a header. Its records may hold only numbers with commas in them, so any
    /// other separator that splits all rows alike is preferred.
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
