//! One attempt of one job, from its claim to the transition that records its outcome.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout};
use tracing::Instrument;

use super::failure_hook::FailureHook;
use super::handler::{DynHandler, HandlerOutcome};
use super::isolation::{Isolation, Postponed};
use super::{logging, stuck};
use crate::core::{RetryPolicy, RetryScope, Snooze, catch_async, millis};
use crate::jobs::client::{AttemptState, Job, Queue, occupancy, spans};
use crate::jobs::model::{JobDefinition, JobError, JobStatus, State, error_text, limits};
use crate::jobs::store::{AttemptsChange, ClaimedJob, Guard, RunFlags, Transition};
use crate::{Backoff, Error};

/// How long a job that fails for good waits for the store to say where the job stands.
const STATUS_TIMEOUT: Duration = Duration::from_secs(1);

/// What all attempts of one worker share.
pub(super) struct AttemptSettings {
    pub job_type: String,
    pub handler: Arc<dyn DynHandler>,
    pub failure_hook: Option<FailureHook>,
    pub lease: Duration,
}

/// What the jobs of one claim share.
#[derive(Clone, Copy)]
pub(super) struct Claim {
    pub token: u64,
    /// The number of the event after which subscriptions through the jobs' handles start.
    pub last_event: u64,
    /// The time of the claim by the store's clock, and that of its reply by the queue's monotonic one.
    pub claimed_at: (u64, Instant),
}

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

    /// Like [`Self::release`], but the job runs again only after `delay`.
    fn postpone(claim: (u64, u64), delay: Duration) -> Self {
        let mut report = Self::release(claim);
        if !delay.is_zero() {
            report.transition.to = State::Delayed;
            report.transition.wait = Some(millis(delay));
        }
        report
    }
}

impl ClaimedAttempt {
    /// Prepares the attempt of a claimed job.
    pub fn new(queue: &Queue, claimed: ClaimedJob, claim: Claim, settings: &AttemptSettings) -> Self {
        let Claim { token, last_event, claimed_at } = claim;
        let has_failure_hook = settings.failure_hook.is_some();
        let isolation = claimed
            .must_run_alone()
            .then(|| Isolation::new(token, claimed.lost_leases, settings.lease, has_failure_hook));
        let definition = JobDefinition::parse(&claimed.definition);
        let number = claimed.attempts.saturating_add(1);
        let is_last =
            claimed.is_failing || !definition.as_ref().is_ok_and(|definition| number < definition.max_attempts);
        let address_id = definition.as_ref().map(|definition| definition.address_id.clone()).unwrap_or_default();
        let no_retries = RetryPolicy::new(1, Backoff::none(), RetryScope::Job);
        let attempt = AttemptState {
            address_id,
            token,
            number,
            is_last,
            is_failing: claimed.is_failing,
            run_flags: claimed.run,
            retry_policy: definition.as_ref().map_or(no_retries, JobDefinition::retry_policy),
            claimed_at,
            cancelled: Default::default(),
            progress: 0.into(),
        };
        let job = Job::new(queue.clone(), claimed.id, last_event).in_attempt(Arc::new(attempt));
        Self { job, token, definition, isolation }
    }

    /// Returns the job's id and the token of its claim.
    pub fn claim(&self) -> (u64, u64) {
        (self.job.id(), self.token)
    }

    /// Makes the attempt once the job may start.
    pub async fn run(mut self, settings: Arc<AttemptSettings>) -> AttemptReport {
        match self.isolation.take() {
            // The box keeps this rare case from enlarging every job's task.
            Some(isolation) => {
                match Box::pin(isolation.run(&settings.job_type, &self.job, self.execute(&settings))).await {
                    Ok(report) => report,
                    Err(Postponed(delay)) => AttemptReport::postpone(self.claim(), delay),
                }
            }
            None => {
                // This waits while a suspect runs alone, and then counts the job as running until the guard is dropped.
                let _running = occupancy::start().await;
                self.execute(&settings).await
            }
        }
    }

    /// Makes the attempt within a span, which continues the trace in which the job was saved.
    async fn execute(&self, settings: &AttemptSettings) -> AttemptReport {
        let saved_in = self.definition.as_ref().ok().and_then(|definition| definition.trace.as_deref());
        let span = spans::process(&settings.job_type, &self.job, saved_in);
        let report = self.call_and_report(settings).instrument(span.clone()).await;
        if let Some(error) = report.transition.error.as_ref().filter(|_| !self.job.claim().run_flags.is_cancelled) {
            spans::record_failure(&span, &error.brief);
        }
        report
    }

