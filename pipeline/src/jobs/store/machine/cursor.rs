//! Remembers where the first entry of an index is, as entries are taken from its front.
//!
//! PostgreSQL keeps the entries of deleted rows for as long as any old snapshot is open. A scan from the start of an
//! index would pass over all of them each time.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// The most entries that a cursor remembers below its floor. With more, the floor moves back.
const MAX_STRAGGLERS: usize = 256;
/// How many numbers a cursor remembers as they come into an empty set.
const REMEMBERED: usize = 8;

/// What is known about an ordered set of numbers. The default knows nothing.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Cursor {
    /// Every number but the stragglers is at least this.
    floor: u64,
    /// Whether the set has no number from the floor on.
    is_exhausted: bool,
    /// The numbers below the floor, such as the ids of jobs that are retried.
    stragglers: BTreeSet<u64>,
}

impl Cursor {
    pub fn insert(&mut self, number: u64) {
        if number >= self.floor {
            self.is_exhausted = false;
            return;
        }
        self.stragglers.insert(number);
        if self.stragglers.len() > MAX_STRAGGLERS {
            *self = Self { floor: self.stragglers.first().copied().unwrap_or(number), ..Self::default() };
        }
    }

    /// Like [`Self::insert`], but the first few numbers of an empty set become stragglers, which need no scan.
    pub fn insert_and_remember(&mut self, number: u64) {
        if self.is_exhausted && self.stragglers.len() < REMEMBERED {
            self.floor = self.floor.max(number + 1);
        }
        self.insert(number);
    }

    pub fn remove(&mut self, number: u64) {
        if number == self.floor {
            self.floor += 1;
        } else {
            self.stragglers.remove(&number);
        }
    }

    pub fn stragglers(&self) -> impl Iterator<Item = u64> {
        self.stragglers.iter().copied()
    }

    pub fn is_known_empty(&self) -> bool {
        self.is_exhausted && self.stragglers.is_empty()
    }

    /// Returns where to look for the numbers that follow the stragglers, unless there are none.
    pub fn scan_from(&self) -> Option<u64> {
        (!self.is_exhausted).then_some(self.floor)
    }

    /// Notes the first number that a scan from [`Self::scan_from`] has found.
    pub fn found(&mut self, first: Option<u64>) {
        match first {
            Some(number) => self.floor = number,
            None => self.is_exhausted = true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cursor_always_leads_to_the_lowest_number() {
        let (mut cursor, mut set, mut seed) = (Cursor::default(), BTreeSet::new(), 1_u64);
        for step in 0..50_000_u64 {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            // Phases of only adding overflow the stragglers, and the others empty the set.
            if step % 5000 < 1000 || (seed >> 60) < 4 {
                let number = (seed >> 20) % (step + 1);
                set.insert(number);
                if seed >> 63 == 0 {
                    cursor.insert_and_remember(number)
                } else {
                    cursor.insert(number)
                }
                continue;
            }
            let mut first = cursor.stragglers().next();
            if let (None, Some(floor)) = (first, cursor.scan_from()) {
                first = set.range(floor..).next().copied();
                cursor.found(first);
            }
            assert_eq!(first, set.pop_first());
            first.inspect(|&number| cursor.remove(number));
        }
    }
}
