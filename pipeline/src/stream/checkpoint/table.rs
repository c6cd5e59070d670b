//! A hash table whose checkpoints cost only what has changed.

use std::hash::BuildHasher;
use std::mem;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::parts::{CheckpointReader, CheckpointWriter, encode};
use crate::Error;
use crate::stream::model::Key;

/// The index of an entry, which stays valid until the entry is removed.
pub type Slot = u32;

/// How many keys [`StateTable::prefetch`] takes. The entries of this many fit the processor's first-level cache.
pub const PREFETCHED_KEYS: usize = 128;

/// A hash map whose entries have stable [`Slot`]s, and which records its changes for the next checkpoint.
pub struct StateTable<K, V> {
    index: HashTable<Slot>,
    hasher: RandomState,
    entries: Vec<Option<TableEntry<K, V>>>,
    free_slots: Vec<Slot>,
    /// The changes since the table was last saved or restored. It is `None` until then.
    journal: Option<Journal<K>>,
}

/// A key with its value. An entry may span two cache lines, so [`StateTable::prefetch`] reads a byte at each end of it.
#[repr(C)]
struct TableEntry<K, V> {
    saved: SaveState,
    key: K,
    value: V,
    last_byte: u8,
}

/// How an entry compares with what the store has of it.
#[derive(Clone, Copy, PartialEq)]
enum SaveState {
    NeverSaved,
    Changed,
    Unchanged,
}

/// The changes that the next checkpoint has to save.
struct Journal<K> {
    /// The slots that were filled or changed. A slot may be listed twice, or be empty by now.
    changed: Vec<Slot>,
    /// The removed keys that the store still has.
    removed: Vec<K>,
    /// How many entries the store has, outdated ones included.
    stored: usize,
}

impl<K> Journal<K> {
    fn new(stored: usize) -> Self {
        Self { changed: Vec::new(), removed: Vec::new(), stored }
    }
}

/// A key with its new value, or with `None` if it was removed. The inner tuple keeps a value that is itself encoded as
/// nil apart from a removal.
type StoredChange<K, V> = (K, Option<(V,)>);

/// The most changes that are encoded in one block of a checkpoint.
const ENTRIES_PER_BLOCK: usize = 4096;

impl<K, V> Default for StateTable<K, V> {
    fn default() -> Self {
        Self {
            index: HashTable::new(),
            hasher: RandomState::default(),
            entries: Vec::new(),
            free_slots: Vec::new(),
            journal: None,
        }
    }
}

impl<K: Key, V> StateTable<K, V> {
    pub fn len(&self) -> usize {
        self.index.len()
    }

    #[inline(always)]
    pub fn find(&self, key: &K) -> Option<Slot> {
        self.index
            .find(self.hasher.hash_one(key), |&slot| self.get(slot).is_some_and(|(found, _)| found == key))
            .copied()
    }

