//! The pair join, which merges each segment with one partner.
//!
//! [`PairJoin`] looks for each segment's partner among the [`WaitingSegments`]. If there is one, the two are merged.
//! Otherwise the segment waits, until its partner comes or its time to live ends. With two predecessors, a partner has
//! to come from the other one.

use std::mem;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::waiting::WaitingSegments;
use crate::Error;
use crate::records::Time;
use crate::stream::checkpoint::{CheckpointReader, CheckpointWriter};
use crate::stream::model::{Item, Key, Segment};
use crate::stream::observe::Counts;
use crate::stream::operators::edge::{JoinSide, JoinSides};
use crate::stream::operators::part_names::JOIN_SIDES_PART;

/// The segments that a join rejects, each with the reason.
type Unjoinable<T> = Vec<(Item<T>, String)>;

/// A [`PairJoin`], with the types of its key and its functions erased.
pub trait Join<T>: Send {
    /// Sets how long a segment waits for its partner. `None` means for ever.
    fn set_ttl(&mut self, ttl: Option<Duration>);
    /// Names the two predecessors. It is called before [`Self::restore`], and not at all if there is only one.
    fn set_sides(&mut self, sides: JoinSides);
    /// Returns the pairs that the batch completes, and the segments without a key. `sides` has the side of each
    /// segment, or is empty if the join has one predecessor.
    fn pair(&mut self, batch: Vec<Item<T>>, sides: &[JoinSide]) -> (Vec<Item<T>>, Unjoinable<T>);
    /// Returns when the next waiting segment's time to live ends.
    fn next_expiry(&self) -> Option<Time>;
    /// Removes the segments that have waited too long, or all of them if `is_end`, and returns them in input order.
    fn unmatched(&mut self, is_end: bool) -> Vec<T>;
    /// Adds the pairs since the last call to `counts`, and sets the number of waiting segments.
    fn count(&mut self, counts: &mut Counts);
    fn save(&mut self, saving: &mut CheckpointWriter) -> Result<(), Error>;
    fn restore(&mut self, restored: &mut CheckpointReader) -> Result<(), Error>;
}

/// Merges each two segments that have the same key.
pub struct PairJoin<T, K, F, M> {
    key_of: F,
    /// Merges a pair, given the earlier segment first.
    merge: M,
    waiting: WaitingSegments<K, T>,
    /// The predecessors that the sides of the waiting segments refer to.
    sides: Option<JoinSides>,
    /// How many pairs have been merged since they were last counted.
    pairs: u64,
    /// Turns a key that version 1 saved into the key that its segment has now.
    upgrade_key: Option<fn(&K) -> K>,
}

impl<T: Segment + DeserializeOwned, K: Key, F, M> PairJoin<T, K, F, M> {
    pub fn new(key_of: F, merge: M) -> Self {
        Self { key_of, merge, waiting: WaitingSegments::new(), sides: None, pairs: 0, upgrade_key: None }
    }

    /// Passes each restored key through `upgrade`. Segments whose keys become equal all keep waiting.
    pub fn upgrading_keys(self, upgrade: fn(&K) -> K) -> Self {
        Self { upgrade_key: Some(upgrade), ..self }
    }

    /// Keeps each waiting segment with its predecessor, which may have moved to the other side since it was saved. One
    /// predecessor with an unchanged name is enough to tell both sides.
    fn match_sides(&mut self, saved: JoinSides) -> Result<(), Error> {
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
            "its join holds segments from `{saved_first}` or `{saved_second}`, and now follows `{first}` and \
             `{second}`, so their sides are unknown; change one predecessor, run the workflow, and then change the \
             other"
        )
        .into())
    }
}

impl<T, K, F, M> Join<T> for PairJoin<T, K, F, M>
where
    T: Segment + DeserializeOwned,
    K: Key,
    F: Fn(&T) -> Result<K, String> + Send,
    M: Fn(T, T) -> T + Send,
{
    fn pair(&mut self, batch: Vec<Item<T>>, sides: &[JoinSide]) -> (Vec<Item<T>>, Unjoinable<T>) {
        let now = Time::now();
        let mut pairs = Vec::new();
        let mut rejected = Vec::new();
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

    fn set_sides(&mut self, sides: JoinSides) {
        self.sides = Some(sides);
    }

    fn count(&mut self, counts: &mut Counts) {
        counts.joined += mem::take(&mut self.pairs);
        counts.unmatched = self.waiting.len() as u64;
    }

    fn save(&mut self, saving: &mut CheckpointWriter) -> Result<(), Error> {
        if let Some(sides) = &self.sides {
            saving.value(JOIN_SIDES_PART, sides)?;
        }
        self.waiting.save(saving)
    }

    fn restore(&mut self, restored: &mut CheckpointReader) -> Result<(), Error> {
        self.waiting.restore(restored)?;
        if let Some(upgrade) = self.upgrade_key {
            self.waiting.change_keys(upgrade, Time::now());
        }
        match restored.value(JOIN_SIDES_PART)? {
            Some(saved) => self.match_sides(saved),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::JoinSide::{First, Second};
    use super::*;
    use crate::stream::model::SegmentOrigin;

    /// Returns a join of strings by their first character.
    fn join() -> impl Join<String> {
        let key = |text: &String| text.chars().next().ok_or_else(|| "it is empty".to_owned());
        PairJoin::new(key, |earlier: String, later: String| earlier + &later)
    }

    fn batch(texts: &[&str]) -> Vec<Item<String>> {
        (0..)
            .zip(texts)
            .map(|(position, &text)| Item { origin: SegmentOrigin::new(position, 0), value: text.into() })
            .collect()
    }

    fn values(items: Vec<Item<String>>) -> Vec<String> {
        items.into_iter().map(|item| item.value).collect()
    }

    #[test]
    fn a_segment_pairs_with_the_oldest_of_the_other_side() {
        let mut join = join();
        let (pairs, _) = join.pair(batch(&["a1", "b1", "a2", "a3"]), &[First, Second, First, Second]);
        assert_eq!(values(pairs), ["a1a3"]);
        assert!(join.unmatched(false).is_empty());
        assert_eq!(join.unmatched(true), ["b1", "a2"]);
    }

    #[test]
    fn with_one_predecessor_any_two_segments_of_a_key_pair() {
        let (pairs, rejected) = join().pair(batch(&["a1", "", "a2"]), &[]);
        assert_eq!(values(pairs), ["a1a2"]);
        assert_eq!(rejected[0].1, "it is empty");
    }

    #[test]
    fn restored_segments_follow_their_predecessor_to_its_new_side() {
        let mut earlier = join();
        earlier.set_sides(["orders".into(), "payments".into()]);
        earlier.pair(batch(&["a1", "a2"]), &[First, First]);
        let mut saving = CheckpointWriter::default();
        earlier.save(&mut saving).unwrap();
        let mut restored = CheckpointReader::default();
        for part in saving.parts {
            for block in part.blocks {
                restored.add(part.name.clone(), block);
            }
        }

        let mut later = join();
        later.set_sides(["payments".into(), "orders".into()]);
        later.restore(&mut restored).unwrap();
        let (pairs, _) = later.pair(batch(&["a3", "a4"]), &[First, First]);
        assert_eq!(values(pairs), ["a1a3", "a2a4"]);
    }
}
