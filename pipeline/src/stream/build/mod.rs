//! Builds a workflow, checks it and starts it.

mod check;
mod draft;
mod draw;
mod files;
mod graph;
mod idle;
mod launch;
mod partitions;
mod resume;
mod segments;
mod task;
mod workflow;

pub(super) use graph::{Blueprint, Graph, Outline, Role};
pub(super) use launch::Seat;
pub use segments::Segments;
pub use task::{Task, Windowed};
pub use workflow::Workflow;
