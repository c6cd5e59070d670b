//! The calls for one kind of object, or for the run as a whole: a row for each object, and a column for each component.
//!
//! All storage is made with the table, so that filling a cell allocates nothing.

use std::any::Any;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};

use super::frame::Frame;
use super::layout::ComponentLayout;
use super::slot::{ROWS_PER_CHUNK, ResultSlots};
use super::status::Status;
use crate::core::base::AnyValue;
use crate::core::lineage::ComponentTag;
use crate::core::results::error::Error;
use crate::core::signature::shape::SkippedResults;

/// Some objects of one type, or the way to find them in a frame.
pub(crate) trait ObjectSet: Send + Sync {
    fn len(&self) -> usize;
    fn get<'a>(&'a self, index: usize, frame: &'a Frame) -> Option<&'a AnyValue>;
}

/// The statuses and results of all calls for one kind of object, or of the components that run once.
pub(crate) struct Table {
    column_count: usize,
    /// The chunks of slots: one for each column of the first rows, then one for each column of the next rows, and so
    /// on.
    slots: Box<[Box<dyn ResultSlots>]>,
    /// The status of each call, row after row.
    statuses: Box<[AtomicU8]>,
    /// The details of each column's calls, by row.
    details: OnceLock<Box<[OnceLock<ColumnDetails>]>>,
    /// For each row, the position of the step that discarded the object or stopped the run, or `usize::MAX`. It is a
    /// position rather than a flag, because in a group an earlier step may still be running.
    deactivated_at: Box<[AtomicUsize]>,
    /// The rows' objects, in order.
    objects: Vec<Box<dyn ObjectSet>>,
}

type ColumnDetails = Box<[CallDetails]>;

/// The parts of a call that few components need, and that are therefore allocated on first use.
#[derive(Default)]
struct CallDetails {
    tag: OnceLock<ComponentTag>,
    error: OnceLock<Error>,
    /// Whether the call has had its effect, and has not been undone yet.
    awaits_undo: AtomicBool,
    /// The results that the evaluator has skipped, which only the call's undo sees.
    skipped: OnceLock<SkippedResults>,
    /// What the call returned after it was cancelled, in the first slot of a chunk. Only its undo sees that, since the
    /// call's own slot may hold the value of a handler.
    late: OnceLock<Box<dyn ResultSlots>>,
}

/// The calls that are made for one object, or for the run as a whole.
#[derive(Clone, Copy)]
pub(crate) struct CallRow<'a> {
    table: &'a Table,
    /// The statuses of the row's calls, by column.
    statuses: &'a [AtomicU8],
    pub index: usize,
}

/// The status and result of one call of one component.
#[derive(Clone, Copy)]
pub(crate) struct CallCell<'a> {
    row: CallRow<'a>,
    column: usize,
}

impl Table {
    pub fn new<'a>(
        components: impl Iterator<Item = &'a ComponentLayout>,
        rows: usize,
        objects: Vec<Box<dyn ObjectSet>>,
    ) -> Self {
        let columns: Vec<_> = components.map(|component| component.new_slots).collect();
        let column_count = columns.len();
        let slots = (0..rows.div_ceil(ROWS_PER_CHUNK)).flat_map(|_| &columns).map(|new_slots| new_slots()).collect();
        let statuses = (0..rows * column_count).map(|_| AtomicU8::new(Status::NotRun as u8)).collect();
        let deactivated_at = (0..rows).map(|_| AtomicUsize::new(usize::MAX)).collect();
        Self { column_count, slots, statuses, details: OnceLock::new(), deactivated_at, objects }
    }

    /// Empties a table that has one row, and keeps the storage.
    #[inline]
    pub(super) fn clear(&mut self) {
        *self.deactivated_at[0].get_mut() = usize::MAX;
        for (slots, status) in self.slots.iter_mut().zip(&mut self.statuses) {
            slots.clear();
            *status.get_mut() = Status::NotRun as u8;
        }
        if self.details.get_mut().is_some() {
            self.details.take();
        }
    }

    #[inline]
    pub fn row_count(&self) -> usize {
        self.deactivated_at.len()
    }

    #[inline]
    pub fn row(&self, index: usize) -> CallRow<'_> {
        let columns = self.column_count;
        CallRow { table: self, statuses: &self.statuses[index * columns..][..columns], index }
    }

    /// Returns the chunk with one call's slot, for moving results out.
    #[inline]
    pub fn slots_mut(&mut self, row: usize, column: usize) -> &mut dyn ResultSlots {
        &mut *self.slots[self.chunk_index(row, column)]
    }

    #[inline]
    fn chunk_index(&self, row: usize, column: usize) -> usize {
        row / ROWS_PER_CHUNK * self.column_count + column
    }
}

