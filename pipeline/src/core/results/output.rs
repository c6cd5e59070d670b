use std::any::Any;
use std::fmt;
use std::sync::Arc;

use super::{Ancestry, CallReport, Frame, ObjectReport, Results, SharedFrame, Status};
use crate::core::component::Type;
use crate::core::sinks::{SinkOutcome, TaskTracker};
use crate::{Context, Error, PipelineTag};

/// Everything that a run leaves behind.
pub struct Output {
    pub(crate) results: Results,
    pub(crate) context: Context,
    pub(crate) ending: Ending,
    pub(crate) error: Option<Error>,
    /// Absent if nothing in the pipeline can outlast `run`.
    pub(crate) ledger: Option<Arc<TaskTracker>>,
}

/// How a run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Ending {
    /// Every step had its turn.
    Completed,
    /// By [`Strategy::Stop`](crate::Strategy::Stop).
    Stopped,
    /// By [`Strategy::Abort`](crate::Strategy::Abort).
    Aborted,
    /// By [`Strategy::Exit`](crate::Strategy::Exit).
    Exited,
    /// With an error; this is the partial output of a [`RunError`](crate::RunError).
    Failed,
    /// With an error that the pipeline's handler or recovery pipeline dealt with.
    Recovered,
}

/// Why a result could not be moved out of an [`Output`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum TakeError {
    /// The run made no such result, or it was taken before.
    #[error("the run has no `{0}` to take")]
    Missing(Type),
    /// A run that inherits from this one, or a background sink, can still read it.
    #[error("a later run or a background sink still shares this run's results; clone the result instead")]
    Shared,
}

impl Output {
    /// The run's tag.
    pub fn tag(&self) -> &PipelineTag {
        self.frame().tag()
    }

    /// The run's results.
    #[inline]
    pub fn results(&self) -> &Results {
        &self.results
    }

    /// The run's context.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// The context to change, for an [output hook](crate::Builder::on_output).
    pub fn context_mut(&mut self) -> &mut Context {
        &mut self.context
    }

    /// The run's input, if it is an `I`.
    pub fn input<I: Any>(&self) -> Option<&I> {
        self.frame().input()
    }

    /// The initializer's value, if it is a `P`.
    pub fn payload<P: Any>(&self) -> Option<&P> {
        self.frame().payload()?.downcast_ref()
    }

    /// How the run ended.
    pub fn ending(&self) -> Ending {
        self.ending
    }

    /// The error that ended the run, also if it was then recovered.
    pub fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }

    /// What became of each component, in written order. One that runs per object has a report for each.
    pub fn calls(&self) -> impl Iterator<Item = CallReport<'_>> {
        let frame = self.frame();
        frame.layout.places.iter().flat_map(move |place| {
            (0..frame.rows(place.kind).len()).map(move |index| CallReport { frame, place, index })
        })
    }

    /// What became of the component with that id. For one that runs per object, this is the first object's.
    pub fn status(&self, id: &str) -> Option<Status> {
        let place = self.frame().layout.places.iter().find(|place| &*place.id == id)?;
        let row = self.frame().rows(place.kind).first();
        Some(row.map_or(Status::NotRun, |row| row.cells[place.cell].status()))
    }

    /// The objects of type `T`, in order, each with its own results.
    pub fn objects<T: Any>(&self) -> impl Iterator<Item = ObjectReport<'_, T>> {
        let kind = self.frame().layout.kinds.iter().position(|&kind| kind == Type::of::<T>());
        kind.into_iter().flat_map(move |kind| {
            (0..self.frame().rows(Some(kind)).len()).filter_map(move |index| ObjectReport::new(self, kind, index))
        })
    }

    /// Waits for this run's background sinks, and returns their outcomes in the order in which they ended.
    ///
    /// The `&Output` of a sink has none to wait for.
    pub async fn background(&self) -> Vec<SinkOutcome> {
        match &self.ledger {
            Some(ledger) => ledger.settled().await,
            None => Vec::new(),
        }
    }

    /// Moves this run's newest `T` out, once the background sinks that might read it have ended.
    ///
    /// To answer without waiting for them, clone the result instead.
    pub async fn take<T: Any + Send + Sync>(&mut self) -> Result<T, TakeError> {
        self.background().await;
        self.try_take()
    }

    /// [`take`](Self::take) without the wait: it fails while a background sink is running.
    pub fn try_take<T: Any + Send + Sync>(&mut self) -> Result<T, TakeError> {
        let mut taken = Vec::new();
        self.results.frame.take(1, &mut taken)?;
        taken.pop().ok_or(TakeError::Missing(Type::of::<T>()))
    }

    /// [`take`](Self::take) for every `T` of this run, oldest first.
    pub async fn take_all<T: Any + Send + Sync>(&mut self) -> Result<Vec<T>, TakeError> {
        self.background().await;
        let mut taken = Vec::new();
        self.results.frame.take(usize::MAX, &mut taken)?;
        taken.reverse();
        Ok(taken)
    }

    #[inline]
    pub(crate) fn frame(&self) -> &Frame {
        &self.results.frame
    }

    pub(crate) fn into_frame(self) -> SharedFrame {
        self.results.frame
    }

    /// Another handle on the same run. It is not `Clone`, because every handle stands in the way of `take`.
    pub(crate) fn share(&self) -> Self {
        let results = self.results.through(self.results.view);
        let (context, error, ledger) = (self.context.clone(), self.error.clone(), self.ledger.clone());
        Self { results, context, ending: self.ending, error, ledger }
    }

    /// Lets go of other runs, so that one of them can keep this output without a cycle.
    pub(crate) fn disown(&mut self) {
        self.results.ancestry = Ancestry::default();
        self.ledger = None;
    }
}

impl fmt::Debug for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Output")
            .field("tag", self.tag())
            .field("ending", &self.ending)
            .field("results", &self.results)
            .finish_non_exhaustive()
    }
}
