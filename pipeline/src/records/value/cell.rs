//! The cells of a table, which keep their text and are converted by their use.

use std::fmt;

use super::overwrite::overwrite_text;
use super::{Text, Value};
use crate::records::number::{Convention, Decimal, ExactAmount, NotANumber, NumberStyle, ParsedNumber, is_missing};

/// A cell of a CSV or TSV file. It is its text as a key or beside a string, a number in arithmetic or beside a number,
/// and a boolean as a condition. In a typed record it follows the field's type.
///
/// As JSON, a cell is a number if it is written as a plain one, so `1.10` stays `1.10`, and otherwise a string. Binary
/// formats get bytes that only a [`Value`] reads, so that a checkpoint keeps the cell as it is.
#[derive(Clone)]
pub struct Cell(CellRepr);

/// How a cell is stored. The convention is kept only where it can matter, so that a cell is no larger than a string.
#[derive(Clone)]
enum CellRepr {
    /// The text, which is read with a decimal point.
    WithPoints(Text),
    WithConvention(Box<(Text, Convention)>),
}

/// The letter that stands for each convention in binary formats. Checkpoints hold these, so they never change.
const TAGS: [(char, Convention); 6] = [
    ('p', Convention::Points),
    ('c', Convention::Commas),
    ('o', Convention::Undecided),
    ('P', Convention::Explicit(Decimal::Point)),
    ('C', Convention::Explicit(Decimal::Comma)),
    ('L', Convention::Explicit(Decimal::Plain)),
];

impl Value {
    /// Makes a table's cell of its text. A blank cell is null.
    pub(crate) fn cell(text: &str, convention: Convention) -> Self {
        let mut cell = Self::Null;
        cell.set_cell(text, convention);
        cell
    }

    /// Like [`Self::cell`], but overwrites this value.
    #[inline(always)]
    pub(in crate::records) fn set_cell(&mut self, text: &str, convention: Convention) {
        let starts_visibly = text.as_bytes().first().is_some_and(u8::is_ascii_graphic);
        if !starts_visibly && text.chars().all(char::is_whitespace) {
            return self.set(Self::Null);
        }
        // Bytes from 0x80 are not ASCII, and may belong to a separator such as a no-break space.
        let may_separate_digits = |byte: u8| matches!(byte, b',' | b'.' | b' ' | b'\'' | 0x80..);
        let convention_matters = convention != Convention::Points
            && text.bytes().any(may_separate_digits)
            && text.bytes().any(|byte| byte.is_ascii_digit());
        match self {
            _ if convention_matters => {
                self.set(Self::Cell(Cell(CellRepr::WithConvention(Box::new((text.into(), convention))))));
            }
            Self::Cell(Cell(CellRepr::WithPoints(old))) => overwrite_text(old, text),
            _ => self.set(Self::Cell(Cell(CellRepr::WithPoints(Text::new(text))))),
        }
    }

    /// Returns whether the value is text that stands for null where a number is needed, as `n/a` does.
    #[cfg(feature = "stream")]
    pub(crate) fn spells_null(&self) -> bool {
        self.as_str().is_some_and(is_missing)
    }

    /// Reads what [`Cell::tagged`] wrote.
    pub(super) fn from_tagged_cell(tagged: &str) -> Option<Self> {
        for (tag, convention) in TAGS {
            if let Some(text) = tagged.strip_prefix(tag) {
                return Some(Self::cell(text, convention));
            }
        }
        None
    }
}

impl Cell {
    /// Returns the text as it was written.
    #[inline(always)]
    pub fn as_str(&self) -> &str {
        match &self.0 {
            CellRepr::WithPoints(text) => text,
            CellRepr::WithConvention(other) => &other.0,
        }
    }

    #[inline]
    fn convention(&self) -> Convention {
        match &self.0 {
            CellRepr::WithPoints(_) => Convention::Points,
            CellRepr::WithConvention(other) => other.1,
        }
    }

    /// Reads the cell as a number, in the convention of its table.
    #[inline]
    pub(super) fn read(&self) -> Result<ParsedNumber, NotANumber> {
        self.convention().read(self.as_str())
    }

    /// Returns the number that the cell is in JSON, if it is written as a plain one.
    #[inline]
    pub(crate) fn plain_number(&self) -> Option<Value> {
        if self.as_str().as_bytes().first().is_some_and(u8::is_ascii_alphabetic) {
            return None;
        }
        let parsed = self.read().ok().filter(|parsed| parsed.style == NumberStyle::Plain)?;
        Some(parsed.quantity.exact.to_value())
    }

    /// Returns the zeros after the last other digit of a plain number's fraction, which tell `1.10` from `1.1`. A whole
    /// number such as `5.00` has none, so that it can still be read as an integer. A number with a decimal comma
    /// has none either, since JSON cannot keep its spelling.
    #[inline]
    pub(super) fn trailing_zeros(&self) -> &str {
        let text = self.as_str();
        let significant = text.trim_end_matches('0');
        let has_decimal_comma =
            || matches!(self.convention(), Convention::Commas | Convention::Explicit(Decimal::Comma));
        if significant.len() == text.len() || has_decimal_comma() {
            return "";
        }
        match significant.rsplit_once('.') {
            Some((_, fraction)) if !fraction.is_empty() && fraction.bytes().all(|byte| byte.is_ascii_digit()) => {
                &text[significant.len()..]
            }
            _ => "",
        }
    }

    /// Returns what the cell says as a condition, if it is one of the usual words for true and false.
    pub(crate) fn as_bool(&self) -> Option<bool> {
        let text = self.as_str().trim();
        let is_among = |words: [&str; 6]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
        if is_among(["true", "t", "yes", "y", "1", "1.0"]) {
            Some(true)
        } else if is_among(["false", "f", "no", "n", "0", "0.0"]) {
            Some(false)
        } else {
            None
        }
    }

    /// Returns whether the cell stands for a missing value, as `n/a` does.
    pub(crate) fn is_missing(&self) -> bool {
        is_missing(self.as_str())
    }

    /// Returns the cell's number, unless it may be a code such as `007`. Two cells that both have an amount are equal
    /// if their amounts are.
    pub(crate) fn amount(&self) -> Result<ExactAmount, NotANumber> {
        let parsed = self.read()?;
        if parsed.style == NumberStyle::Code { Err(NotANumber::Text) } else { Ok(parsed.quantity) }
    }

    /// Returns the text with a letter for its convention in front.
    pub(super) fn tagged(&self) -> Text {
        let mut tagged = Text::default();
        if let Some((tag, _)) = TAGS.iter().find(|(_, convention)| *convention == self.convention()) {
            tagged.push(*tag);
        }
        tagged.push_str(self.as_str());
        tagged
    }
}

impl fmt::Debug for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}
