//! The store of extents for sessions, and for triggers that look at all extents of one group.
//!
//! [`GroupExtents`] holds the [`extents`] of each group, and adds segments to them. The [`due_queue`] yields the extents
//! that the watermark has reached, and [`fire`] runs the triggers on them. [`saved`] writes the groups to a checkpoint,
//! in the format that version 1 had for every window.
//!
//! Terms:
//! - An *extent* is the aggregate of one range of keys, for one group. Its *id* is its upper bound, or a session's
//!   lower bound. A *slot* is a group's index in the table of groups.
//! - An extent has a *dirty bit* for each trigger, which is set if that trigger has not fired it since it last changed.
//! - The *watermark* is the greatest key that the inputs have reached. An extent is *ready* once it waits for the
//!   triggers to be run on it.
//! - A window *fires singly* if it has one trigger, and that does not fire all of a group's extents at once. Its
//!   extents then fire one by one in the order in which they fall due, and not group by group.

mod due_queue;
mod extents;
mod fire;
mod saved;

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use self::due_queue::DueQueue;
use self::extents::{Extent, Extents};
use self::fire::ReadyExtent;
use super::core::WindowCore;
use super::rules::{ExtentLayout, WindowRules};
use crate::Error;
use crate::stream::checkpoint::{Slot, StateTable};
use crate::stream::model::{Key, Point};
use crate::stream::operators::window::aggregation::Aggregation;

/// The extents of a window, by group.
pub struct GroupExtents<K, S> {
    groups: StateTable<K, GroupState<S>>,
    due_queue: DueQueue,
    /// How many groups there have been, which numbers the next one.
    groups_created: u64,
    /// The extents whose triggers have to run before anything else happens.
    ready: VecDeque<ReadyExtent>,
}

/// What a window holds for one group.
#[derive(Serialize, Deserialize)]
struct GroupState<S> {
    #[serde(rename = "e")]
    extents: Extents<S>,
    /// How many segments the group has had. It is kept up for the triggers that look at each segment.
    #[serde(rename = "n")]
    count: u64,
    /// Orders simultaneous firings, so that a resumed run writes them as an unbroken one does.
    #[serde(rename = "b")]
    creation_order: u64,
}

impl<K, S> Default for GroupExtents<K, S> {
    fn default() -> Self {
        Self {
            groups: StateTable::default(),
            due_queue: DueQueue::default(),
            groups_created: 0,
            ready: VecDeque::new(),
        }
    }
}

impl<K: Key, S> GroupExtents<K, S> {
    pub fn len(&self) -> usize {
        self.groups.len()
    }

    /// Returns the least watermark at which an extent may be due.
    #[inline]
    pub fn next_due(&self) -> Point {
        self.due_queue.first_due
    }

