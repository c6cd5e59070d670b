//! The data of one run: a table for the run itself, and one for each kind of object.

use std::any::Any;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use super::job_scope::JobScope;
use super::layout::{ComponentLayout, Layout};
use super::slot::ResultSlots;
use super::table::{CallRow, ObjectSet, Table};
use crate::core::base::AnyValue;
use crate::core::lineage::{CallCoordinates, ComponentTag, PipelineTag};

/// The input and results of one run. A frame points at no earlier run, which lets inheritance forget old runs.
pub(crate) struct Frame {
    pub layout: Arc<Layout>,
    /// The frame's own copy of the pipeline's name, so that the tags of different threads share no reference count.
    name: OnceLock<Arc<str>>,
    pub started_at: SystemTime,
    /// The one slot that holds the input.
    pub input: Box<dyn ResultSlots>,
    /// The table of the components that run once, which has one row.
    root: Table,
    /// The table of each kind of object, once those objects have been picked.
    objects: Box<[OnceLock<Table>]>,
    identity: OnceLock<FrameIdentity>,
}

/// Which run this is. A run outside a job gets its identity only if something asks for its tag.
struct FrameIdentity {
    tag: PipelineTag,
    job_scope: Option<Box<JobScope>>,
}

impl Frame {
    pub fn new(layout: Arc<Layout>) -> Self {
        Self {
            name: OnceLock::new(),
            started_at: SystemTime::UNIX_EPOCH,
            input: (layout.new_input)(),
            root: Table::new(layout.components_of(None), 1, Vec::new()),
            objects: layout.object_types.iter().map(|_| OnceLock::new()).collect(),
            identity: OnceLock::new(),
            layout,
        }
    }

    /// Drops everything that belongs to the run, and keeps the storage of the run's own table.
    pub fn clear(&mut self) {
        for table in &mut self.objects {
            table.take();
        }
        if self.identity.get_mut().is_some() {
            self.identity.take();
        }
        self.input.clear();
        self.root.clear();
    }

    #[inline]
    pub fn input<T: Any>(&self) -> Option<&T> {
        self.input.item(0, 0)?.downcast_ref()
    }

    pub fn payload(&self) -> Option<&AnyValue> {
        self.root().cell(self.layout.initializer()?.column).newest()
    }

    /// Returns the row of the components that run once.
    #[inline]
    pub fn root(&self) -> CallRow<'_> {
        self.root.row(0)
    }

    /// Gives each of these objects a row in the table of their kind.
    pub fn set_objects(&self, kind: usize, objects: Vec<Box<dyn ObjectSet>>) {
        let rows = objects.iter().map(|objects| objects.len()).sum();
        self.objects[kind].get_or_init(|| Table::new(self.layout.components_of(Some(kind)), rows, objects));
    }

    /// Returns the table of the objects of that kind if they have been picked, or the run's own table for `None`.
    #[inline]
    pub fn table(&self, kind: Option<usize>) -> Option<&Table> {
        match kind {
            None => Some(&self.root),
            Some(kind) => self.objects[kind].get(),
        }
    }

    #[inline]
    pub fn table_mut(&mut self, kind: Option<usize>) -> Option<&mut Table> {
        match kind {
            None => Some(&mut self.root),
            Some(kind) => self.objects[kind].get_mut(),
        }
    }

    #[inline]
    pub fn row_count(&self, kind: Option<usize>) -> usize {
        self.table(kind).map_or(0, Table::row_count)
    }

    /// Returns one row of that kind. `index` must be less than [`Self::row_count`].
    #[inline]
    pub fn row(&self, kind: Option<usize>, index: usize) -> CallRow<'_> {
        self.table(kind).expect("a kind that has rows has a table").row(index)
    }

    pub fn rows(&self, kind: Option<usize>) -> impl DoubleEndedIterator<Item = CallRow<'_>> {
        (0..self.row_count(kind)).map(move |index| self.row(kind, index))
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
        let name = self.name.get_or_init(|| Arc::from(&**name));
        PipelineTag::new(name.clone(), self.started_at, uids.clone(), scope.map(|scope| scope.seed))
    }

    /// Returns the tag of a component's call for `row`, making it on first use.
    pub fn tag_of<'a>(&self, component: &ComponentLayout, row: CallRow<'a>) -> &'a ComponentTag {
        row.cell(component.column).tag(|| self.new_call_tag(component, row.index))
    }

    /// Makes a tag for a component's call for the object with that index.
    pub fn new_call_tag(&self, component: &ComponentLayout, object_index: usize) -> ComponentTag {
        let coordinates = self.coordinates_of(component, object_index);
        ComponentTag::new(component.id.clone(), component.family, coordinates, self.tag().clone())
    }

    /// Returns what sets a component's call for that row apart from its other calls in a job.
    pub fn coordinates_of(&self, component: &ComponentLayout, object_index: usize) -> CallCoordinates {
        let times_undone = match (self.job_scope(), &component.undoable_step) {
            (Some(scope), Some(step_id)) => scope.times_undone(step_id, object_index),
            _ => 0,
        };
        CallCoordinates { object_index, times_undone }
    }
}
