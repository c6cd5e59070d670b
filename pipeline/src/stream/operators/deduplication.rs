//! The ids that a task's windows have seen.

use std::mem;
use std::time::Duration;

use crate::Error;
use crate::records::Time;
use crate::stream::checkpoint::{Expiring, Restored, Saving};
use crate::stream::model::Key;
use crate::stream::observe::Counts;

pub trait Ids<T>: Send {
    fn set_ttl(&mut self, ttl: Option<Duration>);
    /// Notes its id. An error rejects it.
    fn is_first(&mut self, segment: &T) -> Result<bool, String>;
    /// Comes before each batch.
    fn forget_expired(&mut self);
    fn count(&mut self, counts: &mut Counts);
    fn save(&mut self, saving: &mut Saving) -> Result<(), Error>;
    fn restore(&mut self, restored: &mut Restored) -> Result<(), Error>;
}

pub struct SeenIds<F, K> {
    id_of: F,
    seen: Expiring<K, ()>,
    now: Time,
    repeats: u64,
}

impl<F, K: Key> SeenIds<F, K> {
    pub fn new(id_of: F) -> Self {
        Self { id_of, seen: Expiring::new(), now: Time::default(), repeats: 0 }
    }
}

impl<T, K: Key, F: Fn(&T) -> Result<K, String> + Send> Ids<T> for SeenIds<F, K> {
    fn is_first(&mut self, segment: &T) -> Result<bool, String> {
        let id = (self.id_of)(segment)?;
        let is_first = !self.seen.contains(&id);
        if is_first {
            self.seen.insert(id, (), self.now);
        }
        self.repeats += u64::from(!is_first);
        Ok(is_first)
    }

    fn forget_expired(&mut self) {
        self.now = Time::now();
        while self.seen.pop_expired(self.now).is_some() {}
    }

    fn set_ttl(&mut self, ttl: Option<Duration>) {
        self.seen.ttl = ttl;
    }

    fn count(&mut self, counts: &mut Counts) {
        counts.duplicates += mem::take(&mut self.repeats);
        counts.ids = self.seen.len() as u64;
    }

    fn save(&mut self, saving: &mut Saving) -> Result<(), Error> {
        self.seen.save("ids", saving)
    }

    fn restore(&mut self, restored: &mut Restored) -> Result<(), Error> {
        self.seen.restore("ids", restored)
    }
}
