//! The public builder of a window.

use std::time::Duration;

use super::key::{CheckedKey, KeyReader};
use super::spec::{WindowKind, WindowSpec};
use crate::Location;
use crate::stream::model::{Distance, Point, WindowKey};
use crate::stream::observe::Monitor;

/// Says how a task's outputs are sorted into extents, which are ranges of a key such as a time.
///
/// Add it to a task with [`Task::window`](crate::stream::Task::window). Its id has to be unique in the workflow.
#[must_use]
pub struct Window<T> {
    pub(crate) spec: WindowSpec,
    pub(crate) key: KeyReader<T>,
}

impl<T: 'static> Window<T> {
    /// Creates a window whose extents are `range` long, and follow each other without gaps or overlaps. For weeks
    /// and months, give a [`Period`](crate::records::Period) as the range.
    #[track_caller]
    pub fn fixed<P: WindowKey>(id: &str, key: impl Fn(&T) -> P + Send + 'static, range: impl Into<Distance>) -> Self {
        let range = range.into();
        Self::sliding(id, key, range, range)
    }

    /// Creates a window whose extents are `range` long and end `slide` apart, so that a segment can be in several.
    #[track_caller]
    pub fn sliding<P: WindowKey>(
        id: &str,
        key: impl Fn(&T) -> P + Send + 'static,
        range: impl Into<Distance>,
        slide: impl Into<Distance>,
    ) -> Self {
        Self::new(id, key, WindowKind::Sliding { range: range.into(), slide: slide.into() })
    }

    /// Creates a window with one extent for each group, which has no bounds.
    #[track_caller]
    pub fn global(id: &str) -> Self {
        Self::new(id, |_| Point::ZERO, WindowKind::Global)
    }

    /// Creates a window with an extent for each run of keys that are at most `gap` apart. Its aggregation has to be
    /// able to merge.
    #[track_caller]
    pub fn session<P: WindowKey>(id: &str, key: impl Fn(&T) -> P + Send + 'static, gap: impl Into<Distance>) -> Self {
        Self::new(id, key, WindowKind::Session { gap: gap.into() })
    }

    #[track_caller]
    fn new<P: WindowKey>(id: &str, key: impl Fn(&T) -> P + Send + 'static, kind: WindowKind) -> Self {
        let spec = WindowSpec {
            id: id.into(),
            location: Location::caller(),
            kind,
            min_key: None,
            time_zone: None,
            allowed_lateness: None,
            purpose: String::new(),
            computation: None,
            has_times: P::IS_TIME || kind.is_sized_by_durations(),
            max_ahead: None,
            can_merge: false,
            triggers: Vec::new(),
            monitor: Monitor::default(),
        };
        Self { spec, key: Box::new(key) }
    }

    /// Sets the key at which fixed and sliding extents start. A segment below it is rejected. By default, a window that
    /// is sized by numbers starts at 0, and one that is sized by durations has no lower bound.
    pub fn min_key(mut self, key: impl WindowKey) -> Self {
        self.spec.min_key = Some(key.point());
        self
    }

    /// Lays fixed and sliding extents out by the clock of a time zone, such as `Europe/Berlin`. A day then starts at local
    /// midnight, and has 23 or 25 hours when daylight saving begins or ends. The default is UTC.
    ///
    /// The workflow's check reports a name that the IANA database does not have.
    pub fn time_zone(mut self, name: &str) -> Self {
        self.spec.time_zone = Some(name.parse());
        self
    }

    /// How far ahead of the wall clock a key may be and still move the watermark. A segment beyond that enters its
    /// extents, and is counted as [`ahead`](crate::stream::Counts::ahead).
    ///
    /// The default is an hour if the keys are times or the sizes are durations. Other keys have no bound by default, and
    /// with this setting count as epoch milliseconds. `Duration::MAX` lifts the bound.
    pub fn max_ahead(mut self, bound: Duration) -> Self {
        self.spec.max_ahead = Some(bound);
        self
    }

    /// Rejects the segments that fail `check`, which also gets the window's greatest key. The check sees at least the
    /// first segments and the late ones.
    pub(crate) fn checking_keys(self, check: impl Fn(&T, Point) -> Result<(), String> + Send + 'static) -> Self {
        Self { key: Box::new(CheckedKey { key: self.key, check }), spec: self.spec }
    }

    /// Frees an extent once the watermark is this far past its end, and from then on rejects its segments. By default,
    /// an extent is kept until a trigger discards it.
    pub fn allowed_lateness(mut self, lateness: impl Into<Distance>) -> Self {
        self.spec.allowed_lateness = Some(lateness.into());
        self
    }
}
