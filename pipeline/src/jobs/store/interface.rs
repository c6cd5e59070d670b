//! The trait that each job store implements.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::call_key::CallKey;
use super::change::{Change, RequestId};
use super::event::LogEntry;
use super::query::{IdPage, JobFilter, StoredSchedule};
use super::reply::ChangeReply;
use crate::jobs::model::{Counts, StoredJob};
use crate::store::StoreError;

/// The result of a request to a store.
pub(super) type StoreFuture<'a, T> = BoxFuture<'a, Result<T, StoreError>>;

/// A place that keeps jobs, schedules and the event log, and that several processes can share.
pub(crate) trait JobStore: Send + Sync {
    /// Applies the changes with their events in one transaction, and replies to each. Sending the same request again
    /// gives the same replies, and has no second effect. A caller must not mix changes that add jobs with others.
    fn write(&self, request: RequestId, changes: Arc<[Change]>) -> StoreFuture<'_, Vec<ChangeReply>>;

    /// Reads the jobs for a prefix of `ids`: at least one, and as many as fit in a
    /// [`ByteBudget`](super::ByteBudget). A job that does not exist is `None`.
    fn jobs(&self, ids: Vec<u64>) -> StoreFuture<'_, Vec<Option<StoredJob>>>;

    /// Reads one page of the ids of the jobs that pass the filter.
    fn ids(&self, filter: JobFilter, page: IdPage) -> StoreFuture<'_, Vec<u64>>;

    /// Reads a job's log, oldest line first. The log of a job that does not exist is empty.
    fn log(&self, id: u64) -> StoreFuture<'_, Vec<String>>;

    /// Reads how often each call of a job has been undone, for the calls that have been. A job that does not exist has
    /// none.
    fn undo_counts(&self, id: u64) -> StoreFuture<'_, Vec<(CallKey, u32)>>;

    /// Counts the jobs in each state, of one type or of all.
    fn counts(&self, job_type: Option<String>) -> StoreFuture<'_, Counts>;

    /// Reads the types that follow `after` by name and have jobs, up to
    /// [`NAMES_PER_READ`](super::budget::NAMES_PER_READ). Each comes with its counts in the order of
    /// [`State::ALL`](crate::jobs::State::ALL).
    fn types(&self, after: String) -> StoreFuture<'_, Vec<(String, [u64; 5])>>;

    /// Reads the paused types that follow `after` by name, up to [`NAMES_PER_READ`](super::budget::NAMES_PER_READ).
    fn paused_types(&self, after: String) -> StoreFuture<'_, Vec<String>>;

    /// Reads some of the schedules that follow that time and name, the next to fire first, within a
    /// [`ByteBudget`](super::ByteBudget). If the named schedule has changed meanwhile, others with its time may come
    /// again.
    fn schedules(&self, after: (u64, String)) -> StoreFuture<'_, Vec<StoredSchedule>>;

    /// Reads the number of the newest event. Events are numbered from 1, without gaps.
    fn last_event(&self) -> StoreFuture<'_, u64>;

    /// Reads some of the entries that end after that event, oldest first, within a [`ByteBudget`](super::ByteBudget).
    fn events(&self, after: u64) -> StoreFuture<'_, Vec<LogEntry>>;

    /// Like [`Self::events`], but waits briefly for new entries when there are none. It may block the connection, so
    /// call it only on an [independent handle](Self::independent_handle).
    fn await_events(&self, after: u64) -> StoreFuture<'_, Vec<LogEntry>>;

    /// Returns a handle on the same store that does not wait for this one's connection or runtime.
    fn independent_handle(&self) -> BoxFuture<'_, Arc<dyn JobStore>>;
}
