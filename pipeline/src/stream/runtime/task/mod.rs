//! Runs one task.
//!
//! The [`TaskRunner`]'s loop, in `run`, takes batches and marks from the task's [`Batcher`]. In `batch`, each batch goes
//! through the partition check, the join, the function, the windows and the [`OutputWriter`], and is then sent on and
//! acknowledged. A lookup join or an interval join comes earlier, and is the batcher's [`Intake`]. At each barrier,
//! `checkpoint` saves the state of all of those.
//!
//! Every input segment has a *position* in one sequence for the whole run. A task's *frontier* is the position before
//! which the task has sent everything. A *mark* is a control message between batches, such as the *barrier* that starts a
//! checkpoint, or the news that an input has ended. A *peer* is one concurrent instance of the task's function, and the
//! [`WorkerPool`] calls the peers' hooks as a batch passes through its phases.
//!
//! Terms:
//! - A *segment* is one value that flows through a workflow. Its *origin* is the position and the input of the input
//!   segment that it came of. A *dead letter* is a segment that a task has rejected, with the reason.
//! - A *replay* processes a pending input segment again, after a failure or because a flow condition asks for it.
//! - A segment's *side* says which of a join's two predecessors it came from.
//! - A *firing* is a value that a window's trigger sends. A window's *watermark* is the greatest key that its inputs
//!   have reached.
//! - A *bookmark* is what a plugin saves in a checkpoint, so that a resumed run can go on from there.
//! - *Version 1* is the first released format of the saved state, which can still be read.
//! - *Flow conditions* are the user's tests on a task's outputs and errors. They choose the successors that get an
//!   output, or ask for a replay.
//! - One input segment can lead to several segments, and a segment's *ordinal* is its number among those, from 0.
//! - A *chunk* is the segments that an input reads at once. An input is *drained* once it has ended, and a task
//!   *completes* when all inputs that lead to it are drained.
//! - A *partition* is one share of the inputs, with its own run. A *group* is the segments that have the same key.
//! - A *writer* of an input is whatever produces its records. A watermark waits for each writer that is not idle.

mod batch;
mod batcher;
mod buffer;
mod checkpoint;
mod ordinals;
mod output;
mod placement;
mod run;

use std::sync::Arc;

pub use batcher::{Batcher, Intake};
pub use buffer::BatchRules;
pub use ordinals::OrdinalCounter;
pub use output::OutputWriter;
pub use placement::{GroupKeyFn, PartitionKeyCheck, misplacement};

use super::pool::WorkerPool;
use super::worker::TaskWorker;
use crate::stream::model::{Rejected, Segment};
use crate::stream::observe::Counts;
use crate::stream::operators::{Join, Mark, Outlet, TaskWindows};

/// One task's state and edges. Only the task's own loop uses them.
pub struct TaskRunner<I, O> {
    pub worker: Arc<TaskWorker<I, O>>,
    pub batcher: Batcher<I>,
    /// The check that each segment is in the right partition, if the task needs one.
    pub placement: Option<PartitionKeyCheck<I>>,
    pub join: Option<Box<dyn Join<I>>>,
    pub windows: Option<Box<dyn TaskWindows<I, O>>>,
    pub writer: OutputWriter<O>,
    pub outputs: Outlet<O>,
    pub rejects: Outlet<Rejected>,
    /// The inputs that lead to the task and are not drained.
    pub live_inputs: Vec<usize>,
    /// The inputs whose own segments reach the task, and not only firings.
    pub direct_inputs: Vec<usize>,
    /// Whether replays or acknowledgements may need the task's peers after it has completed.
    pub keeps_peers_after_completion: bool,
    /// The position before which the task has sent everything.
    pub frontier: u64,
    pub ordinals: OrdinalCounter,
}

impl<I: Segment, O: Segment> TaskRunner<I, O> {
    fn pool(&self) -> Arc<WorkerPool> {
        self.worker.pool.clone()
    }

    /// Sends a mark along every edge that leaves the task.
    async fn forward(&mut self, mark: Mark) {
        if let Some(windows) = &mut self.windows {
            windows.forward(mark.clone()).await;
        }
        self.outputs.forward(mark.clone()).await;
        self.rejects.forward(mark).await;
    }

    /// Adds a batch's counts to the monitor, with those of the join and the windows.
    fn publish_counts(&mut self, batch_counts: &Counts) {
        let pool = &self.worker.pool;
        pool.shared.monitor.with_counts(pool.task, |counts| {
            counts.add(batch_counts);
            if let Some(join) = &mut self.join {
                join.count(counts);
            }
            if let Some(join) = self.batcher.join_stage() {
                join.count(counts);
            }
            if let Some(windows) = &mut self.windows {
                windows.count(counts);
            }
        });
    }
}
