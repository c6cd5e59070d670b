//! The outputs of a task's function for one batch.

use super::route::RouteDecision;
use crate::stream::model::{Item, Rejected};
use crate::stream::observe::Counts;

/// A batch's outputs, in the order of its segments.
pub struct BatchOutput<O> {
    pub items: Vec<Item<O>>,
    /// For each output, the index of its segment in the batch. It is `None` if outputs and segments are one to one.
    pub sources: Option<Vec<u32>>,
    /// The router's decision for each output. It is empty if the task has no flow conditions.
    pub decisions: Vec<RouteDecision>,
    /// The dead letters of the batch.
    pub rejected: Vec<Item<Rejected>>,
    pub counts: Counts,
}

impl<O> Default for BatchOutput<O> {
    fn default() -> Self {
        Self::new(Vec::new(), None)
    }
}

impl<O> BatchOutput<O> {
    pub fn new(items: Vec<Item<O>>, sources: Option<Vec<u32>>) -> Self {
        Self { items, sources, decisions: Vec::new(), rejected: Vec::new(), counts: Counts::default() }
    }

    /// Removes the outputs at the given indexes, which are sorted, and returns each with its reason.
    pub fn remove<R>(&mut self, unwanted: Vec<(usize, R)>) -> Vec<(Item<O>, R)> {
        if unwanted.is_empty() {
            return Vec::new();
        }
        let (indexes, reasons): (Vec<_>, Vec<_>) = unwanted.into_iter().unzip();
        extract(&mut self.decisions, &indexes);
        extract(&mut self.items, &indexes).into_iter().zip(reasons).collect()
    }

    /// Whether an error route sends the output at this index.
    #[inline]
    pub fn is_error(&self, index: usize) -> bool {
        self.decisions.get(index).is_some_and(|decision| decision.is_error)
    }

    /// Returns the next range of outputs, at or after `from`, that windows take. They skip what an error route sends.
    pub fn next_windowed(&self, from: usize) -> Option<std::ops::Range<usize>> {
        let mut start = from;
        while self.is_error(start) {
            start += 1;
        }
        let end = (start..self.decisions.len()).find(|&index| self.is_error(index)).unwrap_or(self.items.len());
        (start < end).then_some(start..end)
    }
}

/// Removes and returns the elements at the sorted `indexes`.
fn extract<T>(all: &mut Vec<T>, indexes: &[usize]) -> Vec<T> {
    let mut index = 0;
    let is_listed = |_: &mut T| {
        let is_listed = indexes.binary_search(&index).is_ok();
        index += 1;
        is_listed
    };
    all.extract_if(.., is_listed).collect()
}
