//! Jobs on their way into the queue.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::definition::{Definition, encode};
use super::storage::{Change, Reply, Save};
use super::{Job, JobError, Priority, Queue, limits};
use crate::Backoff;
use crate::core::millis;

/// A job that is not saved yet, from [`Queue::job`].
#[must_use = "a job does nothing until it is saved"]
pub struct NewJob<'q> {
    queue: &'q Queue,
    /// A mistake waits here for `save`, so that the settings can be chained.
    pub(super) draft: Result<Draft, JobError>,
}

/// A schedule keeps one of these.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Draft {
    pub job_type: String,
    pub priority: Priority,
    pub key: Option<String>,
    pub definition: Definition,
}

impl Draft {
    pub fn into_save(mut self) -> Save {
        self.definition.address_id = uuid::Uuid::now_v7().to_string();
        let Self { job_type, priority, key, definition } = self;
        Save { job_type, priority, key, delay: definition.delay, definition: definition.to_json() }
    }
}

impl Queue {
    /// Starts a job of that type, with its data as JSON.
    pub fn job(&self, job_type: impl Into<String>, data: &(impl Serialize + ?Sized)) -> NewJob<'_> {
        let job_type = job_type.into();
        let draft =
            limits::check_name("a job's type", &job_type).and_then(|()| encode("the job's data", data)).map(|data| {
                let (address_id, delay, ttl, backoff, remove_on_complete) = Default::default();
                let definition =
                    Definition { address_id, max_attempts: 1, delay, ttl, backoff, remove_on_complete, data };
                Draft { job_type, priority: Priority::Normal, key: None, definition }
            });
        NewJob { queue: self, draft }
    }

    /// Saves many jobs, much faster than one by one, and returns them in order.
    ///
    /// If one of them is wrong, none is saved. Up to [`limits::BATCH`] are saved in one transaction; if the store fails
    /// between two, [`JobError::PartlySaved`] tells which jobs it has.
    pub async fn save_all<'q>(&self, jobs: impl IntoIterator<Item = NewJob<'q>>) -> Result<Vec<Job>, JobError> {
        let drafts: Vec<Draft> = jobs.into_iter().map(|job| job.draft).collect::<Result<_, _>>()?;
        self.save_drafts(drafts).await
    }

    async fn save_drafts(&self, drafts: Vec<Draft>) -> Result<Vec<Job>, JobError> {
        let mut saved = Vec::with_capacity(drafts.len());
        let mut changes = drafts.into_iter().map(|draft| Change::Save(draft.into_save())).peekable();
        while changes.peek().is_some() {
            match self.write(super::writer::batch_of(&mut changes)).await {
                Ok(replies) => saved.extend(replies.into_iter().filter_map(|reply| match reply {
                    Reply::Saved { id, last_event } => Some(Job::new(self.clone(), id, last_event)),
                    _ => None,
                })),
                Err(cause) if saved.is_empty() => return Err(cause),
                Err(cause) => {
                    return Err(JobError::PartlySaved {
                        saved: saved.iter().map(Job::id).collect(),
                        cause: cause.into(),
                    });
                }
            }
        }
        Ok(saved)
    }
}

impl NewJob<'_> {
    /// The default is [`Priority::Normal`].
    pub fn priority(self, priority: Priority) -> Self {
        self.set(|draft| draft.priority = priority)
    }

    /// Keeps it from running until so long after it is saved.
    pub fn delay(self, delay: Duration) -> Self {
        self.set(|draft| draft.definition.delay = millis(delay))
    }

    /// How many runs it gets in all. The default is 1.
    pub fn attempts(self, attempts: u32) -> Self {
        let checked =
            if attempts == 0 { Err(JobError::Invalid("a job needs at least 1 attempt".into())) } else { Ok(()) };
        self.provided(checked).set(|draft| draft.definition.max_attempts = attempts)
    }

    /// The wait after a failed run. The default is none. A backoff without a delay of its own uses the job's.
    pub fn backoff(self, backoff: Backoff) -> Self {
        self.set(|draft| draft.definition.backoff = Some(backoff))
    }

    /// Fails a run that takes longer. Zero, the default, is no limit.
    pub fn ttl(self, ttl: Duration) -> Self {
        self.set(|draft| draft.definition.ttl = millis(ttl))
    }

    /// Removes it, with its result, as soon as it is complete.
    pub fn remove_on_complete(self) -> Self {
        self.set(|draft| draft.definition.remove_on_complete = true)
    }

    /// While a job of this type with this key is in the store, in any state, saving returns that job instead.
    pub fn idempotency_key(self, key: impl Into<String>) -> Self {
        let key = key.into();
        self.provided(limits::check_name("an idempotency key", &key)).set(|draft| draft.key = Some(key))
    }

    /// Returns once the store has it.
    pub async fn save(self) -> Result<Job, JobError> {
        let draft = self.draft?;
        let job_type = draft.job_type.clone();
        let job = self.queue.save_drafts(vec![draft]).await?.remove(0);
        self.queue.wake_workers(job_type);
        Ok(job)
    }

    fn provided(self, checked: Result<(), JobError>) -> Self {
        Self { draft: self.draft.and_then(|draft| checked.map(|()| draft)), ..self }
    }

    fn set(mut self, change: impl FnOnce(&mut Draft)) -> Self {
        self.draft.as_mut().map(change).ok();
        self
    }
}

impl fmt::Debug for NewJob<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("NewJob").field(&self.draft.as_ref().map(|draft| &draft.job_type)).finish()
    }
}
