//! Numbers segments in the order of their arrival, so that states which depend on that order can merge in any order.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Gives out rising numbers to the aggregations of one window, which saves the count in its checkpoints.
///
/// Only a window whose extents overlap needs the numbers. The default counter is off, and gives 0 to every segment.
#[derive(Clone, Default)]
pub struct ArrivalCounter(Option<Arc<AtomicU64>>);

impl ArrivalCounter {
    pub(crate) fn on() -> Self {
        Self(Some(Arc::default()))
    }

    pub(crate) fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// Returns the number of a new segment. A window runs on one thread at a time, so a plain store is enough.
    #[inline]
    pub(crate) fn next(&self) -> u64 {
        let number = self.count();
        self.set_count(number + 1);
        number
    }

    /// Returns how many numbers have been given out.
    #[inline]
    pub(crate) fn count(&self) -> u64 {
        self.0.as_ref().map_or(0, |count| count.load(Relaxed))
    }

    #[inline]
    pub(crate) fn set_count(&self, given: u64) {
        if let Some(count) = &self.0 {
            count.store(given, Relaxed);
        }
    }
}
