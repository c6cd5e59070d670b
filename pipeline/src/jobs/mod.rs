//! A durable job queue, in a SQLite file, on PostgreSQL or on Redis.
//!
//! A saved job runs at least once unless it is removed, and records one outcome. Its handler is a
//! [`Pipeline`](crate::Pipeline) or a closure.
//!
//! A [`Queue`] is a connection to a store. It saves a [`NewJob`] and returns a [`Job`] handle. A [`Worker`], in this
//! process or another, claims the job, runs its handler and records the outcome, which a [`JobRecord`] shows and an
//! [`Event`] announces. [`Durable`] turns the calls of a sink into jobs, and [`ManualClock`] lets a test move time.
//!
//! A [`Resumable`] pipeline records its steps, so that its job goes on at the step that failed. Such a run can
//! [`sleep`], [`wait_for`] a signal and [`wait_for_children`], and a [`Harness`] tests it.
//!
//! [`NewJob::sequence`] keeps jobs in order, [`NewJob::group`] shares the workers fairly, and [`TypeLimits`] bounds
//! how many jobs run. A handler puts its job off with [`Snooze`]. A [`Selection`] picks many jobs to change at once.
//!
//! ```
//! use pipeline::jobs::{Job, Queue};
//! use pipeline::prelude::*;
//!
//! #[step]
//! fn count(#[input] text: &str, job: &Job) -> usize {
//!     job.log("counting");
//!     text.split(' ').count()
//! }
//!
//! # tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("jobs.db");
//! let queue = Queue::open(path).await?;
//! let job = queue.job("count", "to be or not").attempts(3).save().await?;
//!
//! let pipeline = Pipeline::<String>::builder("count").step(count).build()?;
//! let worker = queue.process("count", 4, pipeline.returning::<usize>()).await?;
//! assert_eq!(job.result::<usize>().await?, 4);
//! worker.close().await?;
//! # Ok::<(), pipeline::Error>(()) })?;
//! # Ok::<(), pipeline::Error>(())
//! ```

// Each folder imports only from those before it in this order: model, store, client, resumable, worker, durable,
// harness.
mod client;
mod durable;
mod harness;
mod model;
mod resumable;
mod store;
mod worker;

#[cfg(any(feature = "sqlx", feature = "tokio-postgres"))]
pub use client::PostgresTransaction;
#[cfg(feature = "stream")]
pub(crate) use client::{Arrivals, ReaderLease};
pub use client::{
    ConditionalChange, Event, EventKind, Events, Job, Listing, NewJob, OpenQueue, Queue, Schedule, Selection,
    TypeLimits, WorkerRecord, Written,
};
#[cfg(feature = "postgres")]
pub use client::{EnqueueStatement, postgres_schema_sql};
pub use durable::{Durable, DurableOptions, Restorable, Storable, StorableArguments};
pub use harness::{Harness, Restarts};
pub use model::{
    Counts, Cron, GroupRecord, HistoryMinute, JobError, JobRecord, JobType, ManualClock, Priority, Rate,
    ScheduleFiring, State, StepRecord, StepStatus, Substate, UndoRecord, limits,
};
#[cfg(feature = "admin")]
pub(crate) use model::{TraceContext, pipeline_graph};
pub(crate) use resumable::codec_probe;
pub use resumable::{
    Child, Resumable, SavableShape, Saved, WaitFor, sleep, sleep_until, wait_for, wait_for_child, wait_for_children,
};
pub use worker::{Handler, StartWorker, Worker};

pub use crate::Backoff;
pub use crate::core::Snooze;
pub use crate::store::StoreError;
#[cfg(feature = "jobs")]
pub use crate::store::sqlite::Synchronous;
