//! The groups of one extent or pane, with a record of their changes.

use std::mem;

use smallvec::SmallVec;

use super::changes::{ChangeSet, RowIndexes};
use super::rows::GroupStates;
use super::shards::Shards;
use crate::Error;
use crate::stream::model::{Key, Point};

/// The groups of one extent or pane, with their changes.
pub struct Table<K, S> {
    /// The rows, of which there are none here while the table is split into `shards`.
    pub groups: GroupStates<K, S>,
    pub shards: Option<Box<Shards<K, S>>>,
    /// How many more segments have to come before the table may be split.
    pub segments_before_split: usize,
    /// The least watermark at which a trigger fires the table's extent, or a pane's first extent.
    pub first_due: Point,
    /// For each trigger, the rows that it has yet to fire.
    unfired: SmallVec<[ChangeSet; 1]>,
    /// The rows that the next checkpoint has to save.
    unsaved: ChangeSet,
    /// Every change set counts the rows from this one on as new, so changes to those need no record.
    tracked: u32,
    /// A bit for each trigger that has fired the table since it was last saved.
    pub fired_since_save: u32,
    /// Whether the table is on the list of those that the next checkpoint looks at.
    pub is_listed: bool,
}

impl<K: Key, S> Table<K, S> {
    pub fn new(first_due: Point, triggers: usize, capacity: u32) -> Self {
        Self {
            groups: GroupStates::with_capacity(capacity),
            shards: None,
            segments_before_split: 0,
            first_due,
            unfired: (0..triggers).map(|_| ChangeSet::default()).collect(),
            unsaved: ChangeSet::default(),
            tracked: 0,
            fired_since_save: 0,
            is_listed: false,
        }
    }

    /// Returns the number of rows. In a split table, that leaves out those that the shards have only just added.
    #[inline]
    pub fn len(&self) -> u32 {
        self.shards.as_ref().map_or(self.groups.len(), |shards| shards.len())
    }

    /// Applies `change` to the group's state, which `start` makes if the group has none. `change` returns whether it
    /// has changed the state, and a new state is kept only if so.
    #[inline(never)]
    pub fn update(
        &mut self,
        group: &K,
        start: impl FnOnce() -> S,
        change: impl FnOnce(&mut S) -> Result<bool, Error>,
    ) -> Result<bool, Error> {
        let hash = self.groups.hash(group);
        match self.groups.find_hashed(hash, group) {
            Some(row) => self.update_row(row, change),
            None => self.add_row(hash, group, start(), change),
        }
    }

    /// Like [`Self::update`], for a group that has no row, and that has this hash.
    #[inline(always)]
    pub fn add_row(
        &mut self,
        hash: u64,
        group: &K,
        state: S,
        change: impl FnOnce(&mut S) -> Result<bool, Error>,
    ) -> Result<bool, Error> {
        // The state is changed in its row, because the processor stalls when it copies a value that was just written.
        let row = self.groups.len();
        self.groups.push_hashed(hash, group.clone(), state);
        let has_changed = change(self.groups.state_mut(row));
        if !matches!(has_changed, Ok(true)) {
            self.groups.pop(hash);
        }
        has_changed
    }

    /// Like [`Self::update`], for a row that has been found.
    #[inline(always)]
    pub fn update_row(&mut self, row: u32, change: impl FnOnce(&mut S) -> Result<bool, Error>) -> Result<bool, Error> {
        let has_changed = change(self.groups.state_mut(row))?;
        if row < self.tracked && has_changed {
            self.note_change(row);
        }
        Ok(has_changed)
    }

    /// Records that a row's state has changed.
    #[inline(never)]
    pub fn note_change(&mut self, row: u32) {
        self.unsaved.insert(row);
        for set in &mut self.unfired {
            set.insert(row);
        }
    }

    /// Returns the rows that a trigger has yet to fire, and counts them as fired.
    pub fn take_unfired(&mut self, trigger: usize) -> RowIndexes {
        self.tracked = self.groups.len();
        self.fired_since_save |= 1 << trigger;
        self.unfired[trigger].take(self.tracked)
    }

    /// Returns how many rows have been saved before, and the rows that have to be saved now. They then count as saved.
    pub fn take_unsaved(&mut self) -> (u32, RowIndexes) {
        self.tracked = self.groups.len();
        (self.unsaved.seen(), self.unsaved.take(self.tracked))
    }

    /// Whether a checkpoint has any of the table's rows.
    pub fn is_saved(&self) -> bool {
        self.unsaved.seen() > 0
    }

    /// Makes the next checkpoint save every row.
    pub fn forget_saved(&mut self) {
        self.unsaved = ChangeSet::default();
    }

    /// Returns a bit for each trigger that has yet to fire the row.
    #[inline]
    pub fn dirty_bits(&self, row: u32) -> u32 {
        self.unfired.iter().enumerate().map(|(trigger, set)| u32::from(set.contains(row)) << trigger).sum()
    }

    /// Sets the dirty bits of all rows.
    pub fn set_dirty_bits(&mut self, bits: &[u32]) {
        for trigger in 0..self.unfired.len() {
            let is_dirty = |bits: &u32| bits >> trigger & 1 == 1;
            // The dirty rows at the end count as new.
            let seen = bits.iter().rposition(|bits| !is_dirty(bits)).map_or(0, |last_clean| last_clean as u32 + 1);
            let mut set = ChangeSet::after(seen);
            for row in (0..seen).filter(|&row| is_dirty(&bits[row as usize])) {
                set.insert(row);
            }
            self.unfired[trigger] = set;
            self.tracked = self.tracked.max(seen);
        }
    }
}

impl<K: Key, S: Send + 'static> Table<K, S> {
    /// Divides the rows among this many shards.
    pub fn split(&mut self, count: usize) {
        let groups = mem::replace(&mut self.groups, GroupStates::with_capacity(0));
        self.shards = Some(Box::new(Shards::split(groups, count)));
    }

    /// Takes the rows back from the shards, if the table is split.
    pub fn gather(&mut self) {
        let Some(shards) = self.shards.take() else { return };
        self.groups = shards.gather(|row| {
            if row < self.tracked {
                self.note_change(row);
            }
        });
        self.put_off_splitting();
    }

    /// Makes the next split wait for twice as many segments as the table has rows. Splitting and gathering go through
    /// all rows, and so cost each segment no more than a constant, however often the rows are needed.
    pub fn put_off_splitting(&mut self) {
        self.segments_before_split = 2 * self.groups.len() as usize;
    }
}
