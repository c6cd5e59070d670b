//! One attempt of a job whose handler is a resumable pipeline.
//!
//! The attempt drives the run until it ends, can only wait, or is interrupted. If the job then fails for good, or has
//! been cancelled, the attempt goes on to undo the run's steps. The job stays unfinished until that is done.

use std::any::Any;
use std::sync::Arc;

use super::interface::HandlerOutcome;
use super::pipeline_attempt::{PipelineAttempt, check_sinks};
use crate::core::{Frame, JobAttempt, PipelineOwner, Run};
use crate::jobs::client::Job;
use crate::jobs::model::limits;
use crate::jobs::resumable::{Journal, RunRecorder, WithFailedUndos};
use crate::jobs::store::Suspension;
use crate::{Context, Error, Output, RunError, SinkOutcome, Type};

/// What one attempt works with.
pub(super) struct ResumableAttempt {
    pub job: Job,
    pub attempt: Arc<PipelineAttempt>,
    pub journal: Arc<Journal>,
    pub result_type: Type,
    /// Takes the job's result from a run that has succeeded.
    pub outcome_of: fn(&Output) -> HandlerOutcome,
}

/// Why a job fails for good.
enum FinalError {
    /// The run has failed, and the pipeline's handlers may recover.
    OfRun(RunError),
    /// The job was cancelled or has lost its leases, or its attempt has failed after the run.
    OfJob(Error),
}

impl ResumableAttempt {
    /// Runs the pipeline. The outcome carries the checkpoints that are still to be saved.
    pub async fn run<I: Any + Send + Sync>(self, pipeline: &PipelineOwner<I>, input: I) -> HandlerOutcome {
        let enter_job =
            |frame: &Frame, scope| frame.enter_job(RunRecorder::attach(&self.journal, self.result_type, scope));
        let mut run = self.attempt.start_run(pipeline, input, Context::new(), enter_job);
        let outcome = self.carry_on(&mut run).await;
        if let Some(reason) = self.journal.stuck_reason() {
            return self.with_checkpoints(HandlerOutcome::Stuck(reason.to_owned())).await;
        }
        // A run can complete without waiting for its children, for example if an earlier step of their group aborts it.
        if matches!(outcome, HandlerOutcome::Done(_)) && self.journal.cancel_children().await.is_err() {
            return self.with_checkpoints(HandlerOutcome::Cancelled).await;
        }
        self.with_checkpoints(outcome).await
    }

    async fn with_checkpoints(&self, outcome: HandlerOutcome) -> HandlerOutcome {
        let ends_job = match &outcome {
            HandlerOutcome::Done(_) => true,
            HandlerOutcome::Failed(error) => !error.is_snooze(),
            _ => false,
        };
        let update = self.journal.last_update(ends_job).await;
        HandlerOutcome::WithCheckpoints(Box::new(outcome), Box::new(update))
    }

    /// Takes the job as far as this attempt can.
    async fn carry_on(&self, run: &mut Run) -> HandlerOutcome {
        let error = match self.journal.final_failure() {
            // The undo itself keeps killing its worker.
            Some(failure) if self.job.claim().is_failing => {
                self.journal.record_failed_undos();
                let lost = limits::lost_leases_error();
                return HandlerOutcome::Failed(Error::permanent(format!(
                    "{}; and its undo is given up: {lost}",
                    failure.error
                )));
            }
            _ if self.job.claim().run_flags.is_cancelled => FinalError::OfJob("cancelled".into()),
            None if self.job.claim().is_failing => FinalError::OfJob(limits::lost_leases_error().into()),
            Some(failure) if !failure.is_run_error => FinalError::OfJob(failure.error.into()),
            _ => match self.run_forward(run).await {
                Ok(outcome) => return outcome,
                Err(error) => error,
            },
        };
        let recorder = RunRecorder::of(run).expect("the attempt has attached a recorder");
        let outcome = match error {
            FinalError::OfRun(error) => self.undo_and_recover(recorder, run, error).await,
            FinalError::OfJob(error) => self.undo(recorder, run, error).await,
        };
        outcome.unwrap_or_else(suspended)
    }

