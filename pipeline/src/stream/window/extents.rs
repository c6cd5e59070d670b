//! The extents of one group, in order.

use std::collections::BTreeMap;
use std::mem;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

use super::Point;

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
    Few(SmallVec<[(Point, Extent<S>); 1]>),
    Many(BTreeMap<Point, Extent<S>>),
}

const FEW: usize = 32;

impl<S> Default for Extents<S> {
    fn default() -> Self {
        Self::Few(SmallVec::new())
    }
}

impl<S> Extents<S> {
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Few(few) => few.is_empty(),
            Self::Many(many) => many.is_empty(),
        }
    }

    #[inline(always)]
    pub fn get_mut(&mut self, id: Point) -> Option<&mut Extent<S>> {
        match self {
            Self::Few(few) => few.iter_mut().rev().find(|entry| entry.0 == id).map(|entry| &mut entry.1),
            Self::Many(many) => many.get_mut(&id),
        }
    }

    /// The one with the greatest id that is not above this.
    #[inline]
    pub fn up_to(&self, id: Point) -> Option<(Point, &Extent<S>)> {
        match self {
            Self::Few(few) => few.iter().rev().find(|entry| entry.0 <= id).map(|(id, extent)| (*id, extent)),
            Self::Many(many) => many.range(..=id).next_back().map(|(id, extent)| (*id, extent)),
        }
    }

    pub fn insert(&mut self, id: Point, extent: Extent<S>) {
        match self {
            Self::Few(few) if few.len() < FEW => few.insert(few.partition_point(|entry| entry.0 < id), (id, extent)),
            Self::Few(few) => *self = Self::Many(mem::take(few).into_iter().chain([(id, extent)]).collect()),
            Self::Many(many) => drop(many.insert(id, extent)),
        }
    }

    pub fn remove(&mut self, id: Point) -> Option<Extent<S>> {
        match self {
            Self::Few(few) => few.iter().position(|entry| entry.0 == id).map(|index| few.remove(index).1),
            Self::Many(many) => many.remove(&id),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (Point, &Extent<S>)> {
        let (few, many) = match self {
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
