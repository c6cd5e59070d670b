//! The rows of one table, divided among shards that add segments on threads of their own.
//!
//! The window gives each shard the same [`WorkItem`]s, and each shard picks the segments whose groups hash to it. A
//! shard does its work items in order, so each group gets its segments in the order of the input. Each row has the
//! number of its arrival, by which [`Shards::gather`] puts the rows back in the order that a single table would have
//! had.
//!
//! Whoever holds a shard's lock can do its work items. So the window never waits for a shard's thread to start: it does
//! the remaining work items itself when it needs the rows, or when the shard has fallen behind.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};
use std::{mem, vec};

use foldhash::fast::RandomState;

use super::changes::ChangeSet;
use super::rows::{GroupStates, RowSearch};
use crate::core::lock;
use crate::stream::checkpoint::PREFETCHED_KEYS;
use crate::stream::model::Key;
use crate::stream::operators::window::aggregation::{MAX_OPERANDS, Operands};
use crate::stream::operators::window::shard_threads::{QueuedWork, ShardThreads};

/// The window does a shard's work items itself once this many are queued.
const MAX_QUEUED_ITEMS: usize = 8;

/// What the shards need of a batch: the group and the operand of each segment.
pub struct SharedBatch<K, S> {
    pub groups: Arc<Vec<K>>,
    pub operands: Operands<S>,
}

/// The segments of one batch that enter the table.
struct WorkItem<K, S> {
    batch: Arc<SharedBatch<K, S>>,
    segments: Vec<Range<usize>>,
    /// A segment's arrival number is this plus its index in the batch.
    first_arrival: u32,
}

/// The shards of one table.
pub struct Shards<K, S> {
    shards: Vec<Arc<Shard<K, S>>>,
    /// The work item of the batch that the window is going through.
    open_item: Option<WorkItem<K, S>>,
    next_arrival: u32,
    /// How many rows the shards had when they were last counted.
    len: u32,
}

/// One share of a table's groups, with the work items that have yet to be done on it.
struct Shard<K, S> {
    /// The shard's number, and how many shards the table has.
    number: usize,
    count: usize,
    queue: Mutex<VecDeque<Arc<WorkItem<K, S>>>>,
    rows: Mutex<ShardRows<K, S>>,
    /// The number of rows, which can be read without the lock.
    len: AtomicU32,
}

/// The rows of one shard, in the order of their arrival.
struct ShardRows<K, S> {
    groups: GroupStates<K, S>,
    /// The arrival number of each row. For a row that the table had before it was split, that is its index there.
    arrivals: Vec<u32>,
    /// The rows that have changed since the split.
    changed: ChangeSet,
}

/// Returns the number of the shard for a group's hash. It goes by bits that a shard's own index does not use.
#[inline(always)]
fn shard_of(hash: u64, count: usize) -> usize {
    (usize::from((hash >> 32) as u16) * count) >> 16
}

