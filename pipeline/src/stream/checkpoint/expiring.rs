//! A table whose entries may have a time to live, by the wall clock.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::parts::{CheckpointReader, CheckpointWriter};
use super::table::{Slot, StateTable};
use crate::Error;
use crate::records::Time;
use crate::stream::model::Key;

/// A [`StateTable`] whose entries expire once they are older than its time to live.
pub(crate) struct Expiring<K, V> {
    /// Each value with the time when it was inserted.
    table: StateTable<K, (Time, V)>,
    /// The time to live. Without one, nothing expires.
    pub ttl: Option<Duration>,
    /// When the table was restored. Time while the workflow was down must not count, so the ttl starts again then.
    resumed_at: Time,
    /// The entries, oldest first. It is empty without a ttl.
    by_age: BTreeSet<(Time, Slot)>,
}

impl<K: Key, V: Serialize + DeserializeOwned> Expiring<K, V> {
    pub fn new() -> Self {
        Self { table: StateTable::default(), ttl: None, resumed_at: Time::default(), by_age: BTreeSet::new() }
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn contains(&self, key: &K) -> bool {
        self.table.find(key).is_some()
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        let (_, (_, value)) = self.table.get(self.table.find(key)?)?;
        Some(value)
    }

    pub fn keys(&self) -> Vec<K> {
        self.table.iter().map(|(_, key, _)| key.clone()).collect()
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.table.iter().map(|(_, _, (_, value))| value)
    }

    /// Applies a change to every value.
    pub fn change_all(&mut self, change: impl Fn(&mut V)) {
        let slots = self.table.iter().map(|(slot, ..)| slot).collect::<Vec<_>>();
        for slot in slots {
            if let Some((_, (_, value))) = self.table.get_mut(slot) {
                change(value);
            }
        }
    }

    /// Adds an entry. The key must not be in the table.
    pub fn insert(&mut self, key: K, value: V, now: Time) {
        let slot = self.table.insert(key, (now, value));
        if self.ttl.is_some() {
            self.by_age.insert((now, slot));
        }
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        self.remove_slot(self.table.find(key)?)
    }

    fn remove_slot(&mut self, slot: Slot) -> Option<V> {
        let (inserted_at, value) = self.table.remove(slot)?;
        self.by_age.remove(&(inserted_at, slot));
        Some(value)
    }

    /// Returns when the oldest entry expires.
    pub fn next_expiry(&self) -> Option<Time> {
        Some(self.by_age.first()?.0.max(self.resumed_at) + self.ttl?)
    }

    /// Removes the oldest entry and returns its value, if it has expired.
    pub fn pop_expired(&mut self, now: Time) -> Option<V> {
        self.remove_slot(self.expired_slot(now)?)
    }

    /// Returns the key of the oldest entry, if that entry has expired.
    pub fn expired_key(&self, now: Time) -> Option<&K> {
        self.table.get(self.expired_slot(now)?).map(|(key, _)| key)
    }

    fn expired_slot(&self, now: Time) -> Option<Slot> {
        if self.next_expiry()? > now {
            return None;
        }
        self.by_age.first().map(|&(_, slot)| slot)
    }

    pub fn save(&mut self, name: &str, saving: &mut CheckpointWriter) -> Result<(), Error> {
        self.table.save(name.into(), saving)
    }

    pub fn restore(&mut self, name: &str, restored: &mut CheckpointReader) -> Result<(), Error> {
        self.table.restore(name, restored)?;
        self.resumed_at = Time::now();
        self.by_age = self
            .table
            .iter()
            .filter(|_| self.ttl.is_some())
            .map(|(slot, _, (inserted_at, _))| (*inserted_at, slot))
            .collect();
        Ok(())
    }
}
