//! The streaming join, which comes before a task's function.

use std::mem;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::expiring::Expiring;
use super::{Restored, Saving};
use crate::Error;
use crate::records::Time;
use crate::stream::item::Item;
use crate::stream::{Counts, Key, Segment};

/// Each with the reason.
type Unjoinable<T> = Vec<(Item<T>, String)>;

pub trait Join<T>: Send {
    fn set_ttl(&mut self, ttl: Option<Duration>);
    /// Gives the pairs that the batch completes, and what it rejects.
    fn pair(&mut self, batch: Vec<Item<T>>) -> (Vec<Item<T>>, Unjoinable<T>);
    fn next_expiry(&self) -> Option<Time>;
    /// Gives up on the segments that have waited too long, or on all.
    fn unmatched(&mut self, is_end: bool) -> Vec<T>;
    fn count(&mut self, counts: &mut Counts);
    fn save(&mut self, saving: &mut Saving) -> Result<(), Error>;
    fn restore(&mut self, restored: &mut Restored) -> Result<(), Error>;
}

pub struct Pairs<T, K, F, M> {
    key_of: F,
    merge: M,
    /// Each with its position, by which the unmatched are put in order.
    held: Expiring<K, (u64, T)>,
    pairs: u64,
}

impl<T: Segment + DeserializeOwned, K: Key, F, M> Pairs<T, K, F, M> {
    pub fn new(key_of: F, merge: M) -> Self {
        Self { key_of, merge, held: Expiring::new(), pairs: 0 }
    }
}

impl<T, K, F, M> Join<T> for Pairs<T, K, F, M>
where
    T: Segment + DeserializeOwned,
    K: Key,
    F: Fn(&T) -> Result<K, String> + Send,
    M: Fn(T, T) -> T + Send,
{
    fn pair(&mut self, batch: Vec<Item<T>>) -> (Vec<Item<T>>, Unjoinable<T>) {
        let (now, mut pairs, mut rejected) = (Time::now(), Vec::new(), Vec::new());
        for item in batch {
            match (self.key_of)(&item.value).map(|key| (self.held.remove(&key), key)) {
                Ok((Some((_, first)), _)) => pairs.push(Item { value: (self.merge)(first, item.value), ..item }),
                Ok((None, key)) => self.held.insert(key, (item.origin.position(), item.value), now),
                Err(reason) => rejected.push((item, reason)),
            }
        }
        self.pairs += pairs.len() as u64;
        (pairs, rejected)
    }

    fn next_expiry(&self) -> Option<Time> {
        self.held.next_expiry()
    }

    fn unmatched(&mut self, is_end: bool) -> Vec<T> {
        let now = Time::now();
        let mut unmatched =
            if is_end { self.held.remove_all() } else { std::iter::from_fn(|| self.held.pop_expired(now)).collect() };
        unmatched.sort_by_key(|&(position, _)| position);
        unmatched.into_iter().map(|(_, segment)| segment).collect()
    }

    fn set_ttl(&mut self, ttl: Option<Duration>) {
        self.held.ttl = ttl;
    }

    fn count(&mut self, counts: &mut Counts) {
        counts.joined += mem::take(&mut self.pairs);
        counts.unmatched = self.held.len() as u64;
    }

    fn save(&mut self, saving: &mut Saving) -> Result<(), Error> {
        self.held.save("join", saving)
    }

    fn restore(&mut self, restored: &mut Restored) -> Result<(), Error> {
        self.held.restore("join", restored)
    }
}
