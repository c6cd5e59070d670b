//! Rows and their cells.
//!
//! The `csv` crate would let a quote that is never closed swallow the rest of a file, and takes a quote after a space
//! for text.

use std::borrow::Cow;

#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub separator: u8,
    /// Otherwise a quote is text like any other.
    pub has_quotes: bool,
}

/// Finds where a row ends, and goes on from where it was when more text has come.
#[derive(Default)]
pub(super) struct Scan {
    at: usize,
    pub is_quoted: bool,
    /// Just after the last closing quote, where another quote makes a doubled one.
    closed_at: Option<usize>,
}

impl Scan {
    pub fn end(&mut self, bytes: &[u8], Dialect { separator, has_quotes }: Dialect) -> Option<usize> {
        while let Some(found) = memchr::memchr3(b'"', b'\n', b'\r', &bytes[self.at..]).map(|found| self.at + found) {
            self.at = found + 1;
            match (self.is_quoted, bytes[found]) {
                (true, b'"') => (self.is_quoted, self.closed_at) = (false, Some(self.at)),
                (true, _) => {}
                (false, b'"') if !has_quotes => {}
                (false, b'"') => {
                    let before = bytes[..found].iter().rfind(|&&byte| byte != b' ' || byte == separator);
                    self.is_quoted = self.closed_at == Some(found) || before.is_none_or(|&byte| byte == separator);
                }
                (false, _) => return Some(found),
            }
        }
        self.at = bytes.len();
        None
    }
}

/// The text between two separators.
#[derive(Clone, Copy)]
pub(super) struct Cell<'a> {
    raw: &'a str,
    /// Where in `raw` its closing quote is.
    closing: Option<usize>,
}

impl<'a> Cell<'a> {
    /// Without its quotes, or else without the spaces around it.
    pub fn text(self) -> Cow<'a, str> {
        match self.closing.filter(|_| !self.goes_on()).map(|closing| &self.raw[1..closing]) {
            Some(quoted) if quoted.contains('"') => quoted.replace("\"\"", "\"").into(),
            Some(quoted) => quoted.into(),
            None => self.raw.trim().into(),
        }
    }

    pub fn is_empty(self) -> bool {
        self.text().trim().is_empty()
    }

    /// Whether its quote was closed by one that a later line meant to open.
    pub fn has_stray_quote(self) -> bool {
        self.goes_on() && self.raw.contains(['\n', '\r'])
    }

    fn goes_on(self) -> bool {
        self.closing.is_some_and(|closing| !self.raw[closing + 1..].trim().is_empty())
    }
}

pub(super) fn cells(row: &str, Dialect { separator, has_quotes }: Dialect) -> impl Iterator<Item = Cell<'_>> {
    let mut rest = Some(row);
    std::iter::from_fn(move || {
        let text = if separator == b' ' { rest? } else { rest?.trim_start_matches(' ') };
        let closing = (has_quotes && text.starts_with('"')).then(|| closing_quote(text.as_bytes())).flatten();
        let from = closing.map_or(0, |closing| closing + 1);
        let end = text.as_bytes()[from..].iter().position(|&byte| byte == separator).map(|end| from + end);
        rest = end.map(|end| &text[end + 1..]);
        Some(Cell { raw: &text[..end.unwrap_or(text.len())], closing })
    })
}

fn closing_quote(cell: &[u8]) -> Option<usize> {
    let mut from = 1;
    loop {
        let quote = from + memchr::memchr(b'"', &cell[from..])?;
        if cell.get(quote + 1) != Some(&b'"') {
            return Some(quote);
        }
        from = quote + 2;
    }
}
