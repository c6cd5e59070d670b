//! What a job store must do. Everything that takes a decision by the job's settings, such as its backoff, is done
//! above this, so that a store only checks and writes.

mod change;
mod consumer;
mod lease;
#[cfg(feature = "redis")]
mod redis;
mod sqlite;

use std::sync::Arc;

pub(super) use change::{Attempts, Change, Claimed, Guard, LostLease, Reply, Request, Save, Settle};
pub(super) use consumer::{Holder, Read, WORKERS};
use futures_util::future::BoxFuture;
pub(super) use lease::{Lease, new_token};
#[cfg(feature = "redis")]
pub(super) use redis::Redis;
use serde::{Deserialize, Serialize};
pub(super) use sqlite::Sqlite;

use super::{Counts, Priority, State, StoreError, limits};

type Answer<'a, T> = BoxFuture<'a, Result<T, StoreError>>;

pub(super) trait Store: Send + Sync {
    /// Applies the changes with their events in one transaction, and replies to each. Sending the same request again
    /// gives the same replies, and has no second effect. Either all of the changes add jobs, or none does.
    fn write(&self, request: Request, changes: Arc<[Change]>) -> Answer<'_, Vec<Reply>>;

    /// Reads the jobs with the first of the ids: at least one, and as many as fit in a [`ByteBudget`]. A job that does not
    /// exist is `None`.
    fn jobs(&self, ids: Vec<u64>) -> Answer<'_, Vec<Option<Stored>>>;
    fn ids(&self, filter: Filter, page: Page) -> Answer<'_, Vec<u64>>;
    fn log(&self, id: u64) -> Answer<'_, Vec<String>>;
    fn counts(&self, job_type: Option<String>) -> Answer<'_, Counts>;
    /// Reads the types that follow `after` by name and have jobs, up to [`NAMES_PER_READ`]. Each comes with its counts in
    /// the order of [`State::ALL`].
    fn types(&self, after: String) -> Answer<'_, Vec<(String, [u64; 5])>>;
    /// Reads the paused types that follow `after` by name, up to [`NAMES_PER_READ`].
    fn paused_types(&self, after: String) -> Answer<'_, Vec<String>>;
    /// Reads some of the schedules that follow that time and name, the next to fire first, within a [`ByteBudget`]. If
    /// the named schedule has changed meanwhile, others with its time may come again.
    fn schedules(&self, after: (u64, String)) -> Answer<'_, Vec<StoredSchedule>>;

    /// The number of the newest event. Events are numbered from 1, without gaps.
    fn last_event(&self) -> Answer<'_, u64>;
    /// Reads some of the entries that end after that event, oldest first, within a [`ByteBudget`].
    fn events(&self, after: u64) -> Answer<'_, Vec<Entry>>;
    /// Like [`Self::events`], but waits briefly for new entries when there are none. Only a [`sibling`](Self::sibling)
    /// may be asked.
    fn await_events(&self, after: u64) -> Answer<'_, Vec<Entry>>;

    /// A handle on the same store that does not wait for this one's connection or runtime.
    fn sibling(&self) -> BoxFuture<'_, Arc<dyn Store>>;
}

/// The most entries that one read of the event log returns.
const ENTRIES_PER_READ: usize = 64;
/// The most types or schedules that one read returns.
const NAMES_PER_READ: usize = 500;

/// Keeps a request or a reply within [`limits::TRANSFER_BYTES`]. `keys.lua` has the same rule.
#[derive(Default)]
pub(super) struct ByteBudget {
    used: usize,
}

impl ByteBudget {
    /// Counts an item of that size if it fits, and says whether it did. The first item always fits.
    pub fn take(&mut self, bytes: usize) -> bool {
        let fits = self.used == 0 || self.used + bytes <= limits::TRANSFER_BYTES;
        if fits {
            self.used += bytes;
        }
        fits
    }
}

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
    /// The length of its definition, by which a script bounds a claim. SQLite does not keep it.
    pub _bytes: usize,
    /// While it is active, how long its worker gets to renew the lease after a gap. See [`lease`].
    pub grace: u64,
    /// Whether it is active, and the only job that runs in its worker's process.
    pub is_alone: bool,
    /// Whether it has failed because an operator cancelled it.
    pub is_cancelled: bool,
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
