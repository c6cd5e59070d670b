//! How a segment enters a window.
//!
//! Most segments take [`WindowState::add_run`]. Each of the others is checked by [`WindowState::admit`], and then
//! passed to [`WindowState::add`].

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use super::batch::{GroupedBatch, Run};
use super::core::{Arrival, Entry, FiringCause};
use super::rules::ExtentLayout;
use super::window_state::{ExtentStore, WindowState};
use crate::stream::model::{Item, Key, Point};
use crate::stream::operators::BatchOutput;
use crate::stream::operators::window::aggregation::Aggregation;
use crate::{Context, Error};

impl<T, K: Key, A: Aggregation<T>> WindowState<T, K, A> {
    /// Reads the window keys of a batch, and its operands if the window has shards.
    pub fn begin_batch(&mut self, output: &BatchOutput<T>, groups: &Arc<Vec<K>>) {
        self.key.read_all(&output.items, &mut self.keys);
        let segments = || {
            let rules = &self.core.rules;
            let is_valid = |key: Point| key != Point::MIN && (rules.grid().is_none() || key >= rules.lower_bound);
            let keyed = output.items.iter().zip(&self.keys).enumerate();
            keyed
                .map(|(index, (item, &key))| (is_valid(key) && !output.is_error(index)).then_some(&item.value))
                .collect()
        };
        match &mut self.store {
            ExtentStore::ByExtent(tables) => tables.begin_batch(&self.core, groups, segments),
            ExtentStore::ByGroup(groups) => groups.tidy_due_queue(&self.core.rules),
        }
    }

    /// Hands the batch's segments to the shards that have to add them, and returns whether there are any shards.
    pub fn end_batch(&mut self) -> bool {
        match &mut self.store {
            ExtentStore::ByExtent(tables) => tables.end_batch(&self.core),
            ExtentStore::ByGroup(_) => false,
        }
    }

    /// Prepares for the segments in `block`, which come next.
    pub fn prefetch(&self, batch: &GroupedBatch<'_, T, K>, block: Range<usize>) {
        match &self.store {
            ExtentStore::ByExtent(tables) => tables.prefetch(self.core.span, batch, block),
            ExtentStore::ByGroup(groups) => groups.prefetch(batch.groups[block].iter()),
        }
    }

    /// Whether [`Self::add_run`] can add any segments.
    #[inline]
    pub fn takes_runs(&self) -> bool {
        matches!(self.store, ExtentStore::ByExtent(_))
    }

    /// Adds the segments from `start` on, for as long as they are of one input and one span, are not late, and make
    /// nothing fire. Returns the index of the first segment that it has not added.
    #[inline]
    pub fn add_run(&mut self, batch: &GroupedBatch<'_, T, K>, start: usize) -> Result<usize, (usize, Error)> {
        let Some(keys) = self.keys_of_run(self.keys[start]) else { return Ok(start) };
        let ExtentStore::ByExtent(tables) = &mut self.store else { return Ok(start) };
        let input = batch.items[start].origin.input();
        let mut run = Run {
            batch,
            keys: &self.keys,
            allowed: keys.start..keys.end.min(tables.next_due()),
            input: self.core.watermark.has_several_sources.then_some(input),
            next: start,
            greatest: Point::MIN,
            greatest_in_block: Point::MIN,
        };
        tables.add_run(&self.core, &mut run).map_err(|error| (run.next, error))?;
        if run.next > start {
            self.core.watermark.advance(input, run.greatest);
        }
        Ok(run.next)
    }

    /// Returns the keys that a run which starts with this key may have, or `None` if the key needs the checks of
    /// [`Self::admit`] and [`Self::add`].
    #[inline]
    fn keys_of_run(&mut self, key: Point) -> Option<Range<Point>> {
        if !self.takes_runs() {
            return None;
        }
        if matches!(self.core.rules.layout, ExtentLayout::Global) {
            return Some(Point::ZERO..Point::MAX);
        }
        if !self.core.span.contains(key) {
            mem::swap(&mut self.core.span, &mut self.previous_span);
        }
        let (span, greatest) = (self.core.span, self.core.watermark.greatest);
        // A key of zero does not show the unit of the keys, so the next keys still need the check in `admit`.
        let is_usable = greatest != Point::ZERO && span.contains(key) && self.core.rules.is_open(span.first, greatest);
        is_usable.then(|| span.from.max(self.core.rules.lower_bound)..span.until.min(self.horizon))
    }

