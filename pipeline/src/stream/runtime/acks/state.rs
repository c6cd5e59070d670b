//! Decides when a chunk is finished, and how much each input may read.

use std::collections::VecDeque;
use std::ops::Range;

use super::pacing::{BatchTiming, ChunkSizer};
use crate::stream::connectors::Callback;
use crate::stream::model::SegmentOrigin;

/// Stored inputs take turns of this many segments, so that their order does not depend on timing.
const TURN_SEGMENTS: u64 = 1024;

/// The pending chunks of all inputs, and the frontiers of all tasks.
pub struct AckState {
    inputs: Vec<PendingInput>,
    tasks: Vec<TaskFrontier>,
    /// The least of the tasks' frontiers.
    frontier: u64,
    sizer: ChunkSizer,
    is_closed: bool,
}

/// One input's limits, and the chunks that it has read and that are not yet acknowledged.
#[derive(Default)]
pub struct PendingInput {
    pub max_pending: usize,
    /// The most segments in one chunk.
    pub max_chunk: usize,
    /// Whether the input never has to wait for its data, and so can take turns with others of its kind.
    pub is_stored: bool,
    pub is_drained: bool,
    /// How many segments the input has read, in this run and earlier ones.
    pub read: u64,
    /// The value of `read` when the input last stalled.
    pub stalled_at: Option<u64>,
    pub chunks: VecDeque<PendingChunk>,
}

/// Segments that were read together.
pub struct PendingChunk {
    /// The position of the first segment.
    pub start: u64,
    pub len: usize,
    /// How many of its input's segments came before the chunk.
    pub read_before: u64,
    /// The line of each segment. It is empty if the input has no lines.
    pub lines: Vec<u64>,
    pub on_acknowledged: Vec<Callback>,
}

/// How far one task has come.
#[derive(Clone, Copy, Default)]
struct TaskFrontier {
    position: u64,
    /// Whether the task is in the middle of a batch.
    is_working: bool,
}

/// What an input may do next.
#[derive(Debug, PartialEq)]
pub enum ReadPermit {
    /// The input may read at most this many segments.
    UpTo(usize),
    /// The input has stalled, and has to tell the tasks to close their batches early.
    Stalled,
}

/// The state of an input's oldest chunk.
#[derive(Debug, PartialEq)]
pub enum OldestChunk {
    /// The chunk has yet to be read, or to be finished by some task.
    Awaited,
    /// Every task has finished the segments with these numbers.
    Finished(Range<u64>),
    /// The input has no chunk, and will read none.
    NoMore,
}

/// Where a segment is in its input.
#[derive(Debug, PartialEq)]
pub struct SegmentPlace {
    /// Which of the input's segments it is, from 1.
    pub number: u64,
    pub line: Option<u64>,
}

impl PendingChunk {
    /// Returns the position after the last segment.
    pub fn end(&self) -> u64 {
        self.start + self.len as u64
    }
}

impl PendingInput {
    /// Counts the segments that are pending, if all tasks have reached `frontier`.
    fn pending(&self, frontier: u64) -> usize {
        let Some(oldest) = self.chunks.front() else { return 0 };
        let finished = oldest.read_before + frontier.saturating_sub(oldest.start).min(oldest.len as u64);
        (self.read - finished) as usize
    }
}

impl AckState {
    pub fn new(inputs: Vec<PendingInput>, tasks: usize, most_peers: usize) -> Self {
        Self {
            inputs,
            tasks: vec![TaskFrontier::default(); tasks],
            frontier: 0,
            sizer: ChunkSizer::new(tasks, most_peers),
            is_closed: false,
        }
    }

