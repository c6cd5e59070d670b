//! Finds segments that were written to the wrong partition, where they would split their group's state.

use std::mem;
use std::sync::Arc;

use crate::records::Value;
use crate::stream::connectors::partition_of;
use crate::stream::model::Item;
use crate::stream::operators::JoinSide;

/// Returns a segment's group as JSON, or `None` if it has no group.
pub type GroupKeyFn<I> = Arc<dyn Fn(&I) -> Option<Value> + Send + Sync>;

/// Checks that the key of each segment hashes to this run's partition.
pub struct PartitionKeyCheck<I> {
    pub key: GroupKeyFn<I>,
    pub partition: u32,
    pub partitions: u32,
}

impl<I> PartitionKeyCheck<I> {
    /// Takes out the segments that belong in another partition, each with the reason, and drops their join sides.
    pub fn take_misplaced(&self, batch: &mut Vec<Item<I>>, sides: &mut Vec<JoinSide>) -> Vec<(Item<I>, String)> {
        let mut reasons = Vec::new();
        let mut all_sides = mem::take(sides).into_iter();
        let is_misplaced = |item: &mut Item<I>| {
            let side = all_sides.next();
            if let Some(reason) = self.misplacement(&item.value) {
                reasons.push(reason);
                return true;
            }
            sides.extend(side);
            false
        };
        let misplaced: Vec<_> = batch.extract_if(.., is_misplaced).collect();
        misplaced.into_iter().zip(reasons).collect()
    }

    /// Says why a segment does not belong here, if it does not.
    fn misplacement(&self, segment: &I) -> Option<String> {
        misplacement(&(self.key)(segment)?, self.partition, self.partitions)
    }
}

/// Says why a segment with this key does not belong in the partition, if it does not.
pub fn misplacement(key: &Value, partition: u32, partitions: u32) -> Option<String> {
    let expected = partition_of(key, partitions);
    (expected != partition)
        .then(|| format!("its key {} belongs in partition {expected}, not {partition}", key.excerpt()))
}
