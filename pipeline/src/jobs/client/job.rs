//! The handle on a saved job, which both its producer and its handler use.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use futures_util::future::{self, BoxFuture};
use serde::de::DeserializeOwned;
use tokio::sync::SetOnce;
use tokio::time::Instant;

use super::events::Events;
use super::occupancy;
use super::queue::Queue;
use crate::core::{RetryPolicy, truncate};
use crate::jobs::model::{JobError, JobRecord, decode, limits};
use crate::jobs::store::{Change, JobStore, RunFlags};
use crate::{Call, Error, FromRun};

/// The context entry through which a run knows its job.
pub(crate) const CONTEXT_KEY: &str = "pipeline.job";

/// A handle on a saved job. Clones are cheap.
///
/// A step or sink of a handler gets one by taking `&Job`, or `Option<&Job>` if it also runs outside jobs.
#[derive(Clone)]
pub struct Job {
    queue: Queue,
    id: u64,
    /// The number of the event after which this handle's subscriptions start.
    last_event: u64,
    /// The attempt that this handle belongs to, if a worker made the handle.
    attempt: Option<Arc<AttemptState>>,
}

/// What the handles of one attempt share.
pub(crate) struct AttemptState {
    /// The job's UUID, which is the same on every attempt and differs between jobs and between stores.
    pub address_id: String,
    /// The token of the claim, without which the store refuses the attempt's writes.
    pub token: u64,
    /// The attempt's number, from 1.
    pub number: u32,
    pub is_last: bool,
    /// Whether the job has failed by losing its leases.
    pub is_failing: bool,
    pub run_flags: RunFlags,
    pub retry_policy: RetryPolicy,
    /// When the job was claimed, by the store's clock and by the queue's monotonic one.
    pub claimed_at: (u64, Instant),
    pub cancelled: SetOnce<()>,
    /// The last percentage that was sent, so that a repeat costs no write.
    pub progress: AtomicU8,
}

impl Queue {
    /// Returns a handle on the job with that id.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::NotFound`] if there is no such job, and [`JobError::Store`] if the store fails or stays
    /// unavailable.
    pub async fn find(&self, id: u64) -> Result<Job, JobError> {
        let job = Job::new(self.clone(), id, self.read(JobStore::last_event).await?);
        job.record().await?;
        Ok(job)
    }

    /// Returns a handle on the job of that type that was saved with this
    /// [idempotency key](crate::jobs::NewJob::idempotency_key), or `None` if the store has no such job.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::Invalid`] or [`JobError::TooLarge`] if no job can have that type or key, and
    /// [`JobError::Store`] if the store fails or stays unavailable.
    pub async fn find_by_key(&self, job_type: &str, key: &str) -> Result<Option<Job>, JobError> {
        limits::check_name("a job's type", job_type)?;
        limits::check_name("an idempotency key", key)?;
        let last_event = self.read(JobStore::last_event).await?;
        let id = self.read(|store| store.id_of_key(job_type.to_owned(), key.to_owned())).await?;
        Ok(id.map(|id| Job::new(self.clone(), id, last_event)))
    }

    /// Returns the id of the job of that type that has this idempotency key, or else [`JobError::KeyNotFound`].
    pub(crate) async fn require_key(&self, job_type: &str, key: &str) -> Result<u64, JobError> {
        let missing = || JobError::KeyNotFound { job_type: job_type.to_owned(), key: key.to_owned() };
        Ok(self.find_by_key(job_type, key).await?.ok_or_else(missing)?.id())
    }
}

impl Job {
    pub(crate) fn new(queue: Queue, id: u64, last_event: u64) -> Self {
        Self { queue, id, last_event, attempt: None }
    }

    pub(crate) fn in_attempt(self, attempt: Arc<AttemptState>) -> Self {
        Self { attempt: Some(attempt), ..self }
    }

    /// Returns the job's id.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Returns the job's queue, through which a handler can save further jobs.
    pub fn queue(&self) -> &Queue {
        &self.queue
    }

    /// In a handler, returns which attempt this is, from 1. Elsewhere it returns 0.
    pub fn attempt(&self) -> u32 {
        self.attempt.as_ref().map_or(0, |attempt| attempt.number)
    }

