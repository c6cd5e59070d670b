//! A row that has been split, and the text of its cells.

use std::borrow::Cow;
use std::ops::Range;

/// The byte-order mark. Where files were joined, it comes again at the start of a row.
pub(super) const BYTE_ORDER_MARK: &str = "\u{feff}";

/// How a table separates and quotes its cells.
#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub separator: u8,
    /// Whether quotes may enclose a cell. Otherwise a quote is text like any other.
    pub has_quotes: bool,
}

/// A row's text, with the positions of its cells.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    /// The row as it was written, without its line break.
    pub text: &'a str,
    /// Where in the text each cell ends. There is at least one.
    ends: &'a [usize],
    dialect: &'a Dialect,
}

impl<'a> Row<'a> {
    #[inline]
    pub fn new(text: &'a str, ends: &'a [usize], dialect: &'a Dialect) -> Self {
        Self { text, ends, dialect }
    }

    /// How many cells the row has.
    #[inline]
    pub fn width(self) -> usize {
        self.ends.len()
    }

    /// Returns the letter or digit that the row starts with, after any quote. A row that has one is not blank.
    #[inline(always)]
    pub fn initial(self) -> Option<u8> {
        let first_cell = &self.text.as_bytes()[..self.ends[0]];
        match first_cell {
            [b'"', initial, ..] | [initial, ..] => Some(*initial).filter(u8::is_ascii_alphanumeric),
            [] => None,
        }
    }

    #[inline(always)]
    pub fn cell(self, index: usize) -> RawCell<'a> {
        let raw = &self.text[cell_range(self.ends, index)];
        let raw = if index == 0 { raw.strip_prefix(BYTE_ORDER_MARK).unwrap_or(raw) } else { raw };
        RawCell::new(raw, *self.dialect)
    }

    #[inline]
    pub fn cells(self) -> impl Iterator<Item = RawCell<'a>> {
        (0..self.width()).map(move |index| self.cell(index))
    }

    /// Returns the offset of a cell whose quote was closed by one that a later line meant to open.
    pub fn stray_quote(self) -> Option<usize> {
        let index = self.cells().position(|cell| cell.quoted().is_none() && cell.raw.contains(['\n', '\r']))?;
        Some(cell_range(self.ends, index).start)
    }
}

/// Returns where a cell lies in its row, given where each cell of the row ends.
#[inline]
pub(super) fn cell_range(ends: &[usize], index: usize) -> Range<usize> {
    let start = if index == 0 { 0 } else { ends[index - 1] + 1 };
    start..ends[index]
}

/// The text between two separators.
#[derive(Clone, Copy)]
pub(super) struct RawCell<'a> {
    raw: &'a str,
    may_be_quoted: bool,
}

impl<'a> RawCell<'a> {
    #[inline]
    pub fn new(raw: &'a str, dialect: Dialect) -> Self {
        Self { raw, may_be_quoted: dialect.has_quotes }
    }

    /// Returns the cell without its quotes, or else without the spaces around it.
    #[inline(always)]
    pub fn text(self) -> Cow<'a, str> {
        match self.raw.as_bytes() {
            // Most cells have neither quotes nor spaces at their ends. The range is printable ASCII after the space,
            // `!` and `"`.
            [b'#'..=b'~', .., b'#'..=b'~'] | [b'#'..=b'~'] | [] => self.raw.into(),
            _ => self.unquoted_or_trimmed(),
        }
    }

    #[inline(never)]
    fn unquoted_or_trimmed(self) -> Cow<'a, str> {
        self.quoted().unwrap_or_else(|| self.raw.trim().into())
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.text().trim_start().is_empty()
    }

    /// Returns what is between the quotes, if they enclose the whole cell. A cell such as `"b" c` is taken as it is
    /// written.
    fn quoted(self) -> Option<Cow<'a, str>> {
        if !self.may_be_quoted {
            return None;
        }
        let inner = self.raw.trim_start_matches(' ').strip_prefix('"')?.trim_end().strip_suffix('"')?;
        if memchr::memchr(b'"', inner.as_bytes()).is_none() {
            return Some(inner.into());
        }
        let are_all_doubled = inner.split("\"\"").all(|part| !part.contains('"'));
        are_all_doubled.then(|| inner.replace("\"\"", "\"").into())
    }
}