    /// Has the processor fetch the entries of up to [`PREFETCHED_KEYS`] keys, which it guesses from their hashes alone.
    /// In these short loops the processor waits for many cache misses at once, whereas finding one key after another
    /// waits twice for each.
    #[inline]
    pub fn prefetch<'a>(&self, keys: impl Iterator<Item = &'a K>) {
        let mut slots = [Slot::MAX; PREFETCHED_KEYS];
        for (slot, key) in slots.iter_mut().zip(keys) {
            *slot = self.index.find(self.hasher.hash_one(key), |_| true).map_or(Slot::MAX, |&slot| slot);
        }
        for entry in slots.iter().filter_map(|&slot| self.entries.get(slot as usize)?.as_ref()) {
            std::hint::black_box((entry.saved, entry.last_byte));
        }
    }

    #[inline(always)]
    pub fn get(&self, slot: Slot) -> Option<(&K, &V)> {
        self.entries.get(slot as usize)?.as_ref().map(|entry| (&entry.key, &entry.value))
    }

    /// Returns an entry to change, and records it for the next checkpoint.
    #[inline(always)]
    pub fn get_mut(&mut self, slot: Slot) -> Option<(&K, &mut V)> {
        let entry = self.entries.get_mut(slot as usize)?.as_mut()?;
        if entry.saved == SaveState::Unchanged {
            entry.saved = SaveState::Changed;
            if let Some(journal) = &mut self.journal {
                journal.changed.push(slot);
            }
        }
        Some((&entry.key, &mut entry.value))
    }

    /// Adds an entry, and returns its slot. The key must not be in the table.
    #[inline]
    pub fn insert(&mut self, key: K, value: V) -> Slot {
        let Self { index, hasher, entries, free_slots, journal } = self;
        let slot = free_slots.pop().unwrap_or_else(|| {
            entries.push(None);
            (entries.len() - 1) as Slot
        });
        let hash_of = |&slot: &Slot| entries[slot as usize].as_ref().map_or(0, |entry| hasher.hash_one(&entry.key));
        index.insert_unique(hasher.hash_one(&key), slot, hash_of);
        entries[slot as usize] = Some(TableEntry { key, value, saved: SaveState::NeverSaved, last_byte: 0 });
        if let Some(journal) = journal {
            journal.changed.push(slot);
        }
        slot
    }

    #[inline]
    pub fn remove(&mut self, slot: Slot) -> Option<V> {
        let TableEntry { key, value, saved, .. } = self.entries.get_mut(slot as usize)?.take()?;
        self.index.find_entry(self.hasher.hash_one(&key), |&other| other == slot).ok()?.remove();
        self.free_slots.push(slot);
        if let (Some(journal), SaveState::Changed | SaveState::Unchanged) = (&mut self.journal, saved) {
            journal.removed.push(key);
        }
        Some(value)
    }

    pub fn into_entries(self) -> impl Iterator<Item = (K, V)> {
        self.entries.into_iter().flatten().map(|entry| (entry.key, entry.value))
    }

    pub fn iter(&self) -> impl Iterator<Item = (Slot, &K, &V)> {
        (0..)
            .zip(&self.entries)
            .filter_map(|(slot, entry)| entry.as_ref().map(|entry| (slot, &entry.key, &entry.value)))
    }
}

impl<K: Key, V: Serialize + DeserializeOwned> StateTable<K, V> {
    /// Appends the table's changes to its saved part. Once most of that part would be outdated, replaces it instead.
    pub fn save(&mut self, name: String, saving: &mut CheckpointWriter) -> Result<(), Error> {
        let journal = self.take_journal();
        let is_whole = journal.is_none();
        let Journal { changed, removed, stored } = journal.unwrap_or_else(|| {
            self.mark_all_saved();
            Journal { changed: self.iter().map(|(slot, ..)| slot).collect(), ..Journal::new(0) }
        });

        // Removals come first, since a key may have been removed and inserted again.
        let mut blocks = Vec::new();
        for keys in removed.chunks(ENTRIES_PER_BLOCK) {
            let removals: Vec<StoredChange<&K, &V>> = keys.iter().map(|key| (key, None)).collect();
            blocks.push(encode(&removals)?);
        }
        for slots in changed.chunks(ENTRIES_PER_BLOCK) {
            let entries = slots.iter().filter_map(|&slot| self.get(slot));
            let changes: Vec<StoredChange<&K, &V>> = entries.map(|(key, value)| (key, Some((value,)))).collect();
            blocks.push(encode(&changes)?);
        }
        saving.blocks(&name, is_whole, blocks);
        self.journal = Some(Journal::new(stored + changed.len() + removed.len()));
        Ok(())
    }

    /// Takes the changes since the last save, with each slot once, and marks those entries as saved. Returns `None` if
    /// the table should be saved whole instead.
    fn take_journal(&mut self) -> Option<Journal<K>> {
        let mut journal = self.journal.take()?;
        journal.changed.retain(|&slot| match &mut self.entries[slot as usize] {
            Some(entry) => mem::replace(&mut entry.saved, SaveState::Unchanged) != SaveState::Unchanged,
            None => false,
        });
        let stored_afterwards = journal.stored + journal.changed.len() + journal.removed.len();
        (stored_afterwards <= 2 * self.len()).then_some(journal)
    }

    fn mark_all_saved(&mut self) {
        for entry in self.entries.iter_mut().flatten() {
            entry.saved = SaveState::Unchanged;
        }
    }

    /// Fills the table by replaying the changes that were saved under this name.
    pub fn restore(&mut self, name: &str, restored: &mut CheckpointReader) -> Result<(), Error> {
        let mut stored = 0;
        for block in restored.blocks::<Vec<StoredChange<K, V>>>(name) {
            for (key, value) in block? {
                if let Some(slot) = self.find(&key) {
                    self.remove(slot);
                }
                if let Some((value,)) = value {
                    self.insert(key, value);
                }
                stored += 1;
            }
        }
        self.mark_all_saved();
        self.journal = Some(Journal::new(stored));
        Ok(())
    }
}