impl<K: Key, S: Send + 'static> Shards<K, S> {
    /// Divides a table's rows among this many shards.
    pub fn split(groups: GroupStates<K, S>, count: usize) -> Self {
        let (len, hasher) = (groups.len(), RandomState::default());
        // The margin allows for shards of unequal sizes.
        let capacity = groups.expected_len() / count as u32 / 8 * 9;
        let mut all_rows: Vec<_> = (0..count).map(|_| ShardRows::new(capacity, hasher.clone())).collect();
        for (arrival, (group, state)) in (0..).zip(groups.into_rows()) {
            let number = shard_of(all_rows[0].groups.hash(&group), count);
            all_rows[number].groups.push(group, state);
            all_rows[number].arrivals.push(arrival);
        }
        let into_shard = |(number, mut rows): (usize, ShardRows<K, S>)| {
            let len = rows.groups.len();
            rows.changed = ChangeSet::after(len);
            Arc::new(Shard { number, count, queue: Mutex::default(), rows: Mutex::new(rows), len: len.into() })
        };
        let shards = all_rows.into_iter().enumerate().map(into_shard).collect();
        Self { shards, open_item: None, next_arrival: len, len }
    }

    /// Prepares to take segments of a batch. Returns false if the states might not have room for so many more.
    pub fn open_item(&mut self, batch: Arc<SharedBatch<K, S>>) -> bool {
        let first_arrival = self.next_arrival;
        if first_arrival as usize + batch.groups.len() > MAX_OPERANDS as usize {
            return false;
        }
        self.open_item = Some(WorkItem { batch, segments: Vec::new(), first_arrival });
        true
    }

    /// Takes the segments of a block, up to the first that has no operand or does not pass `fits`. Returns the index
    /// after the last that it has taken.
    #[inline]
    pub fn take(&mut self, block: Range<usize>, mut fits: impl FnMut(usize) -> bool) -> usize {
        let WorkItem { batch, segments, .. } =
            self.open_item.as_mut().expect("each batch opens a work item for each split table");
        let end = block.clone().find(|&index| !batch.operands.has_operand(index) || !fits(index)).unwrap_or(block.end);
        match segments.last_mut() {
            Some(last) if last.end == block.start => last.end = end,
            _ => segments.push(block.start..end),
        }
        end
    }

    /// Queues the open work item, and wakes the threads of the shards.
    pub fn start_item(&mut self, threads: &ShardThreads) {
        if self.queue_open_item() {
            for shard in &self.shards {
                if lock(&shard.queue).len() >= MAX_QUEUED_ITEMS {
                    shard.finish();
                } else {
                    threads.wake(shard.number, Arc::<Shard<K, S>>::downgrade(shard));
                }
            }
            self.count_rows();
        }
    }

    /// Gives the open work item to each shard, and returns whether it has any segments.
    fn queue_open_item(&mut self) -> bool {
        let Some(item) = self.open_item.take().filter(|item| !item.segments.is_empty()) else { return false };
        self.next_arrival += item.batch.groups.len() as u32;
        let item = Arc::new(item);
        for shard in &self.shards {
            lock(&shard.queue).push_back(item.clone());
        }
        true
    }

    /// Returns once all queued work items are done.
    pub fn wait(&mut self) {
        for shard in &self.shards {
            shard.finish();
        }
        self.count_rows();
    }

    fn count_rows(&mut self) {
        self.len = self.shards.iter().map(|shard| shard.len.load(Relaxed)).sum();
    }

    /// Finishes all work items, and returns the rows as one table. `note_change` gets the index of each row that is new
    /// or has changed since the split.
    pub fn gather(mut self, mut note_change: impl FnMut(u32)) -> GroupStates<K, S> {
        self.queue_open_item();
        self.wait();
        let mut arrivals: Vec<vec::IntoIter<u32>> = Vec::new();
        let mut rows = Vec::new();
        for shard in &self.shards {
            let taken = mem::replace(&mut *shard.lock_rows(), ShardRows::new(0, RandomState::default()));
            arrivals.push(taken.arrivals.into_iter());
            rows.push(((0..).zip(taken.groups.into_rows()), taken.changed));
        }

        let mut all = GroupStates::with_capacity(self.len);
        for row in 0..self.len {
            let next_arrival = |&number: &usize| arrivals[number].as_slice().first().copied().unwrap_or(u32::MAX);
            let number = (0..arrivals.len()).min_by_key(next_arrival).expect("a table has shards");
            arrivals[number].next();
            let (remaining, changed) = &mut rows[number];
            let (row_in_shard, (group, state)) = remaining.next().expect("each arrival has its row");
            all.push(group, state);
            if changed.contains(row_in_shard) {
                note_change(row);
            }
        }
        all
    }
}

impl<K, S> Shards<K, S> {
    /// Returns how many rows the shards had when they were last counted.
    pub fn len(&self) -> u32 {
        self.len
    }
}

impl<K, S> Shard<K, S> {
    /// Panics if a work item has panicked, as a group's own `Hash` might, so that rows which lack segments are never
    /// fired.
    fn lock_rows(&self) -> MutexGuard<'_, ShardRows<K, S>> {
        self.rows.lock().expect("adding to a shard of the window has panicked")
    }

    fn next_item(&self) -> Option<Arc<WorkItem<K, S>>> {
        lock(&self.queue).pop_front()
    }
}

impl<K: Key, S: Send> QueuedWork for Shard<K, S> {
    fn finish(&self) {
        let mut rows = self.lock_rows();
        while let Some(item) = self.next_item() {
            rows.add_share(&item, self.number, self.count);
            self.len.store(rows.groups.len(), Relaxed);
        }
    }
}

impl<K: Key, S> ShardRows<K, S> {
    fn new(capacity: u32, hasher: RandomState) -> Self {
        let arrivals = Vec::with_capacity(capacity as usize);
        Self { groups: GroupStates::with_hasher(capacity, hasher), arrivals, changed: ChangeSet::default() }
    }

    /// Adds those segments of a work item that belong to the shard with this number, out of `count`.
    fn add_share(&mut self, item: &WorkItem<K, S>, number: usize, count: usize) {
        let mut searches = [RowSearch::default(); PREFETCHED_KEYS];
        let mut len = 0;
        for segments in &item.segments {
            for (segment, group) in (segments.start as u32..).zip(&item.batch.groups[segments.clone()]) {
                // The loop has no branch on the shard, which a processor could not predict.
                let hash = self.groups.hash(group);
                searches[len] = RowSearch { hash, segment, row: None };
                len += usize::from(shard_of(hash, count) == number);
                if len == searches.len() {
                    self.add_all(item, &mut searches);
                    len = 0;
                }
            }
        }
        self.add_all(item, &mut searches[..len]);
    }

    /// Adds the segments of these searches.
    fn add_all(&mut self, item: &WorkItem<K, S>, searches: &mut [RowSearch]) {
        let SharedBatch { groups, operands: Operands { column, .. } } = &*item.batch;
        if !self.groups.fits_cache() {
            self.groups.find_most(groups, searches);
        }
        for &RowSearch { hash, segment, row } in &*searches {
            let group = &groups[segment as usize];
            let row = row.or_else(|| self.groups.find_hashed(hash, group)).unwrap_or_else(|| {
                self.groups.push_hashed(hash, group.clone(), column.start());
                self.arrivals.push(item.first_arrival + segment);
                self.groups.len() - 1
            });
            column.add(self.groups.state_mut(row), segment as usize);
            self.changed.insert(row);
        }
    }
}
