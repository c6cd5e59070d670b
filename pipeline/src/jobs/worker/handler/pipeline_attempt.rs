//! One attempt of a job whose handler is a pipeline: its run, its ttl, and the errors that its handlers hide.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::{Instant, timeout_at};

use super::interface::{HandlerOutcome, ttl_exceeded, unless_cancelled};
use super::undo_counts::UndoCounts;
use crate::core::{Frame, JobAttempt, JobScope, PipelineOwner, RetryScope, Run, TaskTracker, truncate, warn};
use crate::jobs::client::{CONTEXT_KEY, Job};
use crate::jobs::model::limits;
use crate::{Context, Error, Fault, Output, RunError, SinkOutcome};

/// One attempt's run of a pipeline. The run asks it, as a [`JobAttempt`], whether an error is final.
pub(crate) struct PipelineAttempt {
    job_type: Arc<str>,
    job: Job,
    ttl: Option<Duration>,
    /// When the ttl ends.
    deadline: Option<Instant>,
    undo_counts: UndoCounts,
}

impl PipelineAttempt {
    /// Starts the attempt's clock.
    pub fn start(job_type: &Arc<str>, job: &Job, ttl: Option<Duration>, undo_counts: UndoCounts) -> Arc<Self> {
        let deadline = ttl.map(|ttl| Instant::now() + ttl);
        Arc::new(Self { job_type: job_type.clone(), job: job.clone(), ttl, deadline, undo_counts })
    }

    /// Runs the pipeline, and waits for all that the run has started. `enter_job` gives the run its identity, and
    /// `outcome_of` takes the result from a run that has succeeded. An attempt that fails is undone.
    pub async fn run<I: Any + Send + Sync>(
        self: Arc<Self>,
        pipeline: &PipelineOwner<I>,
        input: I,
        context: Context,
        enter_job: impl FnOnce(&Frame, JobScope),
        outcome_of: fn(&Output) -> HandlerOutcome,
    ) -> HandlerOutcome {
        let mut run = self.start_run(pipeline, input, context, enter_job);
        let tasks = run.output.tracker.clone();
        let ended = unless_cancelled(&self.job, Box::pin(run.execute())).await;
        let undo = run.undo_handle();
        let result = ended.map(|after_failure| run.into_result(after_failure));
        let outcomes = self.wait_for_background(tasks.as_deref()).await;
        if self.exceeded_ttl().is_some() {
            self.job.cancel_attempt();
        }
        match result {
            Some(Ok(output)) => {
                let outcome = match (check_sinks(outcomes), self.exceeded_ttl()) {
                    (Err(error), _) => HandlerOutcome::Failed(error),
                    (Ok(()), Some(ttl)) => ttl_exceeded(ttl),
                    (Ok(()), None) => outcome_of(&output),
                };
                if let HandlerOutcome::Failed(_) = outcome {
                    undo.undo(&output).await;
                }
                outcome
            }
            Some(Err(error)) => {
                // The run has undone itself, unless its sinks went on and succeeded.
                undo.undo(error.output()).await;
                self.failure(error)
            }
            None => HandlerOutcome::Cancelled,
        }
    }

    /// Sets up the attempt's run. `enter_job` gives the run its identity.
    pub(super) fn start_run<I: Any + Send + Sync>(
        self: &Arc<Self>,
        pipeline: &PipelineOwner<I>,
        input: I,
        context: Context,
        enter_job: impl FnOnce(&Frame, JobScope),
    ) -> Run {
        let mut context = context.with(CONTEXT_KEY, self.job.clone());
        context.deadline = self.deadline;
        let run = pipeline.start(input, context);
        enter_job(run.output.frame(), JobScope::new(self.clone(), self.job.uuid()));
        run
    }

    /// Waits for the background sinks, undos and blocking calls, and asks them to stop when the ttl ends.
    pub(super) async fn wait_for_background(&self, tasks: Option<&TaskTracker>) -> Vec<SinkOutcome> {
        let Some(tasks) = tasks else { return Vec::new() };
        if let Some(deadline) = self.deadline
            && timeout_at(deadline, tasks.settled()).await.is_err()
        {
            self.job.cancel_attempt();
        }
        tasks.settled().await
    }

    /// Returns the outcome for a run that failed.
    pub(super) fn failure(&self, error: RunError) -> HandlerOutcome {
        if error.fault() == Some(&Fault::Closed) && error.component().is_none() {
            HandlerOutcome::Refused
        } else if let Some(ttl) = self.ttl_that_caused(error.error()) {
            ttl_exceeded(ttl)
        } else if error.sinks_go_on() {
            // The error is marked permanent while the sinks run. They have ended now, so another attempt is safe.
            HandlerOutcome::Failed(error.to_string().into())
        } else {
            HandlerOutcome::Failed(error.into())
        }
    }

    /// Returns the ttl, if it has ended.
    fn exceeded_ttl(&self) -> Option<Duration> {
        self.ttl.filter(|_| self.deadline.is_some_and(|deadline| Instant::now() >= deadline))
    }

    /// Returns the ttl, if `error` only says that it has ended.
    fn ttl_that_caused(&self, error: &Error) -> Option<Duration> {
        self.exceeded_ttl().filter(|_| error.fault() == Some(&Fault::DeadlineExceeded))
    }

    /// Adds the line to the job's log that a failed attempt would have added.
    fn log_error(&self, error: &Error) {
        self.job.log(format!("error | {error}"));
    }
}

/// Returns the error of the first background sink that has failed, which fails the attempt even if its run has not.
pub(super) fn check_sinks(mut outcomes: Vec<SinkOutcome>) -> Result<(), Error> {
    // One sink's snooze must not hide another's failure.
    outcomes.sort_by_key(|outcome| outcome.result.as_ref().is_err_and(Error::is_snooze));
    for SinkOutcome { tag, result } in outcomes {
        result.map_err(|error| anyhow::Error::from(error).context(format!("sink `{}` failed", tag.id())))?;
    }
    Ok(())
}

impl JobAttempt for PipelineAttempt {
    fn is_final(&self, error: &Error) -> bool {
        // A nested pipeline whose sinks outlast the ttl marks its error permanent, but the job is still retried.
        let may_retry = RetryScope::Job.allows_retry_after(error) || self.ttl_that_caused(error).is_some();
        self.job.is_last_attempt() || !may_retry
    }

    fn record_recovered(&self, error: &Error) {
        // Past its ttl the attempt fails in spite of the handler, and the worker logs that.
        if self.ttl_that_caused(error).is_none() {
            self.log_error(error);
        }
        if self.exceeded_ttl().is_none() {
            warn(format_args!(
                "job {} of type `{}` failed on attempt {}, and a handler recovered: {:?}",
                self.job.id(),
                self.job_type,
                self.job.attempt(),
                truncate(&error.to_string(), limits::LINE_BYTES)
            ));
        }
    }

    fn record_replaced(&self, error: &Error) {
        self.log_error(error);
    }

    /// A recovery pipeline gets a whole ttl of its own, so that it can clean up after a run that used up the job's.
    fn recovery_deadline(&self) -> Option<Instant> {
        self.ttl.map(|ttl| Instant::now() + ttl)
    }

    fn times_undone(&self, call: u128) -> u32 {
        self.undo_counts.get(call)
    }

    fn begin_undo(&self, call: u128) -> BoxFuture<'_, Result<bool, Error>> {
        Box::pin(self.undo_counts.raise(&self.job_type, &self.job, call))
    }

    fn abort_undo(&self, call: u128) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(self.undo_counts.lower(&self.job_type, &self.job, call))
    }
}
