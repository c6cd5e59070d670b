//! The store of extents that most fixed, sliding and global windows use: one table of groups for each extent's bounds.
//!
//! All groups share the bounds, the timers and the bookkeeping of their table, so a group costs only its key and its
//! state. A trigger fires a whole table, and a discarding trigger deletes it, so rows are never removed one by one.
//! [`ExtentTables`] adds single segments here and most segments in [`runs`], and runs the triggers in [`fire`]. The
//! [`table_map`] holds the [`table`]s, each of which has its [`rows`], and records its [`changes`] for the triggers and
//! for the checkpoints that [`saved`] writes. A sliding window may add its segments to [`panes`] instead, whose
//! [`combined`] state shows quickly that a segment fits them all. With several threads, [`splitting`] divides the rows
//! of a busy table among [`shards`].
//!
//! Terms:
//! - An *extent* is the aggregate of one range of keys, for one group. Here it is one *row* of a table, whose *id* is
//!   the extent's upper bound.
//! - A *span* is a range of keys that are all in the same extents, and a *pane* is the table of one span.
//! - A *shard* is the share of a table's groups that one thread adds to. A table is *split* into shards, and *gathered*
//!   from them. An *operand* is what the aggregation needs of a segment, and is all that a shard gets of it.
//! - The *watermark* is the greatest key that the inputs have reached. A table is *due* when the watermark reaches the
//!   point at which a trigger fires it or it expires, and is then *ready* for the triggers to be run on it.

mod changes;
mod combined;
mod fire;
mod panes;
mod rows;
mod runs;
mod saved;
mod shards;
mod splitting;
mod table;
mod table_map;

use std::collections::BTreeSet;
use std::ops::Range;

use self::combined::CombinedPanes;
use self::fire::TableFiring;
use self::panes::Panes;
use self::rows::RowSearch;
use self::splitting::SplitTables;
use self::table_map::TableMap;
use super::batch::GroupedBatch;
use super::core::{Entry, WindowCore};
use super::grid::GridSpan;
use super::rules::{ExtentLayout, WindowRules};
use crate::Error;
use crate::stream::checkpoint::PREFETCHED_KEYS;
use crate::stream::model::{Key, Point};
use crate::stream::operators::window::aggregation::Aggregation;

/// The extents of a window, as one table for each pair of bounds.
pub struct ExtentTables<K, S> {
    extents: TableMap<K, S>,
    panes: Panes<K, S>,
    combined: CombinedPanes<S>,
    /// Whether segments go to the panes until their extents are due.
    uses_panes: bool,
    split: SplitTables<K, S>,
    /// The watermarks at which tables are due, each with the table's id. An entry may outlive its table.
    due: BTreeSet<(Point, Point)>,
    /// The ids of the tables whose triggers have to run before anything else happens.
    ready: BTreeSet<Point>,
    /// The table whose triggers are being run.
    firing: Option<TableFiring>,
    /// The group of the late segment that has made the tables ready, if one has.
    late_arrival: Option<(K, Entry)>,
}

