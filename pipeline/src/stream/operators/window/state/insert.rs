//! How a segment enters a window.
//!
//! Most segments take [`WindowState::add_fast`]. Each of the others is checked by [`WindowState::admit`], and then
//! passed to [`WindowState::add`].

use std::ops::Range;

use super::batch::GroupedBatch;
use super::extents::{Extent, Extents};
use super::fire::Arrival;
use super::rules::ExtentLayout;
use super::window_state::{GroupState, WindowState};
use crate::stream::checkpoint::Slot;
use crate::stream::model::{Item, Key, Point};
use crate::stream::operators::window::aggregation::Aggregation;
use crate::{Context, Error};

impl<T, K: Key, A: Aggregation<T>> WindowState<T, K, A> {
    /// Reads the window keys of a batch.
    pub fn read_keys(&mut self, items: &[Item<T>]) {
        self.key.read_all(items, &mut self.keys);
        if self.due_queue.needs_rebuild() {
            self.rebuild_due_queue();
        }
    }

    /// Looks up the groups of a block of segments ahead of time.
    pub fn prefetch_groups(&mut self, batch: &GroupedBatch<'_, T, K>, block: Range<usize>) {
        match batch.sources {
            Some(sources) => self
                .groups
                .guess(sources[block].iter().map(|&source| &batch.keys[source as usize]), &mut self.slot_hints),
            None => self.groups.guess(batch.keys[block].iter(), &mut self.slot_hints),
        }
    }

    /// Adds the segments in `rest`, the end of the prefetched block, for as long as each only changes the value of an
    /// extent that is already dirty. Returns the index of the first segment that it has not added.
    #[inline(always)]
    pub fn add_fast(&mut self, batch: &GroupedBatch<'_, T, K>, rest: Range<usize>) -> Result<usize, (usize, Error)> {
        if self.watermark.greatest == Point::ZERO && self.rules.layout != ExtentLayout::Global {
            // A key of zero does not show the unit of the keys, so the next keys still need the check in `admit`.
            return Ok(rest.start);
        }
        let limit = self.due_queue.first_due.min(self.horizon);
        let Some((id, keys)) = self.rules.fast_path_keys(&self.span, &self.watermark, limit) else {
            return Ok(rest.start);
        };
        let all_dirty = self.rules.all_dirty;
        let mut greatest = self.watermark.greatest;
        let mut next = rest.start;
        for (&slot, &key) in self.slot_hints[self.slot_hints.len() - rest.len()..].iter().zip(&self.keys[rest]) {
            let (Item { value: segment, .. }, group) = batch.get(next);
            let Some(extent) = self.groups.get_guessed(slot, group).and_then(|group| group.extents.get_mut(id)) else {
                break;
            };
            if !(keys.start <= key
                && key < keys.end
                && extent.dirty == all_dirty
                && self.aggregation.takes(segment) == Ok(true))
            {
                break;
            }
            match self.aggregation.add(&mut extent.state, segment) {
                Ok(()) => {}
                // The caller passes this segment to `admit`, which rejects it.
                Err(_) if A::CHECKS_STATE && self.aggregation.check(&extent.state, segment).is_err() => break,
                Err(error) => return Err((next, error)),
            }
            greatest = greatest.max(key);
            next += 1;
        }
        self.watermark.greatest = greatest;
        Ok(next)
    }

    /// Returns the segment's key, `None` to skip the segment, or the reason to reject it. No extent changes.
    #[inline(always)]
    pub fn admit(&mut self, index: usize, segment: &T, group: &K) -> Result<Option<Point>, String> {
        let key = if self.keys[index] == Point::MIN { self.key.read(segment)? } else { self.keys[index] };
        // Only the first keys and those behind the watermark are checked for a wrong unit or format. A key at or above
        // a positive watermark fits those that the window has taken.
        if self.watermark.greatest <= Point::ZERO || key < self.watermark.greatest {
            self.key.check_against(segment, self.watermark.greatest)?;
        }
        if let ExtentLayout::Grid { origin, range, slide } = self.rules.layout {
            if key < self.rules.lower_bound {
                return Err(below_min_key(key, origin));
            }
            self.span.move_to(key, origin, range, slide);
        }
        if !self.aggregation.takes(segment)? {
            return Ok(None);
        }
        if self.rules.frees() && self.rules.is_freed(self.last_upper(key, group), self.watermark.greatest) {
            self.disorder.note_late(key, self.watermark.greatest);
            return Err(format!("its key {key} is later than the allowed lateness, so its extent has been freed"));
        }
        if A::CHECKS_STATE {
            self.check_extents(segment, group, key)?;
        }
        Ok(Some(key))
    }

    /// Lets the aggregation reject a segment that does not go with what one of its extents holds.
    fn check_extents(&self, segment: &T, group: &K, key: Point) -> Result<(), String> {
        let Some((_, group)) = self.groups.find(group).and_then(|slot| self.groups.get(slot)) else { return Ok(()) };
        let mut last_id = match self.rules.layout {
            ExtentLayout::Grid { .. } => self.span.last,
            ExtentLayout::Global => key,
            ExtentLayout::Sessions { gap } => key + gap,
        };
        while let Some((id, extent)) = group.extents.up_to(last_id) {
            let is_entered = match self.rules.layout {
                ExtentLayout::Grid { .. } => self.span.first <= id,
                ExtentLayout::Global => true,
                ExtentLayout::Sessions { gap } => key <= extent.other_bound + gap,
            };
            if !is_entered {
                break;
            }
            self.aggregation.check(&extent.state, segment)?;
            last_id = id - Point::LEAST_STEP;
        }
        Ok(())
    }

