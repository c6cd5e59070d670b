//! Tracks which input segments are pending, and so applies back-pressure to the inputs.
//!
//! A reader asks the [`AckTracker`] for a [`ReadPermit`], and registers what it has read as a [`PendingChunk`]. Each
//! task reports its frontier after each batch. Once every task that an input leads to has passed a chunk, the chunk is
//! acknowledged and released. The decisions are in `state`, `turns` and `pacing`, which neither wait nor read a clock.
//! This file adds the lock and the waiting.
//!
//! Terms:
//! - A *segment* is one value that flows through a workflow. A *position* numbers an input segment in one sequence for
//!   the whole run. A segment's *origin* is the position and the input of the input segment that it came of.
//! - A task's *frontier* is the position before which it has finished everything.
//! - A *chunk* is the segments of one read. They are *pending* until the chunk is acknowledged.
//! - An input is *stored* if it has all its segments ready, and *drained* once it has ended.
//! - A *peer* is one concurrent instance of a task's function.
//! - An input has *stalled* if it has as many pending segments as it may, and no task is working. Those segments then
//!   wait in batches that cannot fill until the input reads more, so the batches have to be closed early.
//! - Stored inputs take *turns*: each reads a fixed number of segments, and then waits for the others to do the same.
//! - A *lookup input* leads to the records of a lookup join, and is *loaded* once it is drained or has caught up.

mod pacing;
mod state;
mod turns;

use std::ops::Range;
use std::sync::Mutex;

pub use pacing::BatchTiming;
use state::{AckState, OldestChunk, SegmentPlace};
pub use state::{PendingChunk, PendingInput, ReadPermit};
use tokio::sync::Notify;
pub use turns::PacingJoin;

use crate::core::lock;
use crate::stream::model::{Point, SegmentOrigin};

/// The acknowledgement state of a run, shared by its readers and tasks.
pub struct AckTracker {
    state: Mutex<AckState>,
    /// For each input, wakes those who wait for a change that concerns it.
    changed: Vec<Notify>,
}

impl AckTracker {
    /// Creates the tracker. `most_peers`, the peers of the widest task, sets the size of the first chunks.
    pub fn new(inputs: Vec<PendingInput>, joins: Vec<PacingJoin>, tasks: usize, most_peers: usize) -> Self {
        let changed = inputs.iter().map(|_| Notify::new()).collect();
        Self { state: Mutex::new(AckState::new(inputs, joins, tasks, most_peers)), changed }
    }

    /// Calls `poll` now and after each change that concerns the input, until it returns a value.
    async fn wait_for<T>(&self, input: usize, mut poll: impl FnMut(&mut AckState) -> Option<T>) -> T {
        loop {
            let changed = self.changed[input].notified();
            if let Some(value) = self.update(&mut poll) {
                return value;
            }
            changed.await;
        }
    }

    /// Changes the state, and wakes those whom the change concerns.
    fn update<T>(&self, change: impl FnOnce(&mut AckState) -> T) -> T {
        let mut state = lock(&self.state);
        let result = change(&mut state);
        for input in state.changed.drain(..) {
            self.changed[input].notify_waiters();
        }
        result
    }

    /// Waits until the input may read, or has stalled.
    pub async fn read_permit(&self, input: usize) -> ReadPermit {
        self.wait_for(input, |state| state.read_permit(input)).await
    }

    /// Registers a chunk that the input has read.
    pub fn add_chunk(&self, input: usize, chunk: PendingChunk, is_drained: bool) {
        self.update(|state| state.add_chunk(input, chunk, is_drained));
    }

    /// Whether another input waits for this live input to catch up.
    pub fn waits_for_catching_up(&self, input: usize) -> bool {
        let state = lock(&self.state);
        state.is_awaited(input) && !state.is_stored(input)
    }

    /// Notes that a live lookup input has caught up with its source.
    pub fn note_caught_up(&self, input: usize) {
        self.update(|state| state.note_loaded(input));
    }

    /// Waits until no other input waits for this one.
    pub async fn until_loaded(&self, input: usize) {
        self.wait_for(input, |state| (!state.is_awaited(input)).then_some(())).await;
    }

    /// Notes an interval join's frontier, and the time that each of its inputs has reached, sorted by input.
    pub fn note_join(&self, task: usize, frontier: u64, reached: &[(usize, Point)]) {
        self.update(|state| state.note_join(task, frontier, reached));
    }

    /// Notes that the task is busy until it next calls [`Self::advance`].
    pub fn begin_batch(&self, task: usize) {
        lock(&self.state).begin_batch(task);
    }

    /// Notes that the task has written all that came of the positions before the frontier.
    pub fn advance(&self, task: usize, frontier: u64, timing: Option<BatchTiming>) {
        self.update(|state| state.advance(task, frontier, timing));
    }

    /// Returns the position before which every segment is finished.
    pub fn frontier(&self) -> u64 {
        lock(&self.state).frontier()
    }

    /// Waits until every task has finished the input's oldest chunk, and returns the numbers of its segments. Returns
    /// `None` if the input will have no more chunks.
    pub async fn next_finished(&self, input: usize) -> Option<Range<u64>> {
        self.wait_for(input, |state| match state.oldest_chunk(input) {
            OldestChunk::Awaited => None,
            OldestChunk::Finished(numbers) => Some(Some(numbers)),
            OldestChunk::NoMore => Some(None),
        })
        .await
    }

    /// Removes and returns the input's oldest chunk, which [`Self::next_finished`] has reported.
    pub fn release(&self, input: usize) -> Option<PendingChunk> {
        self.update(|state| state.release(input))
    }

    /// Notes that the last checkpoint has been taken, so nothing more will be read.
    pub fn close(&self) {
        self.update(AckState::close);
    }

    /// Lets an input wait for [`Self::close`].
    pub async fn until_closed(&self, input: usize) {
        self.wait_for(input, |state| state.is_closed().then_some(())).await;
    }

    /// Finds a pending segment's place in its input.
    pub fn locate(&self, origin: SegmentOrigin) -> Option<SegmentPlace> {
        lock(&self.state).locate(origin)
    }
}
