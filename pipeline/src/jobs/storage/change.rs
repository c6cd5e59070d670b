//! The writes that a store knows. Durations and times are milliseconds; the present is always the store's.

use serde::Serialize;

use super::StoredSchedule;
use crate::core::random;
use crate::jobs::{JobError, Priority, State, limits};

/// Tells a resent write from a new one. Each sender has one in flight.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "redis"), allow(dead_code, reason = "a SQLite write never has an unknown outcome"))]
pub(in crate::jobs) struct Request {
    pub sender: u64,
    pub number: u64,
}

impl Request {
    pub fn first() -> Self {
        Self { sender: random(), number: 0 }
    }

    pub fn next(self) -> Self {
        Self { number: self.number + 1, ..self }
    }
}

#[derive(Serialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub(in crate::jobs) enum Change {
    /// Adds a job, unless its type has one with its key.
    Save(Save),
    /// Makes inactive jobs active under that token, unless their type is paused.
    Claim {
        job_type: String,
        limit: usize,
        token: u64,
        lease: u64,
    },
    /// Extends the leases of these ids and tokens.
    Renew {
        claims: Vec<(u64, u64)>,
        lease: u64,
    },
    Settle(Settle),
    Progress {
        id: u64,
        token: Option<u64>,
        percent: u8,
    },
    Log {
        id: u64,
        token: Option<u64>,
        line: String,
    },
    Prioritize {
        id: u64,
        priority: Priority,
    },
    Remove {
        id: u64,
    },
    Pause {
        job_type: String,
        paused: bool,
    },
    /// Deals with the jobs whose `due_at` has come. An active one fails when it has lost `max_lost` leases.
    Sweep {
        limit: usize,
        max_lost: u32,
    },
    /// Sets a schedule, unless it has that definition already.
    Schedule(StoredSchedule),
    Unschedule {
        name: String,
    },
    /// Saves the job and moves the schedule on, if it is still due `at` that time.
    Fire {
        name: String,
        at: u64,
        next_at: u64,
        job: Save,
    },
    /// Logs a worker's own fault.
    Fault {
        job_type: String,
        message: String,
    },
}

#[derive(Serialize)]
pub(in crate::jobs) struct Save {
    pub job_type: String,
    pub priority: Priority,
    pub key: Option<String>,
    pub delay: u64,
    pub definition: String,
}

/// Moves a job to any state but active.
#[derive(Clone, Serialize)]
pub(in crate::jobs) struct Settle {
    pub id: u64,
    pub guard: Guard,
    pub to: State,
    /// Until it is promoted if delayed, or pruned if complete. A complete job with no wait left is removed at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait: Option<u64>,
    pub attempts: Attempts,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<String>,
    /// The error, and its short form for the event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<(String, String)>,
}

#[derive(Clone, Serialize)]
#[serde(untagged)]
pub(in crate::jobs) enum Guard {
    /// Only if it is active under this claim.
    Token(u64),
    /// Only if it is in one of these.
    States(Vec<State>),
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::jobs) enum Attempts {
    Keep,
    Add,
    /// Lost leases too.
    Reset,
}

pub(in crate::jobs) enum Reply {
    Done,
    NotFound,
    /// The token did not match.
    Stale,
    WrongState(State),
    /// `last_event` is from before the write.
    Saved {
        id: u64,
        last_event: u64,
    },
    Claimed {
        jobs: Vec<Claimed>,
        last_event: u64,
    },
    /// The indices of the claims that are lost.
    Renewed {
        lost: Vec<usize>,
    },
    Swept {
        now: u64,
        next_due: Option<u64>,
        has_due_schedule: bool,
    },
}

pub(in crate::jobs) struct Claimed {
    pub id: u64,
    pub attempts: u32,
    pub definition: String,
}

impl Settle {
    pub fn new(id: u64, guard: Guard, to: State) -> Self {
        Self { id, guard, to, wait: None, attempts: Attempts::Keep, result: None, error: None }
    }

    pub fn with_error(self, error: &str) -> Self {
        Self {
            error: Some((
                crate::core::cut(error, limits::LINE_BYTES),
                crate::core::cut(error, limits::EVENT_TEXT_BYTES),
            )),
            ..self
        }
    }
}

impl Change {
    /// The job that it adds.
    pub fn added(&self) -> Option<&Save> {
        match self {
            Self::Save(job) | Self::Fire { job, .. } => Some(job),
            _ => None,
        }
    }

    /// About how many jobs it touches.
    pub fn jobs(&self) -> usize {
        match self {
            Self::Claim { limit, .. } => *limit,
            _ => 1,
        }
    }

    /// About how much it carries.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Save(job) | Self::Fire { job, .. } => job.definition.len(),
            Self::Settle(Settle { result: Some(text), .. }) | Self::Log { line: text, .. } => text.len(),
            _ => 0,
        }
    }
}

impl Reply {
    /// The reply to a change of job `id`, as its caller's result.
    pub fn applied(self, id: u64) -> Result<(), JobError> {
        match self {
            Self::NotFound => Err(JobError::NotFound(id)),
            Self::Stale => Err(JobError::Stale(id)),
            Self::WrongState(state) => Err(JobError::WrongState { id, state }),
            _ => Ok(()),
        }
    }
}
