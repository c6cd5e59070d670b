//! The [`Queue`], and all that a program does with it except running jobs.
//!
//! [`open`] connects to a store and starts the queue's background tasks. Every write, whether from [`new_job`],
//! [`job_changes`], [`bulk`], [`type_limits`], [`schedule`], [`runs`] or a [`Job`] handle, goes through the [`writer`], which
//! joins writes into transactions. Reads, as in [`admin`], [`monitoring`] and [`workers`], go straight to the store. [`maintenance`]
//! deals with whatever falls due, and [`retention`] removes the ended jobs that are over a count. [`hints`] follows the
//! store's event log to wake waiting tasks, and [`events`] reads the same log for subscribers. [`results`] waits for
//! jobs to end.
//!
//! Four files serve the layers above: [`spans`] carries traces across the queue,
//! [`occupancy`] counts the jobs that run in this process, [`stranded`] finds
//! stored calls that no durable sink makes, and `reader_lease` holds a job type for a workflow.
//!
//! Terms:
//! - A *change* is one write to the store. The *event log* is the store's numbered list of what has happened.
//! - A *hint* tells waiting tasks to look at the store now. It may be lost, so they also poll.
//! - A worker *claims* an inactive (waiting) job for one *attempt*, and holds it on a *lease*, which ends unless it is
//!   renewed. The claim's random *token* must accompany the attempt's writes.
//! - A *sweep* deals with what is due: it *promotes* delayed jobs to inactive, takes back jobs whose leases have ended,
//!   and *prunes* (deletes) old complete jobs.
//! - A queue's *patience* is how long a call waits for a store that is unavailable.
//! - A *reader* is a stream workflow that takes all jobs of a type, in place of workers.
//! - A *durable sink* is a pipeline's sink whose calls are saved as jobs, the *stored calls*, of the type
//!   `PIPELINE/SINK`.

mod admin;
mod bulk;
#[cfg(any(feature = "sqlx", feature = "tokio-postgres"))]
mod drivers;
mod events;
mod hints;
#[cfg(feature = "postgres")]
mod in_transaction;
mod job;
mod job_changes;
mod maintenance;
mod monitoring;
mod new_job;
pub(crate) mod occupancy;
mod open;
mod queue;
#[cfg(feature = "stream")]
mod reader_lease;
mod results;
mod retention;
mod runs;
mod schedule;
#[cfg_attr(not(feature = "opentelemetry"), path = "no_spans.rs")]
pub(crate) mod spans;
mod stranded;
mod type_limits;
mod workers;
mod writer;

pub use admin::Listing;
pub use bulk::Selection;
#[cfg(any(feature = "sqlx", feature = "tokio-postgres"))]
pub use drivers::PostgresTransaction;
pub use events::{Event, EventKind, Events};
pub(crate) use hints::{Hint, POLL_INTERVAL};
#[cfg(feature = "postgres")]
pub use in_transaction::{EnqueueStatement, postgres_schema_sql};
pub(crate) use job::{AttemptState, CONTEXT_KEY};
pub use job::{Job, Written};
pub use job_changes::ConditionalChange;
pub(crate) use new_job::JobSpec;
pub use new_job::NewJob;
pub use open::OpenQueue;
pub use queue::Queue;
#[cfg(feature = "stream")]
pub(crate) use reader_lease::{Arrivals, ReaderLease};
pub use schedule::Schedule;
pub(crate) use stranded::{warn_of_stranded_calls, warn_of_stranded_calls_of_handler};
pub use type_limits::TypeLimits;
pub(crate) use workers::WorkerDescription;
pub use workers::WorkerRecord;
pub(crate) use writer::take_batch;
