//! Views of a batch that pair each output with its group.

use std::ops::Range;

use crate::Context;
use crate::stream::model::{Item, Point};

/// A task's outputs of one batch, each with its group.
pub struct GroupedBatch<'a, T, K> {
    pub items: &'a [Item<T>],
    pub groups: &'a [K],
    pub context: &'a Context,
}

impl<T, K> GroupedBatch<'_, T, K> {
    #[inline(always)]
    pub fn get(&self, index: usize) -> (&Item<T>, &K) {
        (&self.items[index], &self.groups[index])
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
    /// What that will be once the last block has been added.
    pub greatest_in_block: Point,
}

impl<T, K> Run<'_, T, K> {
    /// Returns the indexes of up to `len` further segments of the run.
    #[inline(always)]
    pub fn next_block(&mut self, len: usize) -> Range<usize> {
        let mut end = self.batch.items.len().min(self.next + len);
        if let Some(input) = self.input {
            end = (self.next..end).find(|&index| self.batch.items[index].origin.input() != input).unwrap_or(end);
        }
        let Range { start: from, end: until } = self.allowed;
        self.greatest_in_block = self.greatest;
        for (index, &key) in (self.next..).zip(&self.keys[self.next..end]) {
            if key < from || until <= key {
                return self.next..index;
            }
            self.greatest_in_block = self.greatest_in_block.max(key);
        }
        self.next..end
    }

    /// Notes that all segments of the last block have been added.
    #[inline(always)]
    pub fn finish_block(&mut self, end: usize) {
        self.greatest = self.greatest_in_block;
        self.next = end;
    }

    /// Notes that the segments of the last block have been added only up to this index.
    pub fn stop_at(&mut self, index: usize) {
        self.greatest = self.keys[self.next..index].iter().copied().fold(self.greatest, Point::max);
        self.next = index;
    }
}
