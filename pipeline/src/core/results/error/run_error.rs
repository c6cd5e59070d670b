//! The error that a failed run returns to its caller.

use std::error::Error as StdError;
use std::fmt;

use super::Error;
use super::fault::Fault;
use crate::core::lineage::ComponentTag;
use crate::core::results::output::{Ending, Output};

/// How many failed undos a message lists. A run with many objects can have one for each.
const SHOWN_UNDOS: usize = 5;

/// A run that failed: where, why, and what it had made until then.
pub struct RunError(Box<RunErrorDetails>);

/// The contents of a [`RunError`], boxed to keep a run's `Result` small.
struct RunErrorDetails {
    failure: RunFailure,
    output: Output,
    recovery_error: Option<Error>,
    /// Whether the pipeline's handlers were left out because the run's job gets another attempt.
    is_recovery_deferred: bool,
}

/// An error on its way out of a run.
#[derive(Clone)]
pub(crate) struct RunFailure {
    /// The call that failed, or `None` if the run failed outside any call.
    pub component: Option<ComponentTag>,
    pub object_index: Option<usize>,
    pub error: Error,
    /// Whether the sinks go on without the caller, so that the run may yet have its effect.
    pub sinks_go_on: bool,
    pub failed_undos: Vec<FailedUndo>,
}

/// An [undo](crate::IntoComponent::undo_with) that failed, from [`RunError::failed_undos`]. The effect of its step may
/// still stand.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct FailedUndo {
    /// The tag of the undo's call.
    pub tag: ComponentTag,
    /// Which of the objects of its type the call was for, from 0.
    pub object_index: Option<usize>,
    /// The error that came through the undo's wrappers and handlers.
    pub error: Error,
}

impl FailedUndo {
    /// Writes the clauses with which the message of a failure ends if these undos have failed too.
    pub(crate) fn write_list(undos: &[Self], f: &mut dyn fmt::Write) -> fmt::Result {
        for undo in undos.iter().take(SHOWN_UNDOS) {
            write!(f, "; and undo `{}` failed: {}", undo.tag.id(), undo.error)?;
        }
        if undos.len() > SHOWN_UNDOS {
            write!(f, "; and {} more undo(s) failed", undos.len() - SHOWN_UNDOS)?;
        }
        Ok(())
    }
}

impl RunFailure {
    /// Makes a failure that belongs to no call.
    #[cold]
    pub fn of_run(error: impl Into<Error>) -> Box<Self> {
        Box::new(Self {
            component: None,
            object_index: None,
            error: error.into(),
            sinks_go_on: false,
            failed_undos: Vec::new(),
        })
    }
}

impl RunError {
    pub(crate) fn new(failure: RunFailure, mut output: Output) -> Self {
        output.ending = Ending::Failed;
        output.error = Some(failure.error.clone());
        Self(Box::new(RunErrorDetails { failure, output, recovery_error: None, is_recovery_deferred: false }))
    }

    /// Returns the call that failed. There is none if the pipeline was closed, or one of its own hooks failed.
    pub fn component(&self) -> Option<&ComponentTag> {
        self.0.failure.component.as_ref()
    }

    /// Returns which of the objects of its type that call was for, from 0.
    pub fn object_index(&self) -> Option<usize> {
        self.0.failure.object_index
    }

    /// Returns the error that ended the run.
    pub fn error(&self) -> &Error {
        &self.0.failure.error
    }

    /// Finds your own error, through any wrappers, nested pipelines and `anyhow` contexts.
    pub fn downcast_ref<E: StdError + Send + Sync + 'static>(&self) -> Option<&E> {
        self.error().downcast_ref().or_else(|| self.recovery_error()?.downcast_ref())
    }

    /// Returns the [`Fault`], if the runtime raised the error rather than the user's code.
    pub fn fault(&self) -> Option<&Fault> {
        self.error().fault()
    }

    /// Returns the undos that failed, in the order in which they ran. Those of nested pipelines are included.
    pub fn failed_undos(&self) -> &[FailedUndo] {
        &self.0.failure.failed_undos
    }

    /// Returns why the [recovery pipeline](crate::Builder::recover_with) failed too.
    pub fn recovery_error(&self) -> Option<&Error> {
        self.0.recovery_error.as_ref()
    }

    /// Returns whether the deadline passed after the sinks had begun. They go on, so the run may yet have its effect,
    /// and [`Output::background`] tells of a failure.
    pub fn sinks_go_on(&self) -> bool {
        self.0.failure.sinks_go_on
    }

    /// Returns what the run had made before it failed.
    pub fn output(&self) -> &Output {
        &self.0.output
    }

    /// Converts the error into what the run had made before it failed.
    pub fn into_output(self) -> Output {
        self.0.output
    }

    /// Replaces the cause with the error that a handler returned.
    pub(crate) fn with_cause(self, error: Error) -> Self {
        Self::new(RunFailure { error, ..self.0.failure }, self.0.output)
    }

    /// Records that a recovery pipeline failed too.
    pub(crate) fn with_recovery_error(mut self, recovery_error: Error) -> Self {
        self.0.recovery_error = Some(recovery_error);
        self
    }

    /// Adds undos that have failed since the error was made.
    #[cfg(feature = "__queue")]
    pub(crate) fn with_failed_undos(mut self, undos: Vec<FailedUndo>) -> Self {
        self.0.failure.failed_undos.extend(undos);
        self
    }

    pub(crate) fn made_permanent(mut self) -> Self {
        self.0.failure.error = Error::permanent(self.0.failure.error.clone());
        self
    }

    /// Records that the pipeline's recoveries were left for the job's last attempt.
    pub(crate) fn deferring_recovery(mut self) -> Self {
        self.0.is_recovery_deferred = true;
        self
    }

    /// Returns whether `error` comes from a nested pipeline, at any depth, whose recovery waits for the job's last
    /// attempt.
    pub(crate) fn has_deferred_recovery(error: &Error) -> bool {
        error
            .downcast_ref::<Self>()
            .is_some_and(|run| run.0.is_recovery_deferred || Self::has_deferred_recovery(run.error()))
    }

    /// Returns another error for the same failure, which shares the output.
    pub(crate) fn share(&self) -> Self {
        Self::new(self.0.failure.clone(), self.output().share())
    }

    /// Drops the output's references to other runs, so that one of those runs can keep this error without a reference
    /// cycle.
    pub(crate) fn unlinked(mut self) -> Self {
        self.0.output.unlink();
        self
    }
}

impl fmt::Display for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(component) = self.component() {
            write!(f, "{} `{}` of ", component.family(), component.id())?;
        }
        write!(f, "pipeline `{}` failed", self.output().tag().pipeline())?;
        if let Some(index) = self.object_index() {
            write!(f, " for object {index}")?;
        }
        write!(f, ": {}", self.error())?;
        // The message of a nested pipeline's error already has that pipeline's undos, which come first.
        let nested = self.error().downcast_ref::<Self>().map_or(0, |nested| nested.failed_undos().len());
        let own_undos = self.failed_undos().get(nested..).unwrap_or_default();
        FailedUndo::write_list(own_undos, f)?;
        if let Some(error) = self.recovery_error() {
            write!(f, "; and then {error}")?;
        }
        Ok(())
    }
}

/// Like `Display`, because `main` and `unwrap` print this.
impl fmt::Debug for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl StdError for RunError {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(self.error().as_std())
    }
}
