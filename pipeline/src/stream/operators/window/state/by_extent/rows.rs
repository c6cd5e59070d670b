//! A table from groups to their states, which keeps its rows in the order of their arrival.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::stream::model::Key;

/// A table of up to this many rows is searched row by row, and has no index.
const MAX_UNINDEXED: u32 = 4;
/// Rows of up to this many bytes in all are likely to be in the second-level cache.
const CACHED_BYTES: usize = 256 << 10;
/// The rows are in chunks of this many. One vector would need twice their memory while it grows.
const CHUNK_ROWS: usize = 1 << 16;

/// The state of each group. Unlike `indexmap`, this stores no hash with a row, and indexes rows with 32 bits.
pub struct GroupStates<K, S> {
    /// The rows up to [`CHUNK_ROWS`], and the chunks of further rows, which most tables do not have.
    first_chunk: Vec<(K, S)>,
    later_chunks: Vec<Vec<(K, S)>>,
    len: u32,
    index: HashTable<u32>,
    hasher: RandomState,
}

impl<K: Key, S> GroupStates<K, S> {
    /// Makes a table with room for this many rows, or for one chunk if that is less.
    pub fn with_capacity(capacity: u32) -> Self {
        Self {
            first_chunk: Vec::with_capacity((capacity as usize).clamp(1, CHUNK_ROWS)),
            later_chunks: Vec::new(),
            len: 0,
            index: HashTable::new(),
            hasher: RandomState::default(),
        }
    }

    #[inline]
    pub fn len(&self) -> u32 {
        self.len
    }

    #[inline(always)]
    pub fn row(&self, row: u32) -> &(K, S) {
        let row = row as usize;
        self.first_chunk.get(row).unwrap_or_else(|| &self.later_chunks[row / CHUNK_ROWS - 1][row % CHUNK_ROWS])
    }

    #[inline(always)]
    pub fn state_mut(&mut self, row: u32) -> &mut S {
        let row = row as usize;
        let Self { first_chunk, later_chunks, .. } = self;
        &mut first_chunk.get_mut(row).unwrap_or_else(|| &mut later_chunks[row / CHUNK_ROWS - 1][row % CHUNK_ROWS]).1
    }

    pub fn rows(&self) -> impl Iterator<Item = &(K, S)> {
        self.first_chunk.iter().chain(self.later_chunks.iter().flatten())
    }

    pub fn into_rows(self) -> impl Iterator<Item = (K, S)> {
        self.first_chunk.into_iter().chain(self.later_chunks.into_iter().flatten())
    }

    pub fn get(&self, group: &K) -> Option<&S> {
        self.find(group).map(|row| &self.row(row).1)
    }

    #[inline(always)]
    pub fn find(&self, group: &K) -> Option<u32> {
        if self.len <= MAX_UNINDEXED {
            return self.first_chunk.iter().position(|(other, _)| other == group).map(|row| row as u32);
        }
        self.index.find(self.hasher.hash_one(group), |&row| self.row(row).0 == *group).copied()
    }

    /// Looks up many groups at once, and writes the row of each to its place in `rows`. A group that is new, or that the
    /// first probe does not find, is left to [`Self::find`]. In these two short loops the processor waits for many
    /// cache misses at once, whereas `find` waits for three in a row.
    #[inline(always)]
    pub fn find_most<'a>(&self, group_at: impl Fn(usize) -> &'a K, rows: &mut [Option<u32>]) {
        for (place, row) in rows.iter_mut().enumerate() {
            *row = self.index.find(self.hasher.hash_one(group_at(place)), |_| true).copied();
        }
        for (place, row) in rows.iter_mut().enumerate() {
            if row.is_some_and(|row| self.row(row).0 != *group_at(place)) {
                *row = None;
            }
        }
    }

    /// Whether the table is so small that [`Self::find_most`] would gain nothing.
    #[inline]
    pub fn fits_cache(&self) -> bool {
        self.len as usize * size_of::<(K, S)>() <= CACHED_BYTES
    }

    /// Appends the row of a group that has none.
    #[inline]
    pub fn push(&mut self, group: K, state: S) {
        let row = self.len;
        self.len = row.checked_add(1).expect("an extent has fewer than 2^32 groups");
        if self.len > MAX_UNINDEXED {
            if self.index.len() == self.index.capacity() {
                self.grow_index();
            }
            Self::add_to_index(&mut self.index, self.hasher.hash_one(&group), row);
        }
        if self.first_chunk.len() < CHUNK_ROWS {
            return self.first_chunk.push((group, state));
        }
        if (row as usize).is_multiple_of(CHUNK_ROWS) {
            self.later_chunks.push(Vec::with_capacity(CHUNK_ROWS));
        }
        self.later_chunks[row as usize / CHUNK_ROWS - 1].push((group, state));
    }

    #[inline(always)]
    fn add_to_index(index: &mut HashTable<u32>, hash: u64, row: u32) {
        index.insert_unique(hash, row, |_| unreachable!("the index has room, so it hashes no row again"));
    }

    /// Replaces the index with a larger one. If the index grew by itself, it would read the rows in random order, and
    /// would hold its old and its new table at once.
    #[cold]
    fn grow_index(&mut self) {
        self.index = HashTable::new();
        let mut index = HashTable::with_capacity(self.first_chunk.capacity().max(self.len as usize));
        for (row, (group, _)) in (0..).zip(self.rows()) {
            Self::add_to_index(&mut index, self.hasher.hash_one(group), row);
        }
        self.index = index;
    }
}
