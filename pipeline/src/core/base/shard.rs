//! Gives each thread a shard, so that threads which count or record something do not write to one cache line.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// The number of shards. Threads beyond this number share shards.
pub(crate) const SHARDS: usize = 32;

/// Returns this thread's shard, which is less than [`SHARDS`].
#[inline]
pub(crate) fn thread_shard() -> usize {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static SHARD: usize = THREADS.fetch_add(1, Relaxed) % SHARDS);
    SHARD.with(|shard| *shard)
}
