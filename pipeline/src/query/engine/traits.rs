//! The traits that an operator with state implements.

use std::time::Duration;

use crate::query::{Moment, Unfit};
use crate::records::{Time, Value};

/// A periodic operator. Each evaluation and each group starts with a clone.
pub trait Aggregate: Clone + Send + Sync + 'static {
    /// Takes a message of the open period.
    ///
    /// # Errors
    ///
    /// Fails if the aggregate cannot use the message. It should then have changed nothing.
    fn add(&mut self, message: Value) -> Result<(), Unfit>;

    /// Ends the period, which may be empty, and gives any result. `period` is the time that it really lasted, so a
    /// day can have 23 hours. It is `None` for the whole input.
    ///
    /// # Errors
    ///
    /// Fails if the result cannot be computed. The failure is reported among the answers, and the query goes on.
    fn close(&mut self, period: Option<Duration>) -> Result<Option<Value>, Unfit>;

    /// Returns whether the aggregate keeps anything after a period is closed. If not, its idle groups are freed. The
    /// default is true.
    fn remembers(&self) -> bool {
        true
    }
}

/// A stream operator. Each evaluation and each group starts with a clone.
pub trait Operator: Clone + Send + Sync + 'static {
    /// Whether the operator uses [`due`](Self::due), which by default it does not. If it does, it gets its messages in
    /// time order, and a branch of `group-by` that has it emits its results as they are.
    const HAS_TIMERS: bool = false;

    /// Takes a message, and adds any results.
    ///
    /// # Errors
    ///
    /// Fails if the operator cannot use the message. The failure is reported among the answers, and the query goes on.
    fn message(&mut self, message: Value, now: &Moment<'_>, results: &mut Vec<Value>) -> Result<(), Unfit>;

    /// Returns when the operator wants [`timer`](Self::timer) to be called. By default that is never.
    fn due(&self) -> Option<Time> {
        None
    }

    /// Adds any results at the time that [`due`](Self::due) gave, before any message of that time.
    fn timer(&mut self, _now: &Moment<'_>, _results: &mut Vec<Value>) {}

    /// Adds any results at the end of the input.
    fn end(&mut self, _results: &mut Vec<Value>) {}

    /// Returns whether the operator differs from a fresh one. If not, its group can be freed. The default is true.
    fn remembers(&self) -> bool {
        true
    }
}
