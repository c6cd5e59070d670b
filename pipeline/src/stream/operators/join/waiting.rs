//! The segments that a join holds: a queue for each key.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::records::Time;
use crate::stream::checkpoint::{CheckpointReader, CheckpointWriter, Expiring, Slot, StateTable};
use crate::stream::model::Key;
use crate::stream::operators::edge::JoinSide;
use crate::stream::operators::part_names::{JOIN_PART, JOIN_QUEUE_PART};

/// The oldest segment of a key. The fields are `(position, segment, side)`. They have no names, because checkpoints
/// hold them as a tuple.
///
/// The segment has no side if it came while the join had one predecessor, or was saved by version 1.
#[derive(Serialize, Deserialize)]
struct QueueHead<T>(u64, T, #[serde(default)] Option<JoinSide>);

/// A segment that waits behind the head of its key, and is of the same side.
#[derive(Serialize, Deserialize)]
struct QueuedSegment<K, T> {
    key: K,
    #[serde(rename = "came")]
    arrived_at: Time,
    position: u64,
    segment: T,
}

/// The segments that wait for a partner.
///
/// Each segment is a table entry of its own, so that a checkpoint writes only the changes to a long queue.
pub(crate) struct WaitingSegments<K, T> {
    heads: Expiring<K, QueueHead<T>>,
    /// The keys of this table number the segments in their order of arrival.
    queued: StateTable<u64, QueuedSegment<K, T>>,
    next_number: u64,
    /// The slots in `queued` for each key that has any, oldest first.
    queues: HashMap<K, VecDeque<Slot>>,
}

impl<K: Key, T: Serialize + DeserializeOwned> WaitingSegments<K, T> {
    pub fn new() -> Self {
        Self { heads: Expiring::new(), queued: StateTable::default(), next_number: 0, queues: HashMap::default() }
    }

    pub fn len(&self) -> usize {
        self.heads.len() + self.queued.len()
    }

    pub fn set_ttl(&mut self, ttl: Option<Duration>) {
        self.heads.ttl = ttl;
    }

    /// Takes the oldest segment with this key, unless that is of the same side.
    pub fn take_partner(&mut self, key: &K, side: Option<JoinSide>) -> Option<T> {
        let QueueHead(_, _, waiting_side) = self.heads.get(key)?;
        if side.is_some() && side == *waiting_side {
            return None;
        }
        self.pop(key).map(|(_, segment)| segment)
    }

    /// Adds a segment for which [`Self::take_partner`] has found no partner.
    pub fn push(&mut self, key: K, side: Option<JoinSide>, position: u64, segment: T, now: Time) {
        if self.heads.contains(&key) {
            let queued = QueuedSegment { key: key.clone(), arrived_at: now, position, segment };
            let slot = self.queued.insert(self.next_number, queued);
            self.next_number += 1;
            self.queues.entry(key).or_default().push_back(slot);
        } else {
            self.heads.insert(key, QueueHead(position, segment, side), now);
        }
    }

    /// Takes the oldest segment with this key, with its position. The next one becomes the head.
    fn pop(&mut self, key: &K) -> Option<(u64, T)> {
        let QueueHead(position, segment, side) = self.heads.remove(key)?;
        if let Some(queue) = self.queues.get_mut(key) {
            if let Some(next) = queue.pop_front().and_then(|slot| self.queued.remove(slot)) {
                self.heads.insert(next.key, QueueHead(next.position, next.segment, side), next.arrived_at);
            }
            if queue.is_empty() {
                self.queues.remove(key);
            }
        }
        Some((position, segment))
    }

    pub fn next_expiry(&self) -> Option<Time> {
        self.heads.next_expiry()
    }

    /// Takes the segments whose time to live has ended, each with its position.
    pub fn take_expired(&mut self, now: Time) -> Vec<(u64, T)> {
        let mut expired = Vec::new();
        while let Some(key) = self.heads.expired_key(now).cloned() {
            expired.extend(self.pop(&key));
        }
        expired
    }

    /// Takes all segments, each with its position.
    pub fn take_all(&mut self) -> Vec<(u64, T)> {
        let mut all = Vec::with_capacity(self.len());
        for key in self.heads.keys() {
            while let Some(oldest) = self.pop(&key) {
                all.push(oldest);
            }
        }
        all
    }

    /// Whether any of the segments has a side.
    pub fn has_sides(&self) -> bool {
        self.heads.values().any(|QueueHead(_, _, side)| side.is_some())
    }

    pub fn swap_sides(&mut self) {
        self.heads.change_all(|QueueHead(_, _, side)| *side = side.map(JoinSide::other));
    }

    /// Moves each segment whose key `change` alters to the queue of its new key. Only version 1 saved such keys, so
    /// these segments have no side.
    pub fn change_keys(&mut self, change: fn(&K) -> K, now: Time) {
        for old_key in self.heads.keys() {
            let new_key = change(&old_key);
            if new_key == old_key {
                continue;
            }
            while let Some((position, segment)) = self.pop(&old_key) {
                self.push(new_key.clone(), None, position, segment, now);
            }
        }
    }

    pub fn save(&mut self, saving: &mut CheckpointWriter) -> Result<(), Error> {
        self.heads.save(JOIN_PART, saving)?;
        self.queued.save(JOIN_QUEUE_PART.into(), saving)
    }

    pub fn restore(&mut self, restored: &mut CheckpointReader) -> Result<(), Error> {
        self.heads.restore(JOIN_PART, restored)?;
        if self.heads.len() == 0 {
            // Queues are saved without heads only if the join's state has been discarded. The next save replaces them.
            return Ok(());
        }
        self.queued.restore(JOIN_QUEUE_PART, restored)?;
        let mut arrivals =
            self.queued.iter().map(|(slot, &number, queued)| (number, slot, queued.key.clone())).collect::<Vec<_>>();
        arrivals.sort_unstable_by_key(|(number, ..)| *number);
        for (number, slot, key) in arrivals {
            self.next_number = number + 1;
            self.queues.entry(key).or_default().push_back(slot);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn segments_whose_keys_become_equal_all_keep_waiting() {
        let mut waiting = WaitingSegments::<String, u32>::new();
        waiting.push("7".into(), None, 0, 1, Time::now());
        waiting.push("007".into(), None, 1, 2, Time::now());
        waiting.change_keys(|key| key.trim_start_matches('0').into(), Time::now());

        let key = "7".to_owned();
        let partners = [(); 3].map(|()| waiting.take_partner(&key, Some(JoinSide::Second)));
        assert_eq!(partners, [Some(1), Some(2), None]);
    }
}
