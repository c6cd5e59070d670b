//! Decides which stored input reads next. The order depends only on the data, and never on timing.
//!
//! Stored inputs take turns of [`TURN_SEGMENTS`], and the input that has had the fewest turns is next. An input that
//! leads to an interval join also leaves its turn to the others while it is ahead of them in event time, so that the
//! join does not have to hold its segments for long. That is decided between two turns, once the join has taken all
//! that was read.

use super::state::PendingInput;
use crate::stream::model::Point;

const TURN_SEGMENTS: u64 = 1024;

/// An interval join that several stored inputs lead to.
pub struct PacingJoin {
    task: usize,
    /// The stored inputs that lead to the join, each with the time that it has reached there.
    reached: Vec<(usize, Point)>,
    /// The position before which the join has taken all segments.
    frontier: u64,
    /// Whether a task before the join waits to fill its batches, which then have to be closed after each turn.
    follows_full_batches: bool,
}

impl PacingJoin {
    pub fn new(task: usize, stored_inputs: &[usize], follows_full_batches: bool) -> Self {
        let reached = stored_inputs.iter().map(|&input| (input, Point::MIN)).collect();
        Self { task, reached, frontier: 0, follows_full_batches }
    }

    pub fn task(&self) -> usize {
        self.task
    }

    /// Returns those of the join's inputs that can be read now, with their times.
    fn readable<'a>(&'a self, inputs: &'a [PendingInput]) -> impl Iterator<Item = (usize, Point)> + 'a {
        self.reached.iter().copied().filter(|&(input, _)| inputs[input].takes_turns())
    }
}

/// What the stored inputs may do.
#[derive(Clone, Copy, PartialEq)]
pub enum Turn {
    /// No stored input may read.
    Nobody,
    /// This input is the only one that can be read, so its turn has no end.
    Alone(usize),
    /// This input may read up to the end of its turn.
    Of(usize),
    /// This input has to tell the tasks to close their batches, since a join is waiting for what those hold.
    Flush(usize),
}

/// The state from which the turns follow.
pub struct Turns {
    joins: Vec<PacingJoin>,
    /// For each input, the position after its last chunk.
    ends: Vec<u64>,
    /// Whether the batches have been closed since the last chunk.
    is_flushed: bool,
}

impl Turns {
    pub fn new(inputs: usize, joins: Vec<PacingJoin>) -> Self {
        Self { joins, ends: vec![0; inputs], is_flushed: false }
    }

    /// Returns how many segments are left of the turn of an input that has read so many.
    pub fn rest_of_turn(read: u64) -> usize {
        (TURN_SEGMENTS - read % TURN_SEGMENTS) as usize
    }

    pub fn note_chunk(&mut self, input: usize, end: u64) {
        self.ends[input] = end;
        self.is_flushed = false;
    }

    pub fn note_flushed(&mut self) {
        self.is_flushed = true;
    }

    /// Records how far a join has come. `reached` is sorted by input.
    pub fn note_join(&mut self, task: usize, frontier: u64, reached: &[(usize, Point)]) {
        for join in self.joins.iter_mut().filter(|join| join.task == task) {
            join.frontier = join.frontier.max(frontier);
            for (input, time) in &mut join.reached {
                if let Ok(index) = reached.binary_search_by_key(input, |&(input, _)| input) {
                    *time = reached[index].1;
                }
            }
        }
    }

    /// Works out whose turn it is.
    pub fn current(&self, inputs: &[PendingInput]) -> Turn {
        let candidates = || (0..inputs.len()).filter(|&input| inputs[input].takes_turns());
        let turns_had = |&input: &usize| inputs[input].read / TURN_SEGMENTS;
        let Some(by_count) = candidates().min_by_key(turns_had) else { return Turn::Nobody };
        if candidates().nth(1).is_none() {
            return Turn::Alone(by_count);
        }
        let joins: Vec<_> = self.joins.iter().filter(|join| join.readable(inputs).nth(1).is_some()).collect();
        if joins.is_empty() {
            return Turn::Of(by_count);
        }
        if let Some(unfinished) = candidates().find(|&input| !inputs[input].read.is_multiple_of(TURN_SEGMENTS)) {
            return Turn::Of(unfinished);
        }

        let is_behind = |join: &&&PacingJoin| join.reached.iter().any(|&(input, _)| join.frontier < self.ends[input]);
        let mut behind = joins.iter().filter(is_behind).peekable();
        if behind.peek().is_some() {
            let needs_flush = !self.is_flushed && behind.any(|join| join.follows_full_batches);
            return if needs_flush { Turn::Flush(by_count) } else { Turn::Nobody };
        }
        let mut is_ahead = vec![false; inputs.len()];
        for join in joins {
            let least = join.readable(inputs).map(|(_, time)| time).min();
            for (input, time) in join.readable(inputs) {
                is_ahead[input] |= Some(time) > least;
            }
        }
        // Two joins may disagree on which input is ahead, and so leave none.
        Turn::Of(candidates().filter(|&input| !is_ahead[input]).min_by_key(turns_had).unwrap_or(by_count))
    }
}
