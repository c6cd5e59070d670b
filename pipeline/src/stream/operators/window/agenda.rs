//! The extents that wait for the watermark.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::rules::{Rules, Wait};
use crate::stream::checkpoint::Slot;
use crate::stream::model::Point;

/// An entry is not removed when its extent changes or goes, so it is only a reason to look.
pub(super) struct Agenda {
    entries: BTreeMap<Point, SmallVec<[Entry; 1]>>,
    pub first_due: Point,
    len: usize,
    /// Past this, most entries may be for extents that are gone.
    pub limit: usize,
}

pub(super) struct Entry {
    pub group: Slot,
    pub id: Point,
    pub wait: Wait,
}

impl Default for Agenda {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), first_due: Point::MAX, len: 0, limit: 1 << 14 }
    }
}

impl Agenda {
    #[inline]
    pub fn add(&mut self, due: Point, entry: Entry) {
        match self.entries.last_entry().filter(|last| *last.key() == due) {
            Some(last) => last.into_mut().push(entry),
            None => self.entries.entry(due).or_default().push(entry),
        }
        (self.first_due, self.len) = (self.first_due.min(due), self.len + 1);
    }

    pub fn is_bloated(&self) -> bool {
        self.len > self.limit
    }

    /// Enters an extent for the triggers that have a bit in `dirtied`, and if it is new, for its expiry.
    #[inline]
    pub fn plan(&mut self, rules: &Rules, group: Slot, [id, other_bound]: [Point; 2], dirtied: u32, is_new: bool) {
        let triggers = (0..rules.triggers.len() as u8).filter(|index| dirtied >> index & 1 == 1).map(Wait::Trigger);
        for wait in triggers.chain(is_new.then_some(Wait::Expiry)) {
            if let Some(due) = rules.due(wait, rules.bounds(id, other_bound)) {
                self.add(due, Entry { group, id, wait });
            }
        }
    }

    pub fn pop(&mut self, greatest: Point) -> Option<(Point, SmallVec<[Entry; 1]>)> {
        let first = self.entries.first_entry().filter(|first| *first.key() <= greatest)?.remove_entry();
        self.first_due = self.entries.first_key_value().map_or(Point::MAX, |(due, _)| *due);
        self.len -= first.1.len();
        Some(first)
    }
}