    /// Calls the unfinished steps and sinks, and waits for all that they have started. It returns an error only if the
    /// job fails for good.
    async fn run_forward(&self, run: &mut Run) -> Result<HandlerOutcome, FinalError> {
        if self.journal.cancel_abandoned_children().await.is_err() {
            return Ok(HandlerOutcome::Cancelled);
        }
        let ended = self.journal.drive(Box::pin(run.execute())).await;
        let sinks = self.attempt.wait_for_background(run.output.tracker.as_deref()).await;
        self.journal.record_late_answers().await;
        let error = match ended.map(|after_failure| after_failure.and_then(|result| result.err())) {
            Ok(Some(error)) => match self.attempt.failure(error.share()) {
                HandlerOutcome::Failed(failure) if self.is_final(&failure) => {
                    // Without handlers to see the run's error, the job's own is clearer: it names a ttl that has ended.
                    let has_handlers = !run.plan().hooks.recoveries.is_empty();
                    return Err(if has_handlers { FinalError::OfRun(error) } else { FinalError::OfJob(failure) });
                }
                outcome => return Ok(outcome),
            },
            Ok(None) => match self.outcome_of(&run.output, sinks) {
                HandlerOutcome::Failed(error) => error,
                outcome => return Ok(outcome),
            },
            Err(suspension) => match check_sinks(sinks) {
                Err(error) => error,
                Ok(()) => return Ok(suspended(suspension)),
            },
        };
        if self.is_final(&error) { Err(FinalError::OfJob(error)) } else { Ok(HandlerOutcome::Failed(error)) }
    }

    /// Returns the outcome of a run that has succeeded, and whose background sinks have ended in this way.
    fn outcome_of(&self, output: &Output, sinks: Vec<SinkOutcome>) -> HandlerOutcome {
        check_sinks(sinks).map_or_else(HandlerOutcome::Failed, |()| (self.outcome_of)(output))
    }

    fn is_final(&self, error: &Error) -> bool {
        !error.is_snooze() && self.journal.stuck_reason().is_none() && self.attempt.is_final(error)
    }

    /// Undoes a run that has failed, and tries the pipeline's handlers and recovery pipelines.
    async fn undo_and_recover(
        &self,
        recorder: &RunRecorder,
        run: &Run,
        error: RunError,
    ) -> Result<HandlerOutcome, Option<Suspension>> {
        let tasks = run.output.tracker.as_deref();
        let earlier_sinks = self.attempt.wait_for_background(tasks).await.len();
        let recovered = self.journal.drive(Box::pin(recorder.undo_and_recover(run, error))).await;
        let sinks = self.attempt.wait_for_background(tasks).await.split_off(earlier_sinks);
        let output = match recovered? {
            Ok(output) => output,
            Err(error) => return Ok(HandlerOutcome::Failed(Error::permanent(error))),
        };
        match self.outcome_of(&output, sinks) {
            HandlerOutcome::Failed(error) if !error.is_snooze() => self.undo(recorder, run, error).await,
            outcome => Ok(outcome),
        }
    }

    /// Undoes the run of a job that fails with this error.
    async fn undo(
        &self,
        recorder: &RunRecorder,
        run: &Run,
        error: Error,
    ) -> Result<HandlerOutcome, Option<Suspension>> {
        self.journal.record_job_failure(&error);
        let failed_undos = self.journal.drive(recorder.undo_all(run)).await?;
        Ok(HandlerOutcome::Failed(Error::permanent(WithFailedUndos(error, failed_undos))))
    }
}

/// Returns the outcome of an attempt that has left its run unfinished. Without a wait, the job is given back.
fn suspended(suspension: Option<Suspension>) -> HandlerOutcome {
    suspension.map_or(HandlerOutcome::Cancelled, |suspension| HandlerOutcome::Suspended(Box::new(suspension)))
}

impl Drop for ResumableAttempt {
    fn drop(&mut self) {
        drop(self.journal.take_late_answers());
    }
}
