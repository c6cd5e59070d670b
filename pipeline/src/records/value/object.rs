//! Objects, which keep their order.

use std::hash::{Hash, Hasher};
use std::{fmt, mem, vec};

use foldhash::HashMap;

use super::{Text, Value};

/// A JSON object. It keeps its entries in order, and equals one that has them in another.
#[derive(Clone, Default)]
pub struct Object(Vec<(Text, Value)>);

/// Up to this many entries, comparing all pairs is faster than hashing or sorting.
const FEW: usize = 16;

/// `==`, without its call to `memcmp` for keys of the usual lengths.
#[inline(always)]
pub fn is_same(a: impl AsRef<[u8]>, b: impl AsRef<[u8]>) -> bool {
    fn ends<const N: usize>(text: &[u8]) -> [Option<[u8; N]>; 2] {
        [text.first_chunk().copied(), text.last_chunk().copied()]
    }
    let (a, b) = (a.as_ref(), b.as_ref());
    a.len() == b.len()
        && match a.len() {
            1 => a[0] == b[0],
            2..4 => ends::<2>(a) == ends(b),
            4..8 => ends::<4>(a) == ends(b),
            8..=16 => ends::<8>(a) == ends(b),
            _ => a == b,
        }
}

impl Object {
    /// The caller vouches that no key repeats.
    #[inline]
    pub(crate) fn from_distinct(entries: Vec<(Text, Value)>) -> Self {
        Self(entries)
    }

    /// Of entries with one key, the first gives the place and the last the value.
    pub(crate) fn from_entries(entries: Vec<(Text, Value)>) -> Self {
        let repeats = |index: usize| entries[..index].iter().any(|(key, _)| is_same(key, &entries[index].0));
        if entries.len() <= FEW && !(1..entries.len()).any(repeats) {
            return Self(entries);
        }
        let mut places = HashMap::with_capacity_and_hasher(entries.len(), Default::default());
        let places = Vec::from_iter(entries.iter().map(|(key, _)| {
            let next = places.len();
            *places.entry(key).or_insert(next)
        }));
        let mut distinct: Vec<(Text, Value)> = Vec::with_capacity(entries.len());
        for (entry, place) in entries.into_iter().zip(places) {
            match distinct.get_mut(place) {
                Some(earlier) => *earlier = entry,
                None => distinct.push(entry),
            }
        }
        Self(distinct)
    }

    /// How many entries it has.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether it has no entries.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The value under this key.
    #[inline(always)]
    pub fn get(&self, key: &str) -> Option<&Value> {
        Some(&self.0[self.position(key)?].1)
    }

    /// The value under this key, to change.
    #[inline(always)]
    pub fn get_mut(&mut self, key: &str) -> Option<&mut Value> {
        self.position(key).map(|index| &mut self.0[index].1)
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

    /// Its entries, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Value)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value))
    }

    #[inline(always)]
    fn position(&self, key: &str) -> Option<usize> {
        for (index, entry) in self.0.iter().enumerate() {
            if is_same(&entry.0, key) {
                return Some(index);
            }
        }
        None
    }

    fn sorted(&self) -> Vec<(&str, &Value)> {
        let mut entries = Vec::from_iter(self.iter());
        entries.sort_unstable_by_key(|&(key, _)| key);
        entries
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len()
            && match self.len() {
                ..=FEW => self.iter().all(|(key, value)| other.get(key) == Some(value)),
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
