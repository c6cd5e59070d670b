//! How a window's triggers fire. They all run for one group, and then its discards apply.

use std::mem;

use smallvec::SmallVec;

use super::agenda::{Agenda, Entry};
use super::aggregation::Aggregation;
use super::definition::{Firing, On, Punctuation, Trigger};
use super::machine::Machine;
use super::rules::{Layout, Wait};
use crate::stream::checkpoint::Slot;
use crate::stream::model::{Item, Key, Origin, Point};
use crate::{Context, Error};

/// So many firings are sent before more are made, because a million may be due at once.
pub(super) const BUFFERED: usize = 1000;

/// A trigger, and its firings that have not been sent.
pub(super) struct Output<T, K, V> {
    trigger: Trigger<T>,
    pub firings: Vec<Item<Firing<K, V>>>,
}

impl<T, K, V> Output<T, K, V> {
    pub fn new(trigger: Trigger<T>) -> Self {
        Self { trigger, firings: Vec::new() }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ready {
    birth: u64,
    id: Point,
    group: Slot,
}

/// Why extents are looked at.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sweep {
    Watermark,
    /// With a bit for each trigger whose period has passed.
    Timers(u32),
    Completion,
}

/// A segment that has just been added.
pub(super) struct Arrival<'a, T> {
    pub group: Slot,
    pub segment: &'a T,
    /// The ids of the first and last extent that it is in.
    pub entered: [Point; 2],
    /// The greatest key before it.
    pub before: Point,
    pub is_late: bool,
    pub context: &'a Context,
}

type Ids = SmallVec<[Point; 2]>;

impl<T, K: Key, A: Aggregation<T>> Machine<T, K, A> {
    #[inline(never)]
    pub fn fire_after(&mut self, origin: Origin, arrival: &Arrival<'_, T>) -> Result<(), Error> {
        (self.origin, self.sweep) = (origin, Sweep::Watermark);
        self.gather_due();
        if arrival.is_late || self.rules.watches_segments {
            let is_own = |ready: &Ready| ready.group == arrival.group;
            let mut own = Ids::from_iter(self.ready.iter().filter(|ready| is_own(ready)).map(|ready| ready.id));
            self.ready.retain(|ready| !is_own(ready));
            own.sort_unstable();
            own.dedup();
            self.visit(arrival.group, &own, Some(arrival))?;
        }
        self.fire_ready()
    }

    /// Starts a sweep that no segment causes.
    pub fn begin(&mut self, sweep: Sweep, origin: Origin) -> Result<(), Error> {
        (self.origin, self.sweep) = (origin, sweep);
        if sweep == Sweep::Watermark {
            self.gather_due();
            return self.fire_ready();
        }
        if sweep == Sweep::Completion {
            self.agenda = Agenda::default();
        }
        let mut ready = Vec::with_capacity(self.groups.len());
        for (slot, _, group) in self.groups.iter() {
            let ids = group.extents.iter().map(|(id, _)| Ready { birth: group.birth, id, group: slot });
            ready.extend(ids.take(if sweep == Sweep::Completion { usize::MAX } else { 1 }));
        }
        ready.sort_unstable_by_key(|ready| (self.rules.fires_singly.then_some(ready.id), *ready));
        self.ready = ready.into();
        self.fire_ready()
    }

