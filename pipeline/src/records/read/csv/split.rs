//! Finds where a row and its cells end.
//!
//! Only separators, quotes and line breaks matter for that. They are the *delimiters*, which are found many bytes at a
//! time. The rules are those of RFC 4180, except that a quote opens a cell although spaces precede it, and that any
//! other quote outside a quoted cell is text. Nothing is copied, since a cell is read only if it is used.

use std::ops::Range;

use super::row::{BYTE_ORDER_MARK, Dialect, Row, cell_range};
use crate::records::limits::COLUMNS;
use crate::records::read::block::{Block, padded};

/// How many bytes are searched for delimiters at once, which is one for each bit of a `u64`.
const SEARCH_BYTES: usize = 64;

/// Splits the row at the start of a text. When more text has come it goes on from where it was, so a long row takes
/// linear time.
pub(super) struct Splitter {
    pub dialect: Dialect,
    /// Where in the text each cell of the row ends.
    ends: Vec<usize>,
    progress: RowProgress,
}

/// How far the splitter has come in the current row.
#[derive(Default)]
struct RowProgress {
    /// How many bytes of the row have been searched.
    searched: usize,
    cell: CellQuoting,
    /// Whether a quoted cell has a line break.
    spans_lines: bool,
    /// The row's length without its line break, once that is known.
    len: Option<usize>,
}

/// What has been seen of the cell that is being read.
#[derive(Default, Clone, Copy)]
enum CellQuoting {
    #[default]
    WithoutQuote,
    /// A quote at this place in the text opened the cell.
    Open(usize),
    /// A second quote has closed the cell, unless a third follows it at once.
    Closed { opened_at: usize, closed_at: usize },
    /// The cell has a quote that is only text, as in `5" pipe`.
    WithLiteralQuote,
}

impl Splitter {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, ends: Vec::new(), progress: RowProgress::default() }
    }

    /// Returns the length of the row at the start of the text, if all of it is there. At the end of the input, `None`
    /// means that there is no text or that a [quote is open](Self::open_quote).
    #[inline(always)]
    pub fn split(&mut self, text: &[u8], is_at_end: bool) -> Option<usize> {
        if self.progress.len.is_none() {
            self.search(text);
        }
        let is_in_quotes = matches!(self.progress.cell, CellQuoting::Open(_));
        if self.progress.len.is_none() && is_at_end && !text.is_empty() && !is_in_quotes {
            self.end_row_at(text.len());
        }
        self.progress.len
    }

    /// Ends the row here, even within quotes.
    #[inline(always)]
    pub fn end_row_at(&mut self, len: usize) {
        self.end_cell_at(len);
        self.progress.len = Some(len);
    }

    /// Forgets a complete row. The next text must start after it.
    #[inline]
    pub fn next_row(&mut self) {
        self.ends.clear();
        self.progress = RowProgress::default();
    }

    /// Returns whether the splitter has begun a row.
    #[cfg(feature = "stream")]
    pub fn is_within_row(&self) -> bool {
        self.progress.searched > 0 || self.progress.len.is_some()
    }

    /// Returns the offset of the quote that opened the last cell of an incomplete row.
    #[inline]
    pub fn open_quote(&self) -> Option<usize> {
        match self.progress.cell {
            CellQuoting::Open(at) | CellQuoting::Closed { opened_at: at, .. } if self.progress.len.is_none() => {
                Some(at)
            }
            _ => None,
        }
    }

    /// Returns whether the row has a line break, which only a quoted cell can hold.
    #[inline]
    pub fn spans_lines(&self) -> bool {
        self.progress.spans_lines
    }

    /// Returns the complete row, given its text.
    #[inline]
    pub fn row<'a>(&'a self, text: &'a str) -> Row<'a> {
        Row::new(text, &self.ends, &self.dialect)
    }

    /// Returns where each cell of the complete row lies.
    pub fn cell_ranges(&self) -> impl Iterator<Item = Range<usize>> {
        (0..self.ends.len()).map(|index| cell_range(&self.ends, index))
    }

    /// Visits the delimiters in the text that has not been searched, up to the end of the row.
    fn search(&mut self, text: &[u8]) {
        let Dialect { separator, has_quotes } = self.dialect;
        let mut cell = self.progress.cell;
        let mut start = self.progress.searched;
        while start < text.len() {
            let mut delimiters = find_delimiters(&text[start..], separator);
            while delimiters != 0 {
                let at = start + delimiters.trailing_zeros() as usize;
                delimiters &= delimiters - 1;
                match (text[at], cell) {
                    (b'"', _) if has_quotes => cell = self.after_quote(cell, text, at),
                    (byte, CellQuoting::Open(_)) => self.progress.spans_lines |= byte != separator,
                    (byte, _) if byte == separator => {
                        self.end_cell_at(at);
                        cell = CellQuoting::WithoutQuote;
                    }
                    (b'"', _) => {}
                    _ => return self.end_row_at(at),
                }
            }
            start += SEARCH_BYTES;
        }
        self.progress.cell = cell;
        self.progress.searched = text.len();
    }

    #[inline(always)]
    fn end_cell_at(&mut self, end: usize) {
        // All cells past the limit count as one, which bounds the memory for a row of separators.
        if self.ends.len() > COLUMNS {
            self.ends.pop();
        }
        self.ends.push(end);
    }

    /// Returns what a quote at this place makes of the cell.
    #[inline(always)]
    fn after_quote(&self, cell: CellQuoting, text: &[u8], at: usize) -> CellQuoting {
        match cell {
            CellQuoting::WithoutQuote => {
                let before = match self.ends.last() {
                    Some(end) => &text[end + 1..at],
                    None => text[..at].strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(&text[..at]),
                };
                let opens = before.iter().all(|&byte| byte == b' ');
                if opens { CellQuoting::Open(at) } else { CellQuoting::WithLiteralQuote }
            }
            CellQuoting::Open(opened_at) => CellQuoting::Closed { opened_at, closed_at: at },
            CellQuoting::Closed { opened_at, closed_at } if at == closed_at + 1 => CellQuoting::Open(opened_at),
            CellQuoting::Closed { .. } | CellQuoting::WithLiteralQuote => cell,
        }
    }
}

/// Returns a mask whose bit `n` is set if byte `n` of the text is a delimiter.
#[inline(always)]
fn find_delimiters(text: &[u8], separator: u8) -> u64 {
    let find = |bytes: &[u8; SEARCH_BYTES]| {
        let mut mask = 0;
        for (index, block) in bytes.as_chunks().0.iter().enumerate() {
            mask |= u64::from(Block::new(block).any_of([separator, b'"', b'\n', b'\r'])) << (index * Block::LEN);
        }
        mask
    };
    match text.first_chunk() {
        Some(bytes) => find(bytes),
        None => find(&padded(text)) & ((1 << text.len()) - 1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_is_split_as_its_text_arrives() {
        let text = "a, \"b,\nc\",5\" pipe\nnext";
        let mut splitter = Splitter::new(Dialect { separator: b',', has_quotes: true });
        assert_eq!(splitter.split(&text.as_bytes()[..7], false), None);
        assert_eq!(splitter.open_quote(), Some(3));
        let len = splitter.split(text.as_bytes(), false).unwrap();
        let cells: Vec<_> = splitter.row(&text[..len]).cells().map(|cell| cell.text()).collect();
        assert_eq!(cells, ["a", "b,\nc", "5\" pipe"]);
    }
}
