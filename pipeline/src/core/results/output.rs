//! What a run hands back to its caller.

use std::any::Any;
use std::fmt;
use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use super::ancestry::Ancestry;
use super::context::Context;
use super::error::{Error, Fault, RunError, RunFailure};
use super::reader::Results;
use super::report::{CallReport, ObjectReport};
use super::storage::{Frame, SharedFrame, Status};
use super::tracker::{SinkOutcome, TaskTracker};
use crate::core::base::Type;
use crate::core::lineage::PipelineTag;

/// Everything that a run leaves behind.
pub struct Output {
    pub(crate) results: Results,
    pub(crate) context: Context,
    pub(crate) ending: Ending,
    pub(crate) error: Option<Error>,
    /// Tracks the run's work that goes on without the caller. It is `None` if nothing in the pipeline can outlast
    /// `run`.
    pub(crate) tracker: Option<Arc<TaskTracker>>,
}

/// How a run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Ending {
    /// Every step had its turn.
    Completed,
    /// An evaluator returned [`Strategy::Stop`](crate::Strategy::Stop).
    Stopped,
    /// An evaluator returned [`Strategy::Abort`](crate::Strategy::Abort).
    Aborted,
    /// An evaluator returned [`Strategy::Exit`](crate::Strategy::Exit).
    Exited,
    /// An error ended the run. This is the ending of the partial output in a [`RunError`](crate::RunError).
    Failed,
    /// An error ended the run, and the pipeline's handler or recovery pipeline dealt with it.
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
    /// Returns the run's tag.
    pub fn tag(&self) -> &PipelineTag {
        self.frame().tag()
    }

    /// Returns the run's results.
    #[inline]
    pub fn results(&self) -> &Results {
        &self.results
    }

    /// Returns the run's context.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Returns the context to change, for an [output hook](crate::Builder::on_output).
    pub fn context_mut(&mut self) -> &mut Context {
        &mut self.context
    }

    /// Returns the run's input, if it is an `I`.
    pub fn input<I: Any>(&self) -> Option<&I> {
        self.frame().input()
    }

    /// Returns the initializer's value, if it is a `P`.
    pub fn payload<P: Any>(&self) -> Option<&P> {
        self.frame().payload()?.downcast_ref()
    }

    /// How the run ended.
    pub fn ending(&self) -> Ending {
        self.ending
    }

    /// Returns the error that ended the run, also if it was then recovered.
    pub fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }

    /// Reports what became of each component, in written order. A component that runs per object has a report for each
    /// object.
    pub fn calls(&self) -> impl Iterator<Item = CallReport<'_>> {
        let frame = self.frame();
        frame.layout.components.iter().flat_map(move |component| {
            (0..frame.row_count(component.kind)).map(move |index| CallReport { frame, component, index })
        })
    }

    /// Returns the status of the component with that id. If the component runs per object, this is the status for the
    /// first object.
    pub fn status(&self, id: &str) -> Option<Status> {
        let component = self.frame().layout.components.iter().find(|component| &*component.id == id)?;
        let row = self.frame().rows(component.kind).next();
        Some(row.map_or(Status::NotRun, |row| row.cell(component.column).status()))
    }

    /// Returns the objects of type `T`, in order, each with its own results.
    pub fn objects<T: Any>(&self) -> impl Iterator<Item = ObjectReport<'_, T>> {
        let kind = self.frame().layout.kind_of(Type::of::<T>());
        kind.into_iter().flat_map(move |kind| {
            (0..self.frame().row_count(Some(kind))).filter_map(move |index| ObjectReport::new(self, kind, index))
        })
    }

    /// Waits for this run's background sinks, and returns their outcomes in the order in which they ended.
    ///
    /// The `&Output` of a sink has none to wait for.
    pub async fn background(&self) -> Vec<SinkOutcome> {
        match &self.tracker {
            Some(tracker) => tracker.settled().await,
            None => Vec::new(),
        }
    }

    /// Moves this run's newest `T` out, once the background sinks that might read it have ended.
    ///
    /// To answer without waiting for them, clone the result instead.
    ///
    /// # Errors
    ///
    /// Returns [`TakeError::Missing`] if the run has no `T` left, and [`TakeError::Shared`] if something else, such as
    /// a run that inherits from this one, can still read the results.
    pub async fn take<T: Any + Send + Sync>(&mut self) -> Result<T, TakeError> {
        self.background().await;
        self.try_take()
    }

    /// Like [`take`](Self::take), but does not wait for background sinks.
    ///
    /// # Errors
    ///
    /// Fails as `take` does, and also with [`TakeError::Shared`] while a background sink is running.
    pub fn try_take<T: Any + Send + Sync>(&mut self) -> Result<T, TakeError> {
        let mut taken = None;
        let _ = self.results.frame.take(&mut |result| {
            taken = Some(result);
            Break(())
        })?;
        taken.ok_or(TakeError::Missing(Type::of::<T>()))
    }

    /// Like [`take`](Self::take), but moves out every `T` of this run, oldest first. There may be none.
    ///
    /// # Errors
    ///
    /// Returns [`TakeError::Shared`] if something else can still read the results.
    pub async fn take_all<T: Any + Send + Sync>(&mut self) -> Result<Vec<T>, TakeError> {
        self.background().await;
        let mut taken = Vec::new();
        let _ = self.results.frame.take(&mut |result| {
            taken.push(result);
            Continue(())
        })?;
        taken.reverse();
        Ok(taken)
    }

    /// Returns the run's newest `R`, which is moved out if nothing else can read it and cloned otherwise.
    pub(crate) fn take_or_clone<R: Any + Clone + Send + Sync>(&mut self) -> Option<R> {
        self.try_take().ok().or_else(|| self.results.current().cloned())
    }

    /// Adds the results of the last step to `results`, oldest first, in the manner of [`Self::take_or_clone`].
    #[cfg(feature = "stream")]
    pub(crate) fn take_or_clone_last_results<R: Any + Clone + Send + Sync>(&mut self, results: &mut Vec<R>) {
        if let Some(frame) = self.results.frame.get_mut()
            && let Some(&super::storage::ComponentLayout { kind: None, nested: false, column, .. }) =
                frame.layout.last_step()
            && frame.root().cell(column).has_succeeded()
            && let Some(table) = frame.table_mut(None)
        {
            table.slots_mut(0, column).move_all(0, results);
        } else {
            results.extend(self.frame().last_results().into_iter().filter_map(|result| result.downcast_ref().cloned()));
        }
    }

    /// Decides about a run of a job or a stream that has no result of the type `expected`. That is an error if `build()`
    /// has promised one. A pipeline that got its result type after `build()` may have runs without a result.
    #[cfg(any(feature = "__queue", feature = "stream"))]
    pub(crate) fn check_no_result_promised(&self, expected: Type) -> Result<(), Error> {
        if self.frame().layout.result_type == Some(expected) { Err(self.missing_result(expected)) } else { Ok(()) }
    }

    /// Makes the error for a run that has ended without its result, which has the type `expected`.
    #[cold]
    pub(crate) fn into_missing_result(self, expected: Type) -> RunError {
        RunError::new(*RunFailure::of_run(self.missing_result(expected)), self)
    }

    /// Says that the run has ended without its result. The error is permanent, because the run's sinks have run.
    #[cold]
    fn missing_result(&self, expected: Type) -> Error {
        Error::permanent(Fault::NoResult { expected, ending: self.ending })
    }

    #[inline]
    pub(crate) fn frame(&self) -> &Frame {
        &self.results.frame
    }

    pub(crate) fn into_frame(self) -> SharedFrame {
        self.results.frame
    }

    /// Returns another handle on the same run. `Output` is not `Clone`, because every further handle makes `take` fail.
    #[inline]
    pub(crate) fn share(&self) -> Self {
        Self {
            results: self.results.with_view(self.results.view),
            context: self.context.clone(),
            ending: self.ending,
            error: self.error.clone(),
            tracker: self.tracker.clone(),
        }
    }

    /// Drops the references to other runs, so that one of those runs can keep this output without a reference cycle.
    pub(crate) fn unlink(&mut self) {
        self.results.ancestry = Ancestry::default();
        self.tracker = None;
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
