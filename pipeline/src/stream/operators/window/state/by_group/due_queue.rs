//! The extents that wait for the watermark.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use crate::stream::checkpoint::Slot;
use crate::stream::model::Point;
use crate::stream::operators::window::state::rules::{Awaited, WindowRules};

/// A timer queue that is ordered by the watermark at which each entry is due.
///
/// An entry is not removed when its extent changes or is deleted, so it has to be checked when it is popped.
pub struct DueQueue {
    entries: BTreeMap<Point, SmallVec<[DueEntry; 1]>>,
    /// When the earliest entry is due, or `Point::MAX` if there is none.
    pub first_due: Point,
    len: usize,
    /// The length beyond which most entries may be stale, so that the queue is worth rebuilding.
    pub limit: usize,
}

/// An extent, and the event that it waits for.
pub struct DueEntry {
    pub group: Slot,
    pub id: Point,
    pub awaited: Awaited,
}

impl Default for DueQueue {
    fn default() -> Self {
        // A queue of up to 16,384 entries is never worth rebuilding.
        Self { entries: BTreeMap::new(), first_due: Point::MAX, len: 0, limit: 1 << 14 }
    }
}

impl DueQueue {
    #[inline]
    pub fn add(&mut self, due: Point, entry: DueEntry) {
        match self.entries.last_entry().filter(|last| *last.key() == due) {
            Some(last) => last.into_mut().push(entry),
            None => self.entries.entry(due).or_default().push(entry),
        }
        self.first_due = self.first_due.min(due);
        self.len += 1;
    }

    pub fn needs_rebuild(&self) -> bool {
        self.len > self.limit
    }

    /// Schedules an extent for the triggers that have a bit in `dirtied`, and for its expiry if it is new.
    #[inline]
    pub fn schedule(
        &mut self,
        rules: &WindowRules,
        group: Slot,
        [id, other_bound]: [Point; 2],
        dirtied: u32,
        is_new: bool,
    ) {
        let triggers = (0..rules.triggers.len() as u8).filter(|index| dirtied >> index & 1 == 1).map(Awaited::Trigger);
        for awaited in triggers.chain(is_new.then_some(Awaited::Expiry)) {
            if let Some(due) = rules.due(awaited, rules.bounds(id, other_bound)) {
                self.add(due, DueEntry { group, id, awaited });
            }
        }
    }

    /// Removes the earliest entries, if the watermark `greatest` has reached them, and returns them with their due key.
    pub fn pop(&mut self, greatest: Point) -> Option<(Point, SmallVec<[DueEntry; 1]>)> {
        let first = self.entries.first_entry().filter(|first| *first.key() <= greatest)?.remove_entry();
        self.first_due = self.entries.first_key_value().map_or(Point::MAX, |(due, _)| *due);
        self.len -= first.1.len();
        Some(first)
    }
}
