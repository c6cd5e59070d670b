//! The calls for one kind of object, or for the run as a whole: a row for each object, and a column for each component.
//!
//! A table is stored by column, so that its number of allocations does not depend on its number of rows.

use std::any::Any;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};

use super::frame::Frame;
use super::layout::ComponentLayout;
use super::slot::ResultSlots;
use super::status::Status;
use crate::core::base::AnyValue;
use crate::core::lineage::ComponentTag;
use crate::core::results::error::Error;
use crate::core::signature::shape::Shape;

/// Some objects of one type, or the way to find them in a frame.
pub(crate) trait ObjectSet: Send + Sync {
    fn len(&self) -> usize;
    fn get<'a>(&'a self, index: usize, frame: &'a Frame) -> Option<&'a AnyValue>;
}

/// The statuses and results of all calls for one kind of object, or of the components that run once.
pub(crate) struct Table {
    columns: Box<[Column]>,
    /// For each row, the position of the step that discarded the object or stopped the run, or `usize::MAX`. It is a
    /// position rather than a flag, because in a group an earlier step may still be running.
    deactivated_at: Box<[AtomicUsize]>,
    /// The rows' objects, in order.
    objects: Vec<Box<dyn ObjectSet>>,
}

/// The calls of one component, by row.
struct Column {
    slots: Box<dyn ResultSlots>,
    statuses: Box<[AtomicU8]>,
    details: OnceLock<Box<[CallDetails]>>,
}

/// The parts of a call that few components need, and that are therefore allocated on first use.
#[derive(Default)]
struct CallDetails {
    tag: OnceLock<ComponentTag>,
    error: OnceLock<Error>,
    /// Whether the call has had its effect, and has not been undone yet.
    awaits_undo: AtomicBool,
}

/// The calls that are made for one object, or for the run as a whole.
#[derive(Clone, Copy)]
pub(crate) struct CallRow<'a> {
    table: &'a Table,
    pub index: usize,
}

/// The status and result of one call of one component.
#[derive(Clone, Copy)]
pub(crate) struct CallCell<'a> {
    column: &'a Column,
    row: usize,
}

impl Table {
    pub fn new<'a>(
        components: impl Iterator<Item = &'a ComponentLayout>,
        rows: usize,
        objects: Vec<Box<dyn ObjectSet>>,
    ) -> Self {
        let column = |component: &ComponentLayout| Column {
            slots: (component.new_slots)(rows),
            statuses: (0..rows).map(|_| AtomicU8::new(Status::NotRun as u8)).collect(),
            details: OnceLock::new(),
        };
        let deactivated_at = (0..rows).map(|_| AtomicUsize::new(usize::MAX)).collect();
        Self { columns: components.map(column).collect(), deactivated_at, objects }
    }

    /// Empties a table that has one row, and keeps the storage.
    #[inline]
    pub(super) fn clear(&mut self) {
        *self.deactivated_at[0].get_mut() = usize::MAX;
        for column in &mut self.columns {
            column.slots.clear();
            *column.statuses[0].get_mut() = Status::NotRun as u8;
            if column.details.get_mut().is_some() {
                column.details.take();
            }
        }
    }

    #[inline]
    pub fn row_count(&self) -> usize {
        self.deactivated_at.len()
    }

    #[inline]
    pub fn row(&self, index: usize) -> CallRow<'_> {
        CallRow { table: self, index }
    }

    /// Returns the slots of one column, for moving results out.
    #[inline]
    pub fn slots_mut(&mut self, column: usize) -> &mut dyn ResultSlots {
        &mut *self.columns[column].slots
    }
}

