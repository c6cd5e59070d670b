//! Decides when a table is split into [`shards`](super::shards), and when those are gathered again.
//!
//! A table is split while it is being filled. Anything else that reads its rows gathers it first: a trigger, a
//! checkpoint, the merging of panes, and a segment without an operand. So those work on whole tables, and neither the
//! firings nor the saved state depend on the number of threads.

use std::mem;
use std::sync::Arc;

use super::ExtentTables;
use super::shards::SharedBatch;
use super::table::Table;
use super::table_map::TableMap;
use crate::core::catch;
use crate::stream::model::{Key, Point};
use crate::stream::operators::window::aggregation::Aggregation;
use crate::stream::operators::window::state::core::WindowCore;

/// A table with fewer rows than this is not split.
const MIN_ROWS: usize = 32;
/// A batch with fewer segments than this causes no table to be split.
const MIN_BATCH: usize = 128;
/// Rows of this many bytes in all are far more than the second-level cache holds.
const HUGE_TABLE_BYTES: usize = 2 << 20;
/// The most tables of a window that are split at once. Keys that are out of order may go to several.
const MAX_SPLIT_TABLES: usize = 8;

/// The tables of a window that are split.
pub struct SplitTables<K, S> {
    /// How many rows a table needs to be split. It is `None` if the window has no shards.
    min_rows: Option<usize>,
    /// The ids of the tables, oldest first. One may have been gathered or removed since the batch began.
    ids: Vec<Point>,
    /// The current batch, if any table is split.
    batch: Option<Arc<SharedBatch<K, S>>>,
    /// The index of the segment that was admitted last.
    pub admitted: usize,
}

impl<K: Key, S> SplitTables<K, S> {
    pub fn new<T, A: Aggregation<T, State = S>>(core: &WindowCore<T, K, A>, uses_panes: bool) -> Self {
        // Without panes, a segment of a sliding window enters several tables, which the shards do not provide for.
        let min_rows = min_rows_to_split(core).filter(|_| uses_panes || !core.rules.extents_overlap());
        Self { min_rows, ids: Vec::new(), batch: None, admitted: 0 }
    }
}

impl<K: Key, S: Send + 'static> ExtentTables<K, S> {
    /// Splits the table of the current span if that is worthwhile, and prepares all split tables for a batch.
    /// `segments` returns the batch's segments, with `None` for each that will not reach the aggregation.
    pub fn begin_batch<'a, T: 'a, A: Aggregation<T, State = S>>(
        &mut self,
        core: &WindowCore<T, K, A>,
        groups: &Arc<Vec<K>>,
        segments: impl FnOnce() -> Vec<Option<&'a T>>,
    ) {
        let (Some(threads), Some(min_rows)) = (&core.shard_threads, self.split.min_rows) else { return };
        let current = if self.uses_panes { core.span.from } else { core.span.first };
        let (tables, ids) = self.splittable();
        ids.retain(|&id| tables.get(id).is_some_and(|table| table.shards.is_some()));
        let may_split = tables.change(current, |table| is_ready_to_split(table, min_rows, groups.len())) == Some(true);
        if ids.is_empty() && !may_split {
            return;
        }
        if may_split && ids.len() == MAX_SPLIT_TABLES {
            tables.change(ids.remove(0), Table::gather);
        }

        // Another window of the task may yet reject a segment, so a panic counts only if it recurs when that is added.
        let operands = catch(|| Ok(core.aggregation.operands(&segments()))).ok().flatten();
        if may_split {
            tables.change(current, |table| match operands.as_ref().filter(|operands| operands.are_complete()) {
                Some(operands) if table.groups.rows().all(|(_, state)| operands.column.accepts(state)) => {
                    table.split(threads.len());
                    ids.push(current);
                }
                _ => table.put_off_splitting(),
            });
        }
        let Some(operands) = operands else { return self.gather_shards() };
        let batch = Arc::new(SharedBatch { groups: groups.clone(), operands });
        self.change_split_tables(|table| {
            if table.shards.as_mut().is_some_and(|shards| !shards.open_item(batch.clone())) {
                table.gather();
            }
        });
        self.split.batch = Some(batch);
    }

    /// Notes the index of a segment that is about to be checked and added alone. If it has no operand, the tables are
    /// gathered.
    #[inline]
    pub fn prepare_for(&mut self, index: usize) {
        self.split.admitted = index;
        if self.split.batch.as_ref().is_some_and(|batch| !batch.operands.has_operand(index)) {
            self.gather_shards();
        }
    }

    /// Hands the batch's segments to the shards, and returns whether there are any shards.
    pub fn end_batch<T, A: Aggregation<T, State = S>>(&mut self, core: &WindowCore<T, K, A>) -> bool {
        let Some((_, threads)) = self.split.batch.take().zip(core.shard_threads.as_ref()) else { return false };
        self.change_split_tables(|table| {
            if let Some(shards) = &mut table.shards {
                shards.start_item(threads);
            }
        });
        true
    }

    /// Returns once the shards have added all that they were given.
    pub fn wait_for_shards(&mut self) {
        self.change_split_tables(|table| {
            if let Some(shards) = &mut table.shards {
                shards.wait();
            }
        });
    }

    /// Gathers the shards of every table.
    pub(super) fn gather_shards(&mut self) {
        self.change_split_tables(Table::gather);
        self.split.ids.clear();
        self.split.batch = None;
    }

    /// Returns the tables that can be split, and the ids of those that are.
    fn splittable(&mut self) -> (&mut TableMap<K, S>, &mut Vec<Point>) {
        (if self.uses_panes { &mut self.panes.tables } else { &mut self.extents }, &mut self.split.ids)
    }

    fn change_split_tables(&mut self, mut change: impl FnMut(&mut Table<K, S>)) {
        let (tables, ids) = self.splittable();
        for &id in &*ids {
            tables.change(id, &mut change);
        }
    }
}

/// Counts a batch of this many segments towards the table's wait, and returns whether to split the table for that
/// batch.
fn is_ready_to_split<K: Key, S>(table: &mut Table<K, S>, min_rows: usize, segments: usize) -> bool {
    table.segments_before_split = table.segments_before_split.saturating_sub(segments);
    let is_large = table.len() as usize >= min_rows && segments >= MIN_BATCH;
    table.shards.is_none() && table.segments_before_split == 0 && is_large
}

/// Returns how many rows a table needs in order to gain from shards, or `None` if the window can have no shards.
fn min_rows_to_split<T, K: Key, A: Aggregation<T>>(core: &WindowCore<T, K, A>) -> Option<usize> {
    let threads = core.shard_threads.as_ref()?.len();
    if core.aggregation.operands(&[])?.is_slow_to_add {
        return Some(MIN_ROWS);
    }
    // A quick aggregation such as a sum gains only if its rows are in no cache.
    if mem::needs_drop::<T>() {
        // The task follows its batches from thread to thread, and so leaves any table's cache behind. But making and
        // freeing such segments keeps two threads busy, so the shards need a third.
        (threads > 2).then_some(MIN_ROWS)
    } else {
        // Plain data keeps the task on one thread, whose cache holds all but a huge table.
        Some(HUGE_TABLE_BYTES / size_of::<(K, A::State)>().max(1))
    }
}