    fn gather_due(&mut self) {
        let mut ready = Vec::from(mem::take(&mut self.ready));
        while let Some((now, entries)) = self.agenda.pop(self.progress.greatest) {
            let start = ready.len();
            for entry in entries {
                let Some((_, group)) = self.groups.get(entry.group) else { continue };
                let Some((id, extent)) = group.extents.up_to(entry.id) else { continue };
                let has_grown = matches!(self.rules.layout, Layout::Sessions { .. }) && entry.id <= extent.other_bound;
                match self.rules.due(entry.wait, self.rules.bounds(id, extent.other_bound)) {
                    Some(due) if due == now => ready.push(Ready { birth: group.birth, id, group: entry.group }),
                    Some(due) if due > now && has_grown => self.agenda.add(due, Entry { id, ..entry }),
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

    /// Stops early once [`BUFFERED`] firings wait to be sent.
    pub fn fire_ready(&mut self) -> Result<(), Error> {
        while self.buffered < BUFFERED
            && let Some(Ready { group, id, .. }) = self.ready.pop_front()
        {
            if self.rules.fires_singly && self.sweep == Sweep::Watermark && self.rules.freed_after.is_none() {
                self.fire_due(group, id);
                continue;
            }
            let mut ids = Ids::from_slice(&[id]);
            while !self.rules.fires_singly && self.ready.front().is_some_and(|next| next.group == group) {
                ids.extend(self.ready.pop_front().map(|next| next.id));
            }
            self.visit(group, &ids, None)?;
        }
        Ok(())
    }

    /// What [`visit`](Self::visit) comes to if only a lone trigger can have made the extent due.
    #[inline]
    fn fire_due(&mut self, slot: Slot, id: Point) {
        if self.look_up(slot, id).is_some_and(|(_, dirty)| dirty != 0) {
            self.emit(0, slot, id, None);
            match self
                .groups
                .get(slot)
                .filter(|_| self.rules.triggers[0].discards)
                .map(|(_, group)| group.extents.len())
            {
                Some(1) => drop(self.groups.remove(slot)),
                Some(_) => self.discard(slot, &[id]),
                None => {}
            }
        }
    }

    #[inline]
    fn discard(&mut self, slot: Slot, ids: &[Point]) {
        if let (false, Some((_, group))) = (ids.is_empty(), self.groups.get_mut(slot)) {
            ids.iter().for_each(|&id| drop(group.extents.remove(id)));
            if group.extents.len() == 0 {
                self.groups.remove(slot);
            }
        }
    }

    /// Runs each trigger for one group, of which the `candidates` may be due.
    fn visit(&mut self, slot: Slot, candidates: &[Point], arrival: Option<&Arrival<'_, T>>) -> Result<(), Error> {
        if let (Some(_), Some((_, group))) = (arrival, self.groups.get_mut(slot)) {
            group.count += 1;
        }
        let mut gone = Ids::new();
        for index in 0..self.outputs.len() {
            let chosen = self.choose(index, slot, candidates, arrival)?;
            chosen.iter().for_each(|&id| self.emit(index, slot, id, arrival));
            if self.rules.triggers[index].discards {
                gone.extend(chosen);
            }
        }
        gone.extend(candidates.iter().copied().filter(|&id| self.is_at_its_end(slot, id)));
        self.discard(slot, &gone);
        Ok(())
    }

    /// Its bounds, and its dirty bits.
    #[inline]
    fn look_up(&self, slot: Slot, id: Point) -> Option<(Option<[Point; 2]>, u32)> {
        let (_, extent) = self.groups.get(slot)?.1.extents.up_to(id).filter(|&(found, _)| found == id)?;
        Some((self.rules.bounds(id, extent.other_bound), extent.dirty))
    }

    #[inline]
    fn is_at_its_end(&self, slot: Slot, id: Point) -> bool {
        let is_freed = |(bounds, _): (Option<[Point; 2]>, _)| {
            bounds.is_some_and(|[_, upper]| self.rules.is_freed(upper, self.progress.greatest))
        };
        self.sweep == Sweep::Completion
            || self.rules.freed_after.is_some() && self.look_up(slot, id).is_some_and(is_freed)
    }

    /// The extents that one trigger fires, in order.
    #[inline]
    fn choose(
        &self,
        index: usize,
        slot: Slot,
        candidates: &[Point],
        arrival: Option<&Arrival<'_, T>>,
    ) -> Result<Ids, Error> {
        let Some((_, group)) = self.groups.get(slot) else { return Ok(Ids::new()) };
        let (rule, all) = (&self.rules.triggers[index], || group.extents.iter().map(|(id, _)| id));
        let dirty = |id| self.look_up(slot, id).filter(|(_, dirty)| dirty >> index & 1 == 1);
        let mut chosen = Ids::new();
        match (rule.on, arrival, self.sweep) {
            (On::Segment(threshold), Some(Arrival { entered: [first, last], .. }), _)
                if group.count.is_multiple_of(threshold) =>
            {
                let before = |&id: &Point| group.extents.up_to(id - Point::LEAST_STEP).map(|(id, _)| id);
                chosen.extend(std::iter::successors(Some(*last), before).take_while(|id| id >= first));
                chosen.reverse();
            }
            (On::Punctuation, Some(&Arrival { segment, context, .. }), _) => {
                for (id, extent) in group.extents.iter() {
                    let (lower, upper) = self.rules.bounds(id, extent.other_bound).map(<(_, _)>::from).unzip();
                    let test = self.outputs[index].trigger.punctuates.as_ref();
                    if test.map_or(Ok(false), |test| test(&Punctuation { segment, lower, upper, context }))? {
                        chosen.push(id);
                    } else if !self.outputs[index].trigger.reads_bounds {
                        break;
                    }
                }
            }
            (On::Timer(_), _, Sweep::Timers(due)) if due >> index & 1 == 1 => chosen.extend(all()),
            (On::Watermark | On::Percentile(_), _, Sweep::Watermark) => {
                let due = |id| self.rules.due(Wait::Trigger(index as u8), dirty(id)?.0);
                chosen.extend(
                    candidates.iter().copied().filter(|&id| due(id).is_some_and(|due| due <= self.progress.greatest)),
                );
            }
            _ => {}
        }
        if rule.fires_all && !chosen.is_empty() {
            return Ok(all().collect());
        }
        let by_rule = chosen.len();
        chosen.extend(candidates.iter().copied().filter(|&id| self.is_at_its_end(slot, id) && dirty(id).is_some()));
        if chosen.len() > by_rule {
            chosen.sort_unstable();
            chosen.dedup();
        }
        Ok(chosen)
    }

    #[inline(always)]
    fn emit(&mut self, index: usize, slot: Slot, id: Point, arrival: Option<&Arrival<'_, T>>) {
        let Some((key, group)) = self.groups.get_mut(slot) else { return };
        let Some(extent) = group.extents.get_mut(id) else { return };
        extent.dirty &= !(1 << index);
        let (lower, upper) = self.rules.bounds(id, extent.other_bound).map(<(_, _)>::from).unzip();
        let rule = &self.rules.triggers[index];
        let late = arrival.zip(upper).is_some_and(|(Arrival { entered: [first, last], before, .. }, upper)| {
            let goes_by_watermark = matches!(rule.on, On::Watermark | On::Percentile(_));
            goes_by_watermark && (*first..=*last).contains(&id) && self.rules.closing(upper) + rule.delay <= *before
        });
        let fired_before =
            rule.fired_through.zip(upper).is_some_and(|(through, upper)| self.rules.closing(upper) <= through);
        let late = late || fired_before;
        let value = self.aggregation.output(&extent.state);
        let firing = Firing { window: self.id.clone(), group: key.clone(), lower, upper, value, late };
        self.outputs[index].firings.push(Item { origin: self.origin, value: firing });
        self.buffered += 1;
    }

    /// The watermark of its trigger that waits longest.
    pub fn watermark(&self) -> Option<Point> {
        let delay = self.rules.triggers.iter().map(|rule| rule.delay).max()?;
        (self.progress.greatest != Point::MIN && self.rules.layout != Layout::Global)
            .then(|| self.progress.greatest - delay)
    }
}
