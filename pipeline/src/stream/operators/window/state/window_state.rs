//! The data of a window's state machine, and the events other than a segment that make it fire.

use serde::{Deserialize, Serialize};

use super::by_extent::ExtentTables;
use super::by_group::GroupExtents;
use super::core::{FiringCause, TriggerOutput, WindowCore};
use super::grid::GridSpan;
use super::rules::{ExtentLayout, WindowRules};
use crate::Error;
use crate::stream::model::{Key, Point, SegmentOrigin};
use crate::stream::operators::watermark::Watermark;
use crate::stream::operators::window::WindowSetup;
use crate::stream::operators::window::aggregation::{Aggregation, ArrivalCounter};
use crate::stream::operators::window::definition::{KeyReader, Trigger, WindowSpec};

/// The state of one window over segments `T`, grouped by `K`.
pub(crate) struct WindowState<T, K, A: Aggregation<T>> {
    pub core: WindowCore<T, K, A>,
    pub(super) store: ExtentStore<K, A::State>,
    pub(super) key: KeyReader<T>,
    /// The counter by which the aggregation numbers its segments.
    pub(super) arrivals: ArrivalCounter,
    /// The window key of each segment in the current batch.
    pub(super) keys: Vec<Point>,
    /// The span that `core` had before its present one. Keys that are out of order go back and forth between two spans.
    pub(super) previous_span: GridSpan,
    /// A key beyond this is too far ahead of the wall clock to move the watermark.
    pub horizon: Point,
    /// How many keys have been beyond the horizon since the last report.
    pub ahead: u64,
    /// The last key that was beyond the horizon.
    pub last_ahead: Point,
    pub disorder: Disorder,
    /// Whether the segment that was added last was late.
    pub has_added_late: bool,
    /// The parts of the checkpoint that the other kind of store may have saved, and that the next one has to empty.
    pub(super) outdated_parts: Vec<String>,
}

/// A window's extents, in the form that its triggers need.
#[expect(clippy::large_enum_variant, reason = "a window has only one, and reads it for each segment")]
pub(super) enum ExtentStore<K, S> {
    ByExtent(ExtentTables<K, S>),
    ByGroup(GroupExtents<K, S>),
}

impl<T, K: Key, A: Aggregation<T>> WindowState<T, K, A> {
    pub fn new(
        spec: &WindowSpec,
        key: KeyReader<T>,
        mut aggregation: A,
        triggers: Vec<Trigger<T>>,
        setup: &WindowSetup<'_>,
    ) -> Self {
        let rules = WindowRules::new(spec);
        // An edit of the triggers can bring panes into use, so the numbers do not depend on the triggers.
        let arrivals = if rules.extents_overlap() { ArrivalCounter::on() } else { ArrivalCounter::default() };
        aggregation.set_arrival_counter(&arrivals);
        let core = WindowCore {
            id: spec.id.clone(),
            aggregation,
            rules,
            watermark: Watermark::new(setup.sources),
            span: GridSpan::default(),
            missed: 0,
            cause: FiringCause::Watermark,
            origin: SegmentOrigin::default(),
            outputs: triggers.into_iter().map(|trigger| TriggerOutput { trigger, firings: Vec::new() }).collect(),
            buffered: 0,
            shard_threads: setup.shard_threads.clone(),
        };
        let store = if core.rules.needs_extents_by_group() {
            ExtentStore::ByGroup(GroupExtents::default())
        } else {
            ExtentStore::ByExtent(ExtentTables::new(&core))
        };
        Self {
            core,
            store,
            key,
            arrivals,
            keys: Vec::new(),
            previous_span: GridSpan::default(),
            horizon: Point::MAX,
            ahead: 0,
            last_ahead: Point::ZERO,
            disorder: Disorder::default(),
            has_added_late: false,
            outdated_parts: Vec::new(),
        }
    }

    /// Runs the triggers for an event other than a segment: a change of the watermark, a timer, or the end of the
    /// inputs.
    pub fn fire_for(&mut self, cause: FiringCause, origin: SegmentOrigin) -> Result<(), Error> {
        self.core.origin = origin;
        self.core.cause = cause;
        match &mut self.store {
            ExtentStore::ByExtent(tables) => tables.fire_for_cause(&mut self.core),
            ExtentStore::ByGroup(groups) => groups.fire_for_cause(&mut self.core),
        }
    }

    /// Whether the triggers have stopped early because the buffer of firings was full.
    pub fn has_more_firings(&self) -> bool {
        match &self.store {
            ExtentStore::ByExtent(tables) => tables.has_ready(),
            ExtentStore::ByGroup(groups) => groups.has_ready(),
        }
    }

    /// Lets the triggers go on from where they stopped, until the buffer of firings is full again.
    pub fn fire_more(&mut self) -> Result<(), Error> {
        match &mut self.store {
            ExtentStore::ByExtent(tables) => tables.fire_ready(&mut self.core),
            ExtentStore::ByGroup(groups) => groups.fire_ready(&mut self.core),
        }
    }

    /// Lets the shards add all that they have been given, so that [`Self::group_entries`] counts their new groups.
    pub fn wait_for_shards(&mut self) {
        if let ExtentStore::ByExtent(tables) = &mut self.store {
            tables.wait_for_shards();
        }
    }

    /// Returns how many entries for groups the window holds.
    pub fn group_entries(&self) -> usize {
        match &self.store {
            ExtentStore::ByExtent(tables) => tables.rows(),
            ExtentStore::ByGroup(groups) => groups.len(),
        }
    }

    /// Returns the watermark of the trigger with the longest delay.
    pub fn delayed_watermark(&self) -> Option<Point> {
        let WindowCore { rules, watermark, .. } = &self.core;
        let delay = rules.triggers.iter().map(|rule| rule.delay).max()?;
        let has_watermark = watermark.greatest != Point::MIN && !matches!(rules.layout, ExtentLayout::Global);
        has_watermark.then(|| watermark.greatest - delay)
    }
}

/// How far out of order a window's keys have been.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Disorder {
    /// The greatest distance by which a late key, or any key of a session, has been behind the greatest key so far.
    pub greatest: Point,
    pub has_been_late: bool,
}

impl Disorder {
    #[inline]
    pub fn note(&mut self, key: Point, greatest_key: Point) {
        if key < greatest_key {
            self.greatest = self.greatest.max(greatest_key - key);
        }
    }

    #[cold]
    pub fn note_late(&mut self, key: Point, greatest_key: Point) {
        self.note(key, greatest_key);
        self.has_been_late = true;
    }
}
