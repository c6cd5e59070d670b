//! One attempt of one job, from its claim to the transition that records its outcome.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use super::handler::{DynHandler, HandlerOutcome};
use super::isolation::{Isolation, Postponed};
use super::logging;
use crate::Error;
use crate::core::{catch, catch_async, millis, truncate};
use crate::jobs::client::{AttemptState, Job, Queue, occupancy};
use crate::jobs::model::{JobDefinition, JobError, State, limits};
use crate::jobs::store::{AttemptsChange, ClaimedJob, Guard, Transition};

/// A job that is claimed and has not started yet.
pub(super) struct ClaimedAttempt {
    pub job: Job,
    token: u64,
    /// The job's definition, or the reason why it is damaged.
    definition: Result<JobDefinition, JobError>,
    /// The plan to run the job alone, if it has lost enough leases to need that.
    isolation: Option<Isolation>,
}

/// What an ended attempt asks its worker to record.
pub(super) struct AttemptReport {
    /// The job's id and the token of its claim.
    pub claim: (u64, u64),
    pub transition: Transition,
    /// Whether the handler refused the job because its pipeline is closed, which stops the worker.
    pub was_refused: bool,
}

impl AttemptReport {
    /// Returns a report that gives the job back without using an attempt. If the claim is lost, it changes nothing.
    pub fn release(claim: (u64, u64)) -> Self {
        let (id, token) = claim;
        Self { claim, transition: Transition::new(id, Guard::Token(token), State::Inactive), was_refused: false }
    }
}

impl ClaimedAttempt {
    /// Prepares the attempt of a claimed job. Subscriptions through the job's handle start after `last_event`.
    pub fn new(queue: &Queue, claimed: ClaimedJob, token: u64, lease: Duration, last_event: u64) -> Self {
        let isolation = claimed.must_run_alone().then(|| Isolation::new(token, claimed.lost_leases, lease));
        let definition = JobDefinition::parse(&claimed.definition);
        let number = claimed.attempts.saturating_add(1);
        let is_last = !definition.as_ref().is_ok_and(|definition| number < definition.max_attempts);
        let address_id = definition.as_ref().map(|definition| definition.address_id.clone()).unwrap_or_default();
        let attempt =
            AttemptState { address_id, token, number, is_last, cancelled: Default::default(), progress: 0.into() };
        let job = Job::new(queue.clone(), claimed.id, last_event).in_attempt(Arc::new(attempt));
        Self { job, token, definition, isolation }
    }

    /// Returns the job's id and the token of its claim.
    pub fn claim(&self) -> (u64, u64) {
        (self.job.id(), self.token)
    }

    /// Calls the handler once the job may start, and turns the outcome into a report.
    pub async fn run(mut self, job_type: Arc<str>, handler: Arc<dyn DynHandler>) -> AttemptReport {
        let release = AttemptReport::release(self.claim());
        let outcome = match self.isolation.take() {
            // The box keeps this rare case from enlarging every job's task.
            Some(isolation) => {
                match Box::pin(isolation.run(&job_type, &self.job, self.call_handler(&*handler))).await {
                    Ok(outcome) => outcome,
                    Err(Postponed(delay)) => {
                        let transition =
                            Transition { to: State::Delayed, wait: Some(millis(delay)), ..release.transition };
                        return AttemptReport { transition, ..release };
                    }
                }
            }
            None => {
                // This waits while a suspect runs alone, and then counts the job as running until the guard is dropped.
                let _running = occupancy::start().await;
                self.call_handler(&*handler).await
            }
        };
        match outcome {
            HandlerOutcome::Cancelled => release,
            HandlerOutcome::Refused => AttemptReport { was_refused: true, ..release },
            HandlerOutcome::Done(result) => {
                let is_removed_at_once = self.definition.as_ref().is_ok_and(|definition| definition.remove_on_complete);
                let wait = if is_removed_at_once { Some(0) } else { self.job.queue().0.settings.keep_complete };
                let result = result.map(|json| Box::<str>::from(json).into());
                AttemptReport {
                    transition: Transition { to: State::Complete, wait, result, ..release.transition },
                    ..release
                }
            }
            HandlerOutcome::Failed(error) => {
                AttemptReport { transition: self.failure_transition(&job_type, &error, release.transition), ..release }
            }
        }
    }

    /// Calls the handler, unless the attempt is cancelled already or the job is damaged. A panic becomes a failure.
    async fn call_handler(&self, handler: &dyn DynHandler) -> HandlerOutcome {
        match &self.definition {
            _ if self.job.is_cancelled() => HandlerOutcome::Cancelled,
            Ok(JobDefinition { data, ttl, .. }) => {
                let ttl = (*ttl > 0).then(|| Duration::from_millis(*ttl));
                let handling = pin!(occupancy::as_handler(async { Ok(handler.handle(data, &self.job, ttl).await) }));
                catch_async(handling).await.unwrap_or_else(HandlerOutcome::Failed)
            }
            Err(error) => HandlerOutcome::Failed(Error::permanent(error.clone())),
        }
    }

    /// Logs a failed attempt, and turns the job's `release` into its retry or its failure.
    fn failure_transition(&self, job_type: &str, error: &Error, release: Transition) -> Transition {
        // The error's `Display` is the user's code, and may panic.
        let message = catch(|| Ok(error.to_string())).unwrap_or_else(|panic| panic.to_string());
        let message = truncate(&message, limits::LINE_BYTES);
        let retry_delay = match &self.definition {
            Ok(definition) => definition.retry_policy().delay_after(self.job.attempt(), error),
            Err(_) => None,
        };
        match retry_delay {
            Some(_) => logging::failed_attempt(job_type, &self.job, &message),
            None => logging::failed_job(job_type, &self.job, &message),
        }
        let (to, wait) = match retry_delay.map(millis) {
            None => (State::Failed, None),
            Some(0) => (State::Inactive, None),
            Some(wait) => (State::Delayed, Some(wait)),
        };
        Transition { to, wait, attempts: AttemptsChange::Add, ..release }.with_error(&message)
    }
}
