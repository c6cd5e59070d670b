//! The typed API that builds a workflow, checks it and starts it.
//!
//! [`Workflow::input`] gives a [`Task`], which has the task's settings and dereferences to its outputs, a [`Segments`].
//! The methods in `successors` add a task to those, and [`Task::window`] gives a [`Windowed`], whose triggers give more
//! `Segments`. All of these are handles on one shared `WorkflowParts`, in which they record each task's specification
//! and typed parts. `running` takes that out, and hands it to the cluster layer.

mod running;
mod segments;
mod successors;
mod task;
mod windowed;
mod workflow;

pub use running::Running;
pub use segments::Segments;
pub use task::Task;
pub use windowed::Windowed;
pub use workflow::Workflow;
