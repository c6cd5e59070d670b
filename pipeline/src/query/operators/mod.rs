//! The built-in operators, which are added to [`Operators`] in the same way as a user's own.
//!
//! Those in `values`, `numbers`, `text` and `ordering` give one result for each message, those in `aggregates` and
//! `extremes` one for each period, and those in `streams` any number. Each file's `register` adds its operators, and
//! declares which parts of their input they read.
//!
//! - A *period* is the span of time for which an aggregate gives one result. An operator *remembers* if it keeps
//!   anything that a new one would not; otherwise `group-by` can free it.
//! - `Unfit` is the error for a value that an operator cannot use. A `Moment` is the message's topic and the query's
//!   time.
//! - A *quantity* or *amount* (`ExactAmount`) is a decimal number of any length (`Exact`) with an optional currency. A
//!   `Number` is a 64-bit integer or a double.
//! - A *cell* is a value from a CSV or TSV file, which is text that can also be read as a number or a boolean.
//! - A `FieldUse` tells the compiler what an operator does with its input, so that unread fields need not be parsed.

mod aggregates;
mod extremes;
mod numbers;
mod ordering;
mod printf;
mod streams;
mod text;
mod values;

pub(super) use ordering::{first_entries, sort_elements};

use super::Operators;

/// The default has all the built-in operators.
impl Default for Operators {
    fn default() -> Self {
        let operators = Self::of_the_compiler();
        let operators = values::register(operators);
        let operators = aggregates::register(operators);
        let operators = extremes::register(operators);
        let operators = numbers::register(operators);
        let operators = text::register(operators);
        let operators = ordering::register(operators);
        streams::register(operators)
    }
}