impl<'a> CallRow<'a> {
    #[inline]
    pub fn cell(self, column: usize) -> CallCell<'a> {
        CallCell { column: &self.table.columns[column], row: self.index }
    }

    pub fn cells(self) -> impl Iterator<Item = CallCell<'a>> {
        self.table.columns.iter().map(move |column| CallCell { column, row: self.index })
    }

    pub fn object(self, frame: &'a Frame) -> Option<&'a AnyValue> {
        let mut index = self.index;
        for objects in &self.table.objects {
            match index.checked_sub(objects.len()) {
                Some(rest) => index = rest,
                None => return objects.get(index, frame),
            }
        }
        None
    }

    /// Returns whether no step before `position` has deactivated the row.
    #[inline]
    pub fn is_live_at(self, position: usize) -> bool {
        self.table.deactivated_at[self.index].load(Relaxed) >= position
    }

    /// Leaves the row out of the steps after `position`, except for pinned ones.
    pub fn deactivate(self, position: usize) {
        self.table.deactivated_at[self.index].fetch_min(position, Relaxed);
    }

    /// Retracts a call that overlapped an earlier one, and would not have happened in written order.
    pub fn retract(self, position: usize, column: usize) {
        let _ = self.table.deactivated_at[self.index].compare_exchange(position, usize::MAX, Relaxed, Relaxed);
        let cell = self.cell(column);
        cell.set_status(match cell.status() {
            Status::NotRun | Status::Skipped => Status::NotRun,
            _ => Status::Cancelled,
        });
    }
}

impl<'a> CallCell<'a> {
    #[inline]
    pub fn status(self) -> Status {
        Status::ALL[usize::from(self.column.statuses[self.row].load(Relaxed))]
    }

    #[inline]
    pub fn set_status(self, status: Status) {
        self.column.statuses[self.row].store(status as u8, Relaxed);
    }

    /// Returns whether the call succeeded or was recovered, and has not been retracted.
    #[inline]
    pub fn has_succeeded(self) -> bool {
        let status = self.column.statuses[self.row].load(Relaxed);
        status == Status::Done as u8 || status == Status::Recovered as u8
    }

    /// Returns the call's last result.
    #[inline]
    pub fn newest(self) -> Option<&'a AnyValue> {
        if self.has_succeeded() { self.stored_item(0) } else { None }
    }

    /// Returns the call's results, newest first.
    pub fn results(self) -> impl Iterator<Item = &'a AnyValue> {
        let ages = if self.has_succeeded() { 0..usize::MAX } else { 0..0 };
        ages.map_while(move |age| self.stored_item(age))
    }

    /// Returns the stored item that is `age` places before the newest, even if the call has been retracted.
    #[inline]
    pub fn stored_item(self, age: usize) -> Option<&'a AnyValue> {
        self.column.slots.item(self.row, age)
    }

    /// Stores the call's value.
    #[inline]
    pub fn fill<S: Shape>(self, value: S::Value) {
        self.column.slots.fill::<S>(self.row, value);
    }

    /// Moves the call's value out of an `Option`. Returns false if the component returns another type.
    pub fn adopt(self, value: &mut dyn Any) -> bool {
        self.column.slots.adopt(self.row, value)
    }

    pub fn error(self) -> Option<&'a Error> {
        self.column.details.get()?[self.row].error.get()
    }

    pub fn set_error(self, error: Error) {
        self.details().error.get_or_init(|| error);
    }

    /// Returns the call's tag, which `new_tag` makes on first use.
    pub(super) fn tag(self, new_tag: impl FnOnce() -> ComponentTag) -> &'a ComponentTag {
        self.details().tag.get_or_init(new_tag)
    }

    /// Notes that the call has had its effect, so that a failure of the run undoes it.
    pub fn mark_for_undo(self) {
        self.details().awaits_undo.store(true, Relaxed);
    }

    pub fn is_marked_for_undo(self) -> bool {
        self.column.details.get().is_some_and(|details| details[self.row].awaits_undo.load(Relaxed))
    }

    /// Removes the mark of [`Self::mark_for_undo`], and returns whether the call had it.
    pub fn take_undo_mark(self) -> bool {
        self.is_marked_for_undo() && self.details().awaits_undo.swap(false, Relaxed)
    }

    fn details(self) -> &'a CallDetails {
        let Column { statuses, details, .. } = self.column;
        &details.get_or_init(|| statuses.iter().map(|_| CallDetails::default()).collect())[self.row]
    }
}
