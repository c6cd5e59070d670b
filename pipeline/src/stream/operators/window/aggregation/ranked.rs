//! The aggregations that keep the segments with the greatest or least keys.

use std::cmp::Ordering;
use std::collections::VecDeque;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::kept::KeptSegment;
use super::{Aggregation, AggregationExt, ArrivalCounter, Member, Sortable, failure, or_panic};
use crate::Error;
use crate::records::aggregate::{SortKey, Unit};
use crate::stream::model::Segment;

/// The most segments that [`top`] and [`bottom`] keep.
const LENGTH_LIMIT: usize = 10_000;
/// A ranking of up to this many segments is merged by inserting each, which takes no pass over the other ranking.
const FEW_SEGMENTS: usize = 8;

/// Keeps the segment with the greatest key. Ties and skipped segments are as in [`top`].
pub fn max_by<T: Segment + DeserializeOwned, S: Sortable>(
    key: impl Fn(&T) -> S + Send + 'static,
) -> impl Member<T, Output = Option<T>, Value = Option<T>> {
    Ranked::new("max-by".into(), Ordering::Greater, 1, key).map(|best| best?.pop())
}

/// Keeps the segment with the least key. Ties and skipped segments are as in [`top`].
pub fn min_by<T: Segment + DeserializeOwned, S: Sortable>(
    key: impl Fn(&T) -> S + Send + 'static,
) -> impl Member<T, Output = Option<T>, Value = Option<T>> {
    Ranked::new("min-by".into(), Ordering::Less, 1, key).map(|best| best?.pop())
}

/// Keeps the `n` segments with the greatest keys, the greatest first. A segment whose key is `None` is skipped.
///
/// Among equal keys, the segment that arrived first ranks higher. When sessions merge, the earlier session's does.
///
/// # Panics
///
/// Panics unless `n` is from 1 to 10,000.
#[track_caller]
pub fn top<T: Segment + DeserializeOwned, S: Sortable>(
    n: usize,
    key: impl Fn(&T) -> S + Send + 'static,
) -> impl Member<T, Output = Option<Vec<T>>, Value = Option<Vec<T>>> {
    Ranked::new(format!("top {n}"), Ordering::Greater, or_panic(ranking_length(n)), key)
}

/// Like [`top`], but keeps the `n` segments with the least keys, the least first.
///
/// # Panics
///
/// Panics unless `n` is from 1 to 10,000.
#[track_caller]
pub fn bottom<T: Segment + DeserializeOwned, S: Sortable>(
    n: usize,
    key: impl Fn(&T) -> S + Send + 'static,
) -> impl Member<T, Output = Option<Vec<T>>, Value = Option<Vec<T>>> {
    Ranked::new(format!("bottom {n}"), Ordering::Less, or_panic(ranking_length(n)), key)
}

/// Returns the number of segments to keep, or says why so many cannot be kept.
pub(crate) fn ranking_length(n: usize) -> Result<usize, String> {
    match n {
        1..=LENGTH_LIMIT => Ok(n),
        _ => Err(format!("the number of segments to keep must be from 1 to {LENGTH_LIMIT}, not {n}")),
    }
}

/// An aggregation that keeps the segments with the best keys.
pub(crate) struct Ranked<F> {
    name: String,
    /// How a key compares to a worse one.
    wanted: Ordering,
    /// How many segments are kept, which is at least 1.
    length: usize,
    key: F,
    arrivals: ArrivalCounter,
}

/// The state of a [`Ranked`].
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Ranking<T> {
    /// The best segments, the best first. A deque makes keys that keep rising cheap to insert.
    best: VecDeque<RankedSegment<T>>,
    /// The unit of all keys so far, including those that were not kept.
    unit: Option<Unit>,
}

/// A segment in a ranking. Among equal keys, the lower arrival number ranks higher.
#[derive(Clone, Serialize, Deserialize)]
struct RankedSegment<T> {
    key: SortKey,
    arrival: u64,
    segment: KeptSegment<T>,
}

impl<F> Ranked<F> {
    pub fn new(name: String, wanted: Ordering, length: usize, key: F) -> Self {
        Self { name, wanted, length, key, arrivals: ArrivalCounter::default() }
    }

    /// Returns the unit of a ranking once keys of another unit have joined it.
    #[inline]
    fn joint_unit<T>(&self, ranking: &Ranking<T>, unit: Unit) -> Result<Unit, String> {
        unit.after(ranking.unit).map_err(|error| failure(&self.name, error))
    }

