//! Numbers the segments that came of one input segment, which tells them apart in a replay.

use crate::stream::model::{Item, SegmentOrigin};

/// Counts the segments of the latest origin, which may go on in the next batch.
#[derive(Default)]
pub struct OrdinalCounter {
    last_origin: SegmentOrigin,
    seen: usize,
}

impl OrdinalCounter {
    /// Counts a batch, and returns how many segments with the origin of its first segment came before it.
    pub fn count<T>(&mut self, batch: &[Item<T>]) -> usize {
        let (Some(first), Some(last)) = (batch.first(), batch.last()) else { return 0 };
        let first_ordinal = self.seen_of(first.origin);
        let trailing = batch.iter().rev().take_while(|item| item.origin == last.origin).count();
        self.seen = self.seen_of(last.origin) + trailing;
        self.last_origin = last.origin;
        first_ordinal
    }

    fn seen_of(&self, origin: SegmentOrigin) -> usize {
        if origin == self.last_origin { self.seen } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_origin_is_counted_across_batches() {
        let mut counter = OrdinalCounter::default();
        let ordinals = [[1, 2], [2, 2], [2, 3], [4, 4]].map(|positions| {
            counter.count(&positions.map(|position| Item { origin: SegmentOrigin::new(position, 0), value: () }))
        });
        assert_eq!(ordinals, [0, 1, 3, 0]);
    }
}
