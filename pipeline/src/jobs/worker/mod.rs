//! Workers: they claim jobs, run their handlers, keep their leases and record their outcomes.

mod attempt;
mod crew;
mod handler;
mod isolation;
mod leases;
mod occupancy;

use std::fmt;
use std::future::{Ready, ready};
use std::sync::Arc;
use std::time::Duration;

use crew::Crew;
pub(super) use handler::{Handled, PipelineAttempt, Work};
pub use handler::{Handler, Returning};
pub(super) use occupancy::awaiting_a_job;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::{Job, JobError, Queue, limits};
use crate::Error;
use crate::core::{millis, report};

/// How long a closing worker waits for the store, after it has stopped waiting for its jobs.
const LAST_WRITES: Duration = Duration::from_secs(5);

/// A worker about to start, from [`Queue::process`]. Await it.
#[must_use = "await it to start the worker"]
pub struct StartWorker {
    queue: Queue,
    job_type: String,
    concurrency: usize,
    work: Arc<dyn Work>,
    lease: Duration,
    close_timeout: Duration,
}

/// A running worker. Dropping it closes it in the background.
#[must_use = "a worker stops when it is dropped"]
pub struct Worker {
    stop: oneshot::Sender<()>,
    /// While this lives, [`close`](Self::close) can still close the handler. Otherwise the worker's task does.
    _can_close: oneshot::Receiver<()>,
    crew: JoinHandle<()>,
    work: Arc<dyn Work>,
    close_timeout: Duration,
}

/// # Working
impl Queue {
    /// Runs jobs of that type through a pipeline, at most `concurrency` at a time. A job's data is the input.
    ///
    /// The job is complete once the run and its background sinks have succeeded. The pipeline's
    /// [`on_error`](crate::Builder::on_error) handlers and recovery pipelines apply only if no other attempt follows.
    ///
    /// # Errors
    ///
    /// Awaiting the worker fails if a setting is invalid, or if the pipeline is
    /// [`returning`](crate::Pipeline::returning) a type that no step makes.
    pub fn process(&self, job_type: impl Into<String>, concurrency: usize, handler: impl Handler) -> StartWorker {
        let job_type = job_type.into();
        let work = handler.into_work(&job_type).0;
        self.process_with(job_type, concurrency, work)
    }

    /// [`process`](Self::process) with a closure, which gets the job's data and returns its result.
    pub fn process_fn<D, R, F>(
        &self,
        job_type: impl Into<String>,
        concurrency: usize,
        handler: impl Fn(D, Job) -> F + Send + Sync + 'static,
    ) -> StartWorker
    where
        D: DeserializeOwned + 'static,
        R: Serialize,
        F: Future<Output = Result<R, Error>> + Send + 'static,
    {
        self.process_with(job_type.into(), concurrency, handler::of_closure(handler))
    }

    pub(super) fn process_with(&self, job_type: String, concurrency: usize, work: Arc<dyn Work>) -> StartWorker {
        let (lease, close_timeout) = (crate::store::lease::DEFAULT, Duration::from_secs(15));
        StartWorker { queue: self.clone(), job_type, concurrency, work, lease, close_timeout }
    }
}

impl StartWorker {
    /// How long after this process dies its jobs go to another. The default is 30 seconds, and the least 100 ms.
    ///
    /// It does not limit how long a job may run: a live worker keeps renewing it.
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease: Duration::from_millis(millis(lease)), ..self }
    }

    /// How long [`close`](Worker::close) waits for running jobs. The default is 15 seconds.
    pub fn close_timeout(self, limit: Duration) -> Self {
        Self { close_timeout: Duration::from_millis(millis(limit)), ..self }
    }

    pub(super) fn start(self) -> Result<Worker, JobError> {
        limits::check_name("a job's type", &self.job_type)?;
        if self.concurrency == 0 || self.lease < crate::store::lease::SHORTEST {
            return Err(JobError::Invalid(
                "a worker needs a concurrency of at least 1, and a lease of at least 100 ms".into(),
            ));
        }
        let runtime = Handle::try_current().map_err(|_| JobError::NoRuntime)?;
        self.work.check(&self.queue)?;
        let (stop, stopped) = oneshot::channel();
        let (work, close_timeout) = (self.work.clone(), self.close_timeout);
        let (owner, _can_close) = oneshot::channel();
        Ok(Worker { stop, _can_close, crew: runtime.spawn(self.run(stopped, owner)), work, close_timeout })
    }

    /// Works until the worker is stopped. If the [`Worker`] was dropped rather than closed, this closes the handler too.
    async fn run(self, stopped: oneshot::Receiver<()>, owner: oneshot::Sender<()>) {
        let (work, job_type) = (self.work.clone(), self.job_type.clone());
        Crew::run(self, stopped).await;
        if owner.is_closed()
            && let Err(error) = work.close().await
        {
            report(format_args!("the dropped worker for `{job_type}` did not close cleanly: {error}"));
        }
    }
}

impl IntoFuture for StartWorker {
    type Output = Result<Worker, JobError>;
    type IntoFuture = Ready<Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        ready(self.start())
    }
}

impl Worker {
    /// Stops claiming, and waits for the running jobs. Those that outlast the
    /// [timeout](StartWorker::close_timeout) are cancelled and go back to the queue, without using an attempt.
    ///
    /// It then closes the handler's pipeline, unless you have kept a clone of that.
    pub async fn close(mut self) -> Result<(), JobError> {
        drop(self.stop);
        if !matches!(tokio::time::timeout(self.close_timeout + LAST_WRITES, &mut self.crew).await, Ok(Ok(()))) {
            self.crew.abort();
            return Err(JobError::Unrecorded);
        }
        self.work.close().await
    }
}

impl fmt::Debug for StartWorker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StartWorker").field("job_type", &self.job_type).finish_non_exhaustive()
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker").finish_non_exhaustive()
    }
}
