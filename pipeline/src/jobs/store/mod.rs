//! The job stores: what a store must do, and how SQLite and Redis do it.
//!
//! [`JobStore`] is the trait. Every write is a list of [`Change`]s, which the store applies in one transaction and
//! answers with one [`ChangeReply`] each. The transaction also appends a [`LogEntry`] of [`StoredEvent`]s to the event
//! log. A store only checks and writes: whatever depends on a job's settings, such as its backoff, is decided by the
//! caller. [`lease`] and [`consumer`] hold the rules that both stores follow for leases and for who takes a type's
//! jobs.

mod budget;
mod change;
mod consumer;
mod event;
mod interface;
mod lease;
mod query;
#[cfg(feature = "redis")]
mod redis;
mod reply;
mod sqlite;

pub(crate) use budget::ByteBudget;
pub(crate) use change::{AttemptsChange, Change, Guard, JobInsert, RequestId, Transition};
pub(crate) use consumer::WORKERS_TOKEN;
#[cfg(feature = "stream")]
pub(crate) use consumer::{ReaderRequest, TypeHolder};
pub(crate) use event::{LogEntry, StoredEvent, StoredEventKind};
pub(crate) use interface::JobStore;
pub(crate) use lease::{LeaseTerms, new_token};
pub(crate) use query::{IdPage, JobFilter, StoredSchedule};
#[cfg(feature = "redis")]
pub(crate) use redis::RedisStore;
pub(crate) use reply::{ChangeReply, ClaimedJob, LostLease};
pub(crate) use sqlite::SqliteStore;
