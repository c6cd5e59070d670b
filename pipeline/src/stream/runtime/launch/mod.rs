//! Turns a checked workflow and its saved state into a run.
//!
//! The builder collects a [`WorkflowParts`]: the graph, and the typed [`TaskParts`] of each task. [`run_partition`] reads
//! the saved state, and has the `launcher` create what the tasks share. With that, each task's parts become a prepared
//! task, which opens its plugins and restores its state. Their futures then go to the supervisor.
//!
//! Terms:
//! - A *run* executes the workflow for one *partition*, which is one share of its inputs.
//! - A *segment* is one value that flows through a workflow. Its *position* is its place in one order of all input
//!   segments, which the *sequencer* keeps. A task's *frontier* is the position before which it has sent everything.
//! - A *peer* is one concurrent instance of a task's function. A task's *pool* holds its peers.
//! - A *replay* processes a pending input segment again, after a failure or because a flow condition asks for it. A
//!   *dead letter* is a segment that a task has rejected, with the reason.
//! - An input is *stored* if it has all its segments ready, *consumed* if they are gone once they are acknowledged, and
//!   *drained* once it has ended.
//! - A *firing* is a value that a window's trigger sends. A window's *watermark* is the greatest key that its inputs
//!   have reached.
//! - The *manifest* is the part of a checkpoint that says how far the inputs had been read. A *bookmark* is what a
//!   plugin saves in a checkpoint, so that a resumed run can go on from there.
//! - *Flow conditions* are the user's tests on a task's outputs and errors. They choose the successors that get an
//!   output, or ask for a replay.
//! - A *link* connects two tasks in the graph, and an *edge* is the channel that carries its segments in a run.
//! - A task's *runner* is its future. An input's task also has a *reader*, which reads the plugin.
//! - A *group* is the segments that have the same key. A task's *ids* are the keys by which it skips repeated segments.
//! - A *hook* is a function that a peer calls around its work.

mod joins;
mod launcher;
mod run;
mod task;
mod topology;
mod workflow;

pub(crate) use launcher::{NewEdge, PartitionContext};
pub(crate) use run::run_partition;
pub(crate) use task::TaskParts;
pub(crate) use workflow::{WorkflowFactory, WorkflowParts};
