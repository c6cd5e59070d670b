//! The event that passes through the stages of a query.

use super::settings::PeriodSettings;
use crate::query::{Cause, Moment, Unfit};
use crate::records::{Audience, Time};

/// What has happened.
#[derive(Clone, Copy, PartialEq)]
pub enum QueryEventKind {
    /// The clock starts.
    Start,
    /// A message has arrived.
    Message,
    /// The clock has reached the time at which a stage is due.
    Timer,
    /// The input has ended.
    End,
}

/// Whether a stage is in a branch of `group-by`, which decides whether it reports empty periods.
#[derive(Clone, Copy, PartialEq)]
pub enum BranchActivity {
    /// The stage is in no branch, and reports all periods.
    NoBranch,
    /// The stage's branch has just received something, so it reports the current period even if that stays empty.
    Active,
    /// The stage's branch has received nothing in this event.
    Idle,
}

/// One event on its way through a chain.
pub struct QueryEvent<'a> {
    pub kind: QueryEventKind,
    pub now: Moment<'a>,
    /// The earliest time that the clock has shown, which is where the period of the whole input starts.
    pub earliest: Time,
    pub activity: BranchActivity,
    pub periods: &'a PeriodSettings,
    /// Why values were dropped during this event.
    pub invalid: Vec<Cause>,
}

impl QueryEvent<'_> {
    /// Returns an operator's result, or else notes its failure, unless that only says that a null was skipped.
    #[inline(always)]
    pub fn check<T>(&mut self, operator: &'static str, result: Result<T, Unfit>) -> Option<T> {
        match result {
            Ok(value) => Some(value),
            Err(unfit) => {
                self.note_invalid(operator, unfit);
                None
            }
        }
    }

    #[cold]
    fn note_invalid(&mut self, operator: &'static str, unfit: Unfit) {
        self.invalid.extend(unfit.into_cause(operator, Audience::CommandLine));
    }

    /// Returns whether this is a timer event at or after the time.
    pub fn has_reached(&self, due: Option<Time>) -> bool {
        self.kind == QueryEventKind::Timer && due.is_some_and(|due| due <= self.now.time)
    }
}
