//! What the compiler finds out about a query while it builds it.

use std::time::Duration;

use super::fields::{FieldCursor, FieldUsage};
use crate::records::Period;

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
    /// How many operators aggregate messages or group them. `sort` and `limit` do neither.
    pub stateful_operators: usize,
    /// Whether a `sort` holds messages back.
    pub has_sort: bool,
    /// Whether a `limit` counts messages from the start of the input.
    pub has_limit: bool,
}

impl Timing {
    /// Notes a periodic operator. A period of `None` stands for the query's own.
    pub fn note_period(&mut self, period: Option<Period>) {
        self.stateful_operators += 1;
        self.note_length(period);
    }

    /// Notes a `sort` of the messages of each period.
    pub fn note_ordering(&mut self, period: Option<Period>) {
        self.has_sort = true;
        self.note_length(period);
    }

    fn note_length(&mut self, period: Option<Period>) {
        self.has_default_period |= period.is_none();
        self.shortest_period = [self.shortest_period, period.map(Period::nominal_duration)].into_iter().flatten().min();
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
    pub period: Option<Period>,
    /// If the values here are what `group-by` emits, the key of each level, as it is written.
    pub grouping: Vec<String>,
    /// Whether this place is within a branch of `group-by`.
    pub is_in_branch: bool,
    /// Whether the step before is an aggregate that gives numbers.
    pub has_number: bool,
    /// Whether an earlier step of this path or branch aggregates the messages.
    pub is_aggregated: bool,
    /// Whether this is the first step of its path, where a function can have a subject.
    pub is_first_step: bool,
    pub sorted: Sorted,
}

/// What an earlier `sort` has put in order, which is what a `limit` then counts.
#[derive(Clone, Copy, Default)]
pub enum Sorted {
    #[default]
    No,
    /// The messages of each period. `None` stands for the query's own period.
    Messages(Option<Period>),
    /// The entries of each object that `group-by` emits.
    Groups,
}
