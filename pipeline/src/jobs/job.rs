use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use futures_util::future::{self, BoxFuture};
use serde::de::DeserializeOwned;
use tokio::sync::SetOnce;

use super::definition::decode;
use super::events::woken;
use super::queue::POLL;
use super::storage::{Change, Happening, Store};
use super::{Events, JobError, JobRecord, Queue, State, limits};
use crate::{Call, Error, FromRun};

/// The context entry through which a run knows its job.
pub(super) const CONTEXT_KEY: &str = "pipeline.job";

/// A handle on a saved job. Clones are cheap.
///
/// A step or sink of a handler gets one by taking `&Job`, or `Option<&Job>` if it also runs outside jobs.
#[derive(Clone)]
pub struct Job {
    queue: Queue,
    id: u64,
    /// Its events come after this one.
    last_event: u64,
    attempt: Option<Arc<Attempt>>,
}

/// One run of a job by this process.
pub(super) struct Attempt {
    /// The job's UUID, which is the same on every attempt and differs between jobs and between stores.
    pub address_id: String,
    pub token: u64,
    pub number: u32,
    pub is_last: bool,
    pub cancelled: SetOnce<()>,
    pub progress: AtomicU8,
}

impl Queue {
    /// A handle on the job with that id.
    pub async fn find(&self, id: u64) -> Result<Job, JobError> {
        let job = Job::new(self.clone(), id, self.read(Store::last_event).await?);
        job.record().await.map(|_| job)
    }
}

impl Job {
    pub(super) fn new(queue: Queue, id: u64, last_event: u64) -> Self {
        Self { queue, id, last_event, attempt: None }
    }

    pub(super) fn in_attempt(self, attempt: Arc<Attempt>) -> Self {
        Self { attempt: Some(attempt), ..self }
    }

    /// Its id.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The queue that it is in, to save further jobs.
    pub fn queue(&self) -> &Queue {
        &self.queue
    }

    /// In a handler, which attempt this is, from 1. Elsewhere 0.
    pub fn attempt(&self) -> u32 {
        self.attempt.as_ref().map_or(0, |attempt| attempt.number)
    }

    /// In a handler, whether the job fails for good if this attempt does.
    pub fn is_last_attempt(&self) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| attempt.is_last)
    }

    /// Sets its progress to `done` of `total`, in whole percent. With a total of zero, all is done.
    pub fn progress(&self, done: u64, total: u64) -> Written {
        let percent = (u128::from(done) * 100).checked_div(total.into()).map_or(100, |percent| percent.min(100) as u8);
        if self.attempt.as_ref().is_some_and(|attempt| attempt.progress.swap(percent, Relaxed) == percent) {
            return Written(Box::pin(future::ok(())));
        }
        self.write(Change::Progress { id: self.id, token: self.token(), percent })
    }

    /// Adds a line to its log.
    pub fn log(&self, line: impl AsRef<str>) -> Written {
        self.write(Change::Log {
            id: self.id,
            token: self.token(),
            line: crate::core::cut(line.as_ref(), limits::LINE_BYTES),
        })
    }

    /// In a handler, whether this attempt should stop: the job was cancelled or taken away, its ttl has passed, or the
    /// worker has stopped waiting for it. Async steps are dropped then; blocking ones have to ask.
    pub fn is_cancelled(&self) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| attempt.cancelled.initialized())
    }

    /// Waits until [`is_cancelled`](Self::is_cancelled).
    pub async fn cancelled(&self) {
        match &self.attempt {
            Some(attempt) => *attempt.cancelled.wait().await,
            None => future::pending().await,
        }
    }

    /// The job as it stands now.
    pub async fn record(&self) -> Result<JobRecord, JobError> {
        self.queue.record(self.id).await
    }

    /// Its events since it was saved, or since this handle was made if that was by another way.
    pub fn events(&self) -> Events {
        Events::new(self.queue.clone(), Some(self.id), self.last_event)
    }

    /// Waits until it has ended, and returns its result. A job without one has `()`.
    ///
    /// A job that was removed, also by [`remove_on_complete`](super::NewJob::remove_on_complete), is
    /// [`NotFound`](JobError::NotFound).
    pub async fn result<T: DeserializeOwned>(&self) -> Result<T, JobError> {
        let _awaiting = super::worker::awaiting_a_job();
        let mut hints = self.queue.hints();
        loop {
            let JobRecord { id, state, result, error, .. } = self.record().await?;
            match state {
                State::Complete => {
                    return decode("the job's result", result.as_ref().map_or("null", |json| json.get()));
                }
                State::Failed => return Err(JobError::Failed { id, error: error.unwrap_or_default() }),
                _ => {}
            }
            let ends = [Happening::Complete, Happening::Failed, Happening::Remove];
            woken(&mut hints, POLL, |event| event.id == id && ends.contains(&event.happening)).await;
        }
    }

    /// In a handler, the job's UUID. Elsewhere it is empty.
    pub(super) fn uuid(&self) -> &str {
        self.attempt.as_ref().map_or("", |attempt| &attempt.address_id)
    }

    pub(super) fn cancel_attempt(&self) {
        self.attempt.iter().for_each(|attempt| drop(attempt.cancelled.set(())));
    }

    fn token(&self) -> Option<u64> {
        Some(self.attempt.as_ref()?.token)
    }

    fn write(&self, change: Change) -> Written {
        if self.queue.0.writer.is_crowded() {
            return Written(Box::pin(future::err(JobError::Backlog)));
        }
        let (id, reply) = (self.id, self.queue.write_one(change));
        Written(Box::pin(async move { reply.await?.applied(id) }))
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

/// A write that is already on its way, ahead of the job's outcome. Await it only to know that the store has it.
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
