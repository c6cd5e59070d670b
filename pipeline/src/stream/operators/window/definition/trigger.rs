//! The public builder of a trigger, and the values that a trigger tests and sends.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::spec::{TriggerKind, TriggerSpec};
use crate::records::Text;
use crate::stream::model::{Distance, Point};
use crate::{Context, Error, Location};

/// Decides whether a punctuation trigger fires an extent.
type PunctuationTest<T> = Arc<dyn Fn(&Punctuation<'_, T>) -> Result<bool, Error> + Send + Sync>;

/// Says when a window's extents fire. A fired extent keeps its state, unless the trigger is
/// [discarding](Self::discarding).
#[must_use]
pub struct Trigger<T> {
    pub(crate) spec: TriggerSpec,
    pub(crate) punctuation_test: Option<PunctuationTest<T>>,
    /// Whether the punctuation test looks at an extent's bounds. If not, one failed test rules out all extents.
    pub(crate) reads_bounds: bool,
}

/// What a punctuation trigger is given to test one extent.
#[derive(Debug)]
#[non_exhaustive]
pub struct Punctuation<'a, T> {
    /// The segment that has just been added.
    pub segment: &'a T,
    /// The lower bound of the extent, which belongs to the segment's group. A global window has none.
    pub lower: Option<Point>,
    /// The upper bound of the extent. A global window has none.
    pub upper: Option<Point>,
    /// The entries that the task's lifecycles have set.
    pub context: &'a Context,
}

impl<T> Trigger<T> {
    /// Fires an extent with new data once the greatest key so far has reached its end.
    #[track_caller]
    pub fn watermark() -> Self {
        Self::new(TriggerKind::Watermark)
    }

    /// Fires an extent with new data once the greatest key so far is this share of the way through it. The share has to
    /// be strictly between 0 and 1, and the window fixed or sliding.
    #[track_caller]
    pub fn percentile_watermark(share: f64) -> Self {
        Self::new(TriggerKind::Percentile(share))
    }

    /// On each `threshold`-th segment of a group, fires the extents that the segment entered.
    #[track_caller]
    pub fn segment(threshold: u64) -> Self {
        Self::new(TriggerKind::Segment(threshold))
    }

    /// Fires all extents after each `period` of the wall clock, with or without input.
    #[track_caller]
    pub fn timer(period: Duration) -> Self {
        Self::new(TriggerKind::Timer(period))
    }

    /// After each segment, fires the extents of its group for which the test holds.
    #[track_caller]
    pub fn punctuation(test: impl Fn(&Punctuation<'_, T>) -> bool + Send + Sync + 'static) -> Self {
        Self::try_punctuation(true, move |punctuation| Ok(test(punctuation)))
    }

    /// Like [`Self::punctuation`], with a test that can fail the run.
    #[track_caller]
    pub(crate) fn try_punctuation(
        reads_bounds: bool,
        test: impl Fn(&Punctuation<'_, T>) -> Result<bool, Error> + Send + Sync + 'static,
    ) -> Self {
        Self { punctuation_test: Some(Arc::new(test)), reads_bounds, ..Self::new(TriggerKind::Punctuation) }
    }

    #[track_caller]
    fn new(on: TriggerKind) -> Self {
        let spec = TriggerSpec { location: Location::caller(), on, delay: None, discards: false, fires_all: false };
        Self { spec, punctuation_test: None, reads_bounds: false }
    }

    /// Holds this trigger's watermark back by `delay`, to wait for segments that are out of order. The default is no
    /// delay, or after an interval join the delay that covers the disorder of its results.
    pub fn delay(mut self, delay: impl Into<Distance>) -> Self {
        self.spec.delay = Some(delay.into());
        self
    }

    /// Deletes each extent that the trigger fires. By default, an extent goes on accumulating.
    pub fn discarding(mut self) -> Self {
        self.spec.discards = true;
        self
    }

    /// Fires all extents of a group whenever the trigger fires one of them.
    pub fn fire_all_extents(mut self) -> Self {
        self.spec.fires_all = true;
        self
    }
}

/// An extent's value at the time when a trigger fired it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Firing<K, V> {
    /// The window's id.
    pub window: Text,
    /// The key that the task groups by.
    pub group: K,
    /// The least key in the extent. A global window has none.
    pub lower: Option<Point>,
    /// The end of the extent, which only a session includes.
    pub upper: Option<Point>,
    /// The aggregate of the extent's segments.
    pub value: V,
    /// Whether the firing is for a segment that came after the watermark had passed the extent.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub late: bool,
}
