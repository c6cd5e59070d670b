//! The arguments and results of the reads that list jobs, schedules and workers.

use serde::{Deserialize, Serialize};

use crate::jobs::model::State;

/// Which jobs a listing includes.
#[derive(Debug, Clone)]
pub(crate) struct JobFilter {
    pub job_type: Option<String>,
    pub status: StatusFilter,
}

/// Which statuses a listing includes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum StatusFilter {
    Any,
    InState(State),
    /// The failed jobs that keep their sequences waiting.
    HoldsSequence,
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

/// A schedule in the form in which a store keeps it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredSchedule {
    pub name: String,
    /// When the schedule fires next.
    pub next_at: u64,
    /// The cron expression and the job, as JSON that the store does not look inside.
    pub definition: String,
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
