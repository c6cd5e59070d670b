//! What a worker does with a job.
//!
//! The worker knows only the trait [`DynHandler`], which takes a job's data and returns a [`HandlerOutcome`].
//! [`closure`] and [`pipeline`] implement it. [`PipelineAttempt`] runs a pipeline for one attempt, for both pipeline
//! handlers and durable sinks. It keeps the job's [`UndoCounts`], which give a step that was undone a new uid. Users
//! pass a [`Handler`], which is a built pipeline.

mod closure;
mod entries;
mod interface;
mod pipeline;
mod pipeline_attempt;
mod resumable_attempt;
mod undo_counts;

pub(super) use closure::closure_handler;
pub(crate) use interface::{DynHandler, HandlerOutcome};
pub use pipeline::Handler;
pub(crate) use pipeline_attempt::PipelineAttempt;
pub(crate) use undo_counts::UndoCounts;
