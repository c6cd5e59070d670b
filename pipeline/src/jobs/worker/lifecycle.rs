//! Starts and closes workers.

use std::fmt;
use std::future::{Ready, ready};
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use super::handler::{DynHandler, Handler, closure_handler};
use super::worker_loop::{WorkerLoop, WorkerSettings};
use crate::Error;
use crate::core::{millis, report};
use crate::jobs::client::{Job, Queue};
use crate::jobs::model::{JobError, LoopTimer, QueueClock, limits};
use crate::store::lease;

/// How long a closing worker waits for the store, after it has stopped waiting for its jobs.
const LAST_WRITES_TIMEOUT: Duration = Duration::from_secs(5);
const DEFAULT_CLOSE_TIMEOUT: Duration = Duration::from_secs(15);

/// A worker that is about to start, from [`Queue::process`]. Await it to start the worker.
#[must_use = "await it to start the worker"]
pub struct StartWorker(WorkerSettings);

/// A running worker. Dropping it closes it in the background.
#[must_use = "a worker stops when it is dropped"]
pub struct Worker {
    /// Tells the loop until when it may wait for its jobs. Dropping it closes the loop too.
    stop: oneshot::Sender<Instant>,
    /// While this lives, [`close`](Self::close) can still close the handler. Otherwise the worker's task does.
    _can_close: oneshot::Receiver<()>,
    task: JoinHandle<()>,
    handler: Arc<dyn DynHandler>,
    close_timeout: Duration,
    clock: QueueClock,
}

/// # Running jobs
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
        let handler = handler.into_erased(&job_type).0;
        self.process_erased(job_type, concurrency, handler)
    }

    /// Like [`process`](Self::process), with a closure that gets the job's data and returns its result.
    ///
    /// # Errors
    ///
    /// Awaiting the worker fails if a setting is invalid.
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
        self.process_erased(job_type.into(), concurrency, closure_handler(handler))
    }

    /// Prepares a worker with the default settings, for any kind of handler.
    pub(crate) fn process_erased(
        &self,
        job_type: String,
        concurrency: usize,
        handler: Arc<dyn DynHandler>,
    ) -> StartWorker {
        StartWorker(WorkerSettings {
            queue: self.clone(),
            job_type,
            concurrency,
            handler,
            lease: lease::DEFAULT,
            close_timeout: DEFAULT_CLOSE_TIMEOUT,
        })
    }
}

impl StartWorker {
    /// Sets how long after this process dies its jobs go to another. The default is 30 seconds, and the least is 100
    /// ms.
    ///
    /// The lease does not limit how long a job may run, because a live worker keeps renewing it.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.0.lease = Duration::from_millis(millis(lease));
        self
    }

    /// Sets how long [`close`](Worker::close) waits for running jobs. The default is 15 seconds.
    pub fn close_timeout(mut self, limit: Duration) -> Self {
        self.0.close_timeout = Duration::from_millis(millis(limit));
        self
    }

    /// Checks the settings and the handler, and spawns the worker's loop.
    pub(crate) fn start(self) -> Result<Worker, JobError> {
        let settings = self.0;
        limits::check_name("a job's type", &settings.job_type)?;
        if settings.concurrency == 0 || settings.lease < lease::SHORTEST {
            return Err(JobError::Invalid(
                "a worker needs a concurrency of at least 1, and a lease of at least 100 ms".into(),
            ));
        }
        let runtime = Handle::try_current().map_err(|_| JobError::NoRuntime)?;
        settings.handler.check(&settings.queue)?;

        let handler = settings.handler.clone();
        let close_timeout = settings.close_timeout;
        let clock = settings.queue.clock().clone();
        let (stop, stopped) = oneshot::channel();
        let (owner, _can_close) = oneshot::channel();
        let task = runtime.spawn(run_worker(settings, clock.timer(), stopped, owner));
        Ok(Worker { stop, _can_close, task, handler, close_timeout, clock })
    }
}

/// Works until the worker is stopped. If the [`Worker`] was dropped rather than closed, this closes the handler too.
async fn run_worker(
    settings: WorkerSettings,
    timer: LoopTimer,
    stopped: oneshot::Receiver<Instant>,
    owner: oneshot::Sender<()>,
) {
    let handler = settings.handler.clone();
    let job_type = settings.job_type.clone();
    WorkerLoop::new(settings, timer, stopped).await.run().await;
    if owner.is_closed()
        && let Err(error) = handler.close().await
    {
        report(format_args!("the dropped worker for `{job_type}` did not close cleanly: {error}"));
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
    /// They first get up to three seconds to [undo](crate::IntoComponent::undo_with) their steps.
    ///
    /// The worker then closes the handler's pipeline, unless you have kept a clone of the pipeline.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::Unrecorded`] if the store has not recorded the last jobs five seconds after the timeout, and
    /// [`JobError::Close`] if the pipeline did not close cleanly.
    pub async fn close(mut self) -> Result<(), JobError> {
        let deadline = self.clock.instant() + self.close_timeout;
        // The loop may have ended by itself, because its pipeline was closed.
        let _ = self.stop.send(deadline);
        let out_of_time = async {
            self.clock.sleep_until(deadline).await;
            sleep(LAST_WRITES_TIMEOUT).await;
        };
        let has_ended = tokio::select! {
            biased;
            ended = &mut self.task => ended.is_ok(),
            () = out_of_time => false,
        };
        if !has_ended {
            self.task.abort();
            return Err(JobError::Unrecorded);
        }
        self.handler.close().await
    }
}

impl fmt::Debug for StartWorker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StartWorker").field("job_type", &self.0.job_type).finish_non_exhaustive()
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker").finish_non_exhaustive()
    }
}
