//! Turns a checked workflow and its saved state into a run.
//!
//! The builder collects a [`WorkflowParts`]: the graph, and the typed [`TaskParts`] of each task. [`run_partition`] reads
//! the saved state, and has the `launcher` create what the tasks share. With that, each task's parts become a prepared
//! task, which opens its plugins and restores its state. Their futures then go to the supervisor.

mod launcher;
mod run;
mod task;
mod topology;
mod workflow;

pub(crate) use launcher::{NewEdge, PartitionContext};
pub(crate) use run::run_partition;
pub(crate) use task::TaskParts;
pub(crate) use workflow::{WorkflowFactory, WorkflowParts};
