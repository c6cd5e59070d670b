//! The extents of one group, in order.

use std::collections::BTreeMap;
use std::mem;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

use crate::stream::model::Point;

/// The aggregate of one range of keys.
///
/// One of an extent's bounds serves as its id. A session uses its lower bound, which rarely moves. Any other extent
/// uses its upper bound, which no other extent shares.
pub struct Extent<S> {
    /// The bound that is not the id.
    pub other_bound: Point,
    pub state: S,
    /// A bit for each trigger that has not fired the extent since it last changed.
    pub dirty: u32,
}

/// An ordered map from ids to extents. Most groups have one extent, which needs no allocation, and some have a million.
pub enum Extents<S> {
    One((Point, Extent<S>)),
    Few(Vec<(Point, Extent<S>)>),
    Many(BTreeMap<Point, Extent<S>>),
}

/// The most extents that are kept in a sorted `Vec`.
const MAX_IN_VEC: usize = 32;

impl<S> Default for Extents<S> {
    fn default() -> Self {
        Self::Few(Vec::new())
    }
}

impl<S> Extents<S> {
    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::One(_) => 1,
            Self::Few(few) => few.len(),
            Self::Many(many) => many.len(),
        }
    }

    #[inline(always)]
    pub fn get_mut(&mut self, id: Point) -> Option<&mut Extent<S>> {
        match self {
            Self::One((own, extent)) => (*own == id).then_some(extent),
            several => several.search(id),
        }
    }

    /// The rare part of [`Self::get_mut`], which is kept out of the hot loop.
    #[inline(never)]
    fn search(&mut self, id: Point) -> Option<&mut Extent<S>> {
        match self {
            Self::One(_) => None,
            Self::Few(few) => few.iter_mut().rev().find(|entry| entry.0 == id).map(|entry| &mut entry.1),
            Self::Many(many) => many.get_mut(&id),
        }
    }

    /// Returns the extent with the greatest id that is not above `id`.
    #[inline]
    pub fn up_to(&self, id: Point) -> Option<(Point, &Extent<S>)> {
        match self {
            Self::One((own, extent)) => (*own <= id).then_some((*own, extent)),
            Self::Few(few) => few.iter().rev().find(|entry| entry.0 <= id).map(|(id, extent)| (*id, extent)),
            Self::Many(many) => many.range(..=id).next_back().map(|(id, extent)| (*id, extent)),
        }
    }

    #[inline(always)]
    pub fn insert(&mut self, id: Point, extent: Extent<S>) {
        match self {
            Self::Few(few) if few.is_empty() => *self = Self::One((id, extent)),
            _ => self.insert_another(id, extent),
        }
    }

    /// Inserts into a map that is not empty, and moves to a larger representation if necessary.
    #[inline(never)]
    fn insert_another(&mut self, id: Point, extent: Extent<S>) {
        *self = match mem::take(self) {
            Self::One(own) => Self::Few(if own.0 < id { vec![own, (id, extent)] } else { vec![(id, extent), own] }),
            Self::Few(mut few) if few.len() < MAX_IN_VEC => {
                few.insert(few.partition_point(|entry| entry.0 < id), (id, extent));
                Self::Few(few)
            }
            Self::Few(few) => Self::Many(few.into_iter().chain([(id, extent)]).collect()),
            Self::Many(mut many) => {
                many.insert(id, extent);
                Self::Many(many)
            }
        };
    }

    pub fn remove(&mut self, id: Point) -> Option<Extent<S>> {
        let (removed, rest) = match mem::take(self) {
            Self::One((own, extent)) if own == id => return Some(extent),
            Self::One(other) => (None, Self::One(other)),
            Self::Few(mut few) => {
                let removed = few.iter().position(|entry| entry.0 == id).map(|index| few.remove(index).1);
                (removed, <[_; 1]>::try_from(few).map_or_else(Self::Few, |[only]| Self::One(only)))
            }
            Self::Many(mut many) => (many.remove(&id), Self::Many(many)),
        };
        *self = rest;
        removed
    }

    pub fn into_sorted(self) -> Vec<(Point, Extent<S>)> {
        match self {
            Self::One(own) => vec![own],
            Self::Few(few) => few,
            Self::Many(many) => many.into_iter().collect(),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (Point, &Extent<S>)> {
        let (few, many) = match self {
            Self::One(own) => (std::slice::from_ref(own), None),
            Self::Few(few) => (&few[..], None),
            Self::Many(many) => (&[][..], Some(many)),
        };
        few.iter().map(|(id, extent)| (*id, extent)).chain(many.into_iter().flatten().map(|(id, extent)| (*id, extent)))
    }
}

impl<S: Serialize> Serialize for Extents<S> {
    fn serialize<Z: Serializer>(&self, serializer: Z) -> Result<Z::Ok, Z::Error> {
        let extents = self.iter().map(|(id, extent)| (id, extent.other_bound, &extent.state, extent.dirty));
        SmallVec::<[_; 4]>::from_iter(extents).as_slice().serialize(serializer)
    }
}

impl<'de, S: Deserialize<'de>> Deserialize<'de> for Extents<S> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut extents = Self::default();
        for (id, other_bound, state, dirty) in Vec::deserialize(deserializer)? {
            extents.insert(id, Extent { other_bound, state, dirty });
        }
        Ok(extents)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stream::model::WindowKey;

    fn at(key: i64) -> Point {
        key.point().unwrap()
    }

    #[test]
    fn every_representation_keeps_its_extents_in_order() {
        for len in [1, 2, MAX_IN_VEC as i64 + 2] {
            let mut extents = Extents::default();
            for index in (0..len).rev() {
                extents.insert(at(index * 10), Extent { other_bound: Point::ZERO, state: index, dirty: 0 });
            }
            assert!(extents.iter().map(|(_, extent)| extent.state).eq(0..len));
            assert_eq!(extents.up_to(at(9)).map(|(id, _)| id), Some(at(0)));
            assert!(extents.get_mut(at(9)).is_none());
            assert_eq!(extents.remove(at(0)).map(|extent| extent.state), Some(0));
            assert!(extents.up_to(at(9)).is_none());
            assert_eq!(extents.len() as i64, len - 1);
        }
    }
}
