//! A view of a batch that pairs each output with its group.

use crate::Context;
use crate::stream::model::Item;

/// A task's outputs of one batch, each with its group.
pub struct GroupedBatch<'a, T, K> {
    pub items: &'a [Item<T>],
    /// The group of each segment that the task's function took.
    pub keys: &'a [K],
    /// For each output, the index of its group in `keys`. It is `None` if outputs and keys are one to one.
    pub sources: Option<&'a [u32]>,
    pub context: &'a Context,
}

impl<T, K> GroupedBatch<'_, T, K> {
    #[inline(always)]
    pub fn get(&self, index: usize) -> (&Item<T>, &K) {
        (&self.items[index], &self.keys[self.sources.map_or(index, |sources| sources[index] as usize)])
    }
}
