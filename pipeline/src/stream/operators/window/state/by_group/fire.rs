//! How a window's triggers fire. All triggers run for one group, and only then are its extents discarded.

use std::mem;

use smallvec::SmallVec;

use super::GroupExtents;
use super::due_queue::{DueEntry, DueQueue};
use crate::Error;
use crate::stream::checkpoint::Slot;
use crate::stream::model::{Key, Point};
use crate::stream::operators::window::aggregation::Aggregation;
use crate::stream::operators::window::definition::{Punctuation, TriggerKind};
use crate::stream::operators::window::state::core::{Arrival, Entry, FiringCause, WindowCore};
use crate::stream::operators::window::state::rules::{Awaited, ExtentLayout, WindowRules};

/// An extent that may have to fire. The order of the fields is the order in which simultaneous firings are sent.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReadyExtent {
    creation_order: u64,
    id: Point,
    group: Slot,
}

/// The ids of some extents of one group.
type ExtentIds = SmallVec<[Point; 2]>;

impl<K: Key, S> GroupExtents<K, S> {
    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    /// Runs the triggers that a new segment concerns, and those that the watermark has made due.
    #[inline(never)]
    pub fn fire_after<T, A: Aggregation<T, State = S>>(
        &mut self,
        core: &mut WindowCore<T, K, A>,
        arrival: &Arrival<'_, T, K>,
    ) -> Result<(), Error> {
        self.collect_due(core);
        if (arrival.is_late || core.rules.has_per_segment_trigger)
            && let Some(slot) = self.groups.find(arrival.group)
        {
            // The segment's own group runs first, together with any of its extents that are ready.
            let is_own = |ready: &ReadyExtent| ready.group == slot;
            let mut own = self.ready.iter().filter(|ready| is_own(ready)).map(|ready| ready.id).collect::<ExtentIds>();
            self.ready.retain(|ready| !is_own(ready));
            own.sort_unstable();
            own.dedup();
            self.run_triggers(core, slot, &own, Some(arrival))?;
        }
        self.fire_ready(core)
    }

    /// Runs the triggers for the core's cause, which is not a segment.
    pub fn fire_for_cause<T, A: Aggregation<T, State = S>>(
        &mut self,
        core: &mut WindowCore<T, K, A>,
    ) -> Result<(), Error> {
        let cause = core.cause;
        if cause == FiringCause::Watermark {
            self.collect_due(core);
            return self.fire_ready(core);
        }
        if cause == FiringCause::Completion {
            self.due_queue = DueQueue::default();
        }
        let mut ready = Vec::with_capacity(self.groups.len());
        for (slot, _, group) in self.groups.iter() {
            let ids = group.extents.iter().map(|(id, _)| ReadyExtent {
                creation_order: group.creation_order,
                id,
                group: slot,
            });
            // At the end of the inputs every extent expires, so all become ready. A timer fires all extents of a group,
            // so one extent is enough to stand for the group.
            ready.extend(ids.take(if cause == FiringCause::Completion { usize::MAX } else { 1 }));
        }
        // A window that fires singly goes by the extents' ids first. Any other keeps each group's extents together.
        ready.sort_unstable_by_key(|ready| (core.rules.fires_singly.then_some(ready.id), *ready));
        self.ready = ready.into();
        self.fire_ready(core)
    }

    /// Moves the extents that the watermark has reached from the due queue to `ready`. A session that has grown since
    /// it was scheduled is scheduled again.
    fn collect_due<T, A: Aggregation<T, State = S>>(&mut self, core: &WindowCore<T, K, A>) {
        let mut ready = Vec::from(mem::take(&mut self.ready));
        while let Some((now, entries)) = self.due_queue.pop(core.watermark.greatest) {
            let start = ready.len();
            for entry in entries {
                let Some((_, group)) = self.groups.get(entry.group) else { continue };
                let Some((id, extent)) = group.extents.up_to(entry.id) else { continue };
                let has_grown =
                    matches!(core.rules.layout, ExtentLayout::Sessions { .. }) && entry.id <= extent.other_bound;
                match core.rules.due(entry.awaited, core.rules.bounds(id, extent.other_bound)) {
                    Some(due) if due == now => {
                        ready.push(ReadyExtent { creation_order: group.creation_order, id, group: entry.group })
                    }
                    Some(due) if due > now && has_grown => self.due_queue.add(due, DueEntry { id, ..entry }),
                    _ => {}
                }
            }
            ready[start..].sort_unstable();
        }
        if !core.rules.fires_singly {
            ready.sort_unstable();
        }
        ready.dedup();
        self.ready = ready.into();
    }

