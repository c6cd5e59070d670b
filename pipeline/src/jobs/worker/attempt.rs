//! One run of one job, and what is to be recorded of it.

use std::sync::Arc;
use std::time::Duration;

use super::{Handled, Work};
use crate::Error;
use crate::core::error::{catch, catch_async};
use crate::jobs::definition::Definition;
use crate::jobs::job::Attempt;
use crate::jobs::storage::{Attempts, Claimed, Guard, Settle};
use crate::jobs::{Job, JobError, Queue, State};

pub(super) struct Assignment {
    pub job: Job,
    token: u64,
    definition: Result<Definition, JobError>,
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
    pub fn new(queue: &Queue, Claimed { id, attempts, definition }: Claimed, token: u64, last_event: u64) -> Self {
        let (definition, number) = (Definition::parse(&definition), attempts.saturating_add(1));
        let is_last = !definition.as_ref().is_ok_and(|definition| number < definition.max_attempts);
        let address_id = definition.as_ref().map(|definition| definition.address_id.clone()).unwrap_or_default();
        let attempt = Attempt { address_id, token, number, is_last, cancelled: Default::default(), progress: 0.into() };
        Self { job: Job::new(queue.clone(), id, last_event).in_attempt(Arc::new(attempt)), token, definition }
    }

    pub async fn run(self, work: Arc<dyn Work>) -> Verdict {
        let Self { job, token, definition } = &self;
        let handled = match definition {
            _ if job.is_cancelled() => Handled::Cancelled,
            Ok(Definition { data, ttl, .. }) => {
                let ttl = (*ttl > 0).then(|| Duration::from_millis(*ttl));
                let handling = std::pin::pin!(async { Ok(work.handle(data, job, ttl).await) });
                catch_async(handling).await.unwrap_or_else(Handled::Failed)
            }
            Err(damage) => Handled::Failed(Error::permanent(damage.clone())),
        };
        let mut verdict = Verdict::release((job.id(), *token));
        let (settle, definition) = (&mut verdict.settle, definition.as_ref().ok());
        match handled {
            Handled::Cancelled => {}
            Handled::Refused => verdict.was_refused = true,
            Handled::Done(result) => {
                let goes_at_once = definition.is_some_and(|definition| definition.remove_on_complete);
                settle.to = State::Complete;
                settle.wait = if goes_at_once { Some(0) } else { job.queue().0.settings.keep_complete };
                settle.result = result.map(|json| Box::<str>::from(json).into());
            }
            Handled::Failed(error) => {
                let wait = definition.map_or(0, |definition| definition.wait_after(job.attempt()));
                (settle.to, settle.wait) = match wait {
                    _ if job.is_last_attempt() || error.is_marked_permanent() => (State::Failed, None),
                    0 => (State::Inactive, None),
                    wait => (State::Delayed, Some(wait)),
                };
                settle.attempts = Attempts::Add;
                verdict.settle = verdict
                    .settle
                    .with_error(&catch(|| Ok(error.to_string())).unwrap_or_else(|panic| panic.to_string()));
            }
        }
        verdict
    }
}
