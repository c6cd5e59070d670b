//! The [`Harness`], with which users test resumable runs.
//!
//! A harness is a real queue with real workers, on a [`ManualClock`]. Its store is wrapped in a `RestartingStore`,
//! which takes jobs away from their attempts at the chosen [`Restarts`].

mod restarts;

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::Serialize;
use tokio::time::{Instant, sleep};

pub use self::restarts::Restarts;
use self::restarts::{Restarter, RestartingStore};
#[cfg(feature = "jobs")]
use crate::Error;
use crate::core::{lock, millis};
use crate::jobs::client::{Listing, OpenQueue, Queue};
use crate::jobs::model::{JobError, JobRecord, ManualClock, State, limits};
use crate::jobs::worker::{Handler, Worker};

/// How many jobs of one type run at a time.
const CONCURRENCY: usize = 16;
/// Jobs that stay inactive for this long are held back by a pause, a limit or a sequence.
const HELD_BACK_AFTER: Duration = Duration::from_secs(2);

/// Runs jobs in a test: it moves the clock, sends signals, and restarts resumable runs as crashes would.
///
/// ```
/// # #[cfg(feature = "jobs")] mod example {
/// use std::time::Duration;
///
/// use pipeline::jobs::{Harness, Resumable, sleep, wait_for};
/// use pipeline::prelude::*;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # pub async fn main() -> Result<(), pipeline::Error> {
/// let day = Duration::from_secs(86_400);
/// let approver = Harness::check_restarts(async |harness: &Harness| {
///     let review = Pipeline::<()>::builder("review").step(sleep("notice", day)).step(wait_for::<String>("approved"));
///     harness.process("review", review.returning::<String>().resumable().build()?).await?;
///
///     let job = harness.queue().job("review", &()).save().await?;
///     harness.advance(day).await?;
///     harness.signal(job.id(), "approved", "ada").await?;
///     Ok(job.result::<String>().await?)
/// });
/// assert_eq!(approver.await?, "ada");
/// # Ok(()) } }
/// # fn main() { #[cfg(feature = "jobs")] example::main().unwrap(); }
/// ```
pub struct Harness {
    queue: Queue,
    clock: ManualClock,
    restarter: Arc<Restarter>,
    /// The workers, each with its job type.
    workers: Mutex<Vec<(String, Worker)>>,
    /// The folder of the harness's own store, which is removed with the harness.
    folder: Option<PathBuf>,
}

impl Harness {
    /// Opens a harness on a temporary SQLite store.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be made in the system's temporary folder.
    #[cfg(feature = "jobs")]
    pub async fn new(restarts: Restarts) -> Result<Self, Error> {
        let folder = std::env::temp_dir().join(format!("pipeline-harness-{}", uuid::Uuid::now_v7()));
        std::fs::create_dir(&folder)?;
        let store = Queue::open(folder.join("jobs.db")).synchronous(crate::jobs::Synchronous::Normal);
        let mut harness = Self::on(store, restarts).await?;
        harness.folder = Some(folder);
        Ok(harness)
    }

    /// Opens a harness on any store, which nothing else may use meanwhile. The harness gives the queue its clock.
    ///
    /// # Errors
    ///
    /// Fails as opening the queue does.
    pub async fn on(store: OpenQueue, restarts: Restarts) -> Result<Self, JobError> {
        let (clock, restarter) = (ManualClock::new(), Arc::new(Restarter::new(restarts)));
        let wrap = |store| Arc::new(RestartingStore { store, restarter: restarter.clone() }) as _;
        let queue = store.clock(&clock).open_through(wrap).await?;
        Ok(Self { queue, clock, restarter, workers: Mutex::default(), folder: None })
    }

