//! What a task's function has made of a batch.

use super::route::Verdict;
use crate::stream::model::{Item, Rejected};
use crate::stream::observe::Counts;

/// A batch's outputs, in the order of its segments.
pub struct BatchOutput<O> {
    pub items: Vec<Item<O>>,
    /// Which segment of the batch each came of, unless they are one to one.
    pub sources: Option<Vec<u32>>,
    /// Empty if the task has no flow conditions.
    pub verdicts: Vec<Verdict>,
    pub rejected: Vec<Item<Rejected>>,
    pub counts: Counts,
}

impl<O> Default for BatchOutput<O> {
    fn default() -> Self {
        Self::of(Vec::new(), None)
    }
}

impl<O> BatchOutput<O> {
    pub fn of(items: Vec<Item<O>>, sources: Option<Vec<u32>>) -> Self {
        Self { items, sources, verdicts: Vec::new(), rejected: Vec::new(), counts: Counts::default() }
    }

    /// Takes out the outputs at these indexes, which are in order.
    pub fn remove<R>(&mut self, unwanted: Vec<(usize, R)>) -> Vec<(Item<O>, R)> {
        fn extract<T>(all: &mut Vec<T>, indexes: &[usize]) -> Vec<T> {
            let mut index = 0..;
            all.extract_if(.., |_| index.next().is_some_and(|index| indexes.binary_search(&index).is_ok())).collect()
        }
        if unwanted.is_empty() {
            return Vec::new();
        }
        let (indexes, reasons): (Vec<_>, Vec<_>) = unwanted.into_iter().unzip();
        extract(&mut self.verdicts, &indexes);
        extract(&mut self.items, &indexes).into_iter().zip(reasons).collect()
    }

    /// The next run of outputs that windows take. What an error route sends is none.
    pub fn next_windowed(&self, from: usize) -> Option<std::ops::Range<usize>> {
        let is_error = |&index: &usize| self.verdicts[index].is_error;
        let start = (from..self.verdicts.len()).find(|index| !is_error(index)).unwrap_or(self.verdicts.len().max(from));
        let end = (start..self.verdicts.len()).find(is_error).unwrap_or(self.items.len());
        (start < end).then_some(start..end)
    }
}
