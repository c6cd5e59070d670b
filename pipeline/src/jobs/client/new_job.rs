//! Builds jobs, and saves them.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};
use tracing::Instrument;

use super::job::Job;
use super::queue::Queue;
use super::spans;
use super::writer::take_batch;
use crate::Backoff;
use crate::core::millis;
use crate::jobs::model::{JobDefinition, JobError, Priority, QueueingKeys, encode, is_default, limits};
use crate::jobs::store::{Change, ChangeReply, JobInsert};
use crate::store::StoreError;

const DELAY_WITH_DEBOUNCE: &str = "a debounced job waits for its period, and cannot have a delay besides";

/// A job that is not saved yet, from [`Queue::job`].
#[must_use = "a job does nothing until it is saved"]
pub struct NewJob<'q> {
    pub(super) queue: &'q Queue,
    /// The job, or the first mistake in it. A mistake waits here for `save`, so that the settings can be chained.
    pub(crate) spec: Result<JobSpec, JobError>,
}

/// A job with all of its settings. A schedule stores one as JSON.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct JobSpec {
    pub job_type: String,
    pub priority: Priority,
    /// The idempotency key.
    pub key: Option<String>,
    pub definition: JobDefinition,
    /// The JSON leaves default keys out, so that setting a schedule of format 1 again does not count as a change.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keys: QueueingKeys,
}

impl JobSpec {
    /// Checks the type, encodes the data, and gives every setting its default.
    fn new(job_type: String, data: &(impl Serialize + ?Sized)) -> Result<Self, JobError> {
        limits::check_name("a job's type", &job_type)?;
        let definition = JobDefinition::new(encode("the job's data", data)?);
        Ok(Self { job_type, priority: Priority::Normal, key: None, definition, keys: QueueingKeys::default() })
    }

    /// Gives the job a new UUID and the current trace, and returns it in the form that a store takes.
    pub fn into_insert(mut self) -> JobInsert {
        self.definition.address_id = uuid::Uuid::now_v7().to_string();
        self.definition.trace = spans::current_context().or(self.definition.trace);
        let Self { job_type, priority, key, definition, keys } = self;
        JobInsert { job_type, priority, key, delay: definition.delay, keys, definition: definition.to_json() }
    }
}

impl Queue {
    /// Starts to build a job of that type. Its data is stored as JSON. Any mistake is reported when the job is saved.
    pub fn job(&self, job_type: impl Into<String>, data: &(impl Serialize + ?Sized)) -> NewJob<'_> {
        NewJob { queue: self, spec: JobSpec::new(job_type.into(), data) }
    }

    /// Saves many jobs, much faster than one by one, and returns them in order. Up to [`limits::BATCH`] are saved in
    /// one transaction.
    ///
    /// # Errors
    ///
    /// Fails as [`NewJob::save`] does. If any job has a mistake, none is saved. If the store fails between two
    /// transactions, [`JobError::PartlySaved`] tells which jobs it has.
    pub async fn save_all<'q>(&self, jobs: impl IntoIterator<Item = NewJob<'q>>) -> Result<Vec<Job>, JobError> {
        let specs: Vec<JobSpec> = jobs.into_iter().map(|job| job.spec).collect::<Result<_, _>>()?;
        self.save_specs(specs).await
    }

    /// Saves the jobs within a span, which their attempts continue.
    async fn save_specs(&self, specs: Vec<JobSpec>) -> Result<Vec<Job>, JobError> {
        let span = spans::send(&specs);
        let saved = self.save_in_batches(specs).instrument(span.clone()).await;
        match saved.as_deref() {
            Ok([only]) => spans::record_saved(&span, only.id()),
            Ok(_) => {}
            Err(error) => spans::record_failure(&span, &error.to_string()),
        }
        saved
    }

    /// Saves the jobs in as many transactions as they need, and returns their handles in order.
    async fn save_in_batches(&self, specs: Vec<JobSpec>) -> Result<Vec<Job>, JobError> {
        let mut saved = Vec::with_capacity(specs.len());
        let mut changes = specs.into_iter().map(|spec| Change::Save(spec.into_insert())).peekable();
        while changes.peek().is_some() {
            let replies = match self.write_saves(take_batch(&mut changes)).await {
                Ok(replies) => replies,
                Err(cause) if saved.is_empty() => return Err(cause),
                Err(cause) => {
                    return Err(JobError::PartlySaved {
                        saved: saved.iter().map(Job::id).collect(),
                        cause: cause.into(),
                    });
                }
            };
            for reply in replies {
                if let ChangeReply::Saved { id, last_event } = reply {
                    saved.push(Job::new(self.clone(), id, last_event));
                }
            }
        }
        Ok(saved)
    }

    /// Writes saves in one transaction. While a user's open transaction has one of their idempotency keys, it repeats
    /// them until the queue's patience ends. It waits outside the writer, so that other writes go on meanwhile.
    async fn write_saves(&self, saves: Vec<Change>) -> Result<Vec<ChangeReply>, JobError> {
        if !saves.iter().filter_map(Change::inserted_job).any(|job| job.key.is_some()) {
            return self.write(saves).await;
        }
        let deadline = Instant::now() + self.0.settings.patience;
        let backoff = Backoff::exponential(Duration::from_millis(10)).jittered().capped(Duration::from_millis(250));
        let mut failures = 0_u32;
        loop {
            match self.write(saves.clone()).await {
                Err(JobError::Store(StoreError::KeyLocked { .. })) if Instant::now() < deadline => {
                    failures = failures.saturating_add(1);
                }
                result => return result,
            }
            sleep(backoff.delay_after(failures)).await;
        }
    }
}

