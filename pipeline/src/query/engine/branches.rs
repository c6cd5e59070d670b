//! Keeps the branches of a `group-by`, and their timers.
//!
//! With many groups, a message spends most of its time waiting for memory. So a branch is no object with pointers to
//! its parts, but a *slot*: an index under which its key and each of its stages lie in vectors of their own. The
//! processor can fetch all of those at the same time.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::mem;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::batch::ValueBatch;
use super::chain::OperatorChain;
use super::event::{BranchActivity, QueryEvent, QueryEventKind};
use super::stage::{ChainStage, StageColumn, StageState};
use super::steps::{ChainSteps, Stages};
use crate::records::{Text, Time, Value, bytes_equal};

/// The branches that have state, by their keys. The distinct keys of the input bound their number.
#[derive(Clone)]
pub struct Branches {
    steps: ChainSteps,
    /// One column for each stage of the chain.
    columns: Vec<Box<dyn StageColumn>>,
    /// The branch in each slot.
    slots: Vec<Branch>,
    /// The slots that are in use, by the hashes of their keys. With 32 bits for each, more of the table stays in the
    /// cache.
    table: HashTable<u32>,
    hasher: RandomState,
    /// The slots that are not in use.
    free: Vec<usize>,
    /// The time at which each branch with a timer is due, with its key.
    timers: BTreeSet<(Time, Text)>,
    /// The slots that the next keys probably have, with the last key first. A wrong guess only costs time.
    guesses: Vec<usize>,
}

/// What a branch has besides its stages.
#[derive(Clone, Default)]
struct Branch {
    key: Text,
    /// The time under which the branch is listed in the timers.
    due: Option<Time>,
}

/// The stages of the branch in one slot.
struct BranchStages<'a> {
    columns: &'a mut [Box<dyn StageColumn>],
    slot: usize,
}

impl Stages for BranchStages<'_> {
    #[inline(always)]
    fn stage(&mut self, index: usize) -> &mut dyn ChainStage {
        self.columns[index].get(self.slot)
    }
}

impl Branches {
    /// Makes an empty set of branches, each of which will start as this chain.
    pub fn new(fresh: &OperatorChain) -> Self {
        let (steps, columns) = fresh.to_columns();
        Self {
            steps,
            columns,
            slots: Vec::new(),
            table: HashTable::new(),
            hasher: RandomState::default(),
            free: Vec::new(),
            timers: BTreeSet::new(),
            guesses: Vec::new(),
        }
    }

    /// Returns the keys of all branches, in no order.
    pub fn keys(&self) -> impl Iterator<Item = &Text> {
        self.table.iter().map(|&slot| &self.slots[slot as usize].key)
    }

    /// Returns the time and the key of each timer, earliest first.
    pub fn timers(&self) -> impl Iterator<Item = &(Time, Text)> {
        self.timers.iter()
    }

    /// Returns the most urgent state of any branch.
    pub fn state(&self) -> StageState {
        StageState::new(self.timers.first().map(|&(due, _)| due), !self.table.is_empty())
    }

    /// Guesses the slots of the keys that come next, and brings their branches into the processor's cache. One lookup
    /// is a series of reads, each of which waits for the one before. Here each kind of read is done for all keys in a
    /// row, so that their waits overlap.
    #[cfg(feature = "cli")]
    pub fn prefetch<'a>(&mut self, keys: impl Iterator<Item = &'a str>) {
        /// Fewer branches than this stay in the processor's cache anyway.
        const MIN_BRANCHES: usize = 2000;

        self.guesses.clear();
        if self.table.len() < MIN_BRANCHES {
            return;
        }
        let mut hashes = smallvec::SmallVec::<[u64; 32]>::new();
        for key in keys {
            hashes.push(self.hasher.hash_one(key));
        }
        for &hash in hashes.iter().rev() {
            // The first candidate is nearly always the right one. For a new key, any guess will do.
            self.guesses.push(self.table.find(hash, |_| true).map_or(0, |&slot| slot as usize));
        }
        for &slot in &self.guesses {
            let Branch { key, due } = &self.slots[slot];
            std::hint::black_box((key.len(), due.is_some()));
        }
        for column in &self.columns {
            column.prefetch(&self.guesses);
        }
    }

    /// Returns the slot of this key's branch, which is started if there is none.
    #[inline(always)]
    pub fn find_or_start(&mut self, key: &str) -> usize {
        // A slot that is not in use has the empty key.
        if let Some(slot) = self.guesses.pop()
            && !key.is_empty()
            && self.has_key(slot, key)
        {
            return slot;
        }
        let hash = self.hasher.hash_one(key);
        match self.table.find(hash, |&slot| self.has_key(slot as usize, key)) {
            Some(&slot) => slot as usize,
            None => self.start(key, hash),
        }
    }

    #[inline(always)]
    fn has_key(&self, slot: usize, key: &str) -> bool {
        bytes_equal(&self.slots[slot].key, key)
    }

    #[inline(never)]
    fn start(&mut self, key: &str, hash: u64) -> usize {
        let slot = self.free.pop().unwrap_or(self.slots.len());
        if slot == self.slots.len() {
            self.slots.push(Branch::default());
            self.columns.iter_mut().for_each(|column| column.grow());
        }
        self.slots[slot].key = key.into();
        let entry = u32::try_from(slot).expect("a query has fewer than 2^32 groups");
        self.table.insert_unique(hash, entry, |&slot| self.hasher.hash_one(self.slots[slot as usize].key.as_str()));
        slot
    }

    /// Passes the event through one branch, with a lent message or else with the values in the batch, and hands the key
    /// and the results to `emit`. It then updates the branch's timer, and drops the branch if it has no state left.
    #[inline(always)]
    pub fn run(
        &mut self,
        slot: usize,
        event: &mut QueryEvent<'_>,
        message: Option<&mut Value>,
        batch: &mut ValueBatch,
        emit: impl FnOnce(&Text, &mut ValueBatch),
    ) {
        let has_input = message.is_some() || !batch.values.is_empty();
        let outer =
            mem::replace(&mut event.activity, if has_input { BranchActivity::Active } else { BranchActivity::Idle });
        let mut stages = BranchStages { columns: &mut self.columns, slot };
        match message {
            Some(message) => self.steps.handle_message(&mut stages, event, message, batch),
            None => self.steps.handle(&mut stages, event, batch),
        }
        event.activity = outer;
        emit(&self.slots[slot].key, batch);

        let state = self.columns.iter().fold(StageState::Fresh, |least, column| least.min(column.state(slot)));
        if state.due() != self.slots[slot].due {
            self.set_timer(slot, state.due());
        }
        if state == StageState::Fresh || event.kind == QueryEventKind::End {
            self.remove(slot);
        }
    }

    #[inline(never)]
    fn set_timer(&mut self, slot: usize, new: Option<Time>) {
        let Branch { key, due } = &mut self.slots[slot];
        if let Some(old) = mem::replace(due, new) {
            self.timers.remove(&(old, key.clone()));
        }
        if let Some(new) = new {
            self.timers.insert((new, key.clone()));
        }
    }

    #[inline(never)]
    fn remove(&mut self, slot: usize) {
        let Branch { key, .. } = mem::take(&mut self.slots[slot]);
        if let Ok(entry) = self.table.find_entry(self.hasher.hash_one(key.as_str()), |&other| other as usize == slot) {
            entry.remove();
        }
        self.columns.iter_mut().for_each(|column| column.clear(slot));
        self.free.push(slot);
    }
}
