//! The data of one run: a row of cells for the run itself, and one for each object.

use std::any::Any;
use std::slice;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use super::job_scope::JobScope;
use super::layout::{ComponentLayout, Layout};
use super::slot::ResultSlot;
use super::status::Status;
use crate::core::base::AnyValue;
use crate::core::lineage::{ComponentTag, PipelineTag};
use crate::core::results::error::Error;

/// The input and results of one run. A frame points at no earlier run, which lets inheritance forget old runs.
pub(crate) struct Frame {
    pub layout: Arc<Layout>,
    pub started_at: SystemTime,
    pub input: Box<dyn ResultSlot>,
    /// The row for the components that run once.
    pub root: CallRow,
    /// The objects' rows, by kind.
    pub objects: OnceLock<Vec<Vec<CallRow>>>,
    identity: OnceLock<FrameIdentity>,
}

/// Which run this is. A run outside a job gets its identity only if something asks for its tag.
struct FrameIdentity {
    tag: PipelineTag,
    job_scope: Option<Box<JobScope>>,
}

/// The calls that are made for one object, or for the run as a whole.
pub(crate) struct CallRow {
    pub cells: Box<[CallCell]>,
    object: Option<Box<dyn IndexedObject>>,
    /// The row's index among the rows of its kind.
    index: usize,
    /// The position of the step that discarded the object or stopped the run, or `usize::MAX`. It is a position rather
    /// than a flag, because in a group an earlier step may still be running.
    deactivated_at: AtomicUsize,
}

/// The status and result of one call of one component.
pub(crate) struct CallCell {
    pub slot: Box<dyn ResultSlot>,
    status: AtomicU8,
    details: OnceLock<Box<CellDetails>>,
}

/// The parts of a cell that few calls need, and that are therefore allocated on first use.
#[derive(Default)]
struct CellDetails {
    tag: OnceLock<ComponentTag>,
    error: OnceLock<Error>,
}

/// An object, or the way to find it in the payload or the input.
pub(crate) trait IndexedObject: Send + Sync {
    fn get<'a>(&'a self, frame: &'a Frame) -> Option<&'a AnyValue>;
}

impl Frame {
    pub fn new(layout: Arc<Layout>) -> Self {
        Self {
            started_at: SystemTime::UNIX_EPOCH,
            input: (layout.new_input)(),
            root: CallRow::new(layout.components.iter().filter(|component| component.kind.is_none()), 0, None),
            objects: OnceLock::new(),
            identity: OnceLock::new(),
            layout,
        }
    }

    /// Drops everything that belongs to the run, and keeps the storage.
    pub fn clear(&mut self) {
        self.objects.take();
        self.identity.take();
        self.input.clear();
        *self.root.deactivated_at.get_mut() = usize::MAX;
        for cell in &mut self.root.cells {
            cell.slot.clear();
            cell.details.take();
            *cell.status.get_mut() = Status::NotRun as u8;
        }
    }

    pub fn input<T: Any>(&self) -> Option<&T> {
        self.input.item(0)?.downcast_ref()
    }

    pub fn payload(&self) -> Option<&AnyValue> {
        self.root.cells[self.layout.initializer()?.cell].newest()
    }

    /// Returns the rows of the objects of that kind, or the run's own row for `None`.
    #[inline]
    pub fn rows(&self, kind: Option<usize>) -> &[CallRow] {
        match kind {
            None => slice::from_ref(&self.root),
            Some(kind) => self.objects.get().map_or(&[], |object_types| &object_types[kind]),
        }
    }

    pub fn rows_mut(&mut self, kind: Option<usize>) -> &mut [CallRow] {
        match kind {
            None => slice::from_mut(&mut self.root),
            Some(kind) => self.objects.get_mut().map_or(&mut [], |object_types| &mut object_types[kind]),
        }
    }

    pub fn tag(&self) -> &PipelineTag {
        &self.identity.get_or_init(|| FrameIdentity { tag: self.new_tag(None), job_scope: None }).tag
    }

