//! Workers: they claim jobs, run their handlers, keep their leases and record their outcomes.
//!
//! [`lifecycle`] has the public [`StartWorker`] and [`Worker`], which start and close a [`worker_loop`]. The loop
//! claims jobs, and spawns a task for each [`attempt`]. That task calls the job's [`handler`], and returns a report
//! that the loop records in its next write. Meanwhile a thread renews the [`leases`] of the running jobs, and the
//! worker's [`registration`]. A job that may be killing its process goes through [`isolation`] first. A job that fails
//! for good goes to the [`failure_hook`]. A job whose checkpoints do not fit the handler is [`stuck`]. [`logging`]
//! words what goes wrong.
//!
//! Terms:
//! - A *claim* makes inactive (waiting) jobs active for one worker. The claim's random *token* must accompany the
//!   worker's writes. An *attempt* is one run of a job, and takes one of the worker's `concurrency` *slots*.
//! - A claimed job is held on a *lease*. If the worker does not renew the lease, it is *lost*, and the job returns to
//!   the queue.
//! - A *transition* is the write that moves a job to its next state. To *release* a job is to give it back without
//!   using an attempt.
//! - A *hint* tells the loop that something has happened in the store. It may be lost, so the loop also polls.
//! - A *suspect* is a job that has lost so many leases that it may be what kills its process, and so should run
//!   *alone*. `occupancy` counts the running jobs of the whole process for that purpose.
//! - Either workers or one stream workflow *hold* a job type. A worker *stands by* while a workflow does.

mod attempt;
mod failure_hook;
mod handler;
mod isolation;
mod leases;
mod lifecycle;
mod logging;
mod registration;
mod stuck;
mod worker_loop;

pub use handler::Handler;
pub(crate) use handler::{DynHandler, HandlerOutcome, PipelineAttempt, UndoCounts};
pub use lifecycle::{StartWorker, Worker};
