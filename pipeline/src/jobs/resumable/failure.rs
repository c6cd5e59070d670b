//! Records the failure after which a run gets no other attempt, and carries it to its end in any later attempt.

use std::error::Error as StdError;
use std::fmt;

use super::journal::Journal;
use super::placement::node_with_id;
use super::recorder::RunRecorder;
use crate::core::{Recovery, Run, RunFailure};
use crate::jobs::model::{CallKey, FinalFailure, SavedFault, error_text};
use crate::{Ending, Error, FailedUndo, Fault, Output, RunError};

impl Journal {
    /// Returns the final failure of the run that has this key.
    pub(super) fn failure_of(&self, run: &CallKey) -> Option<FinalFailure> {
        self.checkpoint(run)?.failure.as_deref().cloned()
    }

    /// Returns the final failure of the job's own run.
    pub fn final_failure(&self) -> Option<FinalFailure> {
        self.failure_of(&CallKey::default())
    }

    pub(super) fn change_failure(&self, run: &CallKey, change: impl FnOnce(&mut FinalFailure)) {
        self.note(run, |checkpoint| change(checkpoint.failure.get_or_insert_default()));
    }

    /// Records that the job fails for good with an error that did not come out of its run, so that no handler gets it.
    pub fn record_job_failure(&self, error: &Error) {
        self.change_failure(&CallKey::default(), |failure| {
            failure.error = error_text(error);
            (failure.is_run_error, failure.has_ended_job) = (false, false);
        });
    }

    /// Records that some of the job's steps may not have been undone.
    pub fn record_failed_undos(&self) {
        self.change_failure(&CallKey::default(), |failure| failure.has_failed_undos = true);
    }
}

impl RunRecorder {
    /// Deals with a run that has just failed. A nested pipeline that has handlers of its own is undone and recovered
    /// now, if the failure is final. Any other failure is left to the outer run, or to the worker.
    pub(super) async fn end_failed_run(&self, run: &Run, error: RunError) -> Result<Output, RunError> {
        let scope = run.output.frame().job_scope().expect("a resumable run is part of a job");
        let has_recoveries = !run.plan().hooks.recoveries.is_empty();
        if self.key.0.is_empty() || error.error().is_snooze() || !(has_recoveries || scope.is_recovery()) {
            return Err(error);
        }
        if self.journal.failure_of(&self.key).is_none() {
            if scope.will_retry(error.error()) {
                return Err(error.deferring_recovery());
            }
            self.journal.work_or_halt(self.finish_background(run)).await;
        }
        self.undo_and_recover(run, error).await
    }

    /// Records the run's final failure, undoes its steps, and tries its handlers and recovery pipelines.
    pub async fn undo_and_recover(&self, run: &Run, error: RunError) -> Result<Output, RunError> {
        let failure = self.journal.failure_of(&self.key).unwrap_or_else(|| self.record_failure(&error));
        let error = error.with_failed_undos(self.undo_steps(run).await);
        let recoveries = &run.plan().hooks.recoveries;
        if recoveries.is_empty() {
            return Err(error);
        }
        if failure.is_recovered && failure.recovery.is_none() {
            let cause = Some(error.error().clone());
            return Ok(Output { ending: Ending::Recovered, error: cause, ..error.into_output() });
        }

        let has_started = |recovery: &Recovery| match recovery {
            Recovery::Pipeline(pipeline) => Some(&*pipeline.plan().layout.name) == failure.recovery.as_deref(),
            Recovery::Handler(_) => false,
        };
        let output = match recoveries.iter().position(has_started) {
            Some(started) if failure.is_recovered => return run.try_recoveries(error, started).await,
            started => {
                self.journal.work_or_halt(self.journal.before_call()).await;
                let scope = run.output.frame().job_scope().expect("a resumable run is part of a job");
                run.recover_in_job(error, scope, started.unwrap_or(0)).await?
            }
        };
        let is_by_handler = std::ptr::eq(output.frame(), run.output.frame());
        self.journal.change_failure(&self.key, |failure| {
            failure.is_recovered = true;
            failure.recovery.take_if(|_| is_by_handler);
        });
        Ok(output)
    }

    fn record_failure(&self, error: &RunError) -> FinalFailure {
        let fault = match error.fault() {
            Some(&Fault::TimedOut { after }) => Some(SavedFault::TimedOut(after)),
            Some(Fault::DeadlineExceeded) => Some(SavedFault::DeadlineExceeded),
            _ => None,
        };
        let component = error.component().map(|tag| (tag.id().to_owned(), error.object_index()));
        let error = error_text(error.error());
        let failure = FinalFailure { error, is_run_error: true, component, fault, ..FinalFailure::default() };
        self.journal.change_failure(&self.key, |recorded| *recorded = failure.clone());
        failure
    }

    /// Returns the failure that an earlier attempt has recorded for this run, with the text of its error.
    pub(super) fn restored_failure(&self, run: &Run) -> Option<Box<RunFailure>> {
        let FinalFailure { error, component, fault, .. } = self.journal.failure_of(&self.key)?;
        let fault = fault.map(|fault| match fault {
            SavedFault::TimedOut(after) => Fault::TimedOut { after },
            SavedFault::DeadlineExceeded => Fault::DeadlineExceeded,
        });
        let mut failure = RunFailure::of_run(Error::permanent(RestoredError { text: error, fault }));
        if let Some((id, object)) = component
            && let Some(node) = node_with_id(run.plan(), &id)
        {
            // The objects are not picked yet, so the call has no cell to keep its tag.
            let component = &run.plan().layout.components[node.position];
            failure.component = Some(run.output.frame().new_call_tag(component, object.unwrap_or(0)));
            failure.object_index = object;
        }
        Some(failure)
    }
}

/// An error of an earlier attempt.
#[derive(Debug, thiserror::Error)]
#[error("{text}")]
struct RestoredError {
    text: String,
    #[source]
    fault: Option<Fault>,
}

/// The error of a job that did not come out of its run, together with the undos that failed after it.
#[derive(Debug)]
pub(crate) struct WithFailedUndos(pub Error, pub Vec<FailedUndo>);

impl fmt::Display for WithFailedUndos {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0)?;
        FailedUndo::write_list(&self.1, f)
    }
}

impl StdError for WithFailedUndos {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(&*self.0)
    }
}
