//! Records which rows of a table have changed since some reader last went through them.

use std::iter::Chain;
use std::ops::Range;
use std::vec;

/// The indexes of some rows, in ascending order.
pub type RowIndexes = Chain<vec::IntoIter<u32>, Range<u32>>;

/// The rows that have been added or changed since the last [`take`](Self::take).
///
/// Rows are only appended, so the new ones need no record, and a table that has never been read costs nothing.
#[derive(Default)]
pub struct ChangeSet {
    /// How many rows the table had at the last `take`.
    seen: u32,
    /// Those of the seen rows that have changed.
    changed: Option<Box<ChangedRows>>,
}

/// A set of rows, as a list to go through and as bits to test.
#[derive(Default)]
struct ChangedRows {
    indexes: Vec<u32>,
    bits: Vec<u64>,
}

impl ChangeSet {
    /// Makes the set in which the rows from `seen` on are new.
    pub fn after(seen: u32) -> Self {
        Self { seen, changed: None }
    }

    pub fn seen(&self) -> u32 {
        self.seen
    }

    #[inline]
    pub fn contains(&self, row: u32) -> bool {
        let word = self.changed.as_ref().and_then(|changed| changed.bits.get(row as usize / 64));
        row >= self.seen || word.is_some_and(|word| word >> (row % 64) & 1 == 1)
    }

    #[inline]
    pub fn insert(&mut self, row: u32) {
        if self.contains(row) {
            return;
        }
        let ChangedRows { indexes, bits } = &mut **self.changed.get_or_insert_default();
        if bits.len() <= row as usize / 64 {
            bits.resize(self.seen as usize / 64 + 1, 0);
        }
        bits[row as usize / 64] |= 1 << (row % 64);
        indexes.push(row);
    }

    /// Returns the rows that are new or have changed in a table of `len` rows, and empties the set.
    pub fn take(&mut self, len: u32) -> RowIndexes {
        let mut changed = Vec::new();
        if let Some(ChangedRows { indexes, bits }) = self.changed.as_deref_mut() {
            changed = std::mem::take(indexes);
            changed.sort_unstable();
            for &row in &changed {
                bits[row as usize / 64] = 0;
            }
        }
        changed.into_iter().chain(std::mem::replace(&mut self.seen, len)..len)
    }
}

/// Returns the indexes of all rows of a table of `len` rows.
pub fn all_rows(len: u32) -> RowIndexes {
    Vec::new().into_iter().chain(0..len)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_new_or_changed_row_is_taken_once_and_in_order() {
        let mut set = ChangeSet::default();
        set.insert(1);
        assert!(set.take(100).eq(0..100));
        for row in [70, 3, 70, 101] {
            set.insert(row);
        }
        assert!(set.contains(70) && set.contains(100) && !set.contains(71));
        assert!(set.take(102).eq([3, 70, 100, 101]));
        assert_eq!(set.take(102).count(), 0);
    }
}
