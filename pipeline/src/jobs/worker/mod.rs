//! Workers: they claim jobs, run their handlers, keep their leases and record their outcomes.
//!
//! [`lifecycle`] has the public [`StartWorker`] and [`Worker`], which start and close a [`worker_loop`]. The loop
//! claims jobs, and spawns a task for each [`attempt`]. That task calls the job's [`handler`], and returns a report
//! that the loop records in its next write. Meanwhile a thread renews the [`leases`] of the running jobs. A job that
//! may be killing its process goes through [`isolation`] first. [`logging`] words what goes wrong.

mod attempt;
mod handler;
mod isolation;
mod leases;
mod lifecycle;
mod logging;
mod worker_loop;

pub(crate) use handler::{DynHandler, HandlerOutcome, PipelineAttempt};
pub use handler::{Handler, Returning};
pub use lifecycle::{StartWorker, Worker};
