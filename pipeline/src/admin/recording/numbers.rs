//! Numbers the runs of a pipeline from 1, without having every run write to one counter.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

/// How many numbers a busy shard reserves at once.
const BLOCK: u32 = 128;
/// A shard is busy if its runs start less than this far apart on average.
const BUSY_INTERVAL: Duration = Duration::from_micros(20);

/// One shard's supply of numbers. A shard reserves one number at a time unless it is busy, so runs are numbered in the
/// order of their starts at all but the highest rates.
pub(super) struct RunNumbers {
    /// How many numbers all shards together have reserved.
    reserved: Arc<AtomicU64>,
    unused: Range<u64>,
    /// The shard counts as busy if it uses up its numbers before this time.
    busy_until: SystemTime,
}

impl RunNumbers {
    pub fn new(reserved: Arc<AtomicU64>) -> Self {
        Self { reserved, unused: 0..0, busy_until: SystemTime::UNIX_EPOCH }
    }

    /// Returns the number of a run that starts at `now`.
    pub fn take(&mut self, now: SystemTime) -> u64 {
        if let Some(number) = self.unused.next() {
            return number;
        }
        let count = if now < self.busy_until { BLOCK } else { 1 };
        self.busy_until = now + BUSY_INTERVAL * count;
        let first = self.reserved.fetch_add(count.into(), Relaxed) + 1;
        self.unused = first + 1..first + u64::from(count);
        first
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_busy_shard_reserves_a_block() {
        let reserved = Arc::<AtomicU64>::default();
        let mut shards = [RunNumbers::new(reserved.clone()), RunNumbers::new(reserved)];
        let starts = [(0, 0), (1, 1), (0, 1000), (1, 1001), (0, 1002), (1, 2000), (0, 2001)];
        let at = |micros| SystemTime::UNIX_EPOCH + Duration::from_micros(micros);
        assert_eq!(starts.map(|(shard, micros)| shards[shard].take(at(micros))), [1, 2, 3, 4, 5, 133, 6]);
    }
}
