//! The job stores: what a store must do, and how SQLite, PostgreSQL and Redis do it.
//!
//! [`JobStore`] is the trait. Every write is a list of [`Change`]s, which the store applies in one transaction and
//! answers with one [`ChangeReply`] each. The transaction also appends a [`LogEntry`] of [`StoredEvent`]s to the event
//! log. A store only checks and writes: whatever depends on a job's settings, such as its backoff, is decided by the
//! caller. [`machine`] is the one function that decides what each change does. The SQL stores call it, and a model test
//! holds the scripts of Redis to it. [`lease`] and [`consumer`] hold the rules for leases and for who takes a type's
//! jobs.
//!
//! Terms:
//! - A job's *definition* is the JSON of its data and settings, which only an operator's retry can change. Its
//!   *status* is the part that changes as the job runs.
//! - A *claim* makes inactive (waiting) jobs active for one worker, which holds them on a *lease* that ends unless it
//!   is renewed. The claim's random *token* must accompany the worker's writes.
//! - A job's `due_at` is when a *sweep* must next deal with it, or 0 for never. The sweep *promotes* a delayed job to
//!   inactive, ends an active job's lease, or *prunes* (deletes) a complete job.
//! - A *gap* is a time in which the store saw no activity, so that nobody may have been able to renew a lease. After a
//!   gap, each holder gets a *grace* period before its lease ends.
//! - A job is *alone* if no other job runs in its worker's process. Only then can a lost lease fail it.
//! - A job's *entries* are named texts for its later attempts: checkpoints, signals, the outcomes of its children, and
//!   how often a call was undone.
//! - A type's *consumer* is whoever takes its jobs: all workers together, or one stream workflow, its *reader*.
//! - A *hint* is an event in the event log that only wakes waiting tasks, and that subscribers never see.

mod budget;
mod change;
#[cfg(all(test, feature = "jobs"))]
mod conformance;
mod consumer;
mod event;
mod interface;
mod lease;
mod machine;
#[cfg(feature = "postgres")]
mod postgres;
mod query;
#[cfg(feature = "redis")]
mod redis;
mod reply;
#[cfg(feature = "jobs")]
mod sqlite;
mod type_limits;

pub(crate) use budget::ByteBudget;
pub(crate) use change::{AttemptsChange, Change, Guard, JobInsert, RequestId, RunUpdate, Suspension, Transition};
pub(crate) use consumer::WORKERS_TOKEN;
#[cfg(feature = "stream")]
pub(crate) use consumer::{ReaderRequest, TypeHolder};
pub(crate) use event::{EventPage, LogEntry, StoredEvent, StoredEventKind};
pub(crate) use interface::{JobStore, StoreFuture};
pub(crate) use lease::{ClaimTokens, LeaseTerms, new_token};
#[cfg(feature = "postgres")]
pub(crate) use postgres::{EnqueueTarget, PostgresStore, migration_sql};
pub(crate) use query::{IdPage, JobEnding, JobFilter, StatusFilter, StoredSchedule, StoredType, StoredWorker};
#[cfg(feature = "redis")]
pub(crate) use redis::RedisStore;
pub(crate) use reply::{ChangeReply, ClaimedJob, LostLease, RunFlags};
#[cfg(feature = "jobs")]
pub(crate) use sqlite::SqliteStore;
pub(crate) use type_limits::{StoredLimits, StoredRate};