impl<'a> CallRow<'a> {
    #[inline]
    pub fn cell(self, column: usize) -> CallCell<'a> {
        CallCell { row: self, column }
    }

    pub fn cells(self) -> impl Iterator<Item = CallCell<'a>> {
        (0..self.statuses.len()).map(move |column| self.cell(column))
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
        Status::ALL[usize::from(self.row.statuses[self.column].load(Relaxed))]
    }

    #[inline]
    pub fn set_status(self, status: Status) {
        self.row.statuses[self.column].store(status as u8, Relaxed);
    }

    /// Returns whether the call succeeded or was recovered, and has not been retracted.
    #[inline]
    pub fn has_succeeded(self) -> bool {
        let status = self.row.statuses[self.column].load(Relaxed);
        status == Status::Done as u8 || status == Status::Recovered as u8
    }

    /// Returns the call's last result.
    #[inline]
    pub fn newest(self) -> Option<&'a AnyValue> {
        if self.has_succeeded() { self.stored_item(0) } else { None }
    }

    /// Like [`Self::newest`], but cheaper. It finds the result only if the component returns a plain `T`.
    #[inline(always)]
    pub fn single<T: Any + Send + Sync>(self) -> Option<&'a T> {
        if self.has_succeeded() { self.slots().single(self.row.index) } else { None }
    }

    /// Returns the call's results, newest first.
    pub fn results(self) -> impl Iterator<Item = &'a AnyValue> {
        let ages = if self.has_succeeded() { 0..usize::MAX } else { 0..0 };
        ages.map_while(move |age| self.stored_item(age))
    }

    /// Returns the stored item that is `age` places before the newest, even if the call has been retracted.
    #[inline]
    pub fn stored_item(self, age: usize) -> Option<&'a AnyValue> {
        self.slots().item(self.row.index, age)
    }

    /// Moves the call's value out of an `Option`. Returns false if the component returns another type.
    pub fn adopt(self, value: &mut dyn Any) -> bool {
        self.slots().adopt(self.row.index, value)
    }

    pub fn error(self) -> Option<&'a Error> {
        self.existing_details()?.error.get()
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

    /// Keeps the results that the evaluator has skipped, for [`Self::returned_items`].
    pub fn keep_skipped(self, skipped: SkippedResults) {
        self.details().skipped.get_or_init(|| skipped);
    }

    /// Keeps what the call returned after it was cancelled, for [`Self::returned_items`].
    pub fn keep_late(self, slots: Box<dyn ResultSlots>) {
        self.details().late.get_or_init(|| slots);
    }

    /// Like [`Self::keep_late`], for what the call returned in an earlier attempt of its job.
    #[cfg(feature = "__queue")]
    pub fn keep_returned(self, items: Vec<Box<AnyValue>>) {
        let slots = super::new_slots::<crate::core::signature::SpreadElements>();
        slots.adopt(0, &mut Some(items));
        self.keep_late(slots);
    }

    /// Returns all that the call returned, oldest first, even what came late, or has been retracted or skipped.
    pub fn returned_items(self) -> Vec<&'a AnyValue> {
        if let Some(late) = self.existing_details().and_then(|details| details.late.get()) {
            let newest_first: Vec<_> = (0..).map_while(|age| late.item(0, age)).collect();
            return newest_first.into_iter().rev().collect();
        }
        let mut items: Vec<_> = (0..).map_while(|age| self.stored_item(age)).collect();
        items.reverse();
        if let Some(skipped) = self.existing_details().and_then(|details| details.skipped.get()) {
            let mut stored = std::mem::take(&mut items).into_iter();
            for (index, item) in skipped {
                items.extend(stored.by_ref().take(index - items.len()));
                items.push(&**item);
            }
            items.extend(stored);
        }
        items
    }

    pub fn is_marked_for_undo(self) -> bool {
        self.existing_details().is_some_and(|details| details.awaits_undo.load(Relaxed))
    }

    /// Removes the mark of [`Self::mark_for_undo`], and returns whether the call had it.
    pub fn take_undo_mark(self) -> bool {
        self.is_marked_for_undo() && self.details().awaits_undo.swap(false, Relaxed)
    }

    /// Returns the chunk with the call's slot.
    #[inline]
    pub fn slots(self) -> &'a dyn ResultSlots {
        let table = self.row.table;
        &*table.slots[table.chunk_index(self.row.index, self.column)]
    }

    fn existing_details(self) -> Option<&'a CallDetails> {
        Some(&self.row.table.details.get()?[self.column].get()?[self.row.index])
    }

    fn details(self) -> &'a CallDetails {
        let table = self.row.table;
        let columns = table.details.get_or_init(|| (0..table.column_count).map(|_| OnceLock::new()).collect());
        let rows =
            columns[self.column].get_or_init(|| (0..table.row_count()).map(|_| CallDetails::default()).collect());
        &rows[self.row.index]
    }
}