    /// Orders two keys with the better one first.
    #[inline]
    fn best_first(&self, a: &SortKey, b: &SortKey) -> Ordering {
        if self.wanted.is_lt() { a.compare(b) } else { b.compare(a) }
    }

    /// Orders two segments with the better one first.
    #[inline]
    fn compare<T>(&self, a: &RankedSegment<T>, b: &RankedSegment<T>) -> Ordering {
        self.best_first(&a.key, &b.key).then(a.arrival.cmp(&b.arrival))
    }

    /// Puts a segment in its place behind any equal ones, unless the ranking is full of better ones.
    #[inline]
    fn insert<T>(&self, best: &mut VecDeque<RankedSegment<T>>, new: RankedSegment<T>) {
        let place = best.partition_point(|kept| self.compare(kept, &new).is_le());
        if place == self.length {
            return;
        }
        best.truncate(self.length - 1);
        // Many extents never get a second segment, and a deque would start with room for four.
        if best.is_empty() {
            best.reserve_exact(1);
        }
        best.insert(place, new);
    }
}

impl<T: Segment + DeserializeOwned, S: Sortable, F: Fn(&T) -> S + Send + 'static> Aggregation<T> for Ranked<F> {
    type State = Ranking<T>;
    type Output = Option<Vec<T>>;

    fn name(&self) -> String {
        self.name.clone()
    }

    fn start(&self) -> Ranking<T> {
        Ranking { best: VecDeque::new(), unit: None }
    }

    #[inline]
    fn takes(&self, segment: &T) -> Result<bool, String> {
        Ok((self.key)(segment).sort_key()?.is_some())
    }

    const CHECKS_STATE: bool = S::MAY_MIX_UNITS;

    fn check(&self, ranking: &Ranking<T>, segment: &T) -> Result<(), String> {
        if let Some(key) = (self.key)(segment).sort_key()? {
            self.joint_unit(ranking, key.unit())?;
        }
        Ok(())
    }

    #[inline]
    fn add(&self, ranking: &mut Ranking<T>, segment: &T) -> Result<(), Error> {
        let Some(key) = (self.key)(segment).sort_key()? else { return Ok(()) };
        ranking.unit = Some(self.joint_unit(ranking, key.unit())?);
        // Most segments lose to the worst that is kept, and need not be cloned.
        if ranking.best.get(self.length - 1).is_some_and(|worst| self.best_first(&worst.key, &key).is_le()) {
            return Ok(());
        }
        let segment = if self.arrivals.is_on() {
            KeptSegment::Shared(segment.clone().into())
        } else {
            KeptSegment::Owned(segment.clone())
        };
        self.insert(&mut ranking.best, RankedSegment { key, arrival: self.arrivals.next(), segment });
        Ok(())
    }

    fn can_merge(&self) -> bool {
        true
    }

    /// In sessions, all arrival numbers are 0, so the earlier session's segments stay first among equal keys.
    fn merge(&self, earlier: &mut Ranking<T>, mut later: Ranking<T>) -> Result<(), Error> {
        let Some(unit) = later.unit else { return Ok(()) };
        earlier.unit = Some(self.joint_unit(earlier, unit)?);
        if later.best.len() <= FEW_SEGMENTS {
            for segment in later.best {
                self.insert(&mut earlier.best, segment);
            }
            return Ok(());
        }
        earlier.best.append(&mut later.best);
        // The sort is stable, and merges the two sorted runs in linear time.
        earlier.best.make_contiguous().sort_by(|a, b| self.compare(a, b));
        earlier.best.truncate(self.length);
        earlier.best.shrink_to_fit();
        Ok(())
    }

    fn copy_state(&self, ranking: &Ranking<T>) -> Option<Ranking<T>> {
        self.arrivals.is_on().then(|| ranking.clone())
    }

    fn set_arrival_counter(&mut self, arrivals: &ArrivalCounter) {
        self.arrivals = arrivals.clone();
    }

    fn output(&self, ranking: &Ranking<T>) -> Option<Vec<T>> {
        (!ranking.best.is_empty()).then(|| ranking.best.iter().map(|kept| kept.segment.get().clone()).collect())
    }
}

impl<T: Segment + DeserializeOwned, S: Sortable, F: Fn(&T) -> S + Send + 'static> Member<T> for Ranked<F> {
    type Value = Option<Vec<T>>;

    fn value(&self, ranking: &Ranking<T>) -> Option<Vec<T>> {
        self.output(ranking)
    }
}
