//! Decides where a task's batches end. It never waits, and is handed its clock.

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use tokio::time::Instant;

use crate::core::later;
use crate::stream::model::Item;
use crate::stream::operators::{EdgeMessage, Mark};

/// When a task's batches end.
pub struct BatchRules {
    /// The most segments in a batch.
    pub size: usize,
    /// How long a batch stays open, even if it is empty. It is `None` for a task that has no hooks and does not wait to
    /// fill its batches, since such a task takes whatever has arrived.
    pub timeout: Option<Duration>,
    /// Whether a batch that has some segments waits for more.
    pub waits_to_fill: bool,
    /// Whether the timeout starts only with a batch's first segment, so that no batch is empty.
    pub opens_with_segment: bool,
}

/// What a task has to deal with next.
pub enum TaskEvent<T> {
    /// A batch, with the frontier after it. It may be empty if it timed out.
    Batch {
        items: Vec<Item<T>>,
        frontier: u64,
    },
    /// No more segments will come of the positions before this one.
    Frontier(u64),
    Mark(Mark),
    /// The task's own deadline has passed.
    Deadline,
}

/// The segments that a task has received and not yet taken.
pub struct BatchBuffer<T> {
    rules: BatchRules,
    /// When the open batch times out.
    closes_at: Option<Instant>,
    queue: VecDeque<Item<T>>,
    /// The mark that follows the queued segments.
    mark: Option<Mark>,
    /// The furthest frontier that has come in.
    received_frontier: u64,
    /// The furthest frontier that the task has been told of.
    reported_frontier: u64,
}

impl<T> BatchBuffer<T> {
    pub fn new(rules: BatchRules, position: u64) -> Self {
        Self {
            rules,
            closes_at: None,
            queue: VecDeque::new(),
            mark: None,
            received_frontier: position,
            reported_frontier: position,
        }
    }

    pub fn waits_to_fill(&self) -> bool {
        self.rules.waits_to_fill
    }

    /// Returns the frontier that the task was last told of, if no segment is queued.
    pub fn frontier_if_empty(&self) -> Option<u64> {
        self.queue.is_empty().then_some(self.reported_frontier)
    }

    pub fn closes_at(&self) -> Option<Instant> {
        self.closes_at
    }

    /// Turns the timeout and the waiting off.
    pub fn close(&mut self) {
        self.rules.timeout = None;
        self.rules.waits_to_fill = false;
        self.closes_at = None;
    }

    /// Adds a message. It is called only after [`Self::poll`] has returned `None`, so no mark is waiting.
    pub fn push(&mut self, message: EdgeMessage<T>) {
        match message {
            EdgeMessage::Segments(items, frontier) => {
                self.received_frontier = self.received_frontier.max(frontier);
                if self.queue.is_empty() {
                    // This takes over the allocation, without copying the segments.
                    self.queue = items.into();
                } else {
                    self.queue.extend(items);
                }
            }
            EdgeMessage::Mark(mark) => self.mark = Some(mark),
        }
    }

    /// Returns the next event, or `None` if that needs another message or more time. The first call after a batch opens
    /// the next one. `now` is called only if batches have a timeout.
    pub fn poll(&mut self, now: impl FnOnce() -> Instant) -> Option<TaskEvent<T>> {
        let is_open = !self.rules.opens_with_segment || !self.queue.is_empty();
        let has_timed_out = self.rules.timeout.filter(|_| is_open).is_some_and(|timeout| {
            let now = now();
            *self.closes_at.get_or_insert_with(|| later(now, timeout)) <= now
        });
        let is_full = self.queue.len() >= self.rules.size;
        let ends_early = !self.queue.is_empty() && (!self.rules.waits_to_fill || self.mark.is_some());
        if has_timed_out || is_full || ends_early {
            return Some(self.take_batch());
        }
        if self.frontier() > self.reported_frontier {
            self.reported_frontier = self.frontier();
            return Some(TaskEvent::Frontier(self.reported_frontier));
        }
        self.mark.take().map(TaskEvent::Mark)
    }

    /// Closes the open batch, and returns at most a full batch of the queued segments.
    fn take_batch(&mut self) -> TaskEvent<T> {
        let items = if self.queue.len() > self.rules.size {
            self.queue.drain(..self.rules.size).collect()
        } else {
            mem::take(&mut self.queue).into()
        };
        self.closes_at = None;
        self.reported_frontier = self.frontier();
        TaskEvent::Batch { items, frontier: self.reported_frontier }
    }

    /// Returns the position before which no segment is queued or still to come.
    fn frontier(&self) -> u64 {
        let first_queued = self.queue.front().map_or(u64::MAX, |first| first.origin.position());
        first_queued.min(self.received_frontier).max(self.reported_frontier)
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;
    use crate::stream::model::SegmentOrigin;

    const SECOND: Duration = Duration::from_secs(1);

    fn buffer(waits_to_fill: bool) -> BatchBuffer<u64> {
        BatchBuffer::new(
            BatchRules { size: 3, timeout: waits_to_fill.then_some(SECOND), waits_to_fill, opens_with_segment: false },
            1,
        )
    }

    fn segments(positions: Range<u64>) -> EdgeMessage<u64> {
        let end = positions.end;
        EdgeMessage::Segments(
            positions.map(|value| Item { origin: SegmentOrigin::new(value, 0), value }).collect(),
            end,
        )
    }

    /// Polls until nothing is ready, and describes each event.
    fn events(buffer: &mut BatchBuffer<u64>, now: Instant) -> Vec<String> {
        let describe = |event: TaskEvent<u64>| match event {
            TaskEvent::Batch { items, frontier } => {
                format!("{:?} to {frontier}", items.iter().map(|item| item.value).collect::<Vec<_>>())
            }
            TaskEvent::Frontier(frontier) => format!("frontier {frontier}"),
            TaskEvent::Mark(_) => "mark".into(),
            TaskEvent::Deadline => "deadline".into(),
        };
        std::iter::from_fn(|| buffer.poll(|| now)).map(describe).collect()
    }

    #[test]
    fn a_task_that_does_not_wait_takes_what_is_there() {
        let mut buffer = buffer(false);
        buffer.push(segments(1..5));
        assert_eq!(events(&mut buffer, Instant::now()), ["[1, 2, 3] to 4", "[4] to 5"]);
        buffer.push(segments(9..9));
        assert_eq!(events(&mut buffer, Instant::now()), ["frontier 9"]);
    }

    #[test]
    fn a_partial_batch_holds_the_frontier_until_it_times_out() {
        let start = Instant::now();
        let mut buffer = buffer(true);
        buffer.push(segments(4..6));
        assert_eq!(events(&mut buffer, start), ["frontier 4"]);
        assert!(events(&mut buffer, start + SECOND / 2).is_empty());
        assert_eq!(events(&mut buffer, start + SECOND), ["[4, 5] to 6"]);
        assert_eq!(events(&mut buffer, start + 2 * SECOND), ["[] to 6"]);
        buffer.close();
        assert!(events(&mut buffer, start + 9 * SECOND).is_empty());
    }

    #[test]
    fn a_mark_ends_the_batch_before_it() {
        let now = Instant::now();
        let mut buffer = buffer(true);
        buffer.push(segments(1..3));
        assert!(events(&mut buffer, now).is_empty());
        buffer.push(EdgeMessage::Mark(Mark::Flush));
        assert_eq!(events(&mut buffer, now), ["[1, 2] to 3", "mark"]);
    }
}
