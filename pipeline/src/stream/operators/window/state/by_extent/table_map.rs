//! Tables in the order of their ids, with a record of those that the next checkpoint has to look at.

use std::collections::BTreeMap;
use std::ops::RangeBounds;

use super::table::Table;
use crate::stream::model::{Key, Point};

/// The tables of a window's extents, or those of its panes.
pub struct TableMap<K, S> {
    pub(super) tables: BTreeMap<Point, Table<K, S>>,
    pub(super) triggers: usize,
    /// How many rows the tables have.
    pub(super) rows: usize,
    /// The changes since the tables were last saved or restored. It is `None` until then.
    pub(super) journal: Option<Journal>,
}

/// What has happened to the tables since the last checkpoint.
#[derive(Default)]
pub(super) struct Journal {
    /// The tables that may have changed. One may have been removed since.
    pub changed: Vec<Point>,
    /// The removed tables that the store still has.
    pub removed: Vec<Point>,
    /// How many rows and records of tables the store has, outdated ones included.
    pub stored: usize,
}

impl<K: Key, S> TableMap<K, S> {
    pub fn new(triggers: usize) -> Self {
        Self { tables: BTreeMap::new(), triggers, rows: 0, journal: None }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn get(&self, id: Point) -> Option<&Table<K, S>> {
        self.tables.get(&id)
    }

    pub fn range(&self, ids: impl RangeBounds<Point>) -> impl Iterator<Item = (Point, &Table<K, S>)> {
        self.tables.range(ids).map(|(&id, table)| (id, table))
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = Point> {
        self.tables.keys().copied()
    }

    /// Calls `change` on a table, if it exists.
    #[inline(always)]
    pub fn change<R>(&mut self, id: Point, change: impl FnOnce(&mut Table<K, S>) -> R) -> Option<R> {
        let table = self.tables.get_mut(&id)?;
        if let Some(journal) = self.journal.as_mut().filter(|_| !table.is_listed) {
            table.is_listed = true;
            journal.changed.push(id);
        }
        let rows_before = table.len();
        let result = change(table);
        self.rows += (table.len() - rows_before) as usize;
        Some(result)
    }

    /// Adds a table that does not exist yet, with room for as many rows as the one before it, and calls `fill` on it.
    pub fn create<R>(&mut self, id: Point, first_due: Point, fill: impl FnOnce(&mut Table<K, S>) -> R) -> R {
        let previous = self.tables.last_key_value().filter(|(last, _)| **last < id);
        let capacity = previous.map_or(0, |(_, table)| table.len());
        self.tables.insert(id, Table::new(first_due, self.triggers, capacity));
        self.change(id, fill).expect("the table has just been inserted")
    }

    pub fn remove(&mut self, id: Point) -> Option<Table<K, S>> {
        let table = self.tables.remove(&id)?;
        self.rows -= table.len() as usize;
        if let Some(journal) = self.journal.as_mut().filter(|_| table.is_saved()) {
            journal.removed.push(id);
        }
        Some(table)
    }
}
