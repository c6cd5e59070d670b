//! The data of a window's state machine. Its transitions are in `insert`, `fire` and `saved`.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::due_queue::DueQueue;
use super::extents::Extents;
use super::rules::{GridSpan, WindowRules};
use crate::records::Text;
use crate::stream::checkpoint::{Slot, StateTable};
use crate::stream::model::{Item, Key, Point, SegmentOrigin};
use crate::stream::operators::watermark::{InputGroup, Watermark};
use crate::stream::operators::window::aggregation::Aggregation;
use crate::stream::operators::window::definition::{Firing, KeyReader, Trigger, WindowSpec};

/// The state of one window over segments `T`, grouped by `K`.
pub(crate) struct WindowState<T, K, A: Aggregation<T>> {
    pub id: Text,
    pub key: KeyReader<T>,
    /// The window key of each segment in the current batch.
    pub keys: Vec<Point>,
    /// The guessed slot in `groups` of each of the next few segments.
    pub slot_hints: Vec<Slot>,
    pub aggregation: A,
    pub rules: WindowRules,
    /// One entry for each trigger.
    pub outputs: Vec<TriggerOutput<T, K, A::Output>>,
    pub groups: StateTable<K, GroupState<A::State>>,
    pub watermark: Watermark,
    pub due_queue: DueQueue,
    /// The extents of the last admitted key, in a fixed or sliding window.
    pub span: GridSpan,
    /// How many groups there have been, which numbers the next one.
    pub groups_created: u64,
    /// A key beyond this is too far ahead of the wall clock to move the watermark.
    pub horizon: Point,
    /// How many keys have been beyond the horizon since the last report.
    pub ahead: u64,
    /// The last key that was beyond the horizon.
    pub last_ahead: Point,
    pub disorder: Disorder,
    /// How many segments were late since the last count.
    pub late: u64,
    /// How often a segment could not enter one of its extents, because that had been freed, since the last count.
    pub missed: u64,
    /// The extents whose triggers have to run before anything else happens.
    pub ready: VecDeque<ReadyExtent>,
    /// Why those extents are ready.
    pub cause: FiringCause,
    /// The position that their firings get.
    pub origin: SegmentOrigin,
    /// How many firings `outputs` holds.
    pub buffered: usize,
}

/// What a window holds for one group.
#[derive(Serialize, Deserialize)]
pub struct GroupState<S> {
    #[serde(rename = "e")]
    pub extents: Extents<S>,
    /// How many segments the group has had. It is kept up for the triggers that look at each segment.
    #[serde(rename = "n")]
    pub count: u64,
    /// Orders simultaneous firings, so that a resumed run writes them as an unbroken one does.
    #[serde(rename = "b")]
    pub creation_order: u64,
}

impl<T, K: Key, A: Aggregation<T>> WindowState<T, K, A> {
    pub fn new(
        spec: &WindowSpec,
        key: KeyReader<T>,
        aggregation: A,
        triggers: Vec<Trigger<T>>,
        sources: &[InputGroup],
    ) -> Self {
        Self {
            id: spec.id.clone(),
            key,
            keys: Vec::new(),
            slot_hints: Vec::new(),
            aggregation,
            rules: WindowRules::new(spec),
            outputs: triggers.into_iter().map(TriggerOutput::new).collect(),
            groups: StateTable::default(),
            watermark: Watermark::new(sources),
            due_queue: DueQueue::default(),
            span: GridSpan::default(),
            groups_created: 0,
            horizon: Point::MAX,
            ahead: 0,
            last_ahead: Point::ZERO,
            disorder: Disorder::default(),
            late: 0,
            missed: 0,
            ready: VecDeque::new(),
            cause: FiringCause::Watermark,
            origin: SegmentOrigin::default(),
            buffered: 0,
        }
    }

    /// Builds the due queue again from the extents, which drops its stale entries.
    pub fn rebuild_due_queue(&mut self) {
        self.due_queue = DueQueue::default();
        for (slot, _, group) in self.groups.iter() {
            for (id, extent) in group.extents.iter() {
                self.due_queue.schedule(&self.rules, slot, [id, extent.other_bound], extent.dirty, true);
                // An extent needs at most an entry for each trigger and one for its expiry. The queue may grow to four
                // times that before it is rebuilt again.
                self.due_queue.limit += 4 * (self.rules.triggers.len() + 1);
            }
        }
    }
}

/// A trigger, and its firings that have not been sent.
pub struct TriggerOutput<T, K, V> {
    pub trigger: Trigger<T>,
    pub firings: Vec<Item<Firing<K, V>>>,
}

impl<T, K, V> TriggerOutput<T, K, V> {
    pub fn new(trigger: Trigger<T>) -> Self {
        Self { trigger, firings: Vec::new() }
    }
}

/// An extent that may have to fire. The order of the fields is the order in which simultaneous firings are sent.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReadyExtent {
    pub creation_order: u64,
    pub id: Point,
    pub group: Slot,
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
