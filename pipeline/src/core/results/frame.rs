//! The data of one run: a row of cells for the run itself, and one for each object.

use std::any::Any;
use std::slice;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use super::{AnyValue, Layout, Place, Slot, Status};
use crate::Error;
use crate::core::lineage::{ComponentTag, PipelineTag};
use crate::core::run::JobScope;

/// A frame points at no earlier run: that is what lets inheritance forget old ones.
pub(crate) struct Frame {
    pub layout: Arc<Layout>,
    pub started_at: SystemTime,
    pub input: Box<dyn Slot>,
    pub root: Row,
    /// The objects' rows, by kind.
    pub objects: OnceLock<Vec<Vec<Row>>>,
    identity: OnceLock<Identity>,
}

/// Which run this is. A run outside a job gets its identity only if something asks for its tag.
struct Identity {
    tag: PipelineTag,
    job_scope: Option<Box<JobScope>>,
}

pub(crate) struct Row {
    pub cells: Box<[Cell]>,
    object: Option<Box<dyn Object>>,
    /// Its index among the rows of its kind.
    index: usize,
    /// The position of the step that discarded the object or stopped the run. It is a position rather than a flag,
    /// because in a group an earlier step may still be running.
    retired_at: AtomicUsize,
}

/// One call of one component.
pub(crate) struct Cell {
    pub slot: Box<dyn Slot>,
    status: AtomicU8,
    details: OnceLock<Box<Details>>,
}

/// What few calls have.
#[derive(Default)]
struct Details {
    tag: OnceLock<ComponentTag>,
    error: OnceLock<Error>,
}

/// An object, or the way to find it in the payload or the input.
pub(crate) trait Object: Send + Sync {
    fn get<'a>(&'a self, frame: &'a Frame) -> Option<&'a AnyValue>;
}

impl Frame {
    pub fn new(layout: Arc<Layout>) -> Self {
        Self {
            started_at: SystemTime::UNIX_EPOCH,
            input: (layout.new_input)(),
            root: Row::new(layout.places.iter().filter(|place| place.kind.is_none()), 0, None),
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
        *self.root.retired_at.get_mut() = usize::MAX;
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

    /// The rows that a component of that kind runs for.
    #[inline]
    pub fn rows(&self, kind: Option<usize>) -> &[Row] {
        match kind {
            None => slice::from_ref(&self.root),
            Some(kind) => self.objects.get().map_or(&[], |kinds| &kinds[kind]),
        }
    }

    pub fn rows_mut(&mut self, kind: Option<usize>) -> &mut [Row] {
        match kind {
            None => slice::from_mut(&mut self.root),
            Some(kind) => self.objects.get_mut().map_or(&mut [], |kinds| &mut kinds[kind]),
        }
    }

    /// What the last step made, oldest first.
    #[cfg(feature = "stream")]
    pub fn last_results(&self) -> Vec<&AnyValue> {
        let Some(last) = self.layout.places.iter().rfind(|place| place.family == crate::Family::Step) else {
            return Vec::new();
        };
        let mut results = Vec::new();
        for result in self
            .rows(last.kind)
            .iter()
            .rev()
            .filter_map(|row| row.cells[last.cell].kept())
            .flat_map(<dyn Slot>::newest_first)
        {
            match result.downcast_ref::<super::SharedFrame>() {
                Some(inner) => results.extend(inner.last_results().into_iter().rev()),
                None => results.push(result),
            }
        }
        results.reverse();
        results
    }

    pub fn tag(&self) -> &PipelineTag {
        &self.identity.get_or_init(|| Identity { tag: self.new_tag(None), job_scope: None }).tag
    }

    /// The run's tie to a job's attempt, if it is part of one.
    pub fn job_scope(&self) -> Option<&JobScope> {
        self.identity.get()?.job_scope.as_deref()
    }

    /// Makes the run part of a job's attempt. Nothing may have asked for its tag yet.
    pub fn enter_job(&self, scope: JobScope) {
        self.enter_job_as(self.new_tag(Some(&scope)), scope);
    }

    /// Like [`Self::enter_job`], for a run that goes on with the work of the earlier run that has this tag.
    pub fn enter_job_as(&self, tag: PipelineTag, scope: JobScope) {
        self.identity.get_or_init(|| Identity { tag, job_scope: Some(Box::new(scope)) });
    }

    fn new_tag(&self, scope: Option<&JobScope>) -> PipelineTag {
        let Layout { name, uids, .. } = &*self.layout;
        PipelineTag::new(name.clone(), self.started_at, uids.clone(), scope.map(|scope| scope.seed))
    }

    pub fn tag_of<'a>(&self, place: &Place, row: &'a Row) -> &'a ComponentTag {
        let details = row.cells[place.cell].details.get_or_init(Box::default);
        details.tag.get_or_init(|| ComponentTag::new(place.id.clone(), place.family, row.index, self.tag().clone()))
    }
}

impl Row {
    pub fn new<'a>(places: impl Iterator<Item = &'a Place>, index: usize, object: Option<Box<dyn Object>>) -> Self {
        let cell = |place: &Place| Cell {
            slot: (place.new_slot)(),
            status: AtomicU8::new(Status::NotRun as u8),
            details: OnceLock::new(),
        };
        Self { cells: places.map(cell).collect(), object, index, retired_at: AtomicUsize::new(usize::MAX) }
    }

    pub fn object<'a>(&'a self, frame: &'a Frame) -> Option<&'a AnyValue> {
        self.object.as_ref()?.get(frame)
    }

    /// Whether no step before `position` has retired the row.
    #[inline]
    pub fn is_live_at(&self, position: usize) -> bool {
        self.retired_at.load(Relaxed) >= position
    }

    pub fn retire(&self, position: usize) {
        self.retired_at.fetch_min(position, Relaxed);
    }

    /// Undoes a call that overlapped an earlier one, and would not have happened in written order.
    pub fn retract(&self, position: usize, cell: usize) {
        let _ = self.retired_at.compare_exchange(position, usize::MAX, Relaxed, Relaxed);
        let cell = &self.cells[cell];
        cell.set_status(match cell.status() {
            Status::NotRun | Status::Skipped => Status::NotRun,
            _ => Status::Cancelled,
        });
    }
}

impl Cell {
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

    /// The slot, if the call ended well and stands.
    #[inline]
    pub fn kept(&self) -> Option<&dyn Slot> {
        let status = self.status.load(Relaxed);
        (status == Status::Done as u8 || status == Status::Recovered as u8).then_some(&*self.slot)
    }

    #[inline]
    pub fn newest(&self) -> Option<&AnyValue> {
        self.kept()?.item(0)
    }
}
