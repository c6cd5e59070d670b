//! Adds many consecutive segments of one span at once, to one table after another.

use std::ops::{Bound, Range};

use super::ExtentTables;
use super::rows::RowSearch;
use super::table::Table;
use crate::Error;
use crate::stream::checkpoint::PREFETCHED_KEYS;
use crate::stream::model::Key;
use crate::stream::operators::window::aggregation::Aggregation;
use crate::stream::operators::window::state::batch::{GroupedBatch, Run};
use crate::stream::operators::window::state::core::WindowCore;

impl<K: Key, S: Send + 'static> ExtentTables<K, S> {
    /// Adds a run of segments of the current span, if its pane or its first extent has a table that is not due. The run
    /// ends at a segment that the aggregation skips or rejects.
    #[inline]
    pub fn add_run<T, A>(&mut self, core: &WindowCore<T, K, A>, run: &mut Run<'_, T, K>) -> Result<(), Error>
    where
        A: Aggregation<T, State = S>,
    {
        let WindowCore { aggregation, span, .. } = core;
        let is_pane = self.uses_panes && !self.panes.has_merged(span.first);
        let has_later_extents = !is_pane && span.first != span.last;
        if has_later_extents && !self.can_follow_first_extent(core) {
            return Ok(());
        }
        let start = run.next;
        let (tables, id) = if is_pane { (&mut self.panes.tables, span.from) } else { (&mut self.extents, span.first) };
        let mut fits = |segment: &T| !A::CHECKS_STATE || !is_pane || self.combined.add_if_it_fits(aggregation, segment);
        tables.change(id, |table| table.add_run(core, run, &mut fits)).unwrap_or(Ok(()))?;
        if has_later_extents && run.next > start {
            let added = start..run.next;
            return self.add_to_later_extents(core, run.batch, added).map_err(|(index, error)| {
                run.next = index;
                error
            });
        }
        Ok(())
    }

    /// Whether a segment that the first extent of the current span takes can enter the others without a check. The
    /// first extent has every segment that those have, unless some are of a later span.
    fn can_follow_first_extent<T, A: Aggregation<T, State = S>>(&self, core: &WindowCore<T, K, A>) -> bool {
        let has_later_span =
            || self.extents.range((Bound::Excluded(core.span.last), Bound::Unbounded)).next().is_some();
        !(self.uses_panes || A::CHECKS_STATE && has_later_span())
    }

    /// Adds segments that the first extent of the current span has taken to its other extents. An error comes with the
    /// index of its segment.
    #[inline(never)]
    fn add_to_later_extents<T, A: Aggregation<T, State = S>>(
        &mut self,
        core: &WindowCore<T, K, A>,
        batch: &GroupedBatch<'_, T, K>,
        segments: Range<usize>,
    ) -> Result<(), (usize, Error)> {
        let WindowCore { aggregation, rules, span, .. } = core;
        let add_all = |table: &mut Table<K, S>| {
            for start in segments.clone().step_by(PREFETCHED_KEYS) {
                let block = start..segments.end.min(start + PREFETCHED_KEYS);
                if let Some((index, stop)) = table.add_block(aggregation, batch, block, &mut |_| true) {
                    let inconsistent = || "its aggregation took a segment for one extent, but not for the next".into();
                    return Err((index, stop.err().unwrap_or_else(inconsistent)));
                }
            }
            Ok(())
        };
        let mut id = span.first;
        while let Some(grid) = rules.grid().filter(|_| id < span.last) {
            id = grid.next(id);
            self.change_or_create(rules, id, add_all)?;
        }
        Ok(())
    }
}

impl<K: Key, S: Send + 'static> Table<K, S> {
    /// Adds the segments of a run, unless the table is due.
    #[inline(always)]
    fn add_run<T, A: Aggregation<T, State = S>>(
        &mut self,
        core: &WindowCore<T, K, A>,
        run: &mut Run<'_, T, K>,
        fits: &mut impl FnMut(&T) -> bool,
    ) -> Result<(), Error> {
        if self.first_due <= core.watermark.greatest {
            return Ok(());
        }
        // A run may end at any segment, so its blocks start short.
        let mut block_len = 8;
        loop {
            let block = run.next_block(block_len);
            if let Some((index, stop)) = self.add_block(&core.aggregation, run.batch, block.clone(), fits) {
                run.stop_at(index);
                return stop;
            }
            run.finish_block(block.end);
            if block.len() < block_len {
                return Ok(());
            }
            block_len = PREFETCHED_KEYS.min(4 * block_len);
        }
    }

    /// Adds a block of a batch's segments, up to the first that does not pass `fits` or that the aggregation does not
    /// take. Returns the index of that segment, with any error that it has caused.
    #[inline(never)]
    fn add_block<T, A: Aggregation<T, State = S>>(
        &mut self,
        aggregation: &A,
        batch: &GroupedBatch<'_, T, K>,
        block: Range<usize>,
        fits: &mut impl FnMut(&T) -> bool,
    ) -> Option<(usize, Result<(), Error>)> {
        if let Some(shards) = &mut self.shards {
            let end = shards.take(block.clone(), |index| fits(&batch.items[index].value));
            return (end < block.end).then_some((end, Ok(())));
        }
        let segments = batch.items[block.clone()].iter().zip(&batch.groups[block.clone()]);
        if self.groups.fits_cache() {
            for (index, (item, group)) in block.zip(segments) {
                let added = self.add_one(aggregation, &item.value, group, self.groups.hash(group), None, fits);
                if !matches!(added, Ok(true)) {
                    return Some((index, added.map(drop)));
                }
            }
            return None;
        }
        let buffer = &mut [RowSearch::default(); PREFETCHED_KEYS];
        for (search, (item, group)) in self.groups.find_block(batch.groups, block, buffer).iter().zip(segments) {
            let added = self.add_one(aggregation, &item.value, group, search.hash, search.row, fits);
            if !matches!(added, Ok(true)) {
                return Some((search.segment as usize, added.map(drop)));
            }
        }
        None
    }

    /// Adds a segment if it passes `fits` and the aggregation takes it, and returns whether it has. The caller gives
    /// the hash of its group, and its row if that is known.
    #[inline(always)]
    fn add_one<T, A: Aggregation<T, State = S>>(
        &mut self,
        aggregation: &A,
        segment: &T,
        group: &K,
        hash: u64,
        known_row: Option<u32>,
        fits: &mut impl FnMut(&T) -> bool,
    ) -> Result<bool, Error> {
        if !fits(segment) {
            return Ok(false);
        }
        let row = if known_row.is_some() { known_row } else { self.groups.find_hashed(hash, group) };
        match row {
            Some(row) => self.update_row(
                row,
                #[inline(always)]
                |state| aggregation.add_if_taken(state, segment),
            ),
            None => self.add_new_group(aggregation, segment, group, hash),
        }
    }

    /// Does the rarer half of [`Self::add_one`], which would slow the loop down if it were inlined.
    #[inline(never)]
    fn add_new_group<T, A: Aggregation<T, State = S>>(
        &mut self,
        aggregation: &A,
        segment: &T,
        group: &K,
        hash: u64,
    ) -> Result<bool, Error> {
        self.add_row(
            hash,
            group,
            aggregation.start(),
            #[inline(always)]
            |state| aggregation.add_if_taken(state, segment),
        )
    }
}
