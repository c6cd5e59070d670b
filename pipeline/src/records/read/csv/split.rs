//! Finds where a row and its cells end, with `csv-core`.
//!
//! The parser is handed a row in pieces, each of which stops before a quote. That lets a quote open a cell although
//! spaces precede it, and tells where each cell lies in the text as it was written. Cells are read from that text, and
//! only if they are used, so the parser's own copy of them is dropped.

use std::ops::Range;

use csv_core::{ReadRecordResult, ReaderBuilder};

use super::row::{BYTE_ORDER_MARK, Dialect, Row, cell_range};
use crate::records::limits::COLUMNS;

/// The most bytes that the parser is handed at once.
const PIECE_BYTES: usize = 1024;

/// Splits the row at the start of a text. When more text has come it goes on from where it was, so a long row takes
/// linear time.
pub(super) struct Splitter {
    pub dialect: Dialect,
    parser: Box<CsvParser>,
    /// Where in the text each cell of the row ends.
    ends: Vec<usize>,
    progress: RowProgress,
}

/// The `csv-core` parser, with the scratch space that it writes to.
struct CsvParser {
    reader: csv_core::Reader,
    output: [u8; PIECE_BYTES],
    output_ends: [usize; PIECE_BYTES],
}

/// How far the splitter has come in the current row.
#[derive(Default)]
struct RowProgress {
    /// How many bytes of the row the parser has read.
    read: usize,
    /// How many bytes the parser has written for them. It gives the ends of cells as offsets in that output.
    written: usize,
    cell: CellQuoting,
    has_quoted_cell: bool,
    /// The row's length without its line break, once that is known.
    len: Option<usize>,
}

/// What has been seen of the cell that is being read.
#[derive(Default, Clone, Copy, PartialEq)]
enum CellQuoting {
    #[default]
    WithoutQuote,
    /// A quote at this place in the text opened the cell.
    Quoted(usize),
    /// The cell has a quote that is only text, as in `5" pipe`.
    WithLiteralQuote,
}

impl Splitter {
    pub fn new(dialect: Dialect) -> Self {
        let reader = ReaderBuilder::new().delimiter(dialect.separator).quoting(dialect.has_quotes).build();
        let parser = Box::new(CsvParser { reader, output: [0; PIECE_BYTES], output_ends: [0; PIECE_BYTES] });
        let mut splitter = Self { dialect, parser, ends: Vec::new(), progress: RowProgress::default() };
        // The parser drops a byte-order mark from its first input, which would shift the places of the cells.
        splitter.feed_line_break();
        splitter
    }

    /// Returns the length of the row at the start of the text, if all of it is there. At the end of the input, `None`
    /// means that there is no text or that a [quote is open](Self::open_quote).
    #[inline]
    pub fn split(&mut self, text: &[u8], is_at_end: bool) -> Option<usize> {
        if self.progress.len.is_none() && matches!(text, [b'\n' | b'\r', ..]) {
            // The parser would pass over an empty line.
            self.end_row_at(0);
        }
        while self.progress.len.is_none() && self.progress.read < text.len() {
            self.read_piece(text);
        }
        if self.progress.len.is_none() && is_at_end && !text.is_empty() && self.feed_line_break() {
            self.end_row_at(text.len());
        }
        self.progress.len
    }

    /// Ends the row here, wherever the parser is.
    pub fn end_row_at(&mut self, len: usize) {
        self.ends.push(len);
        self.progress.len = Some(len);
    }

    /// Forgets a complete row. The next text must start after it.
    #[inline]
    pub fn next_row(&mut self) {
        self.ends.clear();
        self.progress = RowProgress::default();
    }

    /// Returns the offset of the quote that opened the last cell of an incomplete row.
    pub fn open_quote(&self) -> Option<usize> {
        match self.progress.cell {
            CellQuoting::Quoted(at) if self.progress.len.is_none() => Some(at),
            _ => None,
        }
    }

    /// Returns whether the row has a quoted cell. No other can hold a line break.
    pub fn has_quoted_cell(&self) -> bool {
        self.progress.has_quoted_cell
    }

    /// Returns the complete row, given its text.
    #[inline]
    pub fn row<'a>(&'a self, text: &'a str) -> Row<'a> {
        Row::new(text, &self.ends, self.dialect)
    }

    /// Returns where each cell of the complete row lies.
    pub fn cell_ranges(&self) -> impl Iterator<Item = Range<usize>> {
        (0..self.ends.len()).map(|index| cell_range(&self.ends, index))
    }

    /// Reads up to the next quote, or else the rest of one cell that has a quote.
    #[inline]
    fn read_piece(&mut self, text: &[u8]) {
        let start = self.progress.read;
        let rest = &text[start..text.len().min(start + PIECE_BYTES)];
        if self.dialect.has_quotes && self.progress.cell == CellQuoting::WithoutQuote && rest[0] == b'"' {
            self.classify_quote(text);
        }
        let is_plain = self.progress.cell == CellQuoting::WithoutQuote;
        let piece = if is_plain && self.dialect.has_quotes { before_quote(rest) } else { rest };
        let CsvParser { reader, output, output_ends } = &mut *self.parser;
        let max_cells = if is_plain { PIECE_BYTES } else { 1 };
        let (result, read, written, cells) = reader.read_record(piece, output, &mut output_ends[..max_cells]);

        if is_plain {
            // The output lacks only the separators, of which there is one for each earlier cell of the piece.
            let ends = output_ends[..cells].iter().enumerate();
            self.ends.extend(ends.map(|(earlier, end)| start + (end - self.progress.written) + earlier));
        } else if cells == 1 {
            self.ends.push(start + read - 1);
            self.progress.cell = CellQuoting::WithoutQuote;
        }
        if self.ends.len() > COLUMNS + 1 {
            // All cells past the limit count as one, which bounds the memory for a row of separators.
            self.ends.drain(COLUMNS..self.ends.len() - 1);
        }
        self.progress.read += read;
        self.progress.written += written;
        if result == ReadRecordResult::Record {
            self.progress.len = Some(self.progress.read - 1);
        }
    }

    /// Decides whether the first quote in a cell opens it.
    #[inline]
    fn classify_quote(&mut self, text: &[u8]) {
        let at = self.progress.read;
        let before = match self.ends.last() {
            Some(end) => &text[end + 1..at],
            None => text[..at].strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(&text[..at]),
        };
        if before.iter().all(|&byte| byte == b' ') {
            // The parser takes a quote for text unless nothing precedes it, so it starts afresh here.
            self.parser.reader.reset();
            self.progress.written = 0;
            self.progress.cell = CellQuoting::Quoted(at);
            self.progress.has_quoted_cell = true;
        } else {
            self.progress.cell = CellQuoting::WithLiteralQuote;
        }
    }

    /// Returns whether the line break ends a row, which it does not within quotes.
    fn feed_line_break(&mut self) -> bool {
        let CsvParser { reader, output, output_ends } = &mut *self.parser;
        reader.read_record(b"\n", output, output_ends).0 == ReadRecordResult::Record
    }
}

/// Returns the text before the first quote, but no more than one line.
#[inline]
fn before_quote(text: &[u8]) -> &[u8] {
    match memchr::memchr3(b'"', b'\n', b'\r', text) {
        Some(at) if text[at] == b'"' => &text[..at],
        Some(at) => &text[..=at],
        None => text,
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
