//! The trait that each job store implements.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::change::{Change, RequestId};
use super::event::{EventPage, LogEntry};
use super::query::{IdPage, JobEnding, JobFilter, StoredSchedule, StoredType, StoredWorker};
use super::reply::ChangeReply;
use super::type_limits::StoredLimits;
use crate::jobs::model::{Counts, GroupRecord, HistoryMinute, StoredJob};
use crate::store::StoreError;

/// The result of a request to a store.
pub(crate) type StoreFuture<'a, T> = BoxFuture<'a, Result<T, StoreError>>;

/// A place that keeps jobs, schedules and the event log, and that several processes can share.
pub(crate) trait JobStore: Send + Sync {
    /// Applies the changes with their events in one transaction, and replies to each. Sending the same request again
    /// gives the same replies, and has no second effect. Each change sees what the earlier ones have done. A full
    /// store refuses the whole write if any change adds a job.
    fn write(&self, request: RequestId, changes: Arc<[Change]>) -> StoreFuture<'_, Vec<ChangeReply>>;

    /// Reads the jobs for a prefix of `ids`: at least one, and as many as fit in a
    /// [`ByteBudget`](super::ByteBudget). A job that does not exist is `None`.
    fn jobs(&self, ids: Vec<u64>) -> StoreFuture<'_, Vec<Option<StoredJob>>>;

    /// Like [`Self::jobs`], but reads only how each job has ended.
    fn endings(&self, ids: Vec<u64>) -> StoreFuture<'_, Vec<JobEnding>> {
        let ending = |job: StoredJob| JobEnding::of(job.status.state, job.result, job.error);
        Box::pin(async move {
            Ok(self.jobs(ids).await?.into_iter().map(|job| job.map_or(JobEnding::NotFound, ending)).collect())
        })
    }

    /// Reads one page of the ids of the jobs that pass the filter.
    fn ids(&self, filter: JobFilter, page: IdPage) -> StoreFuture<'_, Vec<u64>>;

    /// Reads a job's log, oldest line first. The log of a job that does not exist is empty.
    fn log(&self, id: u64) -> StoreFuture<'_, Vec<String>>;

    /// Reads the names and values of all of a job's entries, in any order. A job that does not exist has none.
    fn entries(&self, id: u64) -> StoreFuture<'_, Vec<(String, String)>>;

    /// Reads the id of the job that has this type and idempotency key.
    fn id_of_key(&self, job_type: String, key: String) -> StoreFuture<'_, Option<u64>>;

    /// Reads a type's limits.
    fn limits(&self, job_type: String) -> StoreFuture<'_, StoredLimits>;

    /// Reads the live workers whose ids follow `after`, by id, up to [`NAMES_PER_READ`](super::budget::NAMES_PER_READ).
    fn workers(&self, after: u64) -> StoreFuture<'_, Vec<StoredWorker>>;

    /// Counts the jobs in each state, of one type or of all.
    fn counts(&self, job_type: Option<String>) -> StoreFuture<'_, Counts>;

    /// Reads the types that follow `after` by name and have jobs, up to
    /// [`NAMES_PER_READ`](super::budget::NAMES_PER_READ).
    fn types(&self, after: String) -> StoreFuture<'_, Vec<StoredType>>;

    /// Reads a type's groups that have ready jobs, in any order, up to
    /// [`NAMES_PER_READ`](super::budget::NAMES_PER_READ).
    fn groups(&self, job_type: String) -> StoreFuture<'_, Vec<GroupRecord>>;

    /// Reads the kept minutes, in any order. Some may be older than a day, and a minute may come a second time with
    /// newer counts.
    fn history(&self) -> StoreFuture<'_, Vec<HistoryMinute>>;

    /// Reads the paused types that follow `after` by name, up to [`NAMES_PER_READ`](super::budget::NAMES_PER_READ).
    fn paused_types(&self, after: String) -> StoreFuture<'_, Vec<String>>;

    /// Reads some of the schedules that follow that time and name, the next to fire first, within a
    /// [`ByteBudget`](super::ByteBudget). If the named schedule has changed meanwhile, others with its time may come
    /// again.
    fn schedules(&self, after: (u64, String)) -> StoreFuture<'_, Vec<StoredSchedule>>;

    /// Reads the number of the newest event. The numbers rise, and 0 comes before the first.
    fn last_event(&self) -> StoreFuture<'_, u64>;

    /// Reads some of the entries that end after that event, oldest first, within a [`ByteBudget`](super::ByteBudget).
    fn events(&self, after: u64) -> StoreFuture<'_, EventPage>;

    /// Like [`Self::events`], but waits briefly for new entries when there are none. It may block the connection, so
    /// call it only on an [independent handle](Self::independent_handle).
    fn await_events(&self, after: u64) -> StoreFuture<'_, Vec<LogEntry>>;

    /// Returns what a save in the user's own transaction needs, if the store is PostgreSQL.
    #[cfg(feature = "postgres")]
    fn enqueue_target(&self) -> Option<super::EnqueueTarget> {
        None
    }

    /// Returns a handle on the same store that does not wait for this one's connection or runtime.
    fn independent_handle(&self) -> BoxFuture<'_, Arc<dyn JobStore>>;
}
