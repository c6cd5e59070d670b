//! Saves tables as a log of their changes, and restores them from that log.

use std::collections::BTreeMap;
use std::mem;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::ExtentTables;
use super::rows::GroupStates;
use super::table::Table;
use super::table_map::{Journal, TableMap};
use crate::Error;
use crate::stream::checkpoint::{CheckpointReader, CheckpointWriter, encode};
use crate::stream::model::{Key, Point};
use crate::stream::operators::part_names::{panes_part, tables_part};
use crate::stream::operators::window::aggregation::Aggregation;
use crate::stream::operators::window::state::core::WindowCore;
use crate::stream::operators::window::state::saved::SavedExtent;

/// A block of a checkpoint is closed once it has this many rows and records.
const ROWS_PER_BLOCK: usize = 4096;

/// One record of the log. Each names a table by its id, and each row ends with its dirty bits.
#[derive(Serialize, Deserialize)]
enum TableRecord<K, S> {
    Removed(Point),
    /// The triggers with these bits have fired all rows so far.
    Fired(Point, u32),
    /// These rows, by their indexes, have new states.
    Changed(Point, Vec<(u32, S, u32)>),
    Added(Point, Vec<(K, S, u32)>),
}

/// Encodes records into blocks of about equal length.
struct BlockWriter<'a, K, S> {
    records: Vec<TableRecord<&'a K, &'a S>>,
    /// How many rows and records are in `records`, and how many there have been in all.
    pending: usize,
    total: usize,
    blocks: Vec<Vec<u8>>,
}

impl<'a, K: Serialize, S: Serialize> BlockWriter<'a, K, S> {
    fn add(&mut self, record: TableRecord<&'a K, &'a S>, rows: usize) -> Result<(), Error> {
        self.records.push(record);
        self.pending += rows.max(1);
        if self.pending >= ROWS_PER_BLOCK { self.close_block() } else { Ok(()) }
    }

    fn close_block(&mut self) -> Result<(), Error> {
        if !self.records.is_empty() {
            self.blocks.push(encode(&mem::take(&mut self.records))?);
            self.total += mem::take(&mut self.pending);
        }
        Ok(())
    }
}

/// A table that is being restored, with the dirty bits of each row.
struct RestoredTable<K, S> {
    groups: GroupStates<K, S>,
    dirty: Vec<u32>,
}

impl<K: Key, S: Serialize + DeserializeOwned> TableMap<K, S> {
    /// Appends the changes to the saved part. Once most of that part is outdated, replaces it instead, so that the part
    /// is empty exactly if there are no tables.
    fn save(&mut self, name: &str, saving: &mut CheckpointWriter) -> Result<(), Error> {
        let journal = self.journal.take().filter(|journal| journal.stored <= 3 * self.rows);
        let is_whole = journal.is_none();
        let Journal { changed, removed, stored } = journal.unwrap_or_else(|| {
            self.tables.values_mut().for_each(Table::forget_saved);
            Journal { changed: self.ids().collect(), ..Journal::default() }
        });

        let mut changes = Vec::new();
        for id in changed {
            if let Some(table) = self.tables.get_mut(&id) {
                table.is_listed = false;
                changes.push((id, mem::take(&mut table.fired_since_save), table.take_unsaved()));
            }
        }

        // Removals come first, since a table may have been removed and created again.
        let mut writer = BlockWriter { records: Vec::new(), pending: 0, total: stored, blocks: Vec::new() };
        for id in removed {
            writer.add(TableRecord::Removed(id), 0)?;
        }
        for (id, fired, (saved_before, rows)) in changes {
            let table = &self.tables[&id];
            if fired != 0 && saved_before > 0 {
                writer.add(TableRecord::Fired(id, fired), 0)?;
            }
            let mut rows = rows.peekable();
            while rows.peek().is_some() {
                let (mut changed, mut added) = (Vec::new(), Vec::new());
                for row in rows.by_ref().take(ROWS_PER_BLOCK) {
                    let (group, state) = table.groups.row(row);
                    if row < saved_before {
                        changed.push((row, state, table.dirty_bits(row)));
                    } else {
                        added.push((group, state, table.dirty_bits(row)));
                    }
                }
                for (rows, record) in
                    [(changed.len(), TableRecord::Changed(id, changed)), (added.len(), TableRecord::Added(id, added))]
                {
                    if rows > 0 {
                        writer.add(record, rows)?;
                    }
                }
            }
        }
        writer.close_block()?;
        self.journal = Some(Journal { stored: writer.total, ..Journal::default() });
        saving.blocks(name, is_whole, writer.blocks);
        Ok(())
    }

