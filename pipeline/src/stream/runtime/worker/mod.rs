//! Applies a task's function to a batch.
//!
//! [`TaskWorker::process`], in `batch`, divides a batch among the task's peers and puts their outputs back in order. A
//! closure whose failure ends the run takes a whole batch in one call, and a lone peer calls a step on one segment after
//! another for as long as that succeeds. Otherwise each segment becomes an attempt
//! (`attempt`), and each peer works through its `share` of those, with one `call` for each. `replay` prepares the
//! attempts that are left for another round.

mod attempt;
mod batch;
mod call;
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
    /// Whether the task's windows need to know which segment each output came of.
    pub wants_sources: bool,
    /// How long the function last took for one segment.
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

    /// Whether so many segments are worth the other threads that would have to wake up for them.
    fn is_worth_spawning(&self, segments: usize) -> bool {
        let each = Duration::from_nanos(self.nanos_per_segment.load(Relaxed));
        each > Duration::from_nanos(500) && each.saturating_mul(segments as u32) > Duration::from_micros(200)
    }

    /// Records that the function has taken from `start` until now for so many segments.
    fn note_time(&self, start: Instant, segments: usize) {
        self.nanos_per_segment.store(start.elapsed().as_nanos() as u64 / segments.max(1) as u64, Relaxed);
    }
}
