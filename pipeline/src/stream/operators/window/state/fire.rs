//! How a window's triggers fire. All triggers run for one group, and only then are its extents discarded.

use std::mem;

use smallvec::SmallVec;

use super::due_queue::{DueEntry, DueQueue};
use super::rules::{Awaited, ExtentLayout};
use super::window_state::{FiringCause, ReadyExtent, WindowState};
use crate::stream::checkpoint::Slot;
use crate::stream::model::{Item, Key, Point, SegmentOrigin};
use crate::stream::operators::window::aggregation::Aggregation;
use crate::stream::operators::window::definition::{Firing, Punctuation, TriggerKind};
use crate::{Context, Error};

/// How many firings are buffered before they have to be sent. A million may be due at once.
pub const MAX_BUFFERED_FIRINGS: usize = 1000;

/// A segment that has just been added.
pub struct Arrival<'a, T> {
    pub group: Slot,
    pub segment: &'a T,
    /// The ids of the first and the last extent that the segment is in.
    pub entered: [Point; 2],
    /// The watermark before the segment came.
    pub watermark_before: Point,
    pub is_late: bool,
    pub context: &'a Context,
}

/// The ids of some extents of one group.
type ExtentIds = SmallVec<[Point; 2]>;

impl<T, K: Key, A: Aggregation<T>> WindowState<T, K, A> {
    /// Runs the triggers that a new segment concerns, and those that the watermark has made due.
    #[inline(never)]
    pub fn fire_after(&mut self, origin: SegmentOrigin, arrival: &Arrival<'_, T>) -> Result<(), Error> {
        self.origin = origin;
        self.cause = FiringCause::Watermark;
        self.collect_due();
        if arrival.is_late || self.rules.has_per_segment_trigger {
            // The segment's own group runs first, together with any of its extents that are ready.
            let is_own = |ready: &ReadyExtent| ready.group == arrival.group;
            let mut own = self.ready.iter().filter(|ready| is_own(ready)).map(|ready| ready.id).collect::<ExtentIds>();
            self.ready.retain(|ready| !is_own(ready));
            own.sort_unstable();
            own.dedup();
            self.run_triggers(arrival.group, &own, Some(arrival))?;
        }
        self.fire_ready()
    }

