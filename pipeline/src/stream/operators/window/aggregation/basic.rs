//! The aggregations that take every segment and read nothing of it: [`count`] and [`conj`].

use std::collections::VecDeque;

use serde::de::DeserializeOwned;

use super::operands::OperandFns;
use super::{Aggregation, Member, Operands, Reading};
use crate::Error;
use crate::stream::model::Segment;

/// Counts the segments.
pub fn count<T: 'static>() -> impl Member<T, Output = u64, Value = u64> {
    CountSegments
}

/// The aggregation that [`count`] returns.
struct CountSegments;

impl<T> Aggregation<T> for CountSegments {
    type State = u64;
    type Output = u64;

    fn name(&self) -> String {
        "count".into()
    }

    fn start(&self) -> u64 {
        0
    }

    #[inline]
    fn add(&self, count: &mut u64, _segment: &T) -> Result<(), Error> {
        *count += 1;
        Ok(())
    }

    fn can_merge(&self) -> bool {
        true
    }

    #[inline]
    fn merge(&self, earlier: &mut u64, later: u64) -> Result<(), Error> {
        *earlier += later;
        Ok(())
    }

    fn copy_state(&self, count: &u64) -> Option<u64> {
        Some(*count)
    }

    fn operands(&self, segments: &[Option<&T>]) -> Option<Operands<u64>> {
        let add = |count: &mut u64, (): &()| *count += 1;
        Some(Operands::read(segments, |_| Reading::Operand(()), OperandFns { start: || 0, accepts: |_: &_| true, add }))
    }

    fn output(&self, count: &u64) -> u64 {
        *count
    }
}

impl<T> Member<T> for CountSegments {
    type Value = u64;

    fn value(&self, count: &u64) -> u64 {
        *count
    }
}

/// Collects the segments, in the order of their arrival.
pub fn conj<T: Segment + DeserializeOwned>() -> impl Member<T, Output = Vec<T>, Value = Vec<T>> {
    CollectSegments
}

/// The aggregation that [`conj`] returns.
struct CollectSegments;

impl<T: Segment + DeserializeOwned> Aggregation<T> for CollectSegments {
    type State = VecDeque<T>;
    type Output = Vec<T>;

    fn name(&self) -> String {
        "conj".into()
    }

    fn start(&self) -> VecDeque<T> {
        VecDeque::new()
    }

    fn add(&self, all: &mut VecDeque<T>, segment: &T) -> Result<(), Error> {
        all.push_back(segment.clone());
        Ok(())
    }

    fn can_merge(&self) -> bool {
        true
    }

    /// Moves the segments of the shorter session, because input that comes newest first would otherwise take quadratic
    /// time.
    fn merge(&self, earlier: &mut VecDeque<T>, mut later: VecDeque<T>) -> Result<(), Error> {
        if later.len() > earlier.len() {
            while let Some(segment) = earlier.pop_back() {
                later.push_front(segment);
            }
            *earlier = later;
        } else {
            earlier.append(&mut later);
        }
        Ok(())
    }

    fn output(&self, all: &VecDeque<T>) -> Vec<T> {
        all.iter().cloned().collect()
    }
}

impl<T: Segment + DeserializeOwned> Member<T> for CollectSegments {
    type Value = Vec<T>;

    fn value(&self, all: &VecDeque<T>) -> Vec<T> {
        self.output(all)
    }
}
