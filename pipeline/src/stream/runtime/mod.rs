//! Runs one partition of a checked workflow.
//!
//! [`launch`] turns [`WorkflowParts`] and the state that [`resume`] has read into futures, which the [`scheduler`]
//! polls and the [`supervisor`] checkpoints. The readers in [`sources`] give every input segment a *position* in one order for the whole
//! run, and send it along the edges. Each [`task`] cuts what it receives into batches, has its [`worker`] apply its
//! function on the peers of its [`pool`], and sends the outputs on. With them goes its *frontier*: the position before
//! which it has sent everything. [`acks`] collects the frontiers, acknowledges what every task has finished, and so
//! decides how much more the readers may read.
//!
//! Each module imports only those before it in this order: `acks`, `context`, `rerun`, `pool`, `worker`, `sources`,
//! `task`, `resume`, `scheduler`, `supervisor`, `launch`.
//!
//! Terms:
//! - A *segment* is one value that flows through a workflow. Its *origin* is the position and the input of the input
//!   segment that it came of.
//! - A *peer* is one concurrent instance of a task's function.
//! - An input segment is *pending* until every task has finished it. A *replay* processes a pending input segment
//!   again, after a failure or because a flow condition asks for it.
//! - A *dead letter* is a segment that a task has rejected, with the reason.
//! - The *outbox* holds an output's records back until a checkpoint covers them.
//! - *Flow conditions* are the user's tests on a task's outputs and errors. They choose the successors that get an
//!   output, or ask for a replay.
//! - A *rerun* is the part of a replay in which an earlier task computes its outputs for the input segment a second
//!   time, or the input hands out its copy of that segment.
//! - A *run* executes the workflow for one *partition*, which is one share of its inputs. A run is *stopped* when the
//!   user asks it to end early. It *loses* its partition when another process of the cluster takes that over.

mod acks;
mod context;
mod launch;
mod pool;
mod rerun;
mod resume;
mod scheduler;
mod sources;
mod supervisor;
mod task;
mod worker;

pub(crate) use launch::{NewEdge, PartitionContext, TaskParts, WorkflowFactory, WorkflowParts, run_partition};
pub(crate) use rerun::RerunSlot;