    /// Returns the segment's key, `None` to skip the segment, or the reason to reject it. No extent changes.
    #[inline(always)]
    pub fn admit(&mut self, index: usize, segment: &T, group: &K) -> Result<Option<Point>, String> {
        let core = &mut self.core;
        let greatest = core.watermark.greatest;
        let key = if self.keys[index] == Point::MIN { self.key.read(segment)? } else { self.keys[index] };
        // Only the first keys and those behind the watermark are checked for a wrong unit or format. A key at or above
        // a positive watermark fits those that the window has taken.
        if greatest <= Point::ZERO || key < greatest {
            self.key.check_against(segment, greatest)?;
        }
        if let ExtentLayout::Grid(grid) = &core.rules.layout {
            if key < core.rules.lower_bound {
                return Err(below_min_key(key, core.rules.lower_bound));
            }
            // Working out a span is slow, and most keys are in one of the last two.
            if !core.span.contains(key) {
                mem::swap(&mut core.span, &mut self.previous_span);
            }
            if !core.span.contains(key) {
                core.span = grid.span(key);
            }
        }
        if !core.aggregation.takes(segment)? {
            return Ok(None);
        }
        if core.rules.frees() {
            let last_upper = match (&self.store, &core.rules.layout) {
                (ExtentStore::ByGroup(groups), &ExtentLayout::Sessions { gap }) => groups.session_end(group, key, gap),
                _ => core.span.last,
            };
            if core.rules.is_freed(last_upper, greatest) {
                self.disorder.note_late(key, greatest);
                return Err(format!("its key {key} is later than the allowed lateness, so its extent has been freed"));
            }
        }
        if let ExtentStore::ByExtent(tables) = &mut self.store {
            tables.prepare_for(index);
        }
        if A::CHECKS_STATE {
            match &self.store {
                ExtentStore::ByExtent(tables) => tables.check(core, segment, group)?,
                ExtentStore::ByGroup(groups) => groups.check(core, segment, group, key)?,
            }
        }
        Ok(Some(key))
    }

    /// Adds a segment that has just been admitted, and fires what that makes due.
    #[inline(always)]
    pub fn add(&mut self, item: &Item<T>, group: &K, key: Point, context: &Context) -> Result<(), Error> {
        let core = &mut self.core;
        let watermark_before = core.watermark.greatest;
        // `ids` are those of the first and last extent of the key, and `first_upper` is the first one's end.
        let (ids, first_upper, next_due) = match &mut self.store {
            ExtentStore::ByExtent(tables) => {
                tables.add(core, &item.value, group)?;
                ([core.span.first, core.span.last], core.span.first, tables.next_due())
            }
            ExtentStore::ByGroup(groups) => {
                let (ids, first_upper) = groups.add(core, &item.value, group, key)?;
                (ids, first_upper, groups.next_due())
            }
        };
        let rules = &core.rules;
        if matches!(rules.layout, ExtentLayout::Sessions { .. }) {
            // A key that is not late itself may still belong to a session that has fired.
            self.disorder.note(key, watermark_before);
        }
        let closing = rules.closing(first_upper);
        let is_late = rules.late_after.is_some_and(|after| closing + after <= watermark_before);
        if is_late {
            self.disorder.note_late(key, watermark_before);
        }
        self.has_added_late = is_late || rules.fired_through.is_some_and(|through| closing <= through);
        if key <= self.horizon {
            core.watermark.advance(item.origin.input(), key);
        } else {
            self.ahead += 1;
            self.last_ahead = key;
        }
        if !is_late && !rules.has_per_segment_trigger && core.watermark.greatest < next_due {
            return Ok(());
        }

        core.origin = item.origin;
        core.cause = FiringCause::Watermark;
        let arrival = Arrival { group, segment: &item.value, entry: Entry { ids, watermark_before }, is_late, context };
        match &mut self.store {
            ExtentStore::ByExtent(tables) => tables.fire_after(core, &arrival),
            ExtentStore::ByGroup(groups) => groups.fire_after(core, &arrival),
        }
    }
}

/// Returns the reason to reject a key below the window's least one.
#[cold]
fn below_min_key(key: Point, origin: Point) -> String {
    format!("its key {key} is below the window's min-key of {origin}")
}
