//! The aggregation that counts distinct values.

use std::borrow::Cow;

use serde::Serialize;

use super::operands::OperandFns;
use super::{Aggregation, Member, Operands, Reading};
use crate::Error;
use crate::records::Value;
use crate::records::aggregate::{DistinctSketch, stable_hash};
use crate::stream::model::encode;

/// Counts the distinct values of the segments, in at most 16 KiB for each extent.
///
/// Up to 2,048 values are counted exactly. Beyond that, the count is an estimate with a standard error of 0.8%. Values
/// are compared as JSON, and a segment whose value is `None` or null is skipped.
pub fn count_distinct<T: 'static, V: Serialize + 'static>(
    value: impl Fn(&T) -> V + Send + 'static,
) -> impl Member<T, Output = u64, Value = Option<u64>> {
    CountDistinct::new(move |segment: &T| match encode(&value(segment)) {
        Ok(json) => Ok(Cow::Owned(json)),
        Err(error) => Err(format!("the value to count is not JSON: {error}")),
    })
}

/// An aggregation that counts distinct JSON values.
pub(crate) struct CountDistinct<F> {
    value: F,
}

impl<F> CountDistinct<F> {
    /// Takes a function that returns a segment's value, or the reason to reject the segment.
    pub fn new<T>(value: F) -> Self
    where
        F: Fn(&T) -> Result<Cow<'_, Value>, String>,
    {
        Self { value }
    }
}

impl<T, F: Fn(&T) -> Result<Cow<'_, Value>, String> + Send + 'static> Aggregation<T> for CountDistinct<F> {
    type State = DistinctSketch;
    type Output = u64;

    fn name(&self) -> String {
        "count-distinct".into()
    }

    fn start(&self) -> DistinctSketch {
        DistinctSketch::default()
    }

    #[inline]
    fn takes(&self, segment: &T) -> Result<bool, String> {
        Ok(!(self.value)(segment)?.is_null())
    }

    #[inline]
    fn add(&self, sketch: &mut DistinctSketch, segment: &T) -> Result<(), Error> {
        let value = (self.value)(segment)?;
        if !value.is_null() {
            sketch.insert(stable_hash(&value));
        }
        Ok(())
    }

    fn can_merge(&self) -> bool {
        true
    }

    fn merge(&self, earlier: &mut DistinctSketch, later: DistinctSketch) -> Result<(), Error> {
        earlier.merge(later);
        Ok(())
    }

    fn copy_state(&self, sketch: &DistinctSketch) -> Option<DistinctSketch> {
        Some(sketch.clone())
    }

    fn operands(&self, segments: &[Option<&T>]) -> Option<Operands<DistinctSketch>> {
        let read = |segment: &T| {
            let value = (self.value)(segment).map(|value| Some(value).filter(|value| !value.is_null()));
            Reading::of(value, |value| Some(stable_hash(&value)))
        };
        let add = |sketch: &mut DistinctSketch, hash: &_| sketch.insert(*hash);
        let functions = OperandFns { start: DistinctSketch::default, accepts: |_: &_| true, add };
        Some(Operands::read(segments, read, functions).slow_to_add())
    }

    fn output(&self, sketch: &DistinctSketch) -> u64 {
        sketch.count()
    }
}

impl<T, F: Fn(&T) -> Result<Cow<'_, Value>, String> + Send + 'static> Member<T> for CountDistinct<F> {
    type Value = Option<u64>;

    fn value(&self, sketch: &DistinctSketch) -> Option<u64> {
        (!sketch.is_empty()).then(|| sketch.count())
    }
}
