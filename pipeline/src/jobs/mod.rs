//! A durable job queue, in a SQLite file or on Redis.
//!
//! A saved job runs at least once unless it is removed, and records one outcome. Its handler is a
//! [`Pipeline`](crate::Pipeline) or a closure.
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

mod admin;
mod cron;
mod definition;
mod draft;
mod durable;
mod error;
mod events;
mod job;
pub mod limits;
mod logging;
mod queue;
#[cfg(feature = "stream")]
mod reader;
mod record;
mod schedule;
mod storage;
mod upkeep;
mod worker;
mod writer;

pub use admin::Listing;
pub use cron::Cron;
pub use draft::NewJob;
pub use durable::{Durable, DurableOptions, Restorable, Storable, StorableArguments};
pub use error::JobError;
#[cfg(feature = "stream")]
pub(crate) use events::Arrivals;
pub use events::{Event, EventKind, Events};
pub use job::{Job, Written};
pub use queue::{OpenQueue, Queue};
#[cfg(feature = "stream")]
pub(crate) use reader::ReaderLease;
pub use record::{Counts, JobRecord, JobType, Priority, State};
pub use schedule::Schedule;
pub use worker::{Handler, Returning, StartWorker, Worker};

pub use crate::Backoff;
pub use crate::store::StoreError;
pub use crate::store::sqlite::Synchronous;