    /// Returns the run's tie to a job's attempt, if it is part of one.
    pub fn job_scope(&self) -> Option<&JobScope> {
        self.identity.get()?.job_scope.as_deref()
    }

    /// Makes the run part of a job's attempt. Nothing may have asked for its tag yet.
    pub fn enter_job(&self, scope: JobScope) {
        self.enter_job_as(self.new_tag(Some(&scope)), scope);
    }

    /// Like [`Self::enter_job`], for a run that goes on with the work of the earlier run that has this tag.
    pub fn enter_job_as(&self, tag: PipelineTag, scope: JobScope) {
        self.identity.get_or_init(|| FrameIdentity { tag, job_scope: Some(Box::new(scope)) });
    }

    fn new_tag(&self, scope: Option<&JobScope>) -> PipelineTag {
        let Layout { name, uids, .. } = &*self.layout;
        PipelineTag::new(name.clone(), self.started_at, uids.clone(), scope.map(|scope| scope.seed))
    }

    /// Returns the tag of a component's call for `row`, making it on first use.
    pub fn tag_of<'a>(&self, component: &ComponentLayout, row: &'a CallRow) -> &'a ComponentTag {
        let details = row.cells[component.cell].details.get_or_init(Box::default);
        details
            .tag
            .get_or_init(|| ComponentTag::new(component.id.clone(), component.family, row.index, self.tag().clone()))
    }
}

impl CallRow {
    pub fn new<'a>(
        components: impl Iterator<Item = &'a ComponentLayout>,
        index: usize,
        object: Option<Box<dyn IndexedObject>>,
    ) -> Self {
        let cell = |component: &ComponentLayout| CallCell {
            slot: (component.new_slot)(),
            status: AtomicU8::new(Status::NotRun as u8),
            details: OnceLock::new(),
        };
        Self { cells: components.map(cell).collect(), object, index, deactivated_at: AtomicUsize::new(usize::MAX) }
    }

    pub fn object<'a>(&'a self, frame: &'a Frame) -> Option<&'a AnyValue> {
        self.object.as_ref()?.get(frame)
    }

    /// Returns whether no step before `position` has deactivated the row.
    #[inline]
    pub fn is_live_at(&self, position: usize) -> bool {
        self.deactivated_at.load(Relaxed) >= position
    }

    /// Leaves the row out of the steps after `position`, except for pinned ones.
    pub fn deactivate(&self, position: usize) {
        self.deactivated_at.fetch_min(position, Relaxed);
    }

    /// Undoes a call that overlapped an earlier one, and would not have happened in written order.
    pub fn undo_call(&self, position: usize, cell: usize) {
        let _ = self.deactivated_at.compare_exchange(position, usize::MAX, Relaxed, Relaxed);
        let cell = &self.cells[cell];
        cell.set_status(match cell.status() {
            Status::NotRun | Status::Skipped => Status::NotRun,
            _ => Status::Cancelled,
        });
    }
}

impl CallCell {
    pub fn status(&self) -> Status {
        Status::ALL[usize::from(self.status.load(Relaxed))]
    }

    #[inline]
    pub fn set_status(&self, status: Status) {
        self.status.store(status as u8, Relaxed);
    }

    pub fn error(&self) -> Option<&Error> {
        self.details.get()?.error.get()
    }

    pub fn set_error(&self, error: Error) {
        self.details.get_or_init(Box::default).error.get_or_init(|| error);
    }

    /// Returns the slot, if the call succeeded or was recovered and has not been undone.
    #[inline]
    pub fn result_slot(&self) -> Option<&dyn ResultSlot> {
        let status = self.status.load(Relaxed);
        (status == Status::Done as u8 || status == Status::Recovered as u8).then_some(&*self.slot)
    }

    /// Returns the call's last result.
    #[inline]
    pub fn newest(&self) -> Option<&AnyValue> {
        self.result_slot()?.item(0)
    }
}
