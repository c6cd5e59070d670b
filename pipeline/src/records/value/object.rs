//! JSON objects, which keep the order of their entries.

use std::hash::{Hash, Hasher};
use std::{fmt, mem, vec};

use foldhash::HashMap;

use super::{Text, Value};

/// A JSON object. It keeps its entries in order, but equals an object that has the same entries in another order.
#[derive(Clone, Default)]
pub struct Object(Vec<(Text, Value)>);

/// Up to this many entries, comparing all pairs is faster than hashing or sorting.
const MAX_LINEAR_SEARCH: usize = 16;

/// Compares bytes as `==` does, but without a call to `memcmp` for keys of the usual lengths.
#[inline(always)]
pub fn bytes_equal(a: impl AsRef<[u8]>, b: impl AsRef<[u8]>) -> bool {
    // The first and the last `N` bytes together cover any text of `N` to `2 * N` bytes.
    #[inline(always)]
    fn ends_equal<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a[..N] == b[..N] && a[a.len() - N..] == b[b.len() - N..]
    }
    let (a, b) = (a.as_ref(), b.as_ref());
    a.len() == b.len()
        && match a.len() {
            1 => a[0] == b[0],
            2..4 => ends_equal::<2>(a, b),
            4..8 => ends_equal::<4>(a, b),
            8..=16 => ends_equal::<8>(a, b),
            _ => a == b,
        }
}

impl Object {
    /// Makes an object of entries whose keys the caller knows to be distinct.
    #[inline]
    pub(crate) fn from_distinct(entries: Vec<(Text, Value)>) -> Self {
        Self(entries)
    }

    /// Makes an object of any entries. A repeated key keeps its first position and its last value.
    pub(crate) fn from_entries(entries: Vec<(Text, Value)>) -> Self {
        let repeats = |index: usize| entries[..index].iter().any(|(key, _)| bytes_equal(key, &entries[index].0));
        if entries.len() <= MAX_LINEAR_SEARCH && !(1..entries.len()).any(repeats) {
            return Self(entries);
        }
        let mut position_of_key = HashMap::with_capacity_and_hasher(entries.len(), Default::default());
        let mut positions = Vec::with_capacity(entries.len());
        for (key, _) in &entries {
            let next = position_of_key.len();
            positions.push(*position_of_key.entry(key).or_insert(next));
        }
        let mut distinct: Vec<(Text, Value)> = Vec::with_capacity(entries.len());
        for (entry, position) in entries.into_iter().zip(positions) {
            match distinct.get_mut(position) {
                Some(earlier) => *earlier = entry,
                None => distinct.push(entry),
            }
        }
        Self(distinct)
    }

    /// Returns the number of entries.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Returns whether the object has no entries.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the value under this key.
    #[inline(always)]
    pub fn get(&self, key: &str) -> Option<&Value> {
        Some(&self.0[self.position(key)?].1)
    }

    /// Returns the value under this key for changing.
    #[inline(always)]
    pub fn get_mut(&mut self, key: &str) -> Option<&mut Value> {
        let index = self.position(key)?;
        Some(&mut self.0[index].1)
    }

    /// Sets a value, and returns the one that it replaces. A new key goes at the end.
    pub fn insert(&mut self, key: &str, value: impl Into<Value>) -> Option<Value> {
        if let Some(old) = self.get_mut(key) {
            return Some(mem::replace(old, value.into()));
        }
        self.0.push((key.into(), value.into()));
        None
    }

    /// Takes an entry out, and keeps the order of the others.
    pub fn remove(&mut self, key: &str) -> Option<Value> {
        self.position(key).map(|index| self.0.remove(index).1)
    }

    /// Returns the entries in their order.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Value)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value))
    }

    /// Returns the entries for changing. The caller must keep the keys distinct.
    #[inline]
    pub(super) fn entries_mut(&mut self) -> &mut [(Text, Value)] {
        &mut self.0
    }

    #[inline(always)]
    fn position(&self, key: &str) -> Option<usize> {
        for (index, entry) in self.0.iter().enumerate() {
            if bytes_equal(&entry.0, key) {
                return Some(index);
            }
        }
        None
    }

    /// Returns the entries in the order of their keys.
    fn sorted(&self) -> Vec<(&str, &Value)> {
        let mut entries: Vec<_> = self.iter().collect();
        entries.sort_unstable_by_key(|&(key, _)| key);
        entries
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len()
            && match self.len() {
                ..=MAX_LINEAR_SEARCH => self.iter().all(|(key, value)| other.get(key) == Some(value)),
                _ => self.sorted() == other.sorted(),
            }
    }
}

impl Eq for Object {}

impl Hash for Object {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.sorted().hash(state);
    }
}

impl<K: Into<Text>, V: Into<Value>> FromIterator<(K, V)> for Object {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        Self::from_entries(entries.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }
}

impl IntoIterator for Object {
    type Item = (Text, Value);
    type IntoIter = vec::IntoIter<(Text, Value)>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