    pub fn frontier(&self) -> u64 {
        self.frontier
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Decides what the input may do. Returns `None` if it has to wait. Each stall is reported once.
    pub fn read_permit(&mut self, input: usize) -> Option<ReadPermit> {
        let own = &mut self.inputs[input];
        let pending = own.pending(self.frontier);
        if pending >= own.max_pending {
            if own.stalled_at == Some(own.read) || self.tasks.iter().any(|task| task.is_working) {
                return None;
            }
            own.stalled_at = Some(own.read);
            return Some(ReadPermit::Stalled);
        }
        let room = (own.max_pending - pending).min(own.max_chunk);
        Some(ReadPermit::UpTo(room.min(self.rest_of_turn(input)?).min(self.sizer.limit())))
    }

    /// Returns how many segments are left of the input's turn, or `None` if it is another input's turn.
    fn rest_of_turn(&self, input: usize) -> Option<usize> {
        let own = &self.inputs[input];
        let mut rest = usize::MAX;
        if !own.is_stored {
            return Some(rest);
        }
        // Every waiting input runs this loop after every change. The loop goes backwards from the previous input, which
        // most likely has the turn, so that it usually ends at once.
        for index in (0..input).rev().chain((input + 1..self.inputs.len()).rev()) {
            let other = &self.inputs[index];
            if !other.is_stored || other.is_drained {
                continue;
            }
            if (other.read / TURN_SEGMENTS, index) < (own.read / TURN_SEGMENTS, input) {
                return None;
            }
            rest = (TURN_SEGMENTS - own.read % TURN_SEGMENTS) as usize;
        }
        Some(rest)
    }

    pub fn add_chunk(&mut self, input: usize, chunk: PendingChunk, is_drained: bool) {
        let input = &mut self.inputs[input];
        input.read += chunk.len as u64;
        input.is_drained = is_drained;
        input.chunks.push_back(chunk);
    }

    pub fn begin_batch(&mut self, task: usize) {
        self.tasks[task].is_working = true;
    }

    pub fn advance(&mut self, task: usize, frontier: u64, timing: Option<BatchTiming>) {
        self.sizer.note_advance(task, frontier, timing);
        self.tasks[task] = TaskFrontier { position: frontier, is_working: false };
        self.frontier = self.tasks.iter().map(|task| task.position).min().unwrap_or(0);
    }

    pub fn oldest_chunk(&self, input: usize) -> OldestChunk {
        let input = &self.inputs[input];
        match input.chunks.front() {
            Some(chunk) if chunk.len == 0 || chunk.end() <= self.frontier => {
                let first = chunk.read_before + 1;
                OldestChunk::Finished(first..first + chunk.len as u64)
            }
            None if input.is_drained => OldestChunk::NoMore,
            _ => OldestChunk::Awaited,
        }
    }

    pub fn release(&mut self, input: usize) -> Option<PendingChunk> {
        let chunk = self.inputs[input].chunks.pop_front()?;
        self.sizer.note_acknowledged(chunk.len);
        Some(chunk)
    }

    pub fn close(&mut self) {
        for input in &mut self.inputs {
            input.is_drained = true;
        }
        self.is_closed = true;
    }

    pub fn locate(&self, origin: SegmentOrigin) -> Option<SegmentPlace> {
        let chunks = &self.inputs.get(origin.input())?.chunks;
        let chunk = chunks.get(chunks.partition_point(|chunk| chunk.end() <= origin.position()))?;
        let index = origin.position().checked_sub(chunk.start)?;
        Some(SegmentPlace { number: chunk.read_before + index + 1, line: chunk.lines.get(index as usize).copied() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns a state with two tasks, in which pacing limits nothing.
    fn state(inputs: usize, max_pending: usize, is_stored: bool) -> AckState {
        let input = |_| PendingInput { max_pending, max_chunk: 5000, is_stored, ..PendingInput::default() };
        AckState::new((0..inputs).map(input).collect(), 2, 5000)
    }

    fn chunk(start: u64, len: usize, read_before: u64) -> PendingChunk {
        PendingChunk { start, len, read_before, lines: Vec::new(), on_acknowledged: Vec::new() }
    }

    #[test]
    fn a_chunk_is_finished_once_every_task_has_passed_it() {
        let mut state = state(1, 10, false);
        state.add_chunk(0, chunk(1, 4, 0), true);
        state.advance(0, 5, None);
        state.advance(1, 4, None);
        assert_eq!(state.oldest_chunk(0), OldestChunk::Awaited);
        state.advance(1, 5, None);
        assert_eq!(state.oldest_chunk(0), OldestChunk::Finished(1..5));
        state.release(0);
        assert_eq!(state.oldest_chunk(0), OldestChunk::NoMore);
    }

    #[test]
    fn a_partly_finished_chunk_makes_room() {
        let mut state = state(1, 10, false);
        state.add_chunk(0, chunk(1, 8, 0), false);
        assert_eq!(state.read_permit(0), Some(ReadPermit::UpTo(2)));
        state.advance(0, 4, None);
        state.advance(1, 4, None);
        assert_eq!(state.read_permit(0), Some(ReadPermit::UpTo(5)));
    }

    #[test]
    fn a_full_input_stalls_once_and_only_while_no_task_works() {
        let mut state = state(1, 10, false);
        state.add_chunk(0, chunk(1, 10, 0), false);
        state.begin_batch(0);
        assert_eq!(state.read_permit(0), None);
        state.advance(0, 11, None);
        assert_eq!(state.read_permit(0), Some(ReadPermit::Stalled));
        assert_eq!(state.read_permit(0), None);
    }

    #[test]
    fn stored_inputs_take_turns_until_one_is_left() {
        let mut state = state(2, 4000, true);
        assert_eq!(state.read_permit(1), None);
        state.add_chunk(0, chunk(1, 1000, 0), false);
        assert_eq!(state.read_permit(0), Some(ReadPermit::UpTo(24)));
        state.add_chunk(0, chunk(1001, 24, 1000), false);
        assert_eq!(state.read_permit(0), None);
        assert_eq!(state.read_permit(1), Some(ReadPermit::UpTo(1024)));
        state.add_chunk(1, chunk(1025, 0, 0), true);
        assert_eq!(state.read_permit(0), Some(ReadPermit::UpTo(4000 - 1024)));
    }

    #[test]
    fn only_pending_segments_are_located() {
        let mut state = state(1, 10, false);
        state.add_chunk(0, PendingChunk { lines: vec![7, 9], ..chunk(20, 2, 5) }, false);
        assert_eq!(state.locate(SegmentOrigin::new(21, 0)), Some(SegmentPlace { number: 7, line: Some(9) }));
        assert_eq!(state.locate(SegmentOrigin::new(19, 0)), None);
        assert_eq!(state.locate(SegmentOrigin::new(22, 0)), None);
    }
}
