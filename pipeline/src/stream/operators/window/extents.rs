//! The extents of one group, in order.

use std::collections::BTreeMap;
use std::mem;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

use crate::stream::model::Point;

/// It is found by one of its bounds, its id: a session by the lower, which rarely moves, and any other by the upper, which
/// no other shares.
pub(super) struct Extent<S> {
    pub other_bound: Point,
    pub state: S,
    /// A bit for each trigger that has not fired it since it changed.
    pub dirty: u32,
}

/// Most groups have one extent, which then needs no allocation, and some have a million.
pub(super) enum Extents<S> {
    One((Point, Extent<S>)),
    Few(Vec<(Point, Extent<S>)>),
    Many(BTreeMap<Point, Extent<S>>),
}

const FEW: usize = 32;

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

    #[inline(never)]
    fn search(&mut self, id: Point) -> Option<&mut Extent<S>> {
        match self {
            Self::One(_) => None,
            Self::Few(few) => few.iter_mut().rev().find(|entry| entry.0 == id).map(|entry| &mut entry.1),
            Self::Many(many) => many.get_mut(&id),
        }
    }

    /// The one with the greatest id that is not above this.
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

    #[inline(never)]
    fn insert_another(&mut self, id: Point, extent: Extent<S>) {
        *self = match mem::take(self) {
            Self::One(own) => Self::Few(if own.0 < id { vec![own, (id, extent)] } else { vec![(id, extent), own] }),
            Self::Few(mut few) if few.len() < FEW => {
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