    /// Runs a scenario on a new harness several times: without restarts, with a restart after every step, and with a
    /// crash before each single write. Returns what the scenario has returned, which must be the same each time.
    ///
    /// A crash repeats the step that was about to be recorded, so this also shows whether the steps are safe to repeat.
    ///
    /// # Errors
    ///
    /// Fails if the scenario does, or if it returns something else after restarts. The error names those restarts.
    #[cfg(feature = "jobs")]
    pub async fn check_restarts<T: PartialEq + fmt::Debug>(
        scenario: impl AsyncFn(&Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let expected = scenario(&Self::new(Restarts::Never).await?).await?;
        for restarts in [Restarts::AfterEveryStep].into_iter().chain((1..).map(Restarts::BeforeWrite)) {
            let harness = Self::new(restarts).await?;
            match scenario(&harness).await {
                Ok(actual) if actual == expected => {}
                Ok(actual) => {
                    return Err(format!("with {restarts:?}, it ends with {actual:?}, not {expected:?}").into());
                }
                Err(error) => return Err(anyhow::Error::from(error).context(format!("with {restarts:?}")).into()),
            }
            if restarts != Restarts::AfterEveryStep && harness.restart_count() == 0 {
                break;
            }
        }
        Ok(expected)
    }

    /// Returns the queue, through which a test saves jobs and looks at them.
    pub fn queue(&self) -> &Queue {
        &self.queue
    }

    /// Returns the harness's clock.
    pub fn clock(&self) -> &ManualClock {
        &self.clock
    }

    /// Returns how often the harness has restarted a job.
    pub fn restart_count(&self) -> usize {
        self.restarter.count()
    }

    /// Runs the jobs of that type through a pipeline. An earlier pipeline for the type is replaced, as in a deploy.
    ///
    /// # Errors
    ///
    /// Fails as [`Queue::process`] does, or if the earlier worker does not close cleanly.
    pub async fn process(&self, job_type: &str, handler: impl Handler) -> Result<(), JobError> {
        let earlier = lock(&self.workers).extract_if(.., |(name, _)| name == job_type).next();
        if let Some((_, worker)) = earlier {
            worker.close().await?;
        }
        let worker = self.queue.process(job_type, CONCURRENCY, handler).await?;
        lock(&self.workers).push((job_type.to_owned(), worker));
        Ok(())
    }

    /// Waits until every job that the harness can run has ended, or waits for a time or a signal.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::Store`] if the store fails.
    pub async fn settle(&self) -> Result<(), JobError> {
        let mut last_active = Instant::now();
        loop {
            self.clock.caught_up().await;
            let types = self.queue.types().await?;
            if types.iter().any(|job_type| job_type.counts.active > 0) {
                last_active = Instant::now();
            }
            let has_worker = |name: &String| lock(&self.workers).iter().any(|(job_type, _)| job_type == name);
            let has_work = types.iter().any(|job_type| {
                job_type.counts.active > 0 || (job_type.counts.inactive > 0 && has_worker(&job_type.name))
            });
            if !has_work || last_active.elapsed() >= HELD_BACK_AFTER {
                return Ok(());
            }
            sleep(Duration::from_millis(1)).await;
        }
    }

    /// Lets this much time pass. The clock stops at each time at which a job is due, and the jobs
    /// [settle](Self::settle) there, so that a day takes only as long as the steps in it.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::Store`] if the store fails.
    pub async fn advance(&self, duration: Duration) -> Result<(), JobError> {
        let target = self.clock.now() + millis(duration);
        self.settle().await?;
        while self.clock.now() < target {
            let (now, delayed) = (self.clock.now(), self.delayed_jobs().await?);
            let due_times = delayed.iter().map(|job| job.promote_at).filter(|&time| time > now);
            self.clock.jump(Duration::from_millis(due_times.fold(target, u64::min) - now));
            self.settle().await?;
        }
        Ok(())
    }

    /// Sends a [signal](Queue::signal) once the jobs have settled, and lets them settle again.
    ///
    /// # Errors
    ///
    /// Fails as [`Queue::signal`] does.
    pub async fn signal(&self, id: u64, name: &str, value: &(impl Serialize + ?Sized)) -> Result<(), JobError> {
        self.settle().await?;
        self.queue.signal(id, name, value).await?;
        self.settle().await
    }

    /// Closes the workers and their pipelines. A harness that is dropped does that in the background.
    ///
    /// # Errors
    ///
    /// Fails as [`Worker::close`] does.
    pub async fn close(self) -> Result<(), JobError> {
        let workers = std::mem::take(&mut *lock(&self.workers));
        for (_, worker) in workers {
            worker.close().await?;
        }
        Ok(())
    }

    async fn delayed_jobs(&self) -> Result<Vec<JobRecord>, JobError> {
        let mut jobs: Vec<JobRecord> = Vec::new();
        loop {
            let listing = Listing::all().in_state(State::Delayed).after(jobs.last().map_or(0, |job| job.id));
            let page = self.queue.list(listing.take(limits::BATCH)).await?;
            if page.is_empty() {
                return Ok(jobs);
            }
            jobs.extend(page);
        }
    }
}

impl Drop for Harness {
    fn drop(&mut self) {
        if let Some(folder) = &self.folder {
            // Where an open file cannot be removed, it stays among the system's temporary files.
            let _ = std::fs::remove_dir_all(folder);
        }
    }
}

impl fmt::Debug for Harness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Harness").field("clock", &self.clock).finish_non_exhaustive()
    }
}
