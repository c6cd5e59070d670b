//! JSON numbers that are kept as text.

use std::fmt;

use super::{Exact, Text, Value};

/// A JSON number that a [`Number`](super::Number) would round, such as an id of 23 digits. It keeps its text.
#[derive(Clone)]
pub struct LongNumber(pub(super) Text);

impl LongNumber {
    /// Returns the number as JSON.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(super) fn exact(&self) -> Exact {
        Exact::of_json(&self.0).expect("a long number is made only of a valid one")
    }
}

impl Value {
    /// Reads a JSON number of any length.
    #[inline]
    pub(crate) fn parse_number(json: &str) -> Option<Self> {
        Some(Exact::of_json(json)?.to_value_written_as(json))
    }
}

impl fmt::Display for LongNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for LongNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
