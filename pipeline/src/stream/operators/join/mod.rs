//! The streaming join, which comes before a task's function.

mod waiting;

use std::mem;
use std::time::Duration;

use serde::de::DeserializeOwned;

use self::waiting::Waiting;
use super::edge::{Side, Sides};
use crate::Error;
use crate::records::Time;
use crate::stream::checkpoint::{Restored, Saving};
use crate::stream::model::{Item, Key, Segment};
use crate::stream::observe::Counts;

/// The segments that a join rejects, each with the reason.
type Unjoinable<T> = Vec<(Item<T>, String)>;

const SIDES: &str = "join sides";

pub trait Join<T>: Send {
    fn set_ttl(&mut self, ttl: Option<Duration>);
    /// Names the two predecessors. It is called before [`Self::restore`], and not at all if there is only one.
    fn set_sides(&mut self, sides: Sides);
    /// Gives the pairs that the batch completes, and what it rejects. `sides` has the side of each segment, or is empty
    /// if the join has one predecessor.
    fn pair(&mut self, batch: Vec<Item<T>>, sides: &[Side]) -> (Vec<Item<T>>, Unjoinable<T>);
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
    waiting: Waiting<K, T>,
    /// The predecessors that the sides of the waiting segments refer to.
    sides: Option<Sides>,
    pairs: u64,
    /// Turns a key that version 1 saved into the key that its segment has now.
    upgrade_key: Option<fn(&K) -> K>,
}

impl<T: Segment + DeserializeOwned, K: Key, F, M> Pairs<T, K, F, M> {
    pub fn new(key_of: F, merge: M) -> Self {
        Self { key_of, merge, waiting: Waiting::new(), sides: None, pairs: 0, upgrade_key: None }
    }

    /// Passes each restored key through `upgrade`. Segments whose keys become equal all keep waiting.
    pub fn upgrading_keys(self, upgrade: fn(&K) -> K) -> Self {
        Self { upgrade_key: Some(upgrade), ..self }
    }

    /// Keeps each waiting segment with its predecessor, which may have moved to the other side since it was saved. One
    /// predecessor with an unchanged name is enough to tell both sides.
    fn match_sides(&mut self, saved: Sides) -> Result<(), Error> {
        let Some([first, second]) = &self.sides else {
            self.sides = Some(saved);
            return Ok(());
        };
        let [saved_first, saved_second] = &saved;
        if first == saved_first || second == saved_second || !self.waiting.has_sides() {
            return Ok(());
        }
        if first == saved_second || second == saved_first {
            self.waiting.swap_sides();
            return Ok(());
        }
        Err(format!(
            "its join holds segments from `{saved_first}` or `{saved_second}`, and now follows `{first}` and `{second}`, \
             so their sides are unknown; change one predecessor, run the workflow, and then change the other"
        )
        .into())
    }
}

impl<T, K, F, M> Join<T> for Pairs<T, K, F, M>
where
    T: Segment + DeserializeOwned,
    K: Key,
    F: Fn(&T) -> Result<K, String> + Send,
    M: Fn(T, T) -> T + Send,
{
    fn pair(&mut self, batch: Vec<Item<T>>, sides: &[Side]) -> (Vec<Item<T>>, Unjoinable<T>) {
        let (now, mut pairs, mut rejected) = (Time::now(), Vec::new(), Vec::new());
        for (index, item) in batch.into_iter().enumerate() {
            let key = match (self.key_of)(&item.value) {
                Ok(key) => key,
                Err(reason) => {
                    rejected.push((item, reason));
                    continue;
                }
            };
            let side = sides.get(index).copied();
            let Some(partner) = self.waiting.take_partner(&key, side) else {
                self.waiting.push(key, side, item.origin.position(), item.value, now);
                continue;
            };
            pairs.push(Item { origin: item.origin, value: (self.merge)(partner, item.value) });
        }
        self.pairs += pairs.len() as u64;
        (pairs, rejected)
    }

    fn next_expiry(&self) -> Option<Time> {
        self.waiting.next_expiry()
    }

    fn unmatched(&mut self, is_end: bool) -> Vec<T> {
        let mut unmatched = if is_end { self.waiting.take_all() } else { self.waiting.take_expired(Time::now()) };
        unmatched.sort_by_key(|&(position, _)| position);
        unmatched.into_iter().map(|(_, segment)| segment).collect()
    }

    fn set_ttl(&mut self, ttl: Option<Duration>) {
        self.waiting.set_ttl(ttl);
    }

    fn set_sides(&mut self, sides: Sides) {
        self.sides = Some(sides);
    }

    fn count(&mut self, counts: &mut Counts) {
        counts.joined += mem::take(&mut self.pairs);
        counts.unmatched = self.waiting.len() as u64;
    }

    fn save(&mut self, saving: &mut Saving) -> Result<(), Error> {
        if let Some(sides) = &self.sides {
            saving.value(SIDES, sides)?;
        }
        self.waiting.save(saving)
    }

    fn restore(&mut self, restored: &mut Restored) -> Result<(), Error> {
        self.waiting.restore(restored)?;
        if let Some(upgrade) = self.upgrade_key {
            self.waiting.change_keys(upgrade, Time::now());
        }
        match restored.value(SIDES)? {
            Some(saved) => self.match_sides(saved),
            None => Ok(()),
        }
    }
}
