//! The segments that one side of an interval join holds, indexed by key and time.

use std::collections::hash_map::Entry;
use std::hash::BuildHasher;
use std::ops::RangeInclusive;

use foldhash::HashMap;
use foldhash::quality::RandomState;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::ranks::{Rank, RankedSlots};
use crate::Error;
use crate::stream::checkpoint::{CheckpointReader, CheckpointWriter, Slot, StateTable};
use crate::stream::model::{Key, Point};

/// A segment that may still get partners.
#[derive(Serialize, Deserialize)]
pub(super) struct HeldSegment<K, T> {
    /// The key, without which the segment pairs with nothing.
    pub key: Option<K>,
    pub time: Point,
    pub is_matched: bool,
    pub segment: T,
}

/// The segments of one side. Each is a table entry of its own, so that a checkpoint writes only the changes.
pub(super) struct HeldSegments<K, T> {
    /// The segments by their numbers.
    table: StateTable<u64, HeldSegment<K, T>>,
    /// The slots of the segments that have a key, by the hash of that key.
    index: HashMap<u64, RankedSlots>,
    hasher: RandomState,
}

impl<K: Key, T: Serialize + DeserializeOwned> HeldSegments<K, T> {
    pub fn new() -> Self {
        Self { table: StateTable::default(), index: HashMap::default(), hasher: RandomState::default() }
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn get(&self, slot: Slot) -> Option<&HeldSegment<K, T>> {
        self.table.get(slot).map(|(_, held)| held)
    }

    /// Returns the slot and the rank of each segment.
    pub fn ranks(&self) -> impl Iterator<Item = (Slot, Rank)> {
        self.table.iter().map(|(slot, &number, held)| (slot, (held.time, number)))
    }

    pub fn insert(&mut self, number: u64, held: HeldSegment<K, T>) -> Slot {
        let place = held.key.as_ref().map(|key| (self.hasher.hash_one(key), (held.time, number)));
        let slot = self.table.insert(number, held);
        if let Some((hash, rank)) = place {
            self.index.entry(hash).or_default().insert(rank, slot);
        }
        slot
    }

    pub fn remove(&mut self, slot: Slot) -> Option<HeldSegment<K, T>> {
        let (&number, held) = self.table.get(slot)?;
        if let Some(key) = &held.key
            && let Entry::Occupied(mut slots) = self.index.entry(self.hasher.hash_one(key))
        {
            slots.get_mut().remove((held.time, number));
            if slots.get().is_empty() {
                slots.remove();
            }
        }
        self.table.remove(slot)
    }

    pub fn mark_matched(&mut self, slot: Slot) {
        mark_matched(&mut self.table, slot);
    }

    /// Calls `pair` with each segment that has this key and one of these ranks, in order, and marks those segments as
    /// matched. Returns whether there were any.
    pub fn match_all(&mut self, key: &K, ranks: RangeInclusive<Rank>, mut pair: impl FnMut(&T)) -> bool {
        if ranks.is_empty() {
            return false;
        }
        let Some(slots) = self.index.get(&self.hasher.hash_one(key)) else { return false };
        let mut has_matched = false;
        slots.for_each_in(ranks, |slot| {
            if let Some((_, held)) = self.table.get(slot)
                && held.key.as_ref() == Some(key)
            {
                pair(&held.segment);
                mark_matched(&mut self.table, slot);
                has_matched = true;
            }
        });
        has_matched
    }

    pub fn save(&mut self, part: &str, saving: &mut CheckpointWriter) -> Result<(), Error> {
        self.table.save(part.into(), saving)
    }

    pub fn restore(&mut self, part: &str, restored: &mut CheckpointReader) -> Result<(), Error> {
        self.table.restore(part, restored)?;
        for (slot, &number, held) in self.table.iter() {
            if let Some(key) = &held.key {
                self.index.entry(self.hasher.hash_one(key)).or_default().insert((held.time, number), slot);
            }
        }
        Ok(())
    }
}

/// Marks a segment as matched. Only its first match changes the entry, so that later ones cost a checkpoint nothing.
fn mark_matched<K, T>(table: &mut StateTable<u64, HeldSegment<K, T>>, slot: Slot) {
    if table.get(slot).is_some_and(|(_, held)| !held.is_matched)
        && let Some((_, held)) = table.get_mut(slot)
    {
        held.is_matched = true;
    }
}
