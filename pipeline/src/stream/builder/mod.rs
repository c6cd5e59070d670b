//! The typed API that builds a workflow, checks it and starts it.
//!
//! [`Workflow::input`] gives a [`Task`], which has the task's settings and dereferences to its outputs, a [`Segments`].
//! The methods in `successors` add a task to those, and [`Task::window`] gives a [`Windowed`], whose triggers give more
//! `Segments`. All of these are handles on one shared `WorkflowParts`, in which they record each task's specification
//! and typed parts. `running` takes that out, and hands it to the cluster layer.
//!
//! Terms:
//! - A *segment* is one value that flows through a workflow. A *dead letter* is a segment that a task has rejected,
//!   with the reason.
//! - A *peer* is one concurrent instance of a task's function. A *flux policy* says what a grouped task does when it
//!   loses a peer.
//! - A *flow condition*, or *route*, chooses which successors of a task get an output.
//! - An *extent* is a window's aggregate of one range of keys, for one group. A *firing* is the value that a trigger
//!   sends for an extent.
//! - A *replay* processes a pending input segment again, after a failure or because a flow condition asks for it. A
//!   *rerun* computes again what an earlier task made of that segment.
//! - A *port* collects the edges that leave a task or a trigger, and an *inlet* makes the edges into a task.

mod joins;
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
