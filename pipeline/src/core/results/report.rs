//! What became of each call and each object.

use std::any::Any;
use std::fmt;

use super::error::Error;
use super::output::Output;
use super::reader::Results;
use super::search::{ObjectScope, ResultView};
use super::storage::{CallCell, CallRow, ComponentLayout, Frame, Status};
use crate::core::lineage::ComponentTag;
use crate::core::signature::Family;

/// One call of one component, from [`Output::calls`].
#[derive(Clone, Copy)]
pub struct CallReport<'a> {
    pub(super) frame: &'a Frame,
    pub(super) component: &'a ComponentLayout,
    pub(super) index: usize,
}

impl<'a> CallReport<'a> {
    /// Returns the component's id.
    pub fn id(&self) -> &'a str {
        &self.component.id
    }

    /// Returns whether the component is an initializer, a step or a sink.
    pub fn family(&self) -> Family {
        self.component.family
    }

    /// Returns the call's tag.
    pub fn tag(&self) -> &'a ComponentTag {
        self.frame.tag_of(self.component, self.row())
    }

    /// Returns which of the objects of its type the call was for, from 0.
    pub fn object_index(&self) -> Option<usize> {
        self.component.kind.map(|_| self.index)
    }

    /// Returns what became of the call.
    pub fn status(&self) -> Status {
        self.cell().status()
    }

    /// Returns the error of an initializer or step that failed or was recovered. A sink's error is in the
    /// [`RunError`](crate::RunError) or its [`SinkOutcome`](crate::SinkOutcome).
    pub fn error(&self) -> Option<&'a Error> {
        self.cell().error().filter(|_| self.status() != Status::Cancelled)
    }

    fn row(&self) -> CallRow<'a> {
        self.frame.row(self.component.kind, self.index)
    }

    fn cell(&self) -> CallCell<'a> {
        self.row().cell(self.component.column)
    }
}

impl fmt::Debug for CallReport<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CallReport")
            .field("id", &self.id())
            .field("object_index", &self.object_index())
            .field("status", &self.status())
            .field("error", &self.error())
            .finish()
    }
}

/// One object of a run, from [`Output::objects`].
#[derive(Debug)]
#[non_exhaustive]
pub struct ObjectReport<'a, T> {
    /// The object.
    pub object: &'a T,
    /// The object's own results, and those of the steps that run once.
    pub results: Results,
    /// Whether a step discarded the object.
    pub is_discarded: bool,
    /// The error of the object's first call that failed and was not recovered.
    pub error: Option<&'a Error>,
}

impl<'a, T: Any> ObjectReport<'a, T> {
    pub(super) fn new(output: &'a Output, kind: usize, index: usize) -> Option<Self> {
        let row = output.frame().row(Some(kind), index);
        let failed = row.cells().find(|cell| cell.status() == Status::Failed);
        Some(Self {
            object: row.object(output.frame())?.downcast_ref()?,
            results: output
                .results
                .with_view(ResultView { scope: ObjectScope::Object { kind, index }, ..ResultView::WHOLE }),
            is_discarded: !row.is_live_at(usize::MAX),
            error: failed.and_then(|cell| cell.error()),
        })
    }
}