    /// Calls the handler, and turns the outcome into a report.
    async fn call_and_report(&self, settings: &AttemptSettings) -> AttemptReport {
        let (outcome, update) = match self.call_handler(&*settings.handler).await {
            HandlerOutcome::WithCheckpoints(outcome, update) => (*outcome, Some(update)),
            outcome => (outcome, None),
        };
        let mut report = self.report_of(outcome, settings).await;
        if let Some(update) = update {
            let added = report.transition.update.replace(update).into_iter().flat_map(|added| added.entries);
            report.transition.update.get_or_insert_default().entries.extend(added);
        }
        report
    }

    async fn report_of(&self, outcome: HandlerOutcome, settings: &AttemptSettings) -> AttemptReport {
        let release = AttemptReport::release(self.claim());
        match outcome {
            HandlerOutcome::Cancelled | HandlerOutcome::WithCheckpoints(..) => release,
            HandlerOutcome::Suspended(suspension) => {
                let transition = Transition { to: State::Delayed, suspension: Some(suspension), ..release.transition };
                AttemptReport { transition, ..release }
            }
            HandlerOutcome::Stuck(reason) => {
                let transition = Box::pin(stuck::postpone(&settings.job_type, &self.job, &reason, release.transition));
                AttemptReport { transition: transition.await, ..release }
            }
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
            HandlerOutcome::Failed(error) => match error.downcast_ref() {
                Some(&Snooze(delay)) => AttemptReport::postpone(self.claim(), delay),
                None => {
                    let transition = Box::pin(self.failure_transition(settings, &error, release.transition)).await;
                    AttemptReport { transition, ..release }
                }
            },
        }
    }

    /// Calls the handler, unless the attempt is cancelled already, or the job is damaged or has failed with nothing to
    /// undo. A panic becomes a failure.
    async fn call_handler(&self, handler: &dyn DynHandler) -> HandlerOutcome {
        let AttemptState { is_failing, run_flags: RunFlags { has_checkpoints, .. }, .. } = *self.job.claim();
        match &self.definition {
            _ if self.job.is_cancelled() => HandlerOutcome::Cancelled,
            _ if has_checkpoints && !handler.is_resumable() => {
                HandlerOutcome::Stuck("it has saved steps, but this worker's handler is not resumable".into())
            }
            _ if is_failing && !has_checkpoints => {
                HandlerOutcome::Failed(Error::permanent(limits::lost_leases_error()))
            }
            Ok(JobDefinition { data, ttl, .. }) => {
                let ttl = (*ttl > 0).then(|| Duration::from_millis(*ttl));
                let handling = pin!(occupancy::as_handler(async { Ok(handler.handle(data, &self.job, ttl).await) }));
                catch_async(handling).await.unwrap_or_else(HandlerOutcome::Failed)
            }
            Err(error) => HandlerOutcome::Failed(Error::permanent(error.clone())),
        }
    }

    /// Logs a failed attempt, and turns the job's `release` into its retry or its failure.
    async fn failure_transition(&self, settings: &AttemptSettings, error: &Error, release: Transition) -> Transition {
        let message = error_text(error);
        let AttemptState { is_failing, run_flags, retry_policy, .. } = self.job.claim();
        if run_flags.is_cancelled {
            return Transition { to: State::Failed, ..release }.with_error(&message);
        }
        let retry_delay = retry_policy.delay_after(self.job.attempt(), error);
        match retry_delay {
            Some(_) => logging::failed_attempt(&settings.job_type, &self.job, &message),
            None => self.announce_final_failure(settings, error, &message).await,
        }
        let (to, wait) = match retry_delay.map(millis) {
            None => (State::Failed, None),
            Some(0) => (State::Inactive, None),
            Some(wait) => (State::Delayed, Some(wait)),
        };
        // Lost leases use no attempt.
        let attempts = if *is_failing { AttemptsChange::Keep } else { AttemptsChange::Add };
        Transition { to, wait, attempts, ..release }.with_error(&message)
    }

    /// Logs that the job fails for good, and calls the failure hook unless the job is known to have been taken away.
    async fn announce_final_failure(&self, settings: &AttemptSettings, error: &Error, message: &str) {
        let reading = timeout(STATUS_TIMEOUT, self.job.queue().0.store.jobs(vec![self.job.id()]));
        let is_held = |status: &JobStatus| status.state == State::Active && status.token == self.token;
        let (is_taken_away, member) = match reading.await {
            Ok(Ok(mut jobs)) => match jobs.pop().flatten() {
                Some(job) if is_held(&job.status) => (false, job.status.details.sequence),
                _ => (true, None),
            },
            _ => (false, None),
        };
        let held_sequence = member.filter(|member| !member.continues_after_failure).map(|member| member.key);
        logging::failed_job(&settings.job_type, &self.job, message, held_sequence.as_deref());
        if !is_taken_away
            && let Some(hook) = &settings.failure_hook
            && let Err(hook_error) = hook.call(&self.job, error).await
        {
            let hook_message = error_text(&hook_error);
            logging::failed_hook(&settings.job_type, &self.job, &hook_message);
            self.job.log(format!("failure hook | {hook_message}"));
        }
    }
}
