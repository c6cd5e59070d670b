//! Decides when a chunk is finished, and how much each input may read.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

use super::pacing::{BatchTiming, ChunkSizer};
use super::turns::{PacingJoin, Turn, Turns};
use crate::stream::connectors::Callback;
use crate::stream::model::{Point, SegmentOrigin};

/// The pending chunks of all inputs, and the frontiers of all tasks.
pub struct AckState {
    inputs: Vec<PendingInput>,
    tasks: Vec<TaskFrontier>,
    /// The inputs that have chunks. A task's progress concerns no other input.
    busy: BTreeSet<usize>,
    /// The position after the last chunk.
    end: u64,
    sizer: ChunkSizer,
    turns: Turns,
    turn: Turn,
    is_closed: bool,
    /// The inputs for which something has changed since this list was last emptied.
    pub changed: Vec<usize>,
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
    /// The tasks that the input leads to. Only those hear of its chunks.
    pub tasks: Vec<usize>,
    /// The least of the frontiers of those tasks, which is kept up to date while the input has chunks.
    pub frontier: u64,
    /// The lookup inputs that have yet to be drained or to catch up before this input is read.
    pub waits_for: BTreeSet<usize>,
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
    /// Counts the segments that are pending.
    fn pending(&self) -> usize {
        let Some(oldest) = self.chunks.front() else { return 0 };
        let finished = oldest.read_before + self.frontier.saturating_sub(oldest.start).min(oldest.len as u64);
        (self.read - finished) as usize
    }

    /// Whether the input is stored, and has segments that may be read now.
    pub(super) fn takes_turns(&self) -> bool {
        self.is_stored && !self.is_drained && self.waits_for.is_empty()
    }
}

impl AckState {
    pub fn new(inputs: Vec<PendingInput>, joins: Vec<PacingJoin>, tasks: usize, most_peers: usize) -> Self {
        let turns = Turns::new(inputs.len(), joins);
        Self {
            turn: turns.current(&inputs),
            turns,
            inputs,
            tasks: vec![TaskFrontier::default(); tasks],
            busy: BTreeSet::new(),
            end: 0,
            sizer: ChunkSizer::new(tasks, most_peers),
            is_closed: false,
            changed: Vec::new(),
        }
    }

    /// Returns the position before which every segment is finished.
    pub fn frontier(&self) -> u64 {
        let first_unfinished = |&input: &usize| {
            let PendingInput { chunks, frontier, .. } = &self.inputs[input];
            chunks.iter().find(|chunk| chunk.len > 0 && chunk.end() > *frontier).map(|chunk| chunk.start.max(*frontier))
        };
        self.busy.iter().filter_map(first_unfinished).min().unwrap_or(self.end)
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Decides what the input may do. Returns `None` if it has to wait. Each stall is reported once.
    pub fn read_permit(&mut self, input: usize) -> Option<ReadPermit> {
        let own = &mut self.inputs[input];
        if !own.waits_for.is_empty() {
            return None;
        }
        let pending = own.pending();
        if pending >= own.max_pending {
            if own.stalled_at == Some(own.read) || self.tasks.iter().any(|task| task.is_working) {
                return None;
            }
            own.stalled_at = Some(own.read);
            return Some(ReadPermit::Stalled);
        }
        let room = (own.max_pending - pending).min(own.max_chunk).min(self.sizer.limit(&own.tasks));
        if !own.is_stored || self.turn == Turn::Alone(input) {
            Some(ReadPermit::UpTo(room))
        } else if self.turn == Turn::Of(input) {
            Some(ReadPermit::UpTo(room.min(Turns::rest_of_turn(own.read))))
        } else if self.turn == Turn::Flush(input) {
            self.turns.note_flushed();
            self.pass_turn();
            Some(ReadPermit::Stalled)
        } else {
            None
        }
    }

    /// Works out anew which stored input may read.
    fn pass_turn(&mut self) {
        self.turn = self.turns.current(&self.inputs);
        if let Turn::Alone(input) | Turn::Of(input) | Turn::Flush(input) = self.turn {
            self.changed.push(input);
        }
    }

    pub fn add_chunk(&mut self, input: usize, chunk: PendingChunk, is_drained: bool) {
        self.end = chunk.end();
        let own = &mut self.inputs[input];
        if own.is_stored && (chunk.len > 0 || is_drained) {
            // The mark that says that an input is drained has a position of its own.
            self.turns.note_chunk(input, chunk.end() + u64::from(is_drained));
        }
        own.read += chunk.len as u64;
        own.is_drained = is_drained;
        own.chunks.push_back(chunk);
        self.busy.insert(input);
        self.changed.push(input);
        if is_drained {
            self.note_loaded(input);
        } else if own.is_stored {
            self.pass_turn();
        }
    }

    /// Whether an input waits for this one.
    pub fn is_awaited(&self, input: usize) -> bool {
        self.inputs.iter().any(|other| other.waits_for.contains(&input))
    }

    pub fn is_stored(&self, input: usize) -> bool {
        self.inputs[input].is_stored
    }

    /// Ends the waits for an input that is drained or has caught up.
    pub fn note_loaded(&mut self, input: usize) {
        self.changed.push(input);
        for (index, other) in self.inputs.iter_mut().enumerate() {
            if other.waits_for.remove(&input) {
                self.changed.push(index);
            }
        }
        self.pass_turn();
    }

    pub fn note_join(&mut self, task: usize, frontier: u64, reached: &[(usize, Point)]) {
        self.turns.note_join(task, frontier, reached);
        self.pass_turn();
    }

    pub fn begin_batch(&mut self, task: usize) {
        self.tasks[task].is_working = true;
    }

    pub fn advance(&mut self, task: usize, frontier: u64, timing: Option<BatchTiming>) {
        self.sizer.note_advance(task, frontier, timing);
        self.tasks[task] = TaskFrontier { position: frontier, is_working: false };
        for &index in &self.busy {
            let input = &mut self.inputs[index];
            let before = input.frontier;
            input.frontier = input.tasks.iter().map(|&task| self.tasks[task].position).min().unwrap_or(0);
            // An input that is full stalls once no task is working.
            if input.frontier > before || input.pending() >= input.max_pending {
                self.changed.push(index);
            }
        }
    }

    pub fn oldest_chunk(&self, input: usize) -> OldestChunk {
        let input = &self.inputs[input];
        match input.chunks.front() {
            Some(chunk) if chunk.len == 0 || chunk.end() <= input.frontier => {
                let first = chunk.read_before + 1;
                OldestChunk::Finished(first..first + chunk.len as u64)
            }
            None if input.is_drained => OldestChunk::NoMore,
            _ => OldestChunk::Awaited,
        }
    }

    pub fn release(&mut self, input: usize) -> Option<PendingChunk> {
        let chunk = self.inputs[input].chunks.pop_front()?;
        if self.inputs[input].chunks.is_empty() {
            self.busy.remove(&input);
        }
        self.changed.push(input);
        self.sizer.note_acknowledged(chunk.len);
        Some(chunk)
    }

    pub fn close(&mut self) {
        for input in &mut self.inputs {
            input.is_drained = true;
        }
        self.changed.extend(0..self.inputs.len());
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
        let input =
            |_| PendingInput { max_pending, max_chunk: 5000, is_stored, tasks: vec![0, 1], ..PendingInput::default() };
        AckState::new((0..inputs).map(input).collect(), Vec::new(), 2, 5000)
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