    /// Runs the triggers for an event other than a segment: a change of the watermark, a timer, or the end of the
    /// inputs.
    pub fn fire_for(&mut self, cause: FiringCause, origin: SegmentOrigin) -> Result<(), Error> {
        self.origin = origin;
        self.cause = cause;
        if cause == FiringCause::Watermark {
            self.collect_due();
            return self.fire_ready();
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
        ready.sort_unstable_by_key(|ready| (self.rules.fires_singly.then_some(ready.id), *ready));
        self.ready = ready.into();
        self.fire_ready()
    }

    /// Moves the extents that the watermark has reached from the due queue to `ready`. A session that has grown since
    /// it was scheduled is scheduled again.
    fn collect_due(&mut self) {
        let mut ready = Vec::from(mem::take(&mut self.ready));
        while let Some((now, entries)) = self.due_queue.pop(self.watermark.greatest) {
            let start = ready.len();
            for entry in entries {
                let Some((_, group)) = self.groups.get(entry.group) else { continue };
                let Some((id, extent)) = group.extents.up_to(entry.id) else { continue };
                let has_grown =
                    matches!(self.rules.layout, ExtentLayout::Sessions { .. }) && entry.id <= extent.other_bound;
                match self.rules.due(entry.awaited, self.rules.bounds(id, extent.other_bound)) {
                    Some(due) if due == now => {
                        ready.push(ReadyExtent { creation_order: group.creation_order, id, group: entry.group })
                    }
                    Some(due) if due > now && has_grown => self.due_queue.add(due, DueEntry { id, ..entry }),
                    _ => {}
                }
            }
            ready[start..].sort_unstable();
        }
        if !self.rules.fires_singly {
            ready.sort_unstable();
        }
        ready.dedup();
        self.ready = ready.into();
    }

    /// Runs the triggers on the ready extents. It stops early once [`MAX_BUFFERED_FIRINGS`] firings wait to be sent.
    pub fn fire_ready(&mut self) -> Result<(), Error> {
        while self.buffered < MAX_BUFFERED_FIRINGS
            && let Some(ReadyExtent { group, id, .. }) = self.ready.pop_front()
        {
            if self.rules.fires_singly && self.cause == FiringCause::Watermark && self.rules.freed_after.is_none() {
                self.fire_lone_trigger(group, id);
                continue;
            }
            let mut ids = ExtentIds::from_slice(&[id]);
            while !self.rules.fires_singly && self.ready.front().is_some_and(|next| next.group == group) {
                ids.extend(self.ready.pop_front().map(|next| next.id));
            }
            self.run_triggers(group, &ids, None)?;
        }
        Ok(())
    }

    /// Fires one ready extent, if it is dirty. This is a faster [`Self::run_triggers`] for a window that fires singly
    /// and frees nothing, where only its one trigger can have made the extent due.
    #[inline]
    fn fire_lone_trigger(&mut self, slot: Slot, id: Point) {
        if self.look_up(slot, id).is_none_or(|(_, dirty)| dirty == 0) {
            return;
        }
        self.emit(0, slot, id, None);
        if self.rules.triggers[0].discards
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
    fn run_triggers(
        &mut self,
        slot: Slot,
        candidates: &[Point],
        arrival: Option<&Arrival<'_, T>>,
    ) -> Result<(), Error> {
        if arrival.is_some()
            && let Some((_, group)) = self.groups.get_mut(slot)
        {
            group.count += 1;
        }
        let mut discarded = ExtentIds::new();
        for index in 0..self.outputs.len() {
            let chosen = self.extents_to_fire(index, slot, candidates, arrival)?;
            for &id in &chosen {
                self.emit(index, slot, id, arrival);
            }
            if self.rules.triggers[index].discards {
                discarded.extend(chosen);
            }
        }
        discarded.extend(candidates.iter().copied().filter(|&id| self.is_expiring(slot, id)));
        self.discard(slot, &discarded);
        Ok(())
    }

    /// Returns `(bounds, dirty bits)` of an extent, or `None` if the extent no longer exists. The bounds are
    /// `[lower, upper]`, or `None` in a global window.
    #[inline]
    fn look_up(&self, slot: Slot, id: Point) -> Option<(Option<[Point; 2]>, u32)> {
        let (_, extent) = self.groups.get(slot)?.1.extents.up_to(id).filter(|&(found, _)| found == id)?;
        Some((self.rules.bounds(id, extent.other_bound), extent.dirty))
    }

    /// Whether the extent is about to be deleted, because its lateness has passed or the inputs have ended.
    #[inline]
    fn is_expiring(&self, slot: Slot, id: Point) -> bool {
        let is_freed = |(bounds, _): (Option<[Point; 2]>, _)| {
            bounds.is_some_and(|[_, upper]| self.rules.is_freed(upper, self.watermark.greatest))
        };
        self.cause == FiringCause::Completion
            || self.rules.freed_after.is_some() && self.look_up(slot, id).is_some_and(is_freed)
    }

    /// Returns the ids of the extents that the trigger at `index` fires, in order. A candidate that is about to be
    /// deleted fires too, if this trigger has not fired it since it last changed.
    #[inline]
    fn extents_to_fire(
        &self,
        index: usize,
        slot: Slot,
        candidates: &[Point],
        arrival: Option<&Arrival<'_, T>>,
    ) -> Result<ExtentIds, Error> {
        let Some((_, group)) = self.groups.get(slot) else { return Ok(ExtentIds::new()) };
        let rule = &self.rules.triggers[index];
        let all = || group.extents.iter().map(|(id, _)| id);
        let dirty = |id| self.look_up(slot, id).filter(|(_, dirty)| dirty >> index & 1 == 1);
        let mut chosen = ExtentIds::new();
        match (rule.on, arrival, self.cause) {
            (TriggerKind::Segment(threshold), Some(Arrival { entered: [first, last], .. }), _)
                if group.count.is_multiple_of(threshold) =>
            {
                // The segment entered the extents from `first` to `last`. They are found from the last one backwards.
                let previous_id = |&id: &Point| group.extents.up_to(id - Point::LEAST_STEP).map(|(id, _)| id);
                chosen.extend(std::iter::successors(Some(*last), previous_id).take_while(|id| id >= first));
                chosen.reverse();
            }
            (TriggerKind::Punctuation, Some(&Arrival { segment, context, .. }), _) => {
                for (id, extent) in group.extents.iter() {
                    let (lower, upper) = self.rules.bounds(id, extent.other_bound).map(<(_, _)>::from).unzip();
                    let test = self.outputs[index].trigger.punctuation_test.as_ref();
                    if test.map_or(Ok(false), |test| test(&Punctuation { segment, lower, upper, context }))? {
                        chosen.push(id);
                    } else if !self.outputs[index].trigger.reads_bounds {
                        break;
                    }
                }
            }
            (TriggerKind::Timer(_), _, FiringCause::Timers(due)) if due >> index & 1 == 1 => chosen.extend(all()),
            (TriggerKind::Watermark | TriggerKind::Percentile(_), _, FiringCause::Watermark) => {
                let due = |id| self.rules.due(Awaited::Trigger(index as u8), dirty(id)?.0);
                chosen.extend(
                    candidates.iter().copied().filter(|&id| due(id).is_some_and(|due| due <= self.watermark.greatest)),
                );
            }
            _ => {}
        }
        if rule.fires_all && !chosen.is_empty() {
            return Ok(all().collect());
        }
        let chosen_by_trigger = chosen.len();
        chosen.extend(candidates.iter().copied().filter(|&id| self.is_expiring(slot, id) && dirty(id).is_some()));
        if chosen.len() > chosen_by_trigger {
            chosen.sort_unstable();
            chosen.dedup();
        }
        Ok(chosen)
    }

    /// Buffers a firing of one extent by the trigger at `index`, and clears that trigger's dirty bit.
    #[inline(always)]
    fn emit(&mut self, index: usize, slot: Slot, id: Point, arrival: Option<&Arrival<'_, T>>) {
        let Some((key, group)) = self.groups.get_mut(slot) else { return };
        let Some(extent) = group.extents.get_mut(id) else { return };
        extent.dirty &= !(1 << index);
        let (lower, upper) = self.rules.bounds(id, extent.other_bound).map(<(_, _)>::from).unzip();
        let rule = &self.rules.triggers[index];
        // A firing is late if its segment entered the extent after this trigger's watermark had passed the extent.
        let late =
            arrival.zip(upper).is_some_and(|(Arrival { entered: [first, last], watermark_before, .. }, upper)| {
                let goes_by_watermark = matches!(rule.on, TriggerKind::Watermark | TriggerKind::Percentile(_));
                goes_by_watermark
                    && (*first..=*last).contains(&id)
                    && self.rules.closing(upper) + rule.delay <= *watermark_before
            });
        // A firing is also late if an earlier run fired the extent, under a shorter delay or at the end of its inputs.
        let fired_before =
            rule.fired_through.zip(upper).is_some_and(|(through, upper)| self.rules.closing(upper) <= through);
        let late = late || fired_before;
        let value = self.aggregation.output(&extent.state);
        let firing = Firing { window: self.id.clone(), group: key.clone(), lower, upper, value, late };
        self.outputs[index].firings.push(Item { origin: self.origin, value: firing });
        self.buffered += 1;
    }

    /// Returns the watermark of the trigger with the longest delay.
    pub fn delayed_watermark(&self) -> Option<Point> {
        let delay = self.rules.triggers.iter().map(|rule| rule.delay).max()?;
        (self.watermark.greatest != Point::MIN && self.rules.layout != ExtentLayout::Global)
            .then(|| self.watermark.greatest - delay)
    }
}
