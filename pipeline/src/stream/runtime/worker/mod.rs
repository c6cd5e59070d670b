//! Applies a task's function to a batch.
//!
//! [`TaskWorker::process`], in `batch`, takes one of three ways through a batch:
//!
//! - A closure whose failure ends the run takes the whole batch in one call. A task without a function likewise routes
//!   the whole batch `in_place`.
//! - A task with one peer calls a step, a sink or a pipeline *in turn*: on one segment after another, with no
//!   bookkeeping for each, until a call fails.
//! - Otherwise each segment becomes an `attempt`. Each peer works through its `share` of the attempts, with one `call`
//!   for each, and `replay` prepares those that are left for another round. The outputs are then put back in order.
//!
//! Each way times the batch. If the function is slow, the next batch is spawned as a tokio task, so that it does not
//! hold up the thread on which the rest of the workflow runs.
//!
//! Terms:
//! - A *segment* is one value that flows through a workflow. Its *origin* names the input segment that it came of. One
//!   input segment can lead to several segments, and a segment's *ordinal* is its number among those, from 0.
//! - A *peer* is one concurrent instance of a task's function, and the task's *pool* holds its peers. In a task with
//!   *groups*, the segments that have the same key go to the same peer.
//! - A *hook* is a function that a peer calls around its work. A *tick* is one periodic call of the task's interval
//!   function.
//! - *Flow conditions* are the user's tests on a task's outputs and errors. They choose the successors that get an
//!   output, or ask for a replay. The *router* applies them.
//! - A *bulk* function takes a peer's whole share in one call, for its side effects.
//! - A segment whose call fails can be *requeued*, which is to try it again after the rest of its share.
//! - An input segment is *pending* until every task has finished it. A *replay* tries a segment again after a timeout
//!   or the failure of its peer, or because a flow condition asks for it. In the last case the tasks before this one
//!   *rerun* their functions to compute the segment anew, and the new value *replaces* the old one in the batch.
//! - A *dead letter* is a segment that a task has rejected, with the reason.
//! - A call's *detached work* is what goes on after its future is dropped, such as a blocking step or a sink.

mod attempt;
mod batch;
mod call;
mod in_place;
mod replay;
mod share;

use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::{Semaphore, SemaphorePermit};

use super::pool::WorkerPool;
use super::rerun::RerunSlot;
use crate::Error;
use crate::stream::connectors::Assignment;
use crate::stream::model::SegmentOrigin;
use crate::stream::operators::{Router, SegmentCall, TaskFunction};

/// Returns the hash of a segment's group.
pub type GroupHasher<I> = Arc<dyn Fn(&I) -> Result<u64, Error> + Send + Sync>;

/// A task's function and flow conditions, which all of its peers share.
pub struct TaskWorker<I, O> {
    pub function: TaskFunction<I, O>,
    /// The function that takes each peer's share as a whole, if the task has one.
    pub bulk: Option<SegmentCall<Vec<I>, ()>>,
    pub router: Router<I, O>,
    /// How often a failed segment is requeued. With `None`, a failure that no flow condition takes fails the peer.
    pub requeues: Option<u32>,
    pub hasher: Option<GroupHasher<I>>,
    /// The source of each edge into the task, for replays. It is empty if a window, a join or a dead letter comes
    /// before the task, since state cannot be run again. A replay then starts at this task.
    pub upstream: Vec<RerunSlot<I>>,
    pub pool: Arc<WorkerPool>,
    /// The pool of each input, whose hooks are told of replays.
    pub input_pools: Arc<[Arc<WorkerPool>]>,
    /// How long the function took for each segment of the last batch. It starts at the maximum, so that a function of
    /// unknown speed is spawned.
    pub nanos_per_segment: AtomicU64,
    pub assignment: Assignment,
    /// Whether the function is a sink that may get a segment again, and so finds a `segment_id` in its context.
    pub passes_segment_ids: bool,
    /// One permit for each peer, if the task shares its peers with the runs of other partitions.
    pub peer_permits: Option<Arc<Semaphore>>,
    /// The origins and ordinals of the pending segments that the task has rejected, which a replay must leave out too.
    pub rejected: Mutex<BTreeSet<(SegmentOrigin, usize)>>,
}

impl<I, O> TaskWorker<I, O> {
    /// Waits for one of the peers that the task shares with the runs of other partitions, if it shares any.
    async fn peer_permit(&self) -> Option<SemaphorePermit<'_>> {
        self.peer_permits.as_ref()?.acquire().await.ok()
    }

    /// Whether that many segments take long enough to outweigh the cost of handing them to other threads.
    fn is_worth_spawning(&self, segments: usize) -> bool {
        let each = Duration::from_nanos(self.nanos_per_segment.load(Relaxed));
        each > Duration::from_nanos(500) && each.saturating_mul(segments as u32) > Duration::from_micros(200)
    }

    /// Records that the function has taken from `start` until now for so many segments.
    fn note_time(&self, start: Instant, segments: usize) {
        // An empty batch says nothing about the function.
        if let Some(nanos) = (start.elapsed().as_nanos() as u64).checked_div(segments as u64) {
            self.nanos_per_segment.store(nanos, Relaxed);
        }
    }
}
