//! Builds a workflow, checks it and starts it.

mod idle;
mod running;
mod segments;
mod task;
mod workflow;

pub use running::Running;
pub use segments::Segments;
pub use task::{Task, Windowed};
pub use workflow::Workflow;
