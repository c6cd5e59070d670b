//! The part of a window's state that does not depend on how its extents are stored.

use super::grid::GridSpan;
use super::rules::WindowRules;
use crate::Context;
use crate::records::Text;
use crate::stream::model::{Item, Key, Point, SegmentOrigin};
use crate::stream::operators::watermark::Watermark;
use crate::stream::operators::window::ShardThreads;
use crate::stream::operators::window::aggregation::Aggregation;
use crate::stream::operators::window::definition::{Firing, Trigger};

/// How many firings are buffered before they have to be sent. A million may be due at once.
const MAX_BUFFERED_FIRINGS: usize = 1000;

/// What a store of extents needs of its window: the rules, the watermark, and the place for its firings.
pub struct WindowCore<T, K, A: Aggregation<T>> {
    pub id: Text,
    pub aggregation: A,
    pub rules: WindowRules,
    pub watermark: Watermark,
    /// The extents of the last admitted key, in a fixed or sliding window.
    pub span: GridSpan,
    /// How often a segment could not enter one of its extents, because that had been freed, since the last count.
    pub missed: u64,
    /// Why the triggers are being run.
    pub cause: FiringCause,
    /// The position that their firings get.
    pub origin: SegmentOrigin,
    /// One entry for each trigger.
    pub outputs: Vec<TriggerOutput<T, K, A::Output>>,
    /// How many firings `outputs` holds.
    pub buffered: usize,
    /// The threads of the task's shards, or `None` if the run has only one thread.
    pub shard_threads: Option<ShardThreads>,
}

/// A trigger, and its firings that have not been sent.
pub struct TriggerOutput<T, K, V> {
    pub trigger: Trigger<T>,
    pub firings: Vec<Item<Firing<K, V>>>,
}

/// The event that makes triggers run.
#[derive(Clone, Copy, PartialEq)]
pub enum FiringCause {
    Watermark,
    /// Timer triggers are due. The mask has a bit for each trigger whose period has passed.
    Timers(u32),
    /// All inputs are drained.
    Completion,
}

/// A segment that has just been added.
pub struct Arrival<'a, T, K> {
    pub group: &'a K,
    pub segment: &'a T,
    pub entry: Entry,
    pub is_late: bool,
    pub context: &'a Context,
}

/// Which extents a segment has entered, and when.
#[derive(Clone, Copy)]
pub struct Entry {
    /// The ids of the first and the last of the extents.
    pub ids: [Point; 2],
    /// The watermark before the segment came.
    pub watermark_before: Point,
}

impl<T, K: Key, A: Aggregation<T>> WindowCore<T, K, A> {
    /// Returns how many more firings can be buffered before they have to be sent.
    #[inline]
    pub fn room(&self) -> usize {
        MAX_BUFFERED_FIRINGS.saturating_sub(self.buffered)
    }

    /// Whether an extent is about to be deleted, because its lateness has passed or the inputs have ended.
    #[inline]
    pub fn is_expiring(&self, bounds: Option<[Point; 2]>) -> bool {
        let is_freed = |[_, upper]: [Point; 2]| self.rules.is_freed(upper, self.watermark.greatest);
        self.cause == FiringCause::Completion || self.rules.freed_after.is_some() && bounds.is_some_and(is_freed)
    }

    /// Whether a trigger's firing of an extent is late. `entry` describes the group's segment that has just been added,
    /// if that is the cause.
    #[inline]
    pub fn is_late(&self, trigger: usize, id: Point, bounds: Option<[Point; 2]>, entry: Option<Entry>) -> bool {
        let Some([_, upper]) = bounds else { return false };
        let rule = &self.rules.triggers[trigger];
        let closing = self.rules.closing(upper);
        let was_passed = entry.is_some_and(|Entry { ids: [first, last], watermark_before }| {
            rule.goes_by_watermark() && (first..=last).contains(&id) && closing + rule.delay <= watermark_before
        });
        // An earlier run may have fired the extent, under a shorter delay or at the end of its inputs.
        was_passed || rule.fired_through.is_some_and(|through| closing <= through)
    }

    /// Buffers a trigger's firing of one extent.
    #[inline(always)]
    pub fn emit(&mut self, trigger: usize, group: &K, bounds: Option<[Point; 2]>, state: &A::State, late: bool) {
        let (lower, upper) = bounds.map(<(_, _)>::from).unzip();
        let value = self.aggregation.output(state);
        let firing = Firing { window: self.id.clone(), group: group.clone(), lower, upper, value, late };
        self.outputs[trigger].firings.push(Item { origin: self.origin, value: firing });
        self.buffered += 1;
    }
}
