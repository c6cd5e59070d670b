//! The segments of one key on one side of an interval join, in the order of their times.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use smallvec::SmallVec;

use crate::stream::checkpoint::Slot;
use crate::stream::model::Point;

/// A segment's time, and then its number in the order of arrival at the join. No two segments have the same rank.
pub(super) type Rank = (Point, u64);

/// The most segments in a list. A change of a list moves its later entries, so a longer one would take quadratic time.
const MAX_LISTED: usize = 64;

/// The slots of some segments, by their ranks.
pub(super) enum RankedSlots {
    /// Most keys have a few segments, for which a tree's node would be too large.
    List(SmallVec<[(Rank, Slot); 1]>),
    Tree(BTreeMap<Rank, Slot>),
}

impl Default for RankedSlots {
    fn default() -> Self {
        Self::List(SmallVec::new())
    }
}

impl RankedSlots {
    pub fn is_empty(&self) -> bool {
        match self {
            Self::List(list) => list.is_empty(),
            Self::Tree(tree) => tree.is_empty(),
        }
    }

    pub fn insert(&mut self, rank: Rank, slot: Slot) {
        match self {
            Self::List(list) if list.len() < MAX_LISTED => {
                list.insert(list.partition_point(|(other, _)| *other < rank), (rank, slot));
            }
            Self::List(list) => *self = Self::Tree(list.drain(..).chain([(rank, slot)]).collect()),
            Self::Tree(tree) => drop(tree.insert(rank, slot)),
        }
    }

    pub fn remove(&mut self, rank: Rank) {
        match self {
            Self::List(list) => {
                if let Some(index) = list.iter().position(|(other, _)| *other == rank) {
                    list.remove(index);
                }
            }
            Self::Tree(tree) => drop(tree.remove(&rank)),
        }
    }

    /// Calls `visit` with each slot in a range that is not empty, in order.
    pub fn for_each_in(&self, ranks: RangeInclusive<Rank>, visit: impl FnMut(Slot)) {
        match self {
            Self::List(list) => {
                list.iter().filter(|(rank, _)| ranks.contains(rank)).map(|&(_, slot)| slot).for_each(visit)
            }
            Self::Tree(tree) => tree.range(ranks).map(|(_, &slot)| slot).for_each(visit),
        }
    }
}
