//! The timers of an interval join's segments.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use crate::stream::checkpoint::Slot;
use crate::stream::model::Point;
use crate::stream::operators::edge::JoinSide;

/// An action on a held segment. Timers run in the order of these fields.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Timer {
    /// The watermark at which the timer runs.
    pub due: Point,
    pub action: TimerAction,
    pub number: u64,
    pub side: JoinSide,
    pub slot: Slot,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum TimerAction {
    /// Frees the segment, since any further partner would be late.
    Free,
    /// Pairs the segment with those that rank after it.
    Reach,
}

/// A priority queue of timers. Most timers of one action and one side come in order, and wait in a plain queue. The heap
/// has only the first timer of each such queue, and the timers that came out of order.
#[derive(Default)]
pub(super) struct TimerQueue {
    heap: BinaryHeap<Reverse<Timer>>,
    in_order: [VecDeque<Timer>; 4],
}

impl Timer {
    /// Returns the index of the plain queue for timers like this one.
    fn queue(&self) -> usize {
        2 * self.action as usize + self.side as usize
    }
}

impl TimerQueue {
    pub fn push(&mut self, timer: Timer) {
        let queue = &mut self.in_order[timer.queue()];
        match queue.back() {
            Some(last) if *last < timer => queue.push_back(timer),
            Some(_) => self.heap.push(Reverse(timer)),
            None => {
                queue.push_back(timer);
                self.heap.push(Reverse(timer));
            }
        }
    }

    /// Takes the earliest timer, if it is due at this watermark.
    pub fn pop_due(&mut self, watermark: Point) -> Option<Timer> {
        let Reverse(timer) = *self.heap.peek().filter(|Reverse(timer)| timer.due <= watermark)?;
        self.heap.pop();
        let queue = &mut self.in_order[timer.queue()];
        if queue.front() == Some(&timer) {
            queue.pop_front();
            self.heap.extend(queue.front().copied().map(Reverse));
        }
        Some(timer)
    }
}