    /// In a handler, whether the job fails for good if this attempt does.
    pub fn is_last_attempt(&self) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| attempt.is_last)
    }

    /// Sets the job's progress to `done` of `total`, in whole percent. A total of zero counts as 100 percent.
    pub fn progress(&self, done: u64, total: u64) -> Written {
        let percent = match total {
            0 => 100,
            _ => (u128::from(done) * 100 / u128::from(total)).min(100) as u8,
        };
        if let Some(attempt) = &self.attempt
            && attempt.progress.swap(percent, Relaxed) == percent
        {
            return Written(Box::pin(future::ok(())));
        }
        self.write(Change::Progress { id: self.id, token: self.token(), percent })
    }

    /// Adds a line to the job's log. The line is cut to [`limits::LINE_BYTES`].
    pub fn log(&self, line: impl AsRef<str>) -> Written {
        self.write(Change::Log { id: self.id, token: self.token(), line: truncate(line.as_ref(), limits::LINE_BYTES) })
    }

    /// In a handler, whether this attempt should stop: the job was cancelled or taken away, its ttl has passed, or the
    /// worker has stopped waiting for it. Async steps are dropped then; blocking ones have to ask.
    pub fn is_cancelled(&self) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| attempt.cancelled.initialized())
    }

    /// Waits until [`is_cancelled`](Self::is_cancelled) is true. Outside a handler it waits for ever.
    pub async fn cancelled(&self) {
        match &self.attempt {
            Some(attempt) => *attempt.cancelled.wait().await,
            None => future::pending().await,
        }
    }

    /// Reads the job as it stands now.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::NotFound`] if there is no such job, and [`JobError::Store`] if the store fails or stays
    /// unavailable.
    pub async fn record(&self) -> Result<JobRecord, JobError> {
        self.queue.record(self.id).await
    }

    /// Subscribes to the job's events. They start when the job was saved if this handle came from saving it, and
    /// otherwise when the handle was made.
    pub fn events(&self) -> Events {
        Events::new(self.queue.clone(), Some(self.id), self.last_event)
    }

    /// Waits until the job has ended, and returns its result. A job without a result has `()`.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::Failed`] if the job has failed, [`JobError::Json`] if its result is not a `T`,
    /// [`JobError::NotFound`] if it was removed, also by
    /// [`remove_on_complete`](crate::jobs::NewJob::remove_on_complete), and [`JobError::Store`] if the store fails or
    /// stays unavailable.
    pub async fn result<T: DeserializeOwned>(&self) -> Result<T, JobError> {
        let _awaiting = occupancy::awaiting_a_job();
        decode("the job's result", self.queue.result_json(self.id).await?.as_deref().unwrap_or("null"))
    }

    /// In a handler, returns the job's UUID. Elsewhere the text is empty.
    pub(crate) fn uuid(&self) -> &str {
        self.attempt.as_ref().map_or("", |attempt| &attempt.address_id)
    }

    /// Returns what the handles of the attempt share. A worker must have made this handle.
    pub(crate) fn claim(&self) -> &AttemptState {
        self.attempt.as_ref().expect("a worker made the handle")
    }

    /// In a handler, estimates the store's time. It is never ahead of that, whatever this machine's clock says.
    pub(crate) fn store_time(&self) -> u64 {
        let (time, instant) = self.claim().claimed_at;
        time + (self.queue.clock().instant() - instant).as_millis() as u64
    }

    /// Tells the attempt's handler to stop.
    pub(crate) fn cancel_attempt(&self) {
        if let Some(attempt) = &self.attempt {
            // The attempt may have been cancelled already.
            let _ = attempt.cancelled.set(());
        }
    }

    /// In a handler, returns the number of the last event before the write that claimed the job.
    pub(crate) fn last_event(&self) -> u64 {
        self.last_event
    }

    /// In a handler, returns the token of the attempt's claim.
    pub(crate) fn token(&self) -> Option<u64> {
        Some(self.attempt.as_ref()?.token)
    }

    /// Queues a write that may be lost. It is refused early, to leave room for the writes that must not be.
    fn write(&self, change: Change) -> Written {
        if self.queue.0.writer.is_half_full() {
            return Written(Box::pin(future::err(JobError::Backlog)));
        }
        let id = self.id;
        let reply = self.queue.write_one(change);
        Written(Box::pin(async move { reply.await?.into_result(id) }))
    }
}

impl FromRun for Job {
    const READS_RESULTS: bool = false;

    fn from_run(call: &Call<'_>) -> Result<Option<Self>, Error> {
        Ok(call.context().get(CONTEXT_KEY).cloned())
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("id", &self.id).field("attempt", &self.attempt()).finish()
    }
}

/// A write of a job's progress or log that is already on its way, ahead of the job's outcome.
///
/// Await it only to know that the store has it. That fails with [`JobError::Stale`] if the attempt no longer holds the
/// job, with [`JobError::NotFound`] if the job is gone, and with [`JobError::Backlog`] if too many writes are waiting.
pub struct Written(BoxFuture<'static, Result<(), JobError>>);

impl Future for Written {
    type Output = Result<(), JobError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.as_mut().poll(context)
    }
}

impl fmt::Debug for Written {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Written").finish_non_exhaustive()
    }
}
