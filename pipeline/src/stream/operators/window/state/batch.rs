//! Views of a batch that pair each output with its group.

use std::ops::Range;

use crate::stream::model::{Item, Point};
use crate::{Context, Error};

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

/// Consecutive segments of a batch that all go to the same place, and make nothing fire.
pub struct Run<'a, T, K> {
    pub batch: &'a GroupedBatch<'a, T, K>,
    /// The window key of each segment in the batch.
    pub keys: &'a [Point],
    /// The keys that the run's segments may have.
    pub allowed: Range<Point>,
    /// The input that they have to come from, if that matters.
    pub input: Option<usize>,
    /// The index of the first segment that has not been added.
    pub next: usize,
    /// The greatest key of the segments that have been added.
    pub greatest: Point,
}

impl<T, K> Run<'_, T, K> {
    /// Calls `add` with each segment and its group, until the run ends or `add` has not added one.
    #[inline(always)]
    pub fn add_each(&mut self, mut add: impl FnMut(&T, &K) -> Result<bool, Error>) -> Result<(), Error> {
        let Range { start, end } = self.allowed;
        let (mut next, mut greatest) = (self.next, self.greatest);
        let mut result = Ok(());
        for &key in &self.keys[next..self.batch.items.len()] {
            let (item, group) = self.batch.get(next);
            if key < start || end <= key || self.input.is_some_and(|input| input != item.origin.input()) {
                break;
            }
            match add(&item.value, group) {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) => {
                    result = Err(error);
                    break;
                }
            }
            greatest = greatest.max(key);
            next += 1;
        }
        (self.next, self.greatest) = (next, greatest);
        result
    }
}
