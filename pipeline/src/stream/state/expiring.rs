//! A table whose entries may have a time to live, by the wall clock.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Restored, Saving, Slot, Table};
use crate::Error;
use crate::records::Time;
use crate::stream::Key;

pub(super) struct Expiring<K, V> {
    /// Each with the time when it came.
    table: Table<K, (Time, V)>,
    pub ttl: Option<Duration>,
    /// Time while the workflow was down must not count, so the ttl starts again here.
    resumed_at: Time,
    /// Empty without a ttl.
    by_age: BTreeSet<(Time, Slot)>,
}

impl<K: Key, V: Serialize + DeserializeOwned> Expiring<K, V> {
    pub fn new() -> Self {
        Self { table: Table::default(), ttl: None, resumed_at: Time::default(), by_age: BTreeSet::new() }
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn contains(&self, key: &K) -> bool {
        self.table.find(key).is_some()
    }

    /// The key must not be in it.
    pub fn insert(&mut self, key: K, value: V, now: Time) {
        let slot = self.table.insert(key, (now, value));
        self.by_age.extend(self.ttl.map(|_| (now, slot)));
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        self.remove_slot(self.table.find(key)?)
    }

    fn remove_slot(&mut self, slot: Slot) -> Option<V> {
        let (came, value) = self.table.remove(slot)?;
        self.by_age.remove(&(came, slot));
        Some(value)
    }

    pub fn next_expiry(&self) -> Option<Time> {
        Some(self.by_age.first()?.0.max(self.resumed_at) + self.ttl?)
    }

    pub fn pop_expired(&mut self, now: Time) -> Option<V> {
        self.next_expiry().filter(|&expiry| expiry <= now)?;
        self.remove_slot(self.by_age.first()?.1)
    }

    pub fn remove_all(&mut self) -> Vec<V> {
        let slots = Vec::from_iter(self.table.iter().map(|(slot, ..)| slot));
        slots.into_iter().filter_map(|slot| self.remove_slot(slot)).collect()
    }

    pub fn save(&mut self, name: &str, saving: &mut Saving) -> Result<(), Error> {
        self.table.save(name.into(), saving)
    }

    pub fn restore(&mut self, name: &str, restored: &mut Restored) -> Result<(), Error> {
        self.table.restore(name, restored)?;
        self.resumed_at = Time::now();
        self.by_age =
            self.table.iter().filter(|_| self.ttl.is_some()).map(|(slot, _, (came, _))| (*came, slot)).collect();
        Ok(())
    }
}
