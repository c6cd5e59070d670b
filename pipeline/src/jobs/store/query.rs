//! The arguments and results of the reads that list jobs and schedules.

use serde::{Deserialize, Serialize};

use crate::jobs::model::State;

/// Which jobs a listing includes.
#[derive(Clone)]
pub(crate) enum JobFilter {
    All,
    State(State),
    Type(String),
    TypeAndState(String, State),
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

/// A schedule in the form in which a store keeps it.
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredSchedule {
    pub name: String,
    /// When the schedule fires next.
    pub next_at: u64,
    /// The cron expression and the job, as JSON that the store does not look inside.
    pub definition: String,
}
