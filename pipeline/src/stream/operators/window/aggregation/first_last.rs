//! The aggregations that keep the segment which arrived first or last, or a value of it.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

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

/// The value of a segment, with the number of that segment's arrival.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Arrived<V> {
    value: V,
    arrival: u64,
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
    type State = Option<Arrived<V>>;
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
            *kept = Some(Arrived { value, arrival: self.arrivals.next() });
        }
        Ok(())
    }

    fn can_merge(&self) -> bool {
        true
    }

    /// In sessions, all arrival numbers are 0, so the earlier session counts as having arrived first.
    fn merge(&self, earlier: &mut Self::State, later: Self::State) -> Result<(), Error> {
        let replaces = match (&*earlier, &later) {
            (None, _) => true,
            (Some(_), None) => false,
            (Some(kept), Some(other)) => match self.end {
                End::First => other.arrival < kept.arrival,
                End::Last => other.arrival >= kept.arrival,
            },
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
        kept.as_ref().map(|kept| kept.value.clone())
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