    /// Has the processor fetch the entries of groups whose segments come next.
    pub fn prefetch<'a>(&self, groups: impl Iterator<Item = &'a K>) {
        self.groups.prefetch(groups);
    }

    /// Builds the due queue again if most of its entries may be stale.
    pub fn tidy_due_queue(&mut self, rules: &WindowRules) {
        if self.due_queue.needs_rebuild() {
            self.rebuild_due_queue(rules);
        }
    }

    fn rebuild_due_queue(&mut self, rules: &WindowRules) {
        self.due_queue = DueQueue::default();
        for (slot, _, group) in self.groups.iter() {
            for (id, extent) in group.extents.iter() {
                self.due_queue.schedule(rules, slot, [id, extent.other_bound], extent.dirty, true);
                // An extent needs at most an entry for each trigger and one for its expiry. The queue may grow to four
                // times that before it is rebuilt again.
                self.due_queue.limit += 4 * (rules.triggers.len() + 1);
            }
        }
    }

    fn extents_of(&self, group: &K) -> Option<&Extents<S>> {
        self.groups.get(self.groups.find(group)?).map(|(_, group)| &group.extents)
    }

    /// Returns the slot of a group, which it creates if necessary.
    #[inline(always)]
    fn slot_of(&mut self, group: &K) -> Slot {
        self.groups.find(group).unwrap_or_else(|| {
            self.groups_created += 1;
            let state = GroupState { extents: Extents::default(), count: 0, creation_order: self.groups_created };
            self.groups.insert(group.clone(), state)
        })
    }

    /// Returns the upper bound of the session that the key would be in.
    pub fn session_end(&self, group: &K, key: Point, gap: Point) -> Point {
        let session = self.extents_of(group).and_then(|extents| extents.up_to(key + gap));
        session.map_or(key, |(_, session)| key.max(session.other_bound))
    }

    /// Lets the aggregation reject a segment that does not go with what one of its extents holds.
    pub fn check<T, A>(&self, core: &WindowCore<T, K, A>, segment: &T, group: &K, key: Point) -> Result<(), String>
    where
        A: Aggregation<T, State = S>,
    {
        let Some(extents) = self.extents_of(group) else { return Ok(()) };
        let mut last_id = match core.rules.layout {
            ExtentLayout::Grid(_) => core.span.last,
            ExtentLayout::Global => key,
            ExtentLayout::Sessions { gap } => key + gap,
        };
        while let Some((id, extent)) = extents.up_to(last_id) {
            let is_entered = match core.rules.layout {
                ExtentLayout::Grid(_) => core.span.first <= id,
                ExtentLayout::Global => true,
                ExtentLayout::Sessions { gap } => key <= extent.other_bound + gap,
            };
            if !is_entered {
                break;
            }
            core.aggregation.check(&extent.state, segment)?;
            last_id = id - Point::LEAST_STEP;
        }
        Ok(())
    }

    /// Adds a segment to its extents. Returns the ids of the first and the last of those, and the first one's end.
    #[inline(always)]
    pub fn add<T, A: Aggregation<T, State = S>>(
        &mut self,
        core: &mut WindowCore<T, K, A>,
        segment: &T,
        group: &K,
        key: Point,
    ) -> Result<([Point; 2], Point), Error> {
        let slot = self.slot_of(group);
        match &core.rules.layout {
            ExtentLayout::Grid(grid) => {
                let mut upper = core.span.first;
                loop {
                    if core.rules.is_freed(upper, core.watermark.greatest) {
                        core.missed += 1;
                    } else {
                        self.add_to_extent(core, slot, upper, || core.rules.lower_of(upper), segment)?;
                    }
                    if upper >= core.span.last {
                        return Ok(([core.span.first, upper], core.span.first));
                    }
                    upper = grid.next(upper);
                }
            }
            ExtentLayout::Global => self.add_to_extent(core, slot, key, || key, segment).map(|()| ([key; 2], key)),
            &ExtentLayout::Sessions { gap } => {
                let [lower, upper] = self.merge_sessions(&core.aggregation, slot, key, gap)?;
                self.add_to_extent(core, slot, lower, || upper, segment).map(|()| ([lower; 2], upper))
            }
        }
    }

    /// Adds a segment to one extent, which it creates if necessary, and schedules the triggers that had fired the
    /// extent. `other_bound` gives the bound of a new extent that is not its id.
    #[inline(always)]
    fn add_to_extent<T, A: Aggregation<T, State = S>>(
        &mut self,
        core: &WindowCore<T, K, A>,
        slot: Slot,
        id: Point,
        other_bound: impl FnOnce() -> Point,
        segment: &T,
    ) -> Result<(), Error> {
        let Some((_, GroupState { extents, .. })) = self.groups.get_mut(slot) else { return Ok(()) };
        let dirty = core.rules.all_dirty;
        let (other_bound, was_dirty) = match extents.get_mut(id) {
            Some(extent) => {
                core.aggregation.add(&mut extent.state, segment)?;
                (extent.other_bound, Some(std::mem::replace(&mut extent.dirty, dirty)))
            }
            None => {
                let mut state = core.aggregation.start();
                core.aggregation.add(&mut state, segment)?;
                let other_bound = other_bound();
                extents.insert(id, Extent { other_bound, state, dirty });
                (other_bound, None)
            }
        };
        if was_dirty != Some(dirty) {
            self.due_queue.schedule(&core.rules, slot, [id, other_bound], !was_dirty.unwrap_or(0), was_dirty.is_none());
        }
        Ok(())
    }

    /// Merges the sessions that are within `gap` of the key, extends the result to the key, and returns its bounds.
    fn merge_sessions<T>(
        &mut self,
        aggregation: &impl Aggregation<T, State = S>,
        slot: Slot,
        key: Point,
        gap: Point,
    ) -> Result<[Point; 2], Error> {
        let Some((_, GroupState { extents, .. })) = self.groups.get_mut(slot) else { return Ok([key; 2]) };
        if let Some((lower, upper)) = extents.up_to(key + gap).map(|(lower, session)| (lower, session.other_bound))
            && lower <= key
            && key <= upper + gap
            && let Some(session) = extents.get_mut(lower)
        {
            session.other_bound = upper.max(key);
            return Ok([lower, session.other_bound]);
        }
        let mut take_nearby = |id| {
            let (lower, _) = extents.up_to(id).filter(|(_, session)| key <= session.other_bound + gap)?;
            Some((lower, extents.remove(lower)?))
        };
        let Some((mut lower, mut session)) = take_nearby(key + gap) else { return Ok([key; 2]) };
        if let Some((earlier_lower, mut earlier)) = take_nearby(lower) {
            aggregation.merge(&mut earlier.state, session.state)?;
            lower = earlier_lower;
            session = Extent { other_bound: session.other_bound, ..earlier };
        }
        let bounds = [lower.min(key), session.other_bound.max(key)];
        extents.insert(bounds[0], Extent { other_bound: bounds[1], ..session });
        Ok(bounds)
    }
}
