//! A table from groups to their states, which keeps its rows in the order of their arrival.

use std::cell::OnceCell;
use std::hash::BuildHasher;
use std::ops::Range;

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
    /// The first search builds the index, so a table that is only filled and fired never has one.
    index: OnceCell<HashTable<u32>>,
    hasher: RandomState,
}

/// The search for the row of one segment's group.
#[derive(Clone, Copy, Default)]
pub struct RowSearch {
    pub hash: u64,
    /// The index of the segment in its batch.
    pub segment: u32,
    /// The row, if it has been found.
    pub row: Option<u32>,
}

impl<K: Key, S> GroupStates<K, S> {
    /// Makes a table with room for this many rows, or for one chunk if that is less.
    pub fn with_capacity(capacity: u32) -> Self {
        Self::with_hasher(capacity, RandomState::default())
    }

    /// Like [`Self::with_capacity`], for tables that have to agree on each group's hash.
    pub fn with_hasher(capacity: u32, hasher: RandomState) -> Self {
        Self {
            first_chunk: Vec::with_capacity((capacity as usize).clamp(1, CHUNK_ROWS)),
            later_chunks: Vec::new(),
            len: 0,
            index: OnceCell::new(),
            hasher,
        }
    }

    #[inline]
    pub fn len(&self) -> u32 {
        self.len
    }

    /// Returns how many rows the table has, or was made for if that is more.
    pub fn expected_len(&self) -> u32 {
        self.len.max(self.first_chunk.capacity() as u32)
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
    pub fn hash(&self, group: &K) -> u64 {
        self.hasher.hash_one(group)
    }

    #[inline(always)]
    pub fn find(&self, group: &K) -> Option<u32> {
        self.find_hashed(self.hash(group), group)
    }

    /// Like [`Self::find`], given the group's [hash](Self::hash).
    #[inline(always)]
    pub fn find_hashed(&self, hash: u64, group: &K) -> Option<u32> {
        let Some(index) = self.index.get() else { return self.find_without_index(hash, group) };
        index.find(hash, |&row| self.row(row).0 == *group).copied()
    }

    /// Searches a small table row by row, and gives any other an index.
    #[inline(never)]
    fn find_without_index(&self, hash: u64, group: &K) -> Option<u32> {
        if self.len <= MAX_UNINDEXED {
            return self.first_chunk.iter().position(|(other, _)| other == group).map(|row| row as u32);
        }
        self.index.get_or_init(|| self.build_index());
        self.find_hashed(hash, group)
    }

    /// Looks up many groups at once, given their hashes, and sets the row of each. A group that is new, or that the
    /// first probe does not find, is left to [`Self::find`]. In these two short loops the processor waits for many
    /// cache misses at once, whereas `find` waits for three in a row.
    #[inline(always)]
    pub fn find_most(&self, groups: &[K], searches: &mut [RowSearch]) {
        let Some(index) = self.index.get() else { return };
        for search in &mut *searches {
            search.row = index.find(search.hash, |_| true).copied();
        }
        for search in searches {
            if let Some(row) = search.row
                && !K::eq(&self.row(row).0, &groups[search.segment as usize])
            {
                search.row = None;
            }
        }
    }

    /// Does [`Self::find_most`] for a block of segments, which has to fit the buffer.
    #[inline(always)]
    pub fn find_block<'a>(&self, groups: &[K], block: Range<usize>, buffer: &'a mut [RowSearch]) -> &'a [RowSearch] {
        let searches = &mut buffer[..block.len()];
        for (search, segment) in searches.iter_mut().zip(block) {
            *search = RowSearch { hash: self.hash(&groups[segment]), segment: segment as u32, row: None };
        }
        self.find_most(groups, searches);
        searches
    }

    /// Whether the table is so small that [`Self::find_most`] would gain nothing.
    #[inline]
    pub fn fits_cache(&self) -> bool {
        self.len as usize * size_of::<(K, S)>() <= CACHED_BYTES
    }

    /// Appends the row of a group that has none.
    #[inline]
    pub fn push(&mut self, group: K, state: S) {
        let hash = if self.index.get().is_some() { self.hash(&group) } else { 0 };
        self.push_hashed(hash, group, state);
    }

    /// Like [`Self::push`], given the group's [hash](Self::hash).
    #[inline(always)]
    pub fn push_hashed(&mut self, hash: u64, group: K, state: S) {
        let row = self.len;
        self.len = row.checked_add(1).expect("an extent has fewer than 2^32 groups");
        match self.index.get_mut() {
            // If the index grew by itself, it would read the rows in random order, and would hold its old and its new
            // table at once. So the next search builds a larger one.
            Some(index) if index.len() == index.capacity() => drop(self.index.take()),
            Some(index) => Self::add_to_index(index, hash, row),
            None => {}
        }
        if self.first_chunk.len() < CHUNK_ROWS {
            return self.first_chunk.push((group, state));
        }
        if (row as usize).is_multiple_of(CHUNK_ROWS) {
            self.later_chunks.push(Vec::with_capacity(CHUNK_ROWS));
        }
        self.later_chunks[row as usize / CHUNK_ROWS - 1].push((group, state));
    }

    /// Removes the row that was appended last, whose group has this hash.
    #[cold]
    pub fn pop(&mut self, hash: u64) {
        self.len -= 1;
        if let Some(Ok(entry)) = self.index.get_mut().map(|index| index.find_entry(hash, |&row| row == self.len)) {
            entry.remove();
        }
        self.later_chunks.last_mut().unwrap_or(&mut self.first_chunk).pop();
        self.later_chunks.pop_if(|chunk| chunk.is_empty());
    }

    #[inline(always)]
    fn add_to_index(index: &mut HashTable<u32>, hash: u64, row: u32) {
        index.insert_unique(hash, row, |_| unreachable!("the index has room, so it hashes no row again"));
    }

    #[cold]
    fn build_index(&self) -> HashTable<u32> {
        // The margin keeps rows that are appended and removed again from filling each new index at once.
        let len = self.len as usize;
        let mut index = HashTable::with_capacity(self.first_chunk.capacity().max(len + len / 8 + 1));
        for (row, (group, _)) in (0..).zip(self.rows()) {
            Self::add_to_index(&mut index, self.hash(group), row);
        }
        index
    }
}
