//! What became of each call and each object.

use std::any::Any;
use std::fmt;

use super::{Cell, Frame, Output, Place, Results, Row, Scope, View};
use crate::{ComponentTag, Error, Family};

/// What became of a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Status {
    /// The run ended, or left its object, before its turn.
    NotRun,
    /// A condition did not hold.
    Skipped,
    /// It has started and not ended, as a background sink may have.
    Running,
    /// It succeeded.
    Done,
    /// It failed, and a handler recovered.
    Recovered,
    /// It failed.
    Failed,
    /// It was started and then called off. It has no result, but its side effects may have happened.
    Cancelled,
}

impl Status {
    /// In the order of their discriminants.
    pub(super) const ALL: [Self; 7] =
        [Self::NotRun, Self::Skipped, Self::Running, Self::Done, Self::Recovered, Self::Failed, Self::Cancelled];
}

/// One call of one component, from [`Output::calls`].
#[derive(Clone, Copy)]
pub struct CallReport<'a> {
    pub(super) frame: &'a Frame,
    pub(super) place: &'a Place,
    pub(super) index: usize,
}

impl<'a> CallReport<'a> {
    /// The component's id.
    pub fn id(&self) -> &'a str {
        &self.place.id
    }

    /// Whether the component is an initializer, a step or a sink.
    pub fn family(&self) -> Family {
        self.place.family
    }

    /// The call's tag.
    pub fn tag(&self) -> &'a ComponentTag {
        self.frame.tag_of(self.place, self.row())
    }

    /// Which of the objects of its type the call was for, from 0.
    pub fn object_index(&self) -> Option<usize> {
        self.place.kind.map(|_| self.index)
    }

    /// What became of it.
    pub fn status(&self) -> Status {
        self.cell().status()
    }

    /// The error of an initializer or step that failed or was recovered. A sink's error is in the
    /// [`RunError`](crate::RunError) or its [`SinkOutcome`](crate::SinkOutcome).
    pub fn error(&self) -> Option<&'a Error> {
        self.cell().error().filter(|_| self.status() != Status::Cancelled)
    }

    fn row(&self) -> &'a Row {
        &self.frame.rows(self.place.kind)[self.index]
    }

    fn cell(&self) -> &'a Cell {
        &self.row().cells[self.place.cell]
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
    /// Its own results, and those of the steps that run once.
    pub results: Results,
    /// Whether a step discarded it.
    pub is_discarded: bool,
    /// The error of its first call that failed and was not recovered.
    pub error: Option<&'a Error>,
}

impl<'a, T: Any> ObjectReport<'a, T> {
    pub(super) fn new(output: &'a Output, kind: usize, index: usize) -> Option<Self> {
        let row = &output.frame().rows(Some(kind))[index];
        let failed = row.cells.iter().find(|cell| cell.status() == Status::Failed);
        Some(Self {
            object: row.object(output.frame())?.downcast_ref()?,
            results: output.results.through(View { scope: Scope::Object { kind, index }, ..View::WHOLE }),
            is_discarded: !row.is_live_at(usize::MAX),
            error: failed.and_then(|cell| cell.error()),
        })
    }
}