impl NewJob<'_> {
    /// Sets the job's priority. The default is [`Priority::Normal`].
    pub fn priority(self, priority: Priority) -> Self {
        self.set(|spec| spec.priority = priority)
    }

    /// Keeps the job from running until this long after it is saved. The default is no delay. A job cannot have both a
    /// delay and a [`debounce`](Self::debounce) period.
    pub fn delay(self, delay: Duration) -> Self {
        if self.spec.as_ref().is_ok_and(|spec| spec.keys.debounce_key.is_some()) {
            return self.reject(JobError::Invalid(DELAY_WITH_DEBOUNCE.into()));
        }
        self.set(|spec| spec.definition.delay = millis(delay))
    }

    /// Sets how many attempts the job gets in all, which must be at least 1. The default is 1.
    pub fn attempts(self, attempts: u32) -> Self {
        if attempts == 0 {
            return self.reject(JobError::Invalid("a job needs at least 1 attempt".into()));
        }
        self.set(|spec| spec.definition.max_attempts = attempts)
    }

    /// Sets the wait after a failed attempt. The default is none. A backoff without a delay of its own uses the job's.
    pub fn backoff(self, backoff: Backoff) -> Self {
        self.set(|spec| spec.definition.backoff = Some(backoff))
    }

    /// Fails an attempt that takes longer than this. Zero, the default, is no limit.
    pub fn ttl(self, ttl: Duration) -> Self {
        self.set(|spec| spec.definition.ttl = millis(ttl))
    }

    /// Removes the job, with its result, as soon as it is complete.
    pub fn remove_on_complete(self) -> Self {
        self.set(|spec| spec.definition.remove_on_complete = true)
    }

    /// Sets a key that keeps the job from being saved twice. While a job of this type with this key is in the store, in
    /// any state, saving returns that job instead.
    pub fn idempotency_key(self, key: impl Into<String>) -> Self {
        self.set_key("an idempotency key", key.into(), |spec, key| spec.key = Some(key))
    }

    /// Puts the job at the end of a sequence. The jobs of one type with the same key run one at a time, in the order in
    /// which they were saved, across all processes.
    ///
    /// The later jobs wait through this job's delay, backoffs and snoozes, whatever their priority. If the job fails
    /// for good, it [holds the sequence](crate::jobs::JobRecord::holds_sequence) until it is retried or removed,
    /// unless it was saved with [`continue_after_failure`](Self::continue_after_failure).
    ///
    /// ```
    /// # async fn example(queue: pipeline::jobs::Queue) -> Result<(), pipeline::Error> {
    /// queue.job("ledger", "open").sequence("account-7").attempts(5).save().await?;
    /// queue.job("ledger", "deposit").sequence("account-7").attempts(5).save().await?;
    /// # Ok(()) }
    /// ```
    pub fn sequence(self, key: impl Into<String>) -> Self {
        self.set_key("a sequence's key", key.into(), |spec, key| spec.keys.sequence = Some(key))
    }

    /// Lets the rest of the job's [`sequence`](Self::sequence) go on if this job fails for good. If the job is retried
    /// later, it joins the sequence at the end. Without a sequence, this setting has no effect.
    pub fn continue_after_failure(self) -> Self {
        self.set(|spec| spec.keys.continues_after_failure = true)
    }

    /// Puts the job in a group, such as its tenant. Within a priority, workers take from the groups of a type in turn,
    /// so that a large group does not keep a small one waiting. The jobs without a group share one turn.
    ///
    /// [`Queue::set_limits`] can also limit the concurrency and the rate of each group.
    ///
    /// ```
    /// # async fn example(queue: pipeline::jobs::Queue) -> Result<(), pipeline::Error> {
    /// queue.job("export", "invoices").group("acme").save().await?;
    /// # Ok(()) }
    /// ```
    pub fn group(self, key: impl Into<String>) -> Self {
        self.set_key("a group's key", key.into(), |spec, key| spec.keys.group = Some(key))
    }

    /// Delays the job by `period`, and removes the job of this type and key that is still waiting out its own period.
    /// Of a burst of saves, only the last one runs, `period` after it was saved.
    ///
    /// The period cannot be zero, and the job cannot have a [`delay`](Self::delay) besides. A job whose period has
    /// ended is never replaced.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # async fn example(queue: pipeline::jobs::Queue) -> Result<(), pipeline::Error> {
    /// queue.job("reindex", &42).debounce("document-42", Duration::from_secs(5)).save().await?;
    /// # Ok(()) }
    /// ```
    pub fn debounce(self, key: impl Into<String>, period: Duration) -> Self {
        if period.is_zero() {
            return self.reject(JobError::Invalid("a debounce period cannot be zero".into()));
        }
        if self.spec.as_ref().is_ok_and(|spec| spec.definition.delay > 0 && spec.keys.debounce_key.is_none()) {
            return self.reject(JobError::Invalid(DELAY_WITH_DEBOUNCE.into()));
        }
        self.set(|spec| spec.definition.delay = millis(period))
            .set_key("a debounce key", key.into(), |spec, key| spec.keys.debounce_key = Some(key))
    }

    /// Saves the job, and returns a handle on it once the store has it.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::Invalid`] or [`JobError::TooLarge`] if the type, a key or a setting is wrong or the data
    /// is too large, and [`JobError::Json`] if the data has no faithful JSON form. Returns [`JobError::Store`] if the
    /// store is full, fails or stays unavailable, and [`JobError::Backlog`] if too many writes are waiting for it.
    /// On PostgreSQL, it returns [`StoreError::KeyLocked`] if a transaction that has saved the same idempotency key
    /// stays open for longer than the queue's patience.
    pub async fn save(self) -> Result<Job, JobError> {
        let spec = self.spec?;
        let job_type = spec.job_type.clone();
        let job = self.queue.save_specs(vec![spec]).await?.remove(0);
        self.queue.wake_workers(job_type);
        Ok(job)
    }

    /// Sets the trace that the job continues if it is saved outside any trace.
    #[cfg(feature = "admin")]
    pub(crate) fn trace(self, context: Option<Box<crate::jobs::model::TraceContext>>) -> Self {
        self.set(|spec| spec.definition.trace = context)
    }

    /// Checks a key like any other name, and sets it. `what` names the key in the error.
    fn set_key(self, what: &'static str, key: String, set: impl FnOnce(&mut JobSpec, String)) -> Self {
        match limits::check_name(what, &key) {
            Ok(()) => self.set(|spec| set(spec, key)),
            Err(error) => self.reject(error),
        }
    }

    /// Keeps the error for `save`, unless there is an earlier one.
    fn reject(mut self, error: JobError) -> Self {
        if self.spec.is_ok() {
            self.spec = Err(error);
        }
        self
    }

    /// Changes a setting, unless the job already has a mistake.
    fn set(mut self, change: impl FnOnce(&mut JobSpec)) -> Self {
        if let Ok(spec) = &mut self.spec {
            change(spec);
        }
        self
    }
}

impl fmt::Debug for NewJob<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("NewJob").field(&self.spec.as_ref().map(|spec| &spec.job_type)).finish()
    }
}
