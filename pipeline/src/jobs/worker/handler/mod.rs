//! What a worker does with a job.
//!
//! The worker knows only the trait [`DynHandler`], which takes a job's data and returns a [`HandlerOutcome`].
//! [`closure`] and [`pipeline`] implement it. [`PipelineAttempt`] runs a pipeline for one attempt, for both pipeline
//! handlers and durable sinks. Users pass a [`Handler`], which is a built pipeline.

mod closure;
mod interface;
mod pipeline;
mod pipeline_attempt;

pub(super) use closure::closure_handler;
pub(crate) use interface::{DynHandler, HandlerOutcome};
pub use pipeline::Handler;
pub(crate) use pipeline_attempt::PipelineAttempt;
