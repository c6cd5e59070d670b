//! The aggregations that keep the segment which arrived first or last, or a value of it.

use serde::de::DeserializeOwned;

use super::{Aggregation, ArrivalCounter, Member};
use crate::Error;
use crate::stream::model::Segment;

/// Keeps the segment that arrived first. When sessions merge, the earlier session's is kept.
///
/// For the first segment by a time, use [`min_by`](super::min_by).
pub fn first<T: Segment + DeserializeOwned>() -> impl Member<T, Output = Option<T>, Value = Option<T>> {
    FirstOrLast::new(End::First, |segment: &T| Some(segment.clone())).taking(|_| true)
}

/// Keeps the segment that arrived last. When sessions merge, that is the segment which joined them.
///
/// For the last segment by a time, use [`max_by`](super::max_by).
pub fn last<T: Segment + DeserializeOwned>() -> impl Member<T, Output = Option<T>, Value = Option<T>> {
    FirstOrLast::new(End::Last, |segment: &T| Some(segment.clone())).taking(|_| true)
}

/// Like [`first`], but keeps a value of the segment. A segment whose value is `None` is skipped.
pub fn first_of<T: 'static, V: Segment + DeserializeOwned>(
    value: impl Fn(&T) -> Option<V> + Send + 'static,
) -> impl Member<T, Output = Option<V>, Value = Option<V>> {
    FirstOrLast::new(End::First, value)
}

/// Like [`last`], but keeps a value of the segment. A segment whose value is `None` is skipped.
pub fn last_of<T: 'static, V: Segment + DeserializeOwned>(
    value: impl Fn(&T) -> Option<V> + Send + 'static,
) -> impl Member<T, Output = Option<V>, Value = Option<V>> {
    FirstOrLast::new(End::Last, value)
}

/// One end of the order in which segments arrive.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum End {
    First,
    Last,
}

type SegmentTest<T> = Box<dyn Fn(&T) -> bool + Send>;

/// An aggregation that keeps the value of the first or the last segment that has one.
pub(crate) struct FirstOrLast<T, F> {
    end: End,
    value: F,
    has_value: Option<SegmentTest<T>>,
    arrivals: ArrivalCounter,
}

impl<T, F> FirstOrLast<T, F> {
    pub fn new(end: End, value: F) -> Self {
        Self { end, value, has_value: None, arrivals: ArrivalCounter::default() }
    }

    /// Sets a test of whether a segment has a value, so that no value is cloned only to find that out.
    pub fn taking(self, has_value: impl Fn(&T) -> bool + Send + 'static) -> Self {
        Self { has_value: Some(Box::new(has_value)), ..self }
    }
}

impl<T: 'static, V: Segment + DeserializeOwned, F: Fn(&T) -> Option<V> + Send + 'static> Aggregation<T>
    for FirstOrLast<T, F>
{
    /// The state holds the value and the number of its segment.
    type State = Option<(V, u64)>;
    type Output = Option<V>;

    fn name(&self) -> String {
        if self.end == End::First { "first" } else { "last" }.into()
    }

    fn start(&self) -> Self::State {
        None
    }

    #[inline]
    fn takes(&self, segment: &T) -> Result<bool, String> {
        match &self.has_value {
            Some(has_value) => Ok(has_value(segment)),
            None => Ok((self.value)(segment).is_some()),
        }
    }

    #[inline]
    fn add(&self, kept: &mut Self::State, segment: &T) -> Result<(), Error> {
        if (self.end == End::Last || kept.is_none())
            && let Some(value) = (self.value)(segment)
        {
            *kept = Some((value, self.arrivals.next()));
        }
        Ok(())
    }

    fn can_merge(&self) -> bool {
        true
    }

    fn merge(&self, earlier: &mut Self::State, later: Self::State) -> Result<(), Error> {
        let replaces = match (&*earlier, &later) {
            (Some((_, kept)), Some((_, other))) if self.end == End::First => other < kept,
            (Some((_, kept)), Some((_, other))) => other >= kept,
            (kept, _) => kept.is_none(),
        };
        if replaces {
            *earlier = later;
        }
        Ok(())
    }

    fn copy_state(&self, kept: &Self::State) -> Option<Self::State> {
        self.arrivals.is_on().then(|| kept.clone())
    }

    fn set_arrival_counter(&mut self, arrivals: &ArrivalCounter) {
        self.arrivals = arrivals.clone();
    }

    fn output(&self, kept: &Self::State) -> Option<V> {
        kept.clone().map(|(value, _)| value)
    }
}

impl<T: 'static, V: Segment + DeserializeOwned, F: Fn(&T) -> Option<V> + Send + 'static> Member<T>
    for FirstOrLast<T, F>
{
    type Value = Option<V>;

    fn value(&self, kept: &Self::State) -> Option<V> {
        self.output(kept)
    }
}
