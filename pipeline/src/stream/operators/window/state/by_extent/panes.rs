//! The panes of a sliding window, which spare a segment from being added to each of its extents.
//!
//! A segment is added to the one pane of its span. When an extent is first due, its panes are *merged* into its table,
//! and from then on its segments go to that table too. A pane is dropped once its last extent has been merged.
//!
//! An extent may have thousands of panes, and shares most with the next extent. So the merged states of aligned *blocks*
//! of 4, 16, 64 and more slides are kept, and an extent merges only a few blocks of each size.

use std::collections::{BTreeMap, btree_map};

use super::rows::GroupStates;
use super::table::Table;
use super::table_map::TableMap;
use crate::Error;
use crate::stream::model::{Key, Point};
use crate::stream::operators::window::aggregation::Aggregation;
use crate::stream::operators::window::state::grid::{Grid, GridSpan};
use crate::stream::operators::window::state::rules::{ExtentLayout, WindowRules};

/// The panes of one window.
pub struct Panes<K, S> {
    /// Each pane, by the least key of its span.
    pub tables: TableMap<K, S>,
    /// The extents that end up to here take nothing more from the panes.
    pub merged_through: Option<Point>,
    /// The next extent that has a pane, and the watermark at which it is due.
    next: Option<(Point, Point)>,
    /// The blocks of each size, from the smallest, by their starts. They are not saved.
    blocks: Vec<Blocks<K, S>>,
}

/// The blocks of one length.
struct Blocks<K, S> {
    length: Point,
    by_start: BTreeMap<Point, GroupStates<K, S>>,
}

impl<K: Key, S> Panes<K, S> {
    pub fn new() -> Self {
        Self { tables: TableMap::new(0), merged_through: None, next: None, blocks: Vec::new() }
    }

    /// Returns the next extent that has a pane.
    pub fn next_extent(&self) -> Option<Point> {
        self.next.map(|(id, _)| id)
    }

    /// Returns the watermark at which that extent is due.
    #[inline]
    pub fn next_due(&self) -> Point {
        self.next.map_or(Point::MAX, |(_, due)| due)
    }

    #[inline]
    pub fn has_merged(&self, id: Point) -> bool {
        self.merged_through.is_some_and(|through| id <= through)
    }

    /// Returns the panes that have an extent in common with the span, apart from the extents that have been merged.
    pub fn sharing_an_extent(&self, rules: &WindowRules, span: GridSpan) -> impl Iterator<Item = &Table<K, S>> {
        let grid = rules.grid().filter(|_| self.next.is_some() && !self.has_merged(span.last));
        let starts = grid.map_or(span.last..span.last, |grid| grid.start(span.first)..span.last);
        self.tables.range(starts).map(|(_, pane)| pane)
    }

    /// Calls `change` on the pane of a span, which it creates if necessary.
    pub fn change<R>(&mut self, rules: &WindowRules, span: GridSpan, change: impl Fn(&mut Table<K, S>) -> R) -> R {
        // Only a pane of an extent that has been merged can be in a block.
        if self.has_merged(span.first) {
            for Blocks { length, by_start } in &mut self.blocks {
                by_start.remove(&span.from.floor(*length));
            }
        }
        if let Some(result) = self.tables.change(span.from, &change) {
            return result;
        }
        let result = self.tables.create(span.from, rules.first_due(span.first), change);
        self.find_next(rules);
        result
    }

    /// Notes that the extents up to `id` take nothing more from the panes, and drops what only those needed.
    pub fn skip_through(&mut self, rules: &WindowRules, id: Point) {
        let Some(grid) = rules.grid().filter(|_| !self.has_merged(id)) else { return };
        self.merged_through = Some(id);
        let needed_from = grid.start(grid.next(id));
        let unneeded: Vec<_> = self.tables.ids().take_while(|&start| start < needed_from).collect();
        for start in unneeded {
            self.tables.remove(start);
        }
        for Blocks { by_start, .. } in &mut self.blocks {
            while by_start.first_key_value().is_some_and(|(&start, _)| start < needed_from) {
                by_start.pop_first();
            }
        }
        self.find_next(rules);
    }

    /// Works out the next extent that has a pane.
    pub fn find_next(&mut self, rules: &WindowRules) {
        self.next = rules.grid().zip(self.tables.ids().next()).map(|(grid, start)| {
            let first = grid.span(start).first;
            let id = self.merged_through.map_or(first, |through| first.max(grid.next(through)));
            (id, rules.first_due(id))
        });
    }

    /// Merges the panes of the next extent into its table.
    pub fn merge_next<T, A: Aggregation<T, State = S>>(
        &mut self,
        rules: &WindowRules,
        aggregation: &A,
        table: &mut Table<K, S>,
    ) -> Result<(), Error> {
        let (Some(id), ExtentLayout::Grid(grid)) = (self.next_extent(), &rules.layout) else { return Ok(()) };
        if self.blocks.is_empty() {
            self.blocks = block_lengths(grid).map(|length| Blocks { length, by_start: BTreeMap::new() }).collect();
        }
        merge_range(&self.tables, &mut self.blocks, [grid.start(id), id], aggregation, table)?;
        self.skip_through(rules, id);
        Ok(())
    }
}

/// Returns the lengths of the blocks that are worth keeping, from the shortest.
fn block_lengths(grid: &Grid) -> impl Iterator<Item = Point> {
    let first = grid.span(Point::ZERO).first;
    let range = first - grid.start(first);
    let fourfold = move |length: Point| (range.ratio(length) >= 8).then(|| length + length + length + length);
    std::iter::successors(fourfold(grid.next(first) - first), move |&length| fourfold(length))
}

/// Merges the panes that start in `from..until` into a table, by way of the longest blocks that fit.
fn merge_range<T, K: Key, A: Aggregation<T>>(
    panes: &TableMap<K, A::State>,
    blocks: &mut [Blocks<K, A::State>],
    [mut from, until]: [Point; 2],
    aggregation: &A,
    into: &mut Table<K, A::State>,
) -> Result<(), Error> {
    while from < until
        && let Some((start, pane)) = panes.range(from..until).next()
    {
        let fits = |length: Point| from <= start.floor(length) && start.floor(length) + length <= until;
        let size = blocks.iter().take_while(|blocks| fits(blocks.length)).count();
        let [shorter @ .., Blocks { length, by_start }] = &mut blocks[..size] else {
            merge_groups(&pane.groups, aggregation, into)?;
            from = start + Point::LEAST_STEP;
            continue;
        };
        let block_start = start.floor(*length);
        from = block_start + *length;
        if let btree_map::Entry::Vacant(vacant) = by_start.entry(block_start) {
            let mut block = Table::new(Point::MAX, 0, pane.groups.len());
            merge_range(panes, shorter, [block_start, from], aggregation, &mut block)?;
            vacant.insert(block.groups);
        }
        merge_groups(&by_start[&block_start], aggregation, into)?;
    }
    Ok(())
}

/// Merges a copy of each group's state into a table.
fn merge_groups<T, K: Key, A: Aggregation<T>>(
    groups: &GroupStates<K, A::State>,
    aggregation: &A,
    into: &mut Table<K, A::State>,
) -> Result<(), Error> {
    for (group, state) in groups.rows() {
        let copy = aggregation.copy_state(state).ok_or("its aggregation no longer copies the states that it saved")?;
        match into.groups.find(group) {
            Some(row) => {
                aggregation.merge(into.groups.state_mut(row), copy)?;
                into.note_change(row);
            }
            None => into.groups.push(group.clone(), copy),
        }
    }
    Ok(())
}
