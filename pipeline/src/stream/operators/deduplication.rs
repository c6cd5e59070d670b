//! Remembers the ids of a task's outputs, so that its windows skip repeats.

use std::mem;
use std::time::Duration;

use crate::Error;
use crate::records::Time;
use crate::stream::checkpoint::{CheckpointReader, CheckpointWriter, Expiring};
use crate::stream::model::Key;
use crate::stream::observe::Counts;
use crate::stream::operators::part_names::IDS_PART;

/// A task's [`SeenIds`], with the type of the ids erased.
pub trait Deduplicator<T>: Send {
    /// Sets how long an id is remembered. `None` means for ever.
    fn set_ttl(&mut self, ttl: Option<Duration>);
    /// Records the segment's id, and returns whether the id is new. An error is the reason to reject the segment.
    fn is_first(&mut self, segment: &T) -> Result<bool, String>;
    /// Reads the clock, and forgets the ids whose time to live has ended. It is called before each batch.
    fn forget_expired(&mut self);
    /// Adds the repeats since the last call to `counts`, and sets the number of ids held.
    fn count(&mut self, counts: &mut Counts);
    fn save(&mut self, saving: &mut CheckpointWriter) -> Result<(), Error>;
    fn restore(&mut self, restored: &mut CheckpointReader) -> Result<(), Error>;
}

/// The ids that a task has seen, and the function that reads a segment's id.
pub struct SeenIds<F, K> {
    id_of: F,
    seen: Expiring<K, ()>,
    /// The time at which the current batch began.
    now: Time,
    repeats: u64,
}

impl<F, K: Key> SeenIds<F, K> {
    pub fn new(id_of: F) -> Self {
        Self { id_of, seen: Expiring::new(), now: Time::default(), repeats: 0 }
    }
}

impl<T, K: Key, F: Fn(&T) -> Result<K, String> + Send> Deduplicator<T> for SeenIds<F, K> {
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

    fn save(&mut self, saving: &mut CheckpointWriter) -> Result<(), Error> {
        self.seen.save(IDS_PART, saving)
    }

    fn restore(&mut self, restored: &mut CheckpointReader) -> Result<(), Error> {
        self.seen.restore(IDS_PART, restored)
    }
}
