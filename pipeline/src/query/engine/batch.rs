//! The values that pass from one operator to the next.

use std::{iter, mem};

use crate::records::{Time, Value};

/// The start of the period that a value is the result of, if it is the result of one.
pub type PeriodStart = Option<Time>;

/// What one operator emits in one event.
#[derive(Clone, Default)]
pub struct ValueBatch {
    pub values: Vec<Value>,
    /// The start for each of the first values; the others have none. The list is empty unless a period has just closed,
    /// so an ordinary message does not pay for it.
    starts: Vec<PeriodStart>,
}

impl ValueBatch {
    pub fn of(values: Vec<Value>) -> Self {
        Self { values, starts: Vec::new() }
    }

    #[inline]
    pub fn has_starts(&self) -> bool {
        !self.starts.is_empty()
    }

    /// Returns the period's start for the value at this index.
    pub fn start(&self, index: usize) -> PeriodStart {
        self.starts.get(index).copied().flatten()
    }

    #[inline]
    pub fn push(&mut self, value: Value, start: PeriodStart) {
        self.add_with(start, |values| values.push(value));
    }

    /// Gives this start to all the values that `add` appends.
    #[inline]
    pub fn add_with(&mut self, start: PeriodStart, add: impl FnOnce(&mut Vec<Value>)) {
        let before = self.values.len();
        add(&mut self.values);
        if start.is_some() && self.values.len() > before {
            self.starts.resize(before, None);
            self.starts.resize(self.values.len(), start);
        }
    }

    /// Keeps only the first values.
    #[inline]
    pub fn truncate(&mut self, count: usize) {
        self.values.truncate(count);
        self.starts.truncate(count);
    }

    /// Removes the value if it is the only one and has no start. Most events have such a batch, and this is much faster
    /// than draining it.
    #[inline(always)]
    pub fn take_single(&mut self) -> Option<Value> {
        if self.values.len() == 1 && !self.has_starts() { self.values.pop() } else { None }
    }

    /// Removes the values, each with its start.
    #[inline]
    pub fn drain(&mut self) -> impl Iterator<Item = (Value, PeriodStart)> {
        self.values.drain(..).zip(self.starts.drain(..).chain(iter::repeat(None)))
    }

    /// Lets `keeps` change each value, and drops those for which it returns false.
    #[inline]
    pub fn retain(&mut self, mut keeps: impl FnMut(&mut Value) -> bool) {
        if !self.has_starts() {
            return self.values.retain_mut(keeps);
        }
        for (mut value, start) in mem::take(self).drain() {
            if keeps(&mut value) {
                self.push(value, start);
            }
        }
    }
}
