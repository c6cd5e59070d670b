//! A segment while a worker tries it, and what such attempts have produced.

use tokio::time::Instant;

use crate::stream::model::{Item, Rejected};
use crate::stream::observe::Counts;
use crate::stream::operators::{CallOutcome, DetachedWork, RouteDecision};

/// A segment that has not been dealt with, and how often it has been tried.
pub struct SegmentAttempt<I, O> {
    /// The segment's index in the batch.
    pub index: u32,
    /// How many segments with the same origin reached the task before this one.
    pub ordinal: usize,
    pub item: Item<I>,
    pub requeues: u32,
    pub replays: u32,
    /// Why the segment has to be replayed before it is tried again.
    pub replay_reason: Option<ReplayReason>,
    /// What may still be running of the last call on the segment. The next call waits for it.
    pub detached: Option<DetachedWork>,
    /// How the segment's call has ended, if it was made ahead of the segment's turn.
    pub outcome: Option<CallOutcome<Vec<O>>>,
    /// The time before which the segment's last error has asked not to try again.
    pub not_before: Option<Instant>,
}

/// Why a segment is replayed.
pub enum ReplayReason {
    /// A flow condition asks for the replay, so the tasks before this one run again too.
    Requested,
    /// The last call failed or timed out, as this text says.
    Failed(String),
}

impl<I, O> SegmentAttempt<I, O> {
    pub fn new(index: u32, ordinal: usize, item: Item<I>) -> Self {
        Self {
            index,
            ordinal,
            item,
            requeues: 0,
            replays: 0,
            replay_reason: None,
            detached: None,
            outcome: None,
            not_before: None,
        }
    }
}

/// One output of the function, with what the flow conditions decided for it.
pub struct RoutedOutput<O> {
    /// The index in the batch of the segment that the output came of.
    pub source: u32,
    pub decision: Option<RouteDecision>,
    pub item: Item<O>,
}

/// The segments that replays have computed again, each with its index in the batch.
pub type ReplacedSegments<T> = Vec<(usize, Item<T>)>;

/// What one peer, or all of them, have produced from a batch so far.
pub struct WorkerOutput<I, O> {
    pub outputs: Vec<RoutedOutput<O>>,
    pub rejected: Vec<Item<Rejected>>,
    /// The attempts that need another round.
    pub unfinished: Vec<SegmentAttempt<I, O>>,
    pub replaced: ReplacedSegments<I>,
    pub counts: Counts,
}

impl<I, O> WorkerOutput<I, O> {
    pub fn new() -> Self {
        Self {
            outputs: Vec::new(),
            rejected: Vec::new(),
            unfinished: Vec::new(),
            replaced: Vec::new(),
            counts: Counts::default(),
        }
    }

    /// Adds one peer's output. A peer replaces no segments.
    pub fn append(&mut self, mut other: Self) {
        self.outputs.append(&mut other.outputs);
        self.rejected.append(&mut other.rejected);
        self.unfinished.append(&mut other.unfinished);
        self.counts.add(&other.counts);
    }

    /// Keeps a segment for the next round, before which it is replayed.
    pub fn replay(&mut self, attempt: SegmentAttempt<I, O>, reason: ReplayReason) {
        self.unfinished.push(SegmentAttempt { replay_reason: Some(reason), ..attempt });
    }
}
