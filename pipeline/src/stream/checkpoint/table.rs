//! A hash table whose checkpoints cost only what has changed.

use std::hash::BuildHasher;
use std::mem;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::parts::{Restored, Saving, encode};
use crate::Error;
use crate::stream::model::Key;

/// Where an entry is, until it is removed.
pub type Slot = u32;

pub struct Table<K, V> {
    index: HashTable<Slot>,
    hasher: RandomState,
    entries: Vec<Option<Entry<K, V>>>,
    free: Vec<Slot>,
    /// What has changed since it was saved or restored, if it has been.
    journal: Option<Journal<K>>,
}

/// It has a byte to read at each end, since it may span two cache lines.
#[repr(C)]
struct Entry<K, V> {
    saved: Saved,
    key: K,
    value: V,
    end: u8,
}

#[derive(Clone, Copy, PartialEq)]
enum Saved {
    Never,
    Earlier,
    AsItIs,
}

struct Journal<K> {
    changed: Vec<Slot>,
    removed: Vec<K>,
    /// How many entries the store has, outdated ones included.
    stored: usize,
}

const ENTRIES_PER_BLOCK: usize = 4096;

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self {
            index: HashTable::new(),
            hasher: RandomState::default(),
            entries: Vec::new(),
            free: Vec::new(),
            journal: None,
        }
    }
}

impl<K: Key, V> Table<K, V> {
    pub fn len(&self) -> usize {
        self.index.len()
    }

    #[inline(always)]
    pub fn find(&self, key: &K) -> Option<Slot> {
        self.index
            .find(self.hasher.hash_one(key), |&slot| self.get(slot).is_some_and(|(found, _)| found == key))
            .copied()
    }

    /// Guesses the slots of some keys, and has the processor fetch those entries. In short loops it waits for many at once,
    /// where finding one key after another waits twice for each.
    #[inline]
    pub fn guess<'a>(&self, keys: impl Iterator<Item = &'a K>, slots: &mut Vec<Slot>) {
        slots.clear();
        slots.extend(
            keys.map(|key| self.index.find(self.hasher.hash_one(key), |_| true).map_or(Slot::MAX, |&slot| slot)),
        );
        for entry in slots.iter().filter_map(|&slot| self.entries.get(slot as usize)?.as_ref()) {
            std::hint::black_box((entry.saved, entry.end));
        }
    }

    /// The key's value, if the guess is right.
    #[inline(always)]
    pub fn get_guessed(&mut self, slot: Slot, key: &K) -> Option<&mut V> {
        self.get_mut(slot).filter(|(found, _)| *found == key).map(|(_, value)| value)
    }

    #[inline(always)]
    pub fn get(&self, slot: Slot) -> Option<(&K, &V)> {
        self.entries.get(slot as usize)?.as_ref().map(|entry| (&entry.key, &entry.value))
    }

    #[inline(always)]
    pub fn get_mut(&mut self, slot: Slot) -> Option<(&K, &mut V)> {
        let entry = self.entries.get_mut(slot as usize)?.as_mut()?;
        if entry.saved == Saved::AsItIs {
            entry.saved = Saved::Earlier;
            self.journal.iter_mut().for_each(|journal| journal.changed.push(slot));
        }
        Some((&entry.key, &mut entry.value))
    }

    /// The key must not be in it.
    #[inline]
    pub fn insert(&mut self, key: K, value: V) -> Slot {
        let Self { index, hasher, entries, free, journal } = self;
        let slot = free.pop().unwrap_or_else(|| {
            entries.push(None);
            (entries.len() - 1) as Slot
        });
        let hash_of = |&slot: &Slot| entries[slot as usize].as_ref().map_or(0, |entry| hasher.hash_one(&entry.key));
        index.insert_unique(hasher.hash_one(&key), slot, hash_of);
        entries[slot as usize] = Some(Entry { key, value, saved: Saved::Never, end: 0 });
        journal.iter_mut().for_each(|journal| journal.changed.push(slot));
        slot
    }

    #[inline]
    pub fn remove(&mut self, slot: Slot) -> Option<V> {
        let Entry { key, value, saved, .. } = self.entries.get_mut(slot as usize)?.take()?;
        self.index.find_entry(self.hasher.hash_one(&key), |&other| other == slot).ok()?.remove();
        self.free.push(slot);
        if let (Some(journal), Saved::Earlier | Saved::AsItIs) = (&mut self.journal, saved) {
            journal.removed.push(key);
        }
        Some(value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Slot, &K, &V)> {
        (0..)
            .zip(&self.entries)
            .filter_map(|(slot, entry)| entry.as_ref().map(|entry| (slot, &entry.key, &entry.value)))
    }
}

impl<K: Key, V: Serialize + DeserializeOwned> Table<K, V> {
    /// Adds its changes to what is stored, until most of that is outdated; then it replaces it.
    pub fn save(&mut self, name: String, saving: &mut Saving) -> Result<(), Error> {
        let mut journal = self.journal.take();
        if let Some(Journal { changed, .. }) = &mut journal {
            changed.retain(|&slot| {
                let entry = self.entries[slot as usize].as_mut();
                entry.is_some_and(|entry| mem::replace(&mut entry.saved, Saved::AsItIs) != Saved::AsItIs)
            });
        }
        let journal =
            journal.filter(|journal| journal.stored + journal.changed.len() + journal.removed.len() <= 2 * self.len());
        let is_whole = journal.is_none();
        let Journal { changed, removed, stored } = journal.unwrap_or_else(|| {
            self.entries.iter_mut().flatten().for_each(|entry| entry.saved = Saved::AsItIs);
            Journal { changed: self.iter().map(|(slot, ..)| slot).collect(), removed: Vec::new(), stored: 0 }
        });
        let removals = removed.chunks(ENTRIES_PER_BLOCK).map(|keys| Vec::from_iter(keys.iter().map(|key| (key, None))));
        let changes = changed.chunks(ENTRIES_PER_BLOCK).map(|slots| {
            Vec::from_iter(slots.iter().filter_map(|&slot| self.get(slot)).map(|(key, value)| (key, Some((value,)))))
        });
        saving.blocks(&name, is_whole, removals.chain(changes).map(|block| encode(&block)).collect::<Result<_, _>>()?);
        let stored = stored + changed.len() + removed.len();
        self.journal = Some(Journal { changed: Vec::new(), removed: Vec::new(), stored });
        Ok(())
    }

    pub fn restore(&mut self, name: &str, restored: &mut Restored) -> Result<(), Error> {
        let mut stored = 0;
        for block in restored.blocks::<Vec<(K, Option<(V,)>)>>(name) {
            for (key, value) in block? {
                self.find(&key).map(|slot| self.remove(slot));
                value.map(|(value,)| self.insert(key, value));
                stored += 1;
            }
        }
        self.entries.iter_mut().flatten().for_each(|entry| entry.saved = Saved::AsItIs);
        self.journal = Some(Journal { changed: Vec::new(), removed: Vec::new(), stored });
        Ok(())
    }
}
