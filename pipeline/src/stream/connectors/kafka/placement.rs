//! Checks an input's `partitioned-by`, which says that records with the same key are in one partition.
//!
//! A key that this process has seen in two partitions disproves that, so its record is rejected. Other processes' keys
//! cannot be seen. But while one of the usual partitioners explains where every key is, no key is in two partitions. When
//! none does, the producers may have a sound partitioner of their own, so that is only a warning.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, Once, Weak};

use super::partitioner::Partitioner;
use super::topic::Topic;
use crate::core::{join_with_commas, lock};
use crate::records::Value;
use crate::stream::connectors::assignment::Assignment;

/// How many keys an input remembers at most, at 8 bytes each.
const SLOTS: usize = 1 << 18;
/// The bits of a slot that hold a partition. The others are from the key's hash, whose low bits chose the slot.
const PARTITION_BITS: u64 = 0xffff;

/// The keys seen by each input that is open in this process. The runs of an input's partitions are built separately,
/// and find their shared table here.
static INPUTS: Mutex<BTreeMap<InputId, Weak<SeenKeys>>> = Mutex::new(BTreeMap::new());

/// What the runs of one input have in common, and no other input has.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct InputId {
    workflow: String,
    task: String,
    brokers: Option<String>,
    topic: String,
    partitions: u32,
    fields: Vec<String>,
}

/// What one process has seen of where an input's keys are.
struct SeenKeys {
    /// A hash table from a key's hash to its partition. A new key evicts any other key that had its slot.
    slots: Box<[AtomicU64]>,
    /// For each of [`Partitioner::ALL`], whether it explains all keys so far.
    fits: [AtomicBool; Partitioner::ALL.len()],
    /// Ensures that the warning that no partitioner fits is given only once.
    fits_none: Once,
    /// Ensures that the warning of a missing key field is given only once.
    lacks_key: Once,
}

/// Checks the records of one partition against the keys that this process has seen.
pub(super) struct PlacementCheck {
    input: InputId,
    seen_keys: Arc<SeenKeys>,
    assignment: Assignment,
}

impl SeenKeys {
    fn new() -> Self {
        Self {
            slots: (0..SLOTS).map(|_| AtomicU64::new(0)).collect(),
            fits: Partitioner::ALL.map(|_| AtomicBool::new(true)),
            fits_none: Once::new(),
            lacks_key: Once::new(),
        }
    }

    /// Returns the partition in which the key was first seen, which is this one if the key is new or forgotten.
    fn first_partition(&self, key: impl Hash, partition: u32) -> u32 {
        let mut hasher = DefaultHasher::new();
        key.hash(&mut hasher);
        let hash = hasher.finish();
        let (slot, tag) = (&self.slots[hash as usize % SLOTS], hash & !PARTITION_BITS);
        let mut held = slot.load(Relaxed);
        while held & !PARTITION_BITS != tag {
            match slot.compare_exchange(held, tag | u64::from(partition), Relaxed, Relaxed) {
                Ok(_) => return partition,
                Err(newer) => held = newer,
            }
        }
        (held & PARTITION_BITS) as u32
    }

    /// Lists the partitioners that explain all keys so far.
    fn partitioners(&self) -> Vec<Partitioner> {
        let all = Partitioner::ALL.into_iter().zip(&self.fits);
        all.filter(|(_, fits)| fits.load(SeqCst)).map(|(partitioner, _)| partitioner).collect()
    }
}

impl PlacementCheck {
    /// Creates the check for one partition. Returns `None` if there is nothing to check.
    pub fn new(topic: &Topic, fields: &[String], assignment: &Assignment) -> Option<Self> {
        if fields.is_empty() || assignment.partitions == 1 {
            return None;
        }
        let input = InputId {
            workflow: assignment.workflow.clone(),
            task: assignment.task.clone(),
            brokers: topic.settings.get("bootstrap.servers").cloned(),
            topic: topic.name.clone(),
            partitions: assignment.partitions,
            fields: fields.into(),
        };
        let mut inputs = lock(&INPUTS);
        inputs.retain(|_, seen_keys| seen_keys.strong_count() > 0);
        let seen_keys = inputs.get(&input).and_then(Weak::upgrade).unwrap_or_else(|| Arc::new(SeenKeys::new()));
        inputs.insert(input.clone(), Arc::downgrade(&seen_keys));
        Some(Self { input, seen_keys, assignment: assignment.clone() })
    }

    /// Returns the reason to reject a record whose key is in another partition too.
    pub fn check(&self, record: &Value) -> Result<(), String> {
        let (fields, partition) = (&self.input.fields, self.assignment.partition);
        if let Some(field) = fields.iter().find(|field| record.at(field).is_null()) {
            self.seen_keys.lacks_key.call_once(|| {
                self.assignment.alert(format!(
                    "a record lacks the field `{field}` of `partitioned-by`, so the partitions of such records are not checked"
                ));
            });
            return Ok(());
        }
        let key = match &fields[..] {
            [field] => record.at(field).clone(),
            fields => fields.iter().map(|field| record.at(field).clone()).collect(),
        };
        let text = key.text();
        let first = self.seen_keys.first_partition((&text, key.as_str().is_some()), partition);
        if first != partition {
            return Err(format!(
                "its key {} is in partition {first} too, so the topic is not partitioned by {}; have another workflow copy it \
                 into a topic with that `partition-key`",
                key.excerpt(),
                join_with_commas(fields)
            ));
        }
        for (partitioner, fits) in Partitioner::ALL.into_iter().zip(&self.seen_keys.fits) {
            if fits.load(Relaxed)
                && partitioner.partition_of(text.as_bytes(), self.input.partitions) != partition
                && fits.swap(false, SeqCst)
            {
                self.warn_if_unexplained(&key);
            }
        }
        Ok(())
    }

    /// Warns if no usual partitioner is left, or if another input of the workflow has a different one. It is called
    /// when a key has ruled out a partitioner.
    fn warn_if_unexplained(&self, key: &Value) {
        let own = self.seen_keys.partitioners();
        if own.is_empty() {
            return self.seen_keys.fits_none.call_once(|| {
                self.assignment.alert(format!(
                    "no usual partitioner explains where the keys of {} are, such as {} in partition {}; totals and joins are \
                     wrong unless its producers keep all records with the same {} in one partition",
                    self.input.topic,
                    key.excerpt(),
                    self.assignment.partition,
                    join_with_commas(&self.input.fields)
                ));
            });
        }
        let others = lock(&INPUTS).clone();
        for (other, seen_keys) in others.into_iter().filter(|(other, _)| other.workflow == self.input.workflow) {
            let theirs = seen_keys.upgrade().map(|seen_keys| seen_keys.partitioners()).unwrap_or_default();
            if !theirs.is_empty() && !theirs.iter().any(|partitioner| own.contains(partitioner)) {
                self.assignment.alert(format!(
                    "the topics {} and {} have different partitioners, so a join or a window over both misses records",
                    self.input.topic, other.topic
                ));
            }
        }
    }
}