    /// Runs the triggers on the ready extents. It stops early once the buffer of firings is full.
    pub fn fire_ready<T, A: Aggregation<T, State = S>>(&mut self, core: &mut WindowCore<T, K, A>) -> Result<(), Error> {
        while core.room() > 0
            && let Some(ReadyExtent { group, id, .. }) = self.ready.pop_front()
        {
            if core.rules.fires_singly && core.cause == FiringCause::Watermark && core.rules.freed_after.is_none() {
                self.fire_lone_trigger(core, group, id);
                continue;
            }
            let mut ids = ExtentIds::from_slice(&[id]);
            while !core.rules.fires_singly && self.ready.front().is_some_and(|next| next.group == group) {
                ids.extend(self.ready.pop_front().map(|next| next.id));
            }
            self.run_triggers(core, group, &ids, None)?;
        }
        Ok(())
    }

    /// Fires one ready extent, if it is dirty. This is a faster [`Self::run_triggers`] for a window that fires singly
    /// and frees nothing, where only its one trigger can have made the extent due.
    #[inline]
    fn fire_lone_trigger<T, A: Aggregation<T, State = S>>(
        &mut self,
        core: &mut WindowCore<T, K, A>,
        slot: Slot,
        id: Point,
    ) {
        if self.look_up(&core.rules, slot, id).is_none_or(|(_, dirty)| dirty == 0) {
            return;
        }
        self.emit(core, 0, slot, id, None);
        if core.rules.triggers[0].discards
            && let Some((_, group)) = self.groups.get(slot)
        {
            if group.extents.len() == 1 {
                self.groups.remove(slot);
            } else {
                self.discard(slot, &[id]);
            }
        }
    }

    /// Deletes extents of a group, and the group too if none is left.
    #[inline]
    fn discard(&mut self, slot: Slot, ids: &[Point]) {
        if ids.is_empty() {
            return;
        }
        let Some((_, group)) = self.groups.get_mut(slot) else { return };
        for &id in ids {
            group.extents.remove(id);
        }
        if group.extents.len() == 0 {
            self.groups.remove(slot);
        }
    }

    /// Runs each trigger for the group in `slot`, and then deletes the extents that were discarded or have expired.
    /// `candidates` are the ids of the group's ready extents.
    fn run_triggers<T, A: Aggregation<T, State = S>>(
        &mut self,
        core: &mut WindowCore<T, K, A>,
        slot: Slot,
        candidates: &[Point],
        arrival: Option<&Arrival<'_, T, K>>,
    ) -> Result<(), Error> {
        if arrival.is_some()
            && let Some((_, group)) = self.groups.get_mut(slot)
        {
            group.count += 1;
        }
        let mut discarded = ExtentIds::new();
        for index in 0..core.outputs.len() {
            let chosen = self.extents_to_fire(core, index, slot, candidates, arrival)?;
            for &id in &chosen {
                self.emit(core, index, slot, id, arrival.map(|arrival| arrival.entry));
            }
            if core.rules.triggers[index].discards {
                discarded.extend(chosen);
            }
        }
        discarded.extend(candidates.iter().copied().filter(|&id| self.is_expiring(core, slot, id)));
        self.discard(slot, &discarded);
        Ok(())
    }

    /// Returns `(bounds, dirty bits)` of an extent, or `None` if the extent no longer exists. The bounds are
    /// `[lower, upper]`, or `None` in a global window.
    #[inline]
    fn look_up(&self, rules: &WindowRules, slot: Slot, id: Point) -> Option<(Option<[Point; 2]>, u32)> {
        let (_, extent) = self.groups.get(slot)?.1.extents.up_to(id).filter(|&(found, _)| found == id)?;
        Some((rules.bounds(id, extent.other_bound), extent.dirty))
    }