impl<K: Key, S: Send + 'static> ExtentTables<K, S> {
    pub fn new<T, A: Aggregation<T, State = S>>(core: &WindowCore<T, K, A>) -> Self {
        let rules = &core.rules;
        // A timer fires every extent, which leaves nothing for the panes to put off.
        let uses_panes = rules.extents_overlap()
            && !rules.needs_extents_by_group()
            && rules.triggers.iter().all(|rule| rule.goes_by_watermark())
            && core.aggregation.copy_state(&core.aggregation.start()).is_some();
        Self {
            extents: TableMap::new(rules.triggers.len()),
            panes: Panes::new(),
            combined: CombinedPanes::new(&core.aggregation),
            uses_panes,
            split: SplitTables::new(core, uses_panes),
            due: BTreeSet::new(),
            ready: BTreeSet::new(),
            firing: None,
            late_arrival: None,
        }
    }

    /// Returns how many rows the tables and the panes have.
    pub fn rows(&self) -> usize {
        self.extents.rows() + self.panes.tables.rows()
    }

    /// Returns the least watermark at which a table is due.
    #[inline]
    pub fn next_due(&self) -> Point {
        self.due.first().map_or(Point::MAX, |&(due, _)| due).min(self.panes.next_due())
    }

    /// Has the processor fetch the rows of a block of segments, if those are in this span.
    pub fn prefetch<T>(&self, span: GridSpan, batch: &GroupedBatch<'_, T, K>, block: Range<usize>) {
        let table = if self.uses_panes { self.panes.tables.get(span.from) } else { self.extents.get(span.first) };
        if let Some(table) = table.filter(|table| !table.groups.fits_cache()) {
            let buffer = &mut [RowSearch::default(); PREFETCHED_KEYS];
            std::hint::black_box(table.groups.find_block(batch.groups, block, buffer));
        }
    }

    /// Lets the aggregation reject a segment of the current span that does not go with what one of its extents holds.
    pub fn check<T, A>(&self, core: &WindowCore<T, K, A>, segment: &T, group: &K) -> Result<(), String>
    where
        A: Aggregation<T, State = S>,
    {
        let extents = self.extents.range(core.span.first..=core.span.last).map(|(_, table)| table);
        let may_conflict = self.uses_panes && !self.combined.fits(&core.aggregation, segment);
        let panes = may_conflict.then(|| self.panes.sharing_an_extent(&core.rules, core.span));
        for table in extents.chain(panes.into_iter().flatten()) {
            if let Some(state) = table.groups.get(group) {
                core.aggregation.check(state, segment)?;
            }
        }
        Ok(())
    }

    /// Adds a segment to the extents of the current span, or to the pane that they share.
    pub fn add<T, A>(&mut self, core: &mut WindowCore<T, K, A>, segment: &T, group: &K) -> Result<(), Error>
    where
        A: Aggregation<T, State = S>,
    {
        let WindowCore { aggregation, rules, watermark, span, missed, .. } = core;
        let index = self.split.admitted;
        let add_to = |table: &mut table::Table<K, S>| {
            if let Some(shards) = &mut table.shards {
                shards.take(index..index + 1, |_| true);
            } else {
                table.update(group, || aggregation.start(), |state| aggregation.add(state, segment).map(|()| true))?;
            }
            Ok::<_, Error>(table.first_due)
        };
        let mut id = span.first;
        loop {
            let is_freed = rules.is_freed(id, watermark.greatest);
            if self.uses_panes {
                if !is_freed && !self.panes.has_merged(id) && watermark.greatest < rules.first_due(id) {
                    if A::CHECKS_STATE {
                        self.combined.add(aggregation, segment);
                    }
                    return self.panes.change(rules, *span, add_to).map(drop);
                }
                self.panes.skip_through(rules, id);
            }
            if is_freed {
                *missed += 1;
            } else {
                let first_due = self.change_or_create(rules, id, add_to)?;
                // A trigger that has already passed the table fires each change at once.
                if first_due <= watermark.greatest {
                    self.due.insert((first_due, id));
                }
            }
            match &rules.layout {
                ExtentLayout::Grid(grid) if id < span.last => id = grid.next(id),
                _ => return Ok(()),
            }
        }
    }

    /// Calls `change` on an extent's table, which is made and scheduled if it does not exist.
    fn change_or_create<R>(
        &mut self,
        rules: &WindowRules,
        id: Point,
        mut change: impl FnMut(&mut table::Table<K, S>) -> R,
    ) -> R {
        self.extents.change(id, &mut change).unwrap_or_else(|| {
            self.schedule(rules, id);
            self.extents.create(id, rules.first_due(id), change)
        })
    }

    /// Notes when the triggers fire a new table, and when that expires.
    fn schedule(&mut self, rules: &WindowRules, id: Point) {
        let bounds = rules.bounds_of_table(id);
        self.due.extend(rules.events().filter_map(|awaited| Some((rules.due(awaited, bounds)?, id))));
    }
}
