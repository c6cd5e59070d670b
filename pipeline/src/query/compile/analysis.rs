//! What the compiler finds out about a query while it builds it.

use std::time::Duration;

use super::fields::{FieldCursor, FieldUsage};

/// What is known about the query as a whole.
#[derive(Default)]
pub struct Analysis {
    pub fields: FieldUsage,
    pub timing: Timing,
    /// Descriptions of what is valid, but probably not meant.
    pub warnings: Vec<String>,
}

/// How a query uses time.
#[derive(Clone, Copy, Default)]
pub struct Timing {
    /// The shortest period that an operator names.
    pub shortest_period: Option<Duration>,
    /// Whether an operator names no period, and so uses the query's.
    pub has_default_period: bool,
    /// Whether an operator has timers that are not periods.
    pub has_timers: bool,
    /// How many operators hold messages back or group them.
    pub stateful_operators: usize,
}

impl Timing {
    /// Notes a periodic operator. A period of `None` stands for the query's own.
    pub fn note_period(&mut self, period: Option<Duration>) {
        self.stateful_operators += 1;
        self.has_default_period |= period.is_none();
        self.shortest_period = [self.shortest_period, period].into_iter().flatten().min();
    }

    /// Notes an operator that has timers of its own.
    pub fn note_timers(&mut self) {
        self.stateful_operators += 1;
        self.has_timers = true;
    }
}

/// What is known at one place in a query.
#[derive(Clone, Default)]
pub struct CompileScope {
    /// Which part of the message the values here are.
    pub cursor: FieldCursor,
    /// The period that an enclosing `group-by` sets.
    pub period: Option<Duration>,
    /// If the values here are what `group-by` emits, the key of each level, as it is written.
    pub grouping: Vec<String>,
    /// Whether this place is within a branch of `group-by`.
    pub is_in_branch: bool,
    /// Whether the step before is an aggregate that gives numbers.
    pub has_number: bool,
}
