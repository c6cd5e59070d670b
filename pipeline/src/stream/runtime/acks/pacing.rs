//! Chooses how many segments the inputs read at a time, from how long the tasks take.

use std::time::Duration;

/// Chunks are sized to take a task about this long. Checkpoints, timers and a stop wait for those in flight.
const CHUNK_TIME: Duration = Duration::from_millis(20);

/// How long one task took over one batch.
pub struct BatchTiming {
    /// How far the batch moved the task's frontier.
    pub positions: u64,
    /// How many segments the batch had.
    pub segments: usize,
    pub peers: usize,
    pub time: Duration,
}

impl BatchTiming {
    /// Caps the time at [`CHUNK_TIME`], so that the next chunks are at least as large as this batch.
    pub fn capped(self) -> Self {
        Self { time: self.time.min(CHUNK_TIME), ..self }
    }

    /// Returns the size of chunk that would have suited the batch.
    fn ideal_chunk(self) -> usize {
        let scale_for_time = CHUNK_TIME.div_duration_f64(self.time.max(Duration::from_micros(1)));
        // With four segments for each peer, no peer is idle for long at the end of a batch.
        let scale_for_peers = if self.peers > 1 { (4 * self.peers) as f64 / self.segments as f64 } else { 0.0 };
        (self.positions.max(1) as f64 * scale_for_time.max(scale_for_peers)).ceil() as usize
    }
}

/// Limits chunks to what the slowest task can take. Chunks start small, and are at most twice as large as the largest
/// that has been acknowledged.
pub struct ChunkSizer {
    tasks: Vec<TaskPace>,
    /// The size of the largest chunk that has been acknowledged.
    largest_acknowledged: usize,
}

/// What one task's latest batch says of the size of chunks.
#[derive(Clone, Copy)]
struct TaskPace {
    ideal_chunk: usize,
    last_batch_end: u64,
    /// How many positions the task has passed since that batch without getting a segment, as after a filter. A chunk of
    /// that length has cost the task nothing, so the task does not limit chunks to less.
    positions_without_work: usize,
}

impl ChunkSizer {
    pub fn new(tasks: usize, most_peers: usize) -> Self {
        let unmeasured = TaskPace { ideal_chunk: usize::MAX, last_batch_end: 0, positions_without_work: 0 };
        Self { tasks: vec![unmeasured; tasks], largest_acknowledged: most_peers }
    }

    /// Notes a task's new frontier, with the timing of the batch that led to it if there was one.
    pub fn note_advance(&mut self, task: usize, frontier: u64, timing: Option<BatchTiming>) {
        let pace = &mut self.tasks[task];
        if let Some(timing) = timing {
            pace.ideal_chunk = timing.ideal_chunk();
            pace.last_batch_end = frontier;
        }
        pace.positions_without_work = (frontier - pace.last_batch_end) as usize;
    }

    pub fn note_acknowledged(&mut self, chunk_len: usize) {
        self.largest_acknowledged = self.largest_acknowledged.max(chunk_len);
    }

    /// Returns the most segments that the next chunk should have, if it goes to these tasks.
    pub fn limit(&self, tasks: &[usize]) -> usize {
        let paces = tasks.iter().map(|&task| self.tasks[task]);
        let by_task = paces.map(|pace| pace.ideal_chunk.max(pace.positions_without_work));
        by_task.fold(self.largest_acknowledged.saturating_mul(2), usize::min)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn timing(segments: usize, peers: usize, millis: u64) -> BatchTiming {
        BatchTiming { positions: segments as u64, segments, peers, time: Duration::from_millis(millis) }
    }

    #[test]
    fn chunks_double_with_each_acknowledgement() {
        let mut sizer = ChunkSizer::new(2, 3);
        assert_eq!(sizer.limit(&[0, 1]), 6);
        sizer.note_acknowledged(6);
        assert_eq!(sizer.limit(&[0, 1]), 12);
    }

    #[test]
    fn a_slow_task_shrinks_chunks_until_it_gets_no_work() {
        let mut sizer = ChunkSizer::new(2, 1);
        sizer.note_acknowledged(1000);
        sizer.note_advance(1, 100, Some(timing(100, 1, 80)));
        assert_eq!(sizer.limit(&[0, 1]), 25);
        sizer.note_advance(1, 400, None);
        assert_eq!(sizer.limit(&[0, 1]), 300);
    }

    #[test]
    fn a_slow_batch_still_gives_each_peer_four_segments() {
        assert_eq!(timing(8, 4, 1000).ideal_chunk(), 16);
    }

    #[test]
    fn a_capped_timing_keeps_the_size_of_its_batch() {
        assert_eq!(timing(100, 1, 80).capped().ideal_chunk(), 100);
    }
}
