//! What a job store must do. Everything that takes a decision by the job's settings, such as its backoff, is done
//! above this, so that a store only checks and writes.

mod change;
#[cfg(feature = "redis")]
mod redis;
mod sqlite;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};

pub(super) use change::{Attempts, Change, Claimed, Guard, Reply, Request, Save, Settle};
#[cfg(feature = "redis")]
pub(super) use redis::Redis;
pub(super) use sqlite::Sqlite;

use super::{Counts, JobType, Priority, State, StoreError};

type Answer<'a, T> = BoxFuture<'a, Result<T, StoreError>>;

pub(super) trait Store: Send + Sync {
    /// Applies the changes with their events in one transaction, and replies to each. Sending the same request again
    /// gives the same replies, and has no second effect. Either all of the changes add jobs, or none does.
    fn write(&self, request: Request, changes: Arc<[Change]>) -> Answer<'_, Vec<Reply>>;

    /// Those of the jobs that exist, in that order.
    fn jobs(&self, ids: Vec<u64>) -> Answer<'_, Vec<Stored>>;
    fn ids(&self, filter: Filter, page: Page) -> Answer<'_, Vec<u64>>;
    fn log(&self, id: u64) -> Answer<'_, Vec<String>>;
    fn counts(&self, job_type: Option<String>) -> Answer<'_, Counts>;
    /// In any order; one may come several times.
    fn types(&self) -> Answer<'_, Vec<JobType>>;
    /// The next to fire first.
    fn schedules(&self) -> Answer<'_, Vec<StoredSchedule>>;

    /// The number of the newest event. Events are numbered from 1, without gaps.
    fn last_event(&self) -> Answer<'_, u64>;
    /// Some of the entries after that event, oldest first.
    fn events(&self, after: u64) -> Answer<'_, Vec<Entry>>;
    /// Likewise, but if there are none it waits a while for some. Only for a [`sibling`](Self::sibling).
    fn await_events(&self, after: u64) -> Answer<'_, Vec<Entry>>;

    /// A handle on the same store that does not wait for this one's connection or runtime.
    fn sibling(&self) -> BoxFuture<'_, Arc<dyn Store>>;
}

/// The most entries that one read of the event log returns.
const ENTRIES_PER_READ: usize = 64;

#[derive(Deserialize)]
pub(super) struct Stored {
    pub id: u64,
    pub status: Status,
    pub definition: String,
    pub result: Option<String>,
    pub error: Option<String>,
}

/// The part of a job that changes. Redis keeps it as an array in this order.
#[derive(Clone, Deserialize)]
pub(super) struct Status {
    pub job_type: String,
    pub state: State,
    pub priority: Priority,
    pub attempts: u32,
    pub lost_leases: u32,
    pub progress: u8,
    /// Of the claim, while it is active; otherwise 0.
    pub token: u64,
    /// When it is promoted if delayed, loses its lease if active, or is pruned if complete; otherwise 0.
    pub due_at: u64,
    /// How many lines its log has ever had.
    pub lines: u64,
    pub duration: u64,
    pub created_at: u64,
    pub promote_at: u64,
    pub started_at: u64,
    pub updated_at: u64,
    pub failed_at: u64,
}

#[derive(Clone)]
pub(super) enum Filter {
    All,
    State(State),
    Type(String),
    TypeAndState(String, State),
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Page {
    pub after: Option<u64>,
    pub skip: u64,
    pub take: usize,
    pub newest_first: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredSchedule {
    pub name: String,
    pub next_at: u64,
    pub definition: String,
}

/// The events of one transaction.
#[derive(Deserialize)]
pub(super) struct Entry {
    /// The number of its last event.
    pub last: u64,
    pub at: u64,
    pub events: Vec<Logged>,
}

/// An event as it is stored: an array in this order.
#[derive(Debug, Deserialize)]
pub(super) struct Logged {
    pub happening: Happening,
    /// 0 if it is about no single job.
    pub id: u64,
    pub job_type: String,
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Happening {
    Start,
    Promotion,
    Progress,
    FailedAttempt,
    Failed,
    Complete,
    Remove,
    Error,
    /// Only a hint: jobs of this type can be claimed.
    Ready,
    /// Only a hint: an operator has moved this active job.
    Taken,
    /// Only a hint: a job may fall due sooner than any before.
    Delayed,
}
