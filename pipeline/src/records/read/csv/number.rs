//! Which cells of a possible header are numbers.

use crate::records::{Convention, Decimal, Value};

/// Whether the text is a plain number, with either decimal mark.
pub(super) fn is_number(text: &str) -> bool {
    [Decimal::Plain, Decimal::Comma].into_iter().any(|decimal| match Value::cell(text, Convention::Given(decimal)) {
        Value::Cell(cell) => cell.plain_number().is_some(),
        _ => false,
    })
}
