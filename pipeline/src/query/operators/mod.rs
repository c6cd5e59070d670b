//! The built-in operators, which are added to [`Operators`] in the same way as a user's own.
//!
//! Those in `values` give one result for each message, those in `aggregates` one for each period, and those in `streams`
//! any number. Each file's `register` adds its operators, and declares which parts of their input they read.

mod aggregates;
mod printf;
mod streams;
mod values;

use super::Operators;

/// The default has all the built-in operators.
impl Default for Operators {
    fn default() -> Self {
        let operators = Self::with_grouping_only();
        let operators = values::register(operators);
        let operators = aggregates::register(operators);
        streams::register(operators)
    }
}
