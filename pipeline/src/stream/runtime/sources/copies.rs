//! Keeps an input's pending segments, so that a replay can start at the input.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock};

use futures_util::future::BoxFuture;

use crate::core::lock;
use crate::stream::model::{Item, Segment, SegmentOrigin};
use crate::stream::runtime::rerun::{Rerun, RerunResult, RerunSlot};

/// Copies of an input's pending segments, in order. An input has them only if a task after it can ask for a replay.
pub struct PendingCopies<T>(Mutex<VecDeque<Item<T>>>);

impl<T: Segment> PendingCopies<T> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    /// Wraps the copies in a rerun slot, so that the input's task can ask for a segment again in the same way in which
    /// any other task asks its predecessor.
    pub fn rerun_slot(self: Arc<Self>) -> RerunSlot<T> {
        Arc::new(OnceLock::from(self as Arc<dyn Rerun<T>>))
    }

    pub fn add(&self, items: &[Item<T>]) {
        lock(&self.0).extend(items.iter().cloned());
    }

    /// Drops the copies of the segments before this position, which have been acknowledged and cannot be replayed.
    pub fn drop_before(&self, position: u64) {
        let mut copies = lock(&self.0);
        let acknowledged = copies.partition_point(|item| item.origin.position() < position);
        copies.drain(..acknowledged);
    }
}

impl<T: Segment> Rerun<T> for PendingCopies<T> {
    /// Returns the copy of the input segment at `origin`, or no segment if there is no such copy.
    fn rerun(&self, origin: SegmentOrigin, _target: usize) -> BoxFuture<'_, RerunResult<T>> {
        let copies = lock(&self.0);
        let segments = match copies.binary_search_by_key(&origin, |item| item.origin) {
            Ok(index) => vec![copies[index].value.clone()],
            Err(_) => Vec::new(),
        };
        // A rerun can fail in two ways, by ending the run or by failing one replay. Reading a copy does neither.
        Box::pin(async { Ok(Ok(segments)) })
    }
}
