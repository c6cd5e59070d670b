//! Looks at a table's first rows without taking them from the buffer.

use std::iter;

use super::row::{Dialect, RawCell};
use super::split::Splitter;

/// A row whose cells have been copied out for examination.
pub(super) struct SampleRow {
    /// Where in the text the row starts.
    pub start: usize,
    /// The text of each cell, without quotes or the spaces around it.
    pub cells: Vec<String>,
}

impl SampleRow {
    pub fn is_empty(&self) -> bool {
        self.cells.iter().all(String::is_empty)
    }
}

/// Returns the complete rows at the start of the text. An empty line is a row, and so is the rest of the input after a
/// quote that is never closed.
pub(super) fn rows(text: &[u8], dialect: Dialect, is_at_end: bool) -> impl Iterator<Item = SampleRow> {
    let mut splitter = Splitter::new(dialect);
    let mut next = 0;
    iter::from_fn(move || {
        let start = next;
        let rest = text.get(start..).filter(|rest| !rest.is_empty())?;
        let len = match splitter.split(rest, is_at_end) {
            Some(len) => len,
            None if is_at_end => {
                splitter.end_row_at(rest.len());
                rest.len()
            }
            None => return None,
        };
        let text_of = |raw| RawCell::new(&String::from_utf8_lossy(raw), dialect).text().trim().to_owned();
        let cells = splitter.cell_ranges().map(|range| text_of(&rest[range])).collect();
        splitter.next_row();
        next += len + if rest[len..].starts_with(b"\r\n") { 2 } else { 1 };
        Some(SampleRow { start, cells })
    })
}
