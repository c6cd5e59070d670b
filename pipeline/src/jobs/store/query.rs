//! The arguments and results of the reads that list jobs, types, schedules and workers.

use serde::{Deserialize, Serialize};

use crate::jobs::model::{ScheduleFiring, State, Substate, SubstateCounts};

/// Which jobs a listing includes.
#[derive(Debug, Clone)]
pub(crate) struct JobFilter {
    pub job_type: Option<String>,
    pub status: StatusFilter,
}

/// Which statuses a listing includes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum StatusFilter {
    Any,
    InState(State),
    /// The jobs in any of these substates. The list is not empty, and has none twice.
    InSubstates(Vec<Substate>),
}

/// Which of the matching ids a listing returns.
#[derive(Debug, Clone, Copy)]
pub(crate) struct IdPage {
    /// The id after which the page starts, in the listing's order.
    pub after: Option<u64>,
    pub skip: u64,
    pub take: usize,
    pub newest_first: bool,
}

/// Whether a job has ended, and how.
#[derive(Debug, PartialEq)]
pub(crate) enum JobEnding {
    NotFound,
    NotYet,
    /// The job is complete, with this result as JSON.
    Complete(Option<String>),
    Failed(String),
}

impl JobEnding {
    pub fn of(state: State, result: Option<String>, error: Option<String>) -> Self {
        match state {
            State::Complete => Self::Complete(result),
            State::Failed => Self::Failed(error.unwrap_or_default()),
            _ => Self::NotYet,
        }
    }
}

/// A type that has jobs.
#[derive(Debug, PartialEq)]
pub(crate) struct StoredType {
    pub name: String,
    /// The number of jobs in each state, in the order of [`State::ALL`].
    pub counts: [u64; 5],
    pub substates: SubstateCounts,
    /// The workflow that last read the type, and when its lease ends or has ended.
    pub reader: Option<(String, u64)>,
}

/// A schedule in the form in which a store keeps it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredSchedule {
    pub name: String,
    /// When the schedule fires next, or else [`Self::NEVER`] or [`Self::PAUSED`].
    pub next_at: u64,
    /// The cron expression and the job, as JSON that the store does not look inside.
    pub definition: String,
    /// The store sets this as it fires the schedule, and ignores it in a change.
    #[serde(skip)]
    pub last_firing: Option<ScheduleFiring>,
}

impl StoredSchedule {
    /// The next time of a schedule that has fired for the last time. The schedule stays in the store, so that a program
    /// that sets it at each start still starts.
    pub const NEVER: u64 = 1 << 52;
    /// The next time of a paused schedule.
    pub const PAUSED: u64 = Self::NEVER + 1;
}

/// A live worker in the form in which a store keeps it.
#[derive(Debug, PartialEq)]
pub(crate) struct StoredWorker {
    pub id: u64,
    /// When the worker last registered itself.
    pub seen_at: u64,
    /// JSON that the store does not look inside.
    pub description: String,
}
