//! A table from groups to their states, which keeps its rows in the order of their arrival.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use smallvec::SmallVec;

use super::changes::{ChangeSet, RowIndexes};
use crate::Error;
use crate::stream::model::{Key, Point};

/// A table of up to this many rows is searched row by row, and has no index.
const MAX_UNINDEXED: usize = 4;

/// The state of each group. Unlike `indexmap`, this stores no hash with a row, and indexes rows with 32 bits.
pub struct GroupStates<K, S> {
    rows: Vec<(K, S)>,
    index: HashTable<u32>,
    hasher: RandomState,
}

impl<K: Key, S> GroupStates<K, S> {
    pub fn with_capacity(capacity: usize) -> Self {
        Self { rows: Vec::with_capacity(capacity.max(1)), index: HashTable::new(), hasher: RandomState::default() }
    }

    #[inline]
    pub fn rows(&self) -> &[(K, S)] {
        &self.rows
    }

    pub fn len(&self) -> u32 {
        self.rows.len() as u32
    }

    pub fn into_rows(self) -> Vec<(K, S)> {
        self.rows
    }

    pub fn get(&self, group: &K) -> Option<&S> {
        self.find(group).map(|row| &self.rows[row as usize].1)
    }

    #[inline(always)]
    pub fn find(&self, group: &K) -> Option<u32> {
        if self.rows.len() <= MAX_UNINDEXED {
            return self.rows.iter().position(|(other, _)| other == group).map(|row| row as u32);
        }
        self.index.find(self.hasher.hash_one(group), |&row| self.rows[row as usize].0 == *group).copied()
    }

    #[inline(always)]
    pub fn state_mut(&mut self, row: u32) -> &mut S {
        &mut self.rows[row as usize].1
    }

    /// Appends the row of a group that has none.
    #[inline]
    pub fn push(&mut self, group: K, state: S) {
        let row = u32::try_from(self.rows.len()).expect("an extent has fewer than 2^32 groups");
        self.rows.push((group, state));
        if self.rows.len() <= MAX_UNINDEXED {
            return;
        }
        if self.index.len() == self.index.capacity() {
            self.grow_index();
        } else {
            self.add_to_index(row);
        }
    }

    #[inline]
    fn add_to_index(&mut self, row: u32) {
        let hash_of = |&row: &u32| self.hasher.hash_one(&self.rows[row as usize].0);
        self.index.insert_unique(hash_of(&row), row, hash_of);
    }

    /// Replaces the index with a larger one. That reads the rows in order, and never holds two indexes, whereas an index
    /// that grows by itself does the opposite.
    #[cold]
    fn grow_index(&mut self) {
        self.index = HashTable::new();
        self.index = HashTable::with_capacity(self.rows.capacity().max(self.rows.len() + 1));
        for row in 0..self.len() {
            self.add_to_index(row);
        }
    }
}

/// The groups of one extent or pane, with their changes.
pub struct Table<K, S> {
    pub groups: GroupStates<K, S>,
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
    pub fn new(first_due: Point, triggers: usize, capacity: usize) -> Self {
        Self {
            groups: GroupStates::with_capacity(capacity),
            first_due,
            unfired: (0..triggers).map(|_| ChangeSet::default()).collect(),
            unsaved: ChangeSet::default(),
            tracked: 0,
            fired_since_save: 0,
            is_listed: false,
        }
    }

    /// Applies `change` to the group's state, which `start` makes if the group has none. `change` returns whether it
    /// has changed the state, and a new state is kept only if so.
    #[inline(always)]
    pub fn update(
        &mut self,
        group: &K,
        start: impl FnOnce() -> S,
        change: impl FnOnce(&mut S) -> Result<bool, Error>,
    ) -> Result<bool, Error> {
        let Some(row) = self.groups.find(group) else {
            let mut state = start();
            let has_changed = change(&mut state)?;
            if has_changed {
                self.groups.push(group.clone(), state);
            }
            return Ok(has_changed);
        };
        let has_changed = change(self.groups.state_mut(row))?;
        if row < self.tracked && has_changed {
            self.note_change(row);
        }
        Ok(has_changed)
    }

    /// Records that a row's state has changed.
    #[inline]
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
