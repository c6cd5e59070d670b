//! How the triggers fire the tables. All triggers run on one table, and only then is it discarded.
//!
//! Tables fire in the order of their bounds, and the groups of a table in the order of their arrival in it. Groups that
//! come from panes arrive pane by pane.

use super::ExtentTables;
use super::changes::{RowIndexes, all_rows};
use crate::Error;
use crate::stream::model::{Key, Point};
use crate::stream::operators::window::aggregation::Aggregation;
use crate::stream::operators::window::state::core::{Arrival, FiringCause, WindowCore};
use crate::stream::operators::window::state::rules::Awaited;

/// How far the triggers have come with one table.
pub struct TableFiring {
    id: Point,
    bounds: Option<[Point; 2]>,
    /// How many triggers have been started. The last of them is firing `rows`.
    started: usize,
    rows: RowIndexes,
    /// Whether the table is deleted once all triggers have run.
    is_discarded: bool,
}

impl<K: Key, S: Send + 'static> ExtentTables<K, S> {
    pub fn has_ready(&self) -> bool {
        self.firing.is_some()
    }

    /// Runs the triggers that a new segment has made due.
    #[inline(never)]
    pub fn fire_after<T, A: Aggregation<T, State = S>>(
        &mut self,
        core: &mut WindowCore<T, K, A>,
        arrival: &Arrival<'_, T, K>,
    ) -> Result<(), Error> {
        self.late_arrival = arrival.is_late.then(|| (arrival.group.clone(), arrival.entry));
        self.fire_ready(core)
    }

    /// Runs the triggers for the core's cause, which is not a segment.
    pub fn fire_for_cause<T, A>(&mut self, core: &mut WindowCore<T, K, A>) -> Result<(), Error>
    where
        A: Aggregation<T, State = S>,
    {
        self.late_arrival = None;
        if core.cause != FiringCause::Watermark {
            self.ready.extend(self.extents.ids());
        }
        if core.cause == FiringCause::Completion {
            self.due.clear();
        }
        self.fire_ready(core)
    }

    /// Runs the triggers on the tables that are ready or due. It stops early once the buffer of firings is full.
    pub fn fire_ready<T, A>(&mut self, core: &mut WindowCore<T, K, A>) -> Result<(), Error>
    where
        A: Aggregation<T, State = S>,
    {
        loop {
            let mut firing = match self.firing.take() {
                Some(firing) => firing,
                None => {
                    let Some(id) = self.next_ready(core)? else { return Ok(()) };
                    let bounds = core.rules.bounds_of_table(id);
                    TableFiring { id, bounds, started: 0, rows: all_rows(0), is_discarded: core.is_expiring(bounds) }
                }
            };
            loop {
                self.emit_rows(core, &mut firing);
                if core.room() == 0 {
                    self.firing = Some(firing);
                    return Ok(());
                }
                if firing.started == core.rules.triggers.len() {
                    break;
                }
                self.start_next_trigger(core, &mut firing);
            }
            if firing.is_discarded {
                self.extents.remove(firing.id);
            }
        }
    }

    /// Takes the first table that is ready or due. An extent's panes are merged only now, because the watermark may have
    /// passed thousands of extents at once.
    fn next_ready<T, A>(&mut self, core: &WindowCore<T, K, A>) -> Result<Option<Point>, Error>
    where
        A: Aggregation<T, State = S>,
    {
        let reached = match core.cause {
            FiringCause::Watermark => core.watermark.greatest,
            FiringCause::Timers(_) => return Ok(self.ready.pop_first()),
            FiringCause::Completion => Point::MAX,
        };
        self.collect_due(reached);
        if let Some(id) = self.panes.next_extent()
            && self.panes.next_due() <= reached
            && self.ready.first().is_none_or(|&first| id <= first)
        {
            self.merge_next_extent(core)?;
            self.ready.insert(id);
            self.collect_due(reached);
        }
        Ok(self.ready.pop_first())
    }

    /// Makes the tables ready that are due at this watermark.
    fn collect_due(&mut self, reached: Point) {
        while let Some(&(_, id)) = self.due.first().filter(|(due, _)| *due <= reached) {
            self.due.pop_first();
            self.ready.insert(id);
        }
    }

    /// Gives the next extent that has panes a table of its own, with the states of those panes.
    pub(super) fn merge_next_extent<T, A>(&mut self, core: &WindowCore<T, K, A>) -> Result<(), Error>
    where
        A: Aggregation<T, State = S>,
    {
        let Some(id) = self.panes.next_extent() else { return Ok(()) };
        self.gather_shards();
        self.change_or_create(&core.rules, id, |_| ());
        let merged = self.extents.change(id, |table| self.panes.merge_next(&core.rules, &core.aggregation, table));
        self.combined.renew(&core.aggregation, &self.panes.tables);
        merged.unwrap_or(Ok(()))
    }

    /// Chooses the rows that the next trigger fires. A table that is about to expire fires the rows that the trigger has
    /// not fired since they last changed.
    fn start_next_trigger<T, A>(&mut self, core: &WindowCore<T, K, A>, firing: &mut TableFiring)
    where
        A: Aggregation<T, State = S>,
    {
        let trigger = firing.started;
        firing.started += 1;
        let is_timer = matches!(core.cause, FiringCause::Timers(due) if due >> trigger & 1 == 1);
        let due = core.rules.due(Awaited::Trigger(trigger as u8), firing.bounds);
        let is_due = core.cause == FiringCause::Watermark && due.is_some_and(|due| due <= core.watermark.greatest);
        if !is_timer && !is_due && !core.is_expiring(firing.bounds) {
            return;
        }
        // A discarding trigger has never fired a row that still exists, so it fires the whole table.
        firing.is_discarded |= core.rules.triggers[trigger].discards;
        self.extents.change(firing.id, |table| {
            table.gather();
            let unfired = table.take_unfired(trigger);
            firing.rows = if is_timer { all_rows(table.groups.len()) } else { unfired };
        });
    }

    /// Buffers the firings of the current trigger, as far as there is room.
    fn emit_rows<T, A>(&self, core: &mut WindowCore<T, K, A>, firing: &mut TableFiring)
    where
        A: Aggregation<T, State = S>,
    {
        let Some((trigger, table)) = firing.started.checked_sub(1).zip(self.extents.get(firing.id)) else { return };
        let is_late = |entry| core.is_late(trigger, firing.id, firing.bounds, entry);
        let are_all_late = is_late(None);
        let late_group = self.late_arrival.as_ref().filter(|(_, entry)| is_late(Some(*entry))).map(|(group, _)| group);
        for row in firing.rows.by_ref().take(core.room()) {
            let (group, state) = table.groups.row(row);
            core.emit(trigger, group, firing.bounds, state, are_all_late || late_group == Some(group));
        }
    }
}