    /// Whether the extent exists and is about to be deleted.
    #[inline]
    fn is_expiring<T, A: Aggregation<T, State = S>>(&self, core: &WindowCore<T, K, A>, slot: Slot, id: Point) -> bool {
        self.look_up(&core.rules, slot, id).is_some_and(|(bounds, _)| core.is_expiring(bounds))
    }

    /// Returns the ids of the extents that the trigger at `index` fires, in order. A candidate that is about to be
    /// deleted fires too, if this trigger has not fired it since it last changed.
    #[inline]
    fn extents_to_fire<T, A: Aggregation<T, State = S>>(
        &self,
        core: &WindowCore<T, K, A>,
        index: usize,
        slot: Slot,
        candidates: &[Point],
        arrival: Option<&Arrival<'_, T, K>>,
    ) -> Result<ExtentIds, Error> {
        let Some((_, group)) = self.groups.get(slot) else { return Ok(ExtentIds::new()) };
        let rule = &core.rules.triggers[index];
        let all = || group.extents.iter().map(|(id, _)| id);
        let dirty = |id| self.look_up(&core.rules, slot, id).filter(|(_, dirty)| dirty >> index & 1 == 1);
        let mut chosen = ExtentIds::new();
        match (rule.on, arrival, core.cause) {
            (TriggerKind::Segment(threshold), Some(Arrival { entry: Entry { ids: [first, last], .. }, .. }), _)
                if group.count.is_multiple_of(threshold) =>
            {
                // The segment entered the extents from `first` to `last`. They are found from the last one backwards.
                let previous_id = |&id: &Point| group.extents.up_to(id - Point::LEAST_STEP).map(|(id, _)| id);
                chosen.extend(std::iter::successors(Some(*last), previous_id).take_while(|id| id >= first));
                chosen.reverse();
            }
            (TriggerKind::Punctuation, Some(&Arrival { segment, context, .. }), _) => {
                for (id, extent) in group.extents.iter() {
                    let (lower, upper) = core.rules.bounds(id, extent.other_bound).map(<(_, _)>::from).unzip();
                    let test = core.outputs[index].trigger.punctuation_test.as_ref();
                    if test.map_or(Ok(false), |test| test(&Punctuation { segment, lower, upper, context }))? {
                        chosen.push(id);
                    } else if !core.outputs[index].trigger.reads_bounds {
                        break;
                    }
                }
            }
            (TriggerKind::Timer(_), _, FiringCause::Timers(due)) if due >> index & 1 == 1 => chosen.extend(all()),
            (TriggerKind::Watermark | TriggerKind::Percentile(_), _, FiringCause::Watermark) => {
                let due = |id| core.rules.due(Awaited::Trigger(index as u8), dirty(id)?.0);
                chosen.extend(
                    candidates.iter().copied().filter(|&id| due(id).is_some_and(|due| due <= core.watermark.greatest)),
                );
            }
            _ => {}
        }
        if rule.fires_all && !chosen.is_empty() {
            return Ok(all().collect());
        }
        let chosen_by_trigger = chosen.len();
        chosen.extend(candidates.iter().copied().filter(|&id| self.is_expiring(core, slot, id) && dirty(id).is_some()));
        if chosen.len() > chosen_by_trigger {
            chosen.sort_unstable();
            chosen.dedup();
        }
        Ok(chosen)
    }

    /// Buffers a firing of one extent by the trigger at `index`, and clears that trigger's dirty bit.
    #[inline(always)]
    fn emit<T, A>(&mut self, core: &mut WindowCore<T, K, A>, index: usize, slot: Slot, id: Point, entry: Option<Entry>)
    where
        A: Aggregation<T, State = S>,
    {
        let Some((key, group)) = self.groups.get_mut(slot) else { return };
        let Some(extent) = group.extents.get_mut(id) else { return };
        extent.dirty &= !(1 << index);
        let bounds = core.rules.bounds(id, extent.other_bound);
        core.emit(index, key, bounds, &extent.state, core.is_late(index, id, bounds, entry));
    }
}
