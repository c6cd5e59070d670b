//! The writes that a store knows. Durations and times are milliseconds; the present is always the store's.

use serde::Serialize;

use super::{Holder, Lease, Read, StoredSchedule};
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
    /// Makes inactive jobs active under that token, unless their type is paused or has a reader. The claims of one transaction share a
    /// [`ByteBudget`](super::ByteBudget), and a claim ends with the first job that [must run alone](Claimed::must_run_alone).
    Claim {
        job_type: String,
        limit: usize,
        token: u64,
        lease: Lease,
    },
    /// Extends the leases of these ids and tokens.
    Renew {
        claims: Vec<(u64, u64)>,
        lease: Lease,
    },
    /// Makes a workflow the type's reader, unless the type has another consumer.
    #[cfg_attr(not(feature = "stream"), allow(dead_code, reason = "only a workflow reads jobs"))]
    Read(Read),
    /// Gives a type up, if it is held under that token.
    Leave {
        job_type: String,
        token: u64,
    },
    /// Records whether an active job is the only one that runs in its process.
    Isolate {
        id: u64,
        token: u64,
        is_alone: bool,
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
    /// Deals with the jobs whose `due_at` has come. An active one loses its lease, unless a gap has earned it a
    /// grace period. It fails if it was alone, and has now lost [`limits::LOST_LEASES`] or more.
    Sweep {
        limit: usize,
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
    /// Whether this is an operator's cancel.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub cancels: bool,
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
        /// Whether the claim ended for another reason than a lack of jobs.
        may_have_more: bool,
        last_event: u64,
    },
    /// Another consumer holds the type.
    Held(Holder),
    /// The indices of the claims that are lost.
    Renewed {
        lost: Vec<usize>,
    },
    Swept {
        now: u64,
        next_due: Option<u64>,
        has_due_schedule: bool,
        lost: Vec<LostLease>,
    },
}

pub(in crate::jobs) struct Claimed {
    pub id: u64,
    pub attempts: u32,
    pub lost_leases: u32,
    pub definition: String,
}

impl Claimed {
    /// Whether one more lost lease could fail the job. It must then be clear that no other job killed the process.
    pub fn must_run_alone(&self) -> bool {
        self.lost_leases + 1 >= limits::LOST_LEASES
    }
}

/// A job that a sweep took from its worker.
pub(in crate::jobs) struct LostLease {
    pub id: u64,
    pub job_type: String,
    /// Whether the job failed for good, rather than going back to the queue.
    pub has_failed: bool,
}

impl Settle {
    pub fn new(id: u64, guard: Guard, to: State) -> Self {
        Self { id, guard, to, wait: None, attempts: Attempts::Keep, result: None, error: None, cancels: false }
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

    /// The bytes of text that it carries.
    pub fn bytes(&self) -> usize {
        let length = |text: &Option<String>| text.as_ref().map_or(0, String::len);
        match self {
            Self::Save(job) | Self::Fire { job, .. } => job.job_type.len() + length(&job.key) + job.definition.len(),
            Self::Settle(Settle { result, error, .. }) => {
                length(result) + error.as_ref().map_or(0, |(error, brief)| error.len() + brief.len())
            }
            Self::Schedule(schedule) => schedule.name.len() + schedule.definition.len(),
            Self::Log { line: text, .. }
            | Self::Claim { job_type: text, .. }
            | Self::Leave { job_type: text, .. }
            | Self::Pause { job_type: text, .. }
            | Self::Unschedule { name: text } => text.len(),
            Self::Read(read) => read.job_type.len() + read.workflow.len(),
            Self::Fault { job_type, message } => job_type.len() + message.len(),
            Self::Renew { .. }
            | Self::Isolate { .. }
            | Self::Progress { .. }
            | Self::Prioritize { .. }
            | Self::Remove { .. }
            | Self::Sweep { .. } => 0,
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
