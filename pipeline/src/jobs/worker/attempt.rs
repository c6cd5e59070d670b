//! One run of one job, and what is to be recorded of it.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use super::isolation::{Isolation, Postponed};
use super::{Handled, Work, occupancy};
use crate::Error;
use crate::core::{catch, catch_async, millis};
use crate::jobs::definition::Definition;
use crate::jobs::job::Attempt;
use crate::jobs::storage::{Attempts, Claimed, Guard, Settle};
use crate::jobs::{Job, JobError, Queue, State, limits, logging};

/// A job that is claimed and has not started yet.
pub(super) struct Assignment {
    pub job: Job,
    token: u64,
    definition: Result<Definition, JobError>,
    isolation: Option<Isolation>,
}

/// What an attempt asks of the store.
pub(super) struct Verdict {
    pub claim: (u64, u64),
    pub settle: Settle,
    pub was_refused: bool,
}

impl Verdict {
    /// Gives the job back without using an attempt. If the claim is lost, it changes nothing.
    pub fn release(claim @ (id, token): (u64, u64)) -> Self {
        Self { claim, settle: Settle::new(id, Guard::Token(token), State::Inactive), was_refused: false }
    }
}

impl Assignment {
    pub fn new(queue: &Queue, claimed: Claimed, token: u64, lease: Duration, last_event: u64) -> Self {
        let isolation = claimed.must_run_alone().then(|| Isolation::new(token, claimed.lost_leases, lease));
        let definition = Definition::parse(&claimed.definition);
        let number = claimed.attempts.saturating_add(1);
        let is_last = !definition.as_ref().is_ok_and(|definition| number < definition.max_attempts);
        let address_id = definition.as_ref().map(|definition| definition.address_id.clone()).unwrap_or_default();
        let attempt = Attempt { address_id, token, number, is_last, cancelled: Default::default(), progress: 0.into() };
        let job = Job::new(queue.clone(), claimed.id, last_event).in_attempt(Arc::new(attempt));
        Self { job, token, definition, isolation }
    }

    pub async fn run(mut self, job_type: Arc<str>, work: Arc<dyn Work>) -> Verdict {
        let release = Verdict::release((self.job.id(), self.token));
        let handled = match self.isolation.take() {
            // The box keeps this rare case from enlarging every job's task.
            Some(isolation) => match Box::pin(isolation.run(&job_type, &self.job, self.handle(&*work))).await {
                Ok(handled) => handled,
                Err(Postponed(delay)) => {
                    let settle = Settle { to: State::Delayed, wait: Some(millis(delay)), ..release.settle };
                    return Verdict { settle, ..release };
                }
            },
            None => {
                let _running = occupancy::start().await;
                self.handle(&*work).await
            }
        };
        match handled {
            Handled::Cancelled => release,
            Handled::Refused => Verdict { was_refused: true, ..release },
            Handled::Done(result) => {
                let goes_at_once = self.definition.as_ref().is_ok_and(|definition| definition.remove_on_complete);
                let wait = if goes_at_once { Some(0) } else { self.job.queue().0.settings.keep_complete };
                let result = result.map(|json| Box::<str>::from(json).into());
                Verdict { settle: Settle { to: State::Complete, wait, result, ..release.settle }, ..release }
            }
            Handled::Failed(error) => Verdict { settle: self.failure(&job_type, &error, release.settle), ..release },
        }
    }

    async fn handle(&self, work: &dyn Work) -> Handled {
        match &self.definition {
            _ if self.job.is_cancelled() => Handled::Cancelled,
            Ok(Definition { data, ttl, .. }) => {
                let ttl = (*ttl > 0).then(|| Duration::from_millis(*ttl));
                let handling = pin!(occupancy::as_handler(async { Ok(work.handle(data, &self.job, ttl).await) }));
                catch_async(handling).await.unwrap_or_else(Handled::Failed)
            }
            Err(damage) => Handled::Failed(Error::permanent(damage.clone())),
        }
    }

    /// Logs a failed attempt, and turns the job's `release` into its retry or its failure.
    fn failure(&self, job_type: &str, error: &Error, release: Settle) -> Settle {
        let message = catch(|| Ok(error.to_string())).unwrap_or_else(|panic| panic.to_string());
        let message = crate::core::cut(&message, limits::LINE_BYTES);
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
        Settle { to, wait, attempts: Attempts::Add, ..release }.with_error(&message)
    }
}
