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

use super::failure_hook::FailureHook;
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
    /// While this lives, [`close`](Self::close) can still close the handler. Otherwise the worker's task does. The
    /// task drops the other end when it ends.
    can_close: oneshot::Receiver<()>,
    task: JoinHandle<Result<(), JobError>>,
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
            failure_hook: None,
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

    /// Calls `hook` with the job and its error when a job is about to fail for good: its last attempt has failed, its
    /// error is permanent, or it keeps killing its worker. The hook is not called for a job that an operator cancels.
    ///
    /// The hook runs before the failure is recorded, and the job keeps its slot and its lease meanwhile. If the worker
    /// dies first, the attempt is repeated, so make the hook safe to repeat too. An error or a panic in the hook is
    /// logged, and the job still fails.
    ///
    /// ```
    /// # use pipeline::jobs::{Job, Queue};
    /// # async fn send(_: String, _: Job) -> Result<(), pipeline::Error> { Ok(()) }
    /// # async fn example(queue: Queue) -> Result<(), pipeline::Error> {
    /// let worker = queue
    ///     .process_fn("email", 8, send)
    ///     .on_final_failure(async |job: Job, error: pipeline::Error| {
    ///         let address: String = job.record().await?.data()?;
    ///         job.queue().job("alert", &format!("cannot write to {address}: {error}")).save().await?;
    ///         Ok(())
    ///     })
    ///     .await?;
    /// # Ok(()) }
    /// ```
    pub fn on_final_failure<F>(mut self, hook: impl Fn(Job, Error) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), Error>> + Send + 'static,
    {
        self.0.failure_hook = Some(FailureHook::new(hook));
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
        let (owner, can_close) = oneshot::channel();
        let task = runtime.spawn(run_worker(settings, clock.timer(), stopped, owner));
        Ok(Worker { stop, can_close, task, handler, close_timeout, clock })
    }
}

/// Works until the worker is stopped. If the [`Worker`] was dropped rather than closed, this closes the handler too.
async fn run_worker(
    settings: WorkerSettings,
    timer: LoopTimer,
    stopped: oneshot::Receiver<Instant>,
    owner: oneshot::Sender<()>,
) -> Result<(), JobError> {
    let handler = settings.handler.clone();
    let job_type = settings.job_type.clone();
    let result = WorkerLoop::new(settings, timer, stopped).await.run().await;
    if owner.is_closed()
        && let Err(error) = handler.close().await
    {
        report(format_args!("the dropped worker for `{job_type}` did not close cleanly: {error}"));
    }
    result
}

impl IntoFuture for StartWorker {
    type Output = Result<Worker, JobError>;
    type IntoFuture = Ready<Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        ready(self.start())
    }
}

impl Worker {
    /// Waits until the worker has stopped by itself, because its pipeline was closed or a later release has migrated
    /// its store. [`close`](Self::close) then returns any error. Dropping this future leaves the worker running.
    pub async fn stopped(&mut self) {
        if !self.can_close.is_terminated() {
            let _ = (&mut self.can_close).await;
        }
    }

    /// Stops claiming, and waits for the running jobs. Those that outlast the
    /// [timeout](StartWorker::close_timeout) are cancelled and go back to the queue, without using an attempt.
    /// They first get up to three seconds to [undo](crate::IntoComponent::undo_with) their steps.
    ///
    /// The worker then closes the handler's pipeline, unless you have kept a clone of the pipeline.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::Unrecorded`] if the store has not recorded the last jobs five seconds after the timeout, and
    /// [`JobError::Close`] if the pipeline did not close cleanly. Returns [`JobError::Store`] if the worker has
    /// stopped because its store has a [newer format](crate::jobs::StoreError::Newer).
    pub async fn close(mut self) -> Result<(), JobError> {
        let deadline = self.clock.instant() + self.close_timeout;
        // The loop may have ended by itself.
        let _ = self.stop.send(deadline);
        let out_of_time = async {
            self.clock.sleep_until(deadline).await;
            sleep(LAST_WRITES_TIMEOUT).await;
        };
        let ended = tokio::select! {
            biased;
            ended = &mut self.task => ended.ok(),
            () = out_of_time => None,
        };
        let Some(worked) = ended else {
            self.task.abort();
            return Err(JobError::Unrecorded);
        };
        let closed = self.handler.close().await;
        worked.and(closed)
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