    /// Returns the upper bound of the last extent that the key would be in.
    fn last_upper(&self, key: Point, group: &K) -> Point {
        let ExtentLayout::Sessions { gap } = self.rules.layout else { return self.span.last };
        let session = self.groups.find(group).and_then(|slot| self.groups.get(slot)?.1.extents.up_to(key + gap));
        session.map_or(key, |(_, session)| key.max(session.other_bound))
    }

    /// Adds a segment that has just been admitted, and fires what that makes due.
    #[inline(always)]
    pub fn add(&mut self, item: &Item<T>, group: &K, key: Point, context: &Context) -> Result<(), Error> {
        let slot = self.groups.find(group).unwrap_or_else(|| {
            self.groups_created += 1;
            self.groups.insert(
                group.clone(),
                GroupState { extents: Extents::default(), count: 0, creation_order: self.groups_created },
            )
        });
        // `entered` has the ids of the first and last extent of the key, and `first_upper` is the first one's end.
        let (entered, first_upper) = match self.rules.layout {
            ExtentLayout::Grid { range, slide, .. } => {
                let mut upper = self.span.first;
                loop {
                    if self.rules.is_freed(upper, self.watermark.greatest) {
                        self.missed += 1;
                    } else {
                        self.add_to_extent(slot, [upper, self.rules.lower_bound.max(upper - range)], &item.value)?;
                    }
                    if upper >= self.span.last {
                        break ([self.span.first, upper], self.span.first);
                    }
                    upper = upper + slide;
                }
            }
            ExtentLayout::Global => self.add_to_extent(slot, [key; 2], &item.value).map(|()| ([key; 2], key))?,
            ExtentLayout::Sessions { gap } => {
                // A key that is not late itself may still belong to a session that has fired.
                self.disorder.note(key, self.watermark.greatest);
                let [lower, upper] = self.merge_sessions(slot, key, gap)?;
                self.add_to_extent(slot, [lower, upper], &item.value).map(|()| ([lower; 2], upper))?
            }
        };
        let watermark_before = self.watermark.greatest;
        let is_late =
            self.rules.late_after.is_some_and(|after| self.rules.closing(first_upper) + after <= watermark_before);
        if !is_late && self.rules.fired_through.is_some_and(|through| self.rules.closing(first_upper) <= through) {
            self.late += 1;
        }
        if key <= self.horizon {
            self.watermark.advance(item.origin.input(), key);
        } else {
            self.ahead += 1;
            self.last_ahead = key;
        }
        if is_late || self.rules.has_per_segment_trigger || self.due_queue.first_due <= self.watermark.greatest {
            if is_late {
                self.late += 1;
                self.disorder.note_late(key, watermark_before);
            }
            self.fire_after(
                item.origin,
                &Arrival { group: slot, segment: &item.value, entered, watermark_before, is_late, context },
            )?;
        }
        Ok(())
    }

    /// Adds a segment to one extent, which it creates if necessary, and schedules the triggers that had fired the
    /// extent.
    #[inline(always)]
    fn add_to_extent(&mut self, slot: Slot, [id, other_bound]: [Point; 2], segment: &T) -> Result<(), Error> {
        let Some((_, GroupState { extents, .. })) = self.groups.get_mut(slot) else { return Ok(()) };
        let dirty = self.rules.all_dirty;
        let was_dirty = match extents.get_mut(id) {
            Some(extent) => {
                self.aggregation.add(&mut extent.state, segment)?;
                Some(std::mem::replace(&mut extent.dirty, dirty))
            }
            None => {
                let mut state = self.aggregation.start();
                self.aggregation.add(&mut state, segment)?;
                extents.insert(id, Extent { other_bound, state, dirty });
                None
            }
        };
        if was_dirty != Some(dirty) {
            self.due_queue.schedule(&self.rules, slot, [id, other_bound], !was_dirty.unwrap_or(0), was_dirty.is_none());
        }
        Ok(())
    }

    /// Merges the sessions that are within `gap` of the key, extends the result to the key, and returns its bounds.
    fn merge_sessions(&mut self, slot: Slot, key: Point, gap: Point) -> Result<[Point; 2], Error> {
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
            self.aggregation.merge(&mut earlier.state, session.state)?;
            lower = earlier_lower;
            session = Extent { other_bound: session.other_bound, ..earlier };
        }
        let bounds = [lower.min(key), session.other_bound.max(key)];
        extents.insert(bounds[0], Extent { other_bound: bounds[1], ..session });
        Ok(bounds)
    }
}

/// Returns the reason to reject a key below the window's least one.
#[cold]
fn below_min_key(key: Point, origin: Point) -> String {
    format!("its key {key} is below the window's min-key of {origin}")
}
