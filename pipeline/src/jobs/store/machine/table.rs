//! Records with ordered indexes, of which a transaction sees those that were loaded and those that it has changed.

use std::collections::BTreeSet;
use std::hash::Hash;

use foldhash::{HashMap, HashSet};

/// A scan that was too short is repeated with this many times its entries.
const SCAN_GROWTH: usize = 8;

/// Says that the snapshot lacks something, which has been noted as a read.
pub(super) struct Missing;

/// A kind of record, and the indexes that it can be in.
pub(crate) trait Record: Clone {
    type Id: Clone + Ord + Hash;
    type Index: Clone + Eq + Hash;

    /// Calls `visit` with each index that the record may be in.
    fn visit_indexes(&self, id: &Self::Id, visit: impl FnMut(Self::Index));

    /// Returns the record's rank in one of its indexes, unless it is not in that index now.
    fn rank_in(&self, index: &Self::Index) -> Option<i64>;
}

/// An entry of an index. Entries are ordered by rank, and then by id.
pub(crate) type Entry<R> = (i64, <R as Record>::Id);

/// A read of the first entries of an index, from the entry `from` on. A store may also return earlier ones.
pub(crate) struct Scan<R: Record> {
    pub index: R::Index,
    pub from: Entry<R>,
    pub limit: usize,
}

/// What a scan has found.
struct Page<R: Record> {
    from: Entry<R>,
    entries: Vec<Entry<R>>,
    /// Whether the index has no later entry.
    is_last: bool,
}

/// The records and the pages of indexes that a store has read.
pub(super) struct Loaded<R: Record> {
    /// A record that does not exist is `None`.
    pub records: HashMap<R::Id, Option<R>>,
    pages: HashMap<R::Index, Page<R>>,
    /// The records that are known from an earlier write, and their entries. A read that has overlapped that write may
    /// have missed it.
    written: HashSet<R::Id>,
    written_entries: Entries<R>,
}

/// Entries of several indexes. Some may be out of date.
struct Entries<R: Record>(HashMap<R::Index, BTreeSet<Entry<R>>>);

impl<R: Record> Default for Entries<R> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<R: Record> Entries<R> {
    fn add(&mut self, id: &R::Id, record: &R) {
        record.visit_indexes(id, |index| {
            if let Some(rank) = record.rank_in(&index) {
                self.0.entry(index).or_default().insert((rank, id.clone()));
            }
        });
    }
}

impl<R: Record> Default for Loaded<R> {
    fn default() -> Self {
        Self {
            records: HashMap::default(),
            pages: HashMap::default(),
            written: HashSet::default(),
            written_entries: Entries::default(),
        }
    }
}

impl<R: Record> Loaded<R> {
    /// Adds a record that has been read, or notes that there is none.
    pub fn add_read(&mut self, id: R::Id, record: Option<R>) {
        if !self.written.contains(&id) {
            self.records.insert(id, record);
        }
    }

    /// Adds a record as an earlier write leaves it. No read replaces it.
    pub fn add_written(&mut self, id: R::Id, record: Option<R>) {
        if let Some(record) = &record {
            self.written_entries.add(&id, record);
        }
        self.written.insert(id.clone());
        self.records.insert(id, record);
    }

    /// Adds the entries for the records that a scan has found, in their stored form. The caller adds the records.
    pub fn add_page(&mut self, scan: Scan<R>, found: &[(R::Id, R)]) {
        let entry = |(id, record): &(R::Id, R)| Some((record.rank_in(&scan.index)?, id.clone()));
        let mut entries: Vec<_> = found.iter().filter_map(entry).collect();
        entries.sort();
        self.pages.insert(scan.index, Page { from: scan.from, entries, is_last: found.len() < scan.limit });
    }
}

/// A transaction's view of one kind of record.
pub(super) struct Table<'s, R: Record> {
    loaded: &'s Loaded<R>,
    /// The records that the transaction has written. One that it has deleted is `None`.
    pub changed: HashMap<R::Id, Option<R>>,
    /// Each entry that a written record has had. Those that are out of date are skipped when they are read.
    added: Entries<R>,
    pub missing_records: BTreeSet<R::Id>,
    pub missing_scans: HashMap<R::Index, Scan<R>>,
}

impl<'s, R: Record> Table<'s, R> {
    pub fn new(loaded: &'s Loaded<R>) -> Self {
        let (changed, added, missing_scans) = (HashMap::default(), Entries::default(), HashMap::default());
        Self { loaded, changed, added, missing_records: BTreeSet::new(), missing_scans }
    }

    pub fn get(&mut self, id: &R::Id) -> Result<Option<&R>, Missing> {
        match self.changed.get(id).or_else(|| self.loaded.records.get(id)) {
            Some(record) => Ok(record.as_ref()),
            None => {
                self.missing_records.insert(id.clone());
                Err(Missing)
            }
        }
    }

    /// Writes a record, or deletes it.
    pub fn set(&mut self, id: R::Id, record: Option<R>) {
        if let Some(record) = &record {
            self.added.add(&id, record);
        }
        self.changed.insert(id, record);
    }

    /// Returns the first entry of an index from `from` on. `expected` is how many entries the caller may go on to read.
    pub fn first(&mut self, index: &R::Index, from: &Entry<R>, expected: usize) -> Result<Option<Entry<R>>, Missing> {
        let is_current = |entry: &&Entry<R>| self.is_current(index, entry);
        let page = self.loaded.pages.get(index);
        let mut limit = expected.max(page.map_or(0, |page| page.entries.len()));
        if let Some(page) = page.filter(|page| page.from <= *from) {
            let stored = page.entries[page.entries.partition_point(|entry| entry < from)..].iter().find(is_current);
            if stored.is_some() || page.is_last {
                let added = self.unscanned(index).filter_map(|entries| entries.range(from..).find(is_current));
                return Ok(stored.into_iter().chain(added).min().cloned());
            }
            limit = page.entries.len().max(expected) * SCAN_GROWTH;
        }
        let from = page.map_or(from, |page| from.min(&page.from)).clone();
        let scan = self.missing_scans.entry(index.clone());
        let scan = scan.or_insert_with(|| Scan { index: index.clone(), from: from.clone(), limit });
        scan.from = from.min(scan.from.clone());
        scan.limit = scan.limit.max(limit);
        Err(Missing)
    }

    /// Returns the first `limit` records of an index, among those that are known.
    pub fn known_ids(&self, index: &R::Index, limit: usize) -> Vec<R::Id> {
        let is_current = |entry: &&Entry<R>| self.is_current(index, entry);
        let mut entries: Vec<_> =
            self.loaded.pages.get(index).into_iter().flat_map(|page| &page.entries).filter(is_current).collect();
        for unscanned in self.unscanned(index) {
            entries.extend(unscanned.iter().filter(is_current).take(limit));
        }
        entries.sort();
        entries.dedup();
        entries.into_iter().take(limit).map(|(_, id)| id.clone()).collect()
    }

    /// Returns the entries of an index that a scan may not have found.
    fn unscanned(&self, index: &R::Index) -> impl Iterator<Item = &BTreeSet<Entry<R>>> + use<'_, R> {
        self.loaded.written_entries.0.get(index).into_iter().chain(self.added.0.get(index))
    }

    /// Returns whether the entry's record still has that rank in the index.
    fn is_current(&self, index: &R::Index, (rank, id): &Entry<R>) -> bool {
        let record = self.changed.get(id).or_else(|| self.loaded.records.get(id));
        record.and_then(|record| record.as_ref()?.rank_in(index)) == Some(*rank)
    }
}