    /// Replays the saved log. `renumber` moves dirty bits to the present indexes of the triggers, and `first_due` says
    /// when a table is due.
    fn restore(
        &mut self,
        name: &str,
        restored: &mut CheckpointReader,
        renumber: impl Fn(u32) -> u32,
        first_due: impl Fn(Point) -> Point,
    ) -> Result<(), Error> {
        let mut tables = BTreeMap::<Point, RestoredTable<K, S>>::new();
        for block in restored.blocks::<Vec<TableRecord<K, S>>>(name) {
            for record in block? {
                replay(&mut tables, record).ok_or_else(|| format!("its saved {name} is damaged"))?;
            }
        }
        for (id, RestoredTable { groups, mut dirty }) in tables {
            for bits in &mut dirty {
                *bits = renumber(*bits);
            }
            self.create(id, first_due(id), |table| {
                table.groups = groups;
                table.set_dirty_bits(&dirty);
            });
        }
        Ok(())
    }
}

/// Applies one record of the log. Returns `None` if the record names a row that does not exist.
fn replay<K: Key, S>(tables: &mut BTreeMap<Point, RestoredTable<K, S>>, record: TableRecord<K, S>) -> Option<()> {
    match record {
        TableRecord::Removed(id) => drop(tables.remove(&id)),
        TableRecord::Fired(id, triggers) => {
            for bits in &mut tables.get_mut(&id)?.dirty {
                *bits &= !triggers;
            }
        }
        TableRecord::Changed(id, rows) => {
            let table = tables.get_mut(&id)?;
            for (row, state, dirty) in rows {
                *table.dirty.get_mut(row as usize)? = dirty;
                *table.groups.state_mut(row) = state;
            }
        }
        TableRecord::Added(id, rows) => {
            let new = || RestoredTable { groups: GroupStates::with_capacity(rows.len() as u32), dirty: Vec::new() };
            let table = tables.entry(id).or_insert_with(new);
            for (group, state, dirty) in rows {
                table.groups.push(group, state);
                table.dirty.push(dirty);
            }
        }
    }
    Some(())
}

impl<K: Key, S: Serialize + DeserializeOwned + Send + 'static> ExtentTables<K, S> {
    /// Returns the point up to which the extents take nothing more from the panes.
    pub fn merged_through(&self) -> Option<Point> {
        self.panes.merged_through
    }

    pub fn save(&mut self, window_id: &str, saving: &mut CheckpointWriter) -> Result<(), Error> {
        self.gather_shards();
        self.extents.save(&tables_part(window_id), saving)?;
        self.panes.tables.save(&panes_part(window_id), saving)
    }

    /// Restores the tables and the panes. The triggers may have been edited, so the first checkpoint saves them whole.
    pub fn restore<T, A: Aggregation<T, State = S>>(
        &mut self,
        core: &WindowCore<T, K, A>,
        restored: &mut CheckpointReader,
        merged_through: Option<Point>,
        renumber: impl Fn(u32) -> u32,
    ) -> Result<(), Error> {
        let rules = &core.rules;
        self.extents.restore(&tables_part(&core.id), restored, renumber, |id| rules.first_due(id))?;
        for id in self.extents.ids().collect::<Vec<_>>() {
            self.schedule(rules, id);
        }
        let first_due = |start| rules.grid().map_or(Point::MAX, |grid| rules.first_due(grid.span(start).first));
        self.panes.tables.restore(&panes_part(&core.id), restored, |bits| bits, first_due)?;
        self.panes.merged_through = merged_through;
        self.panes.find_next(rules);
        self.combined.renew(&core.aggregation, &self.panes.tables);
        // A shorter delay may have made extents due, and a new trigger may have no use for panes.
        while self.panes.next_extent().is_some()
            && (!self.uses_panes || self.panes.next_due() <= core.watermark.greatest)
        {
            self.merge_next_extent(core)?;
        }
        Ok(())
    }

    /// Adds the extents that the other kind of store had, in the order in which their groups came.
    pub fn import<T, A>(&mut self, core: &WindowCore<T, K, A>, extents: Vec<SavedExtent<K, S>>)
    where
        A: Aggregation<T, State = S>,
    {
        let mut dirty_bits = BTreeMap::<Point, Vec<u32>>::new();
        for SavedExtent { group, id, state, dirty } in extents {
            self.change_or_create(&core.rules, id, |_| ());
            self.extents.change(id, |table| table.groups.push(group, state));
            dirty_bits.entry(id).or_default().push(dirty);
        }
        for (id, bits) in dirty_bits {
            self.extents.change(id, |table| table.set_dirty_bits(&bits));
        }
    }

    /// Returns the extents of a store that uses no panes, for the other kind of store.
    pub fn export(self) -> Vec<SavedExtent<K, S>> {
        let mut extents = Vec::with_capacity(self.extents.rows);
        for (id, table) in self.extents.tables {
            let dirty: Vec<_> = (0..table.groups.len()).map(|row| table.dirty_bits(row)).collect();
            for ((group, state), dirty) in table.groups.into_rows().zip(dirty) {
                extents.push(SavedExtent { group, id, state, dirty });
            }
        }
        extents
    }
}
