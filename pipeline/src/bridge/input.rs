//! An input that reads jobs in the order of their ids, and completes each once it is acknowledged.
//!
//! It holds the whole type on one lease, and claims no job, so a resumed run goes on at once. A crash can fall between a checkpoint and the completion
//! of its jobs, so the bookmark lists the jobs that were read and may not be complete. A resumed run completes those first.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::time::Duration;

use futures_util::future::try_join_all;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::{Jobs, outlasting};
use crate::Error;
use crate::jobs::{Arrivals, JobError, JobRecord, Listing, Queue, ReaderLease, State, limits};
use crate::records::Value;
use crate::stream::Segment;
use crate::stream::plugin::{About, Assignment, Batch, InputPlugin, Supply};

/// So many jobs can wait for the next checkpoint.
const UNSETTLED: usize = 20_000;
const BATCH_BYTES: usize = 16 << 20;
/// Once it has caught up, jobs gather for this long, since each batch costs a whole bookmark.
const GATHERING: Duration = Duration::from_millis(20);
/// How often it starts from the lowest id again, for jobs that were delayed or are retried.
const REWINDING: Duration = Duration::from_secs(1);

impl Queue {
    /// A workflow's input that takes the data of each job of this type, in the order in which they were saved. With
    /// checkpoints each counts once, so this is how a pipeline feeds a workflow durably. It never ends.
    ///
    /// A type has one workflow that reads it, or workers. The run fails with [`JobError::Taken`] if others were first, and
    /// workers that come later stand by.
    pub fn input<T: Segment + DeserializeOwned>(&self, job_type: &str) -> impl InputPlugin<Segment = T> + use<T> {
        FromJobs::new(Jobs::of(self, job_type))
    }
}

pub(super) struct FromJobs<T> {
    jobs: Jobs,
    assignment: Option<Assignment>,
    /// It is held from `open` on.
    lease: Option<ReaderLease>,
    books: watch::Sender<Books>,
    arrivals: Option<Arrivals>,
    /// The last id that it has seen since it was rewound.
    cursor: u64,
    rewound_at: Instant,
    next_read: Instant,
    segment: PhantomData<fn() -> T>,
}

#[derive(Default)]
struct Books {
    /// By id, when each job was saved. That tells it from one with the same id in a store that has replaced its own.
    unsettled: BTreeMap<u64, u64>,
    /// Why some could not be completed.
    failure: Option<JobError>,
}

/// Each pair is a job that was read and may not be complete: its id, and when it was saved.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Bookmark {
    Current { state_id: u64, unsettled: Vec<(u64, u64)> },
    Version1(Vec<(u64, u64)>),
}

impl<T> FromJobs<T> {
    pub fn new(jobs: Jobs) -> Self {
        let (books, now) = (watch::Sender::default(), Instant::now());
        Self {
            jobs,
            assignment: None,
            lease: None,
            books,
            arrivals: None,
            cursor: 0,
            rewound_at: now,
            next_read: now,
            segment: PhantomData,
        }
    }

    async fn until_unsettled_are(&self, at_most: usize) -> Result<(), Error> {
        let mut books = self.books.subscribe();
        let books = books.wait_for(|books| books.unsettled.len() <= at_most || books.failure.is_some()).await?;
        books.failure.clone().map_or(Ok(()), |failure| Err(failure.into()))
    }

    /// Some that it has not read, or `None` if there are none after the cursor.
    async fn next_jobs(&mut self, queue: &Queue, room: usize) -> Result<Option<Vec<JobRecord>>, JobError> {
        let job_type = &self.jobs.job_type;
        let waiting = Listing::all().of_type(job_type).in_state(State::Inactive).after(self.cursor).take(limits::BATCH);
        let mut ids = outlasting(|| queue.ids(waiting.clone())).await?;
        let Some(&last) = ids.last() else {
            self.assignment.iter().for_each(Assignment::note_caught_up);
            return Ok(None);
        };
        if outlasting(|| queue.paused_types()).await?.contains(job_type) {
            return Ok(None);
        }
        if ids.len() < limits::BATCH.min(room) {
            self.next_read = Instant::now() + GATHERING;
        }
        // One that leaves the books after this is complete, which its record then says.
        ids.retain(|id| !self.books.borrow().unsettled.contains_key(id));
        let (mut jobs, mut bytes) = (Vec::new(), 0);
        self.cursor = last;
        for (index, few) in ids.chunks(limits::READ_TOGETHER.min(room)).enumerate() {
            if index > 0 && (bytes > BATCH_BYTES || jobs.len() + few.len() > room) {
                self.cursor = few[0] - 1;
                break;
            }
            for job in outlasting(|| queue.records(few)).await?.into_iter().filter(|job| job.state == State::Inactive) {
                bytes += job.data.get().len();
                jobs.push(job);
            }
        }
        Ok(Some(jobs))
    }

    /// Fails if the process was held up for so long that others have taken the type.
    async fn confirm_lease(&self) -> Result<(), Error> {
        let Some(lease) = &self.lease else { return Err("the input is not open".into()) };
        let confirmed = outlasting(|| lease.confirm()).await;
        if let (Err(JobError::Taken { workflow: Some(workflow), .. }), Some(assignment)) =
            (&confirmed, &self.assignment)
            && assignment.is_shared
            && *workflow == assignment.workflow
        {
            // Another process has taken this run's partition over, and the run is about to be stopped.
            assignment.warn("another process of this workflow now reads its jobs");
            return std::future::pending().await;
        }
        Ok(confirmed?)
    }

    async fn wait_for_jobs(&mut self, queue: &Queue, room: usize) -> Result<Vec<JobRecord>, Error> {
        sleep_until(self.next_read).await;
        loop {
            self.until_unsettled_are(UNSETTLED).await?;
            if self.rewound_at.elapsed() >= REWINDING {
                (self.cursor, self.rewound_at) = (0, Instant::now());
            }
            match self.next_jobs(queue, room).await? {
                Some(jobs) if jobs.is_empty() => {}
                Some(jobs) => return self.confirm_lease().await.map(|()| jobs),
                None => self.arrivals.get_or_insert_with(|| Arrivals::new(queue)).wait(&self.jobs.job_type).await,
            }
        }
    }
}

impl<T: Segment + DeserializeOwned> InputPlugin for FromJobs<T> {
    type Segment = T;

    fn about(&self) -> About {
        self.jobs.about().resumable().consumed().polled()
    }

    fn assign(&mut self, assignment: &Assignment) {
        self.assignment = Some(assignment.clone());
    }

    async fn open(&mut self, bookmark: Option<Value>) -> Result<(), Error> {
        let queue = self.jobs.queue().await?;
        let (state_id, counted) = match bookmark.unwrap_or_default().to()? {
            Some(Bookmark::Current { state_id, unsettled }) => (Some(state_id), unsettled),
            Some(Bookmark::Version1(unsettled)) => (None, unsettled),
            None => (None, Vec::new()),
        };
        let workflow = self.assignment.as_ref().map_or("", |assignment| &assignment.workflow);
        self.lease = Some(ReaderLease::acquire(&queue, &self.jobs.job_type, workflow, state_id).await?);
        for counted in counted.chunks(limits::READ_TOGETHER) {
            let found = queue.records(&Vec::from_iter(counted.iter().map(|&(id, _)| id))).await?;
            let open =
                found.iter().filter(|job| job.state == State::Inactive && counted.contains(&(job.id, job.created_at)));
            try_join_all(open.map(|job| Ending::of(job).apply(&queue))).await?;
        }
        Ok(())
    }

    async fn read(&mut self, batch: &mut Batch<T>) -> Result<Supply, Error> {
        let queue = self.jobs.queue().await?;
        let jobs = self.wait_for_jobs(&queue, batch.room().max(1)).await?;
        for job in &jobs {
            match job.data() {
                Ok(segment) => batch.push(segment),
                Err(error) => batch.reject(job.data.get(), format!("job {}: {error}", job.id)),
            }
        }
        self.books.send_modify(|books| books.unsettled.extend(jobs.iter().map(|job| (job.id, job.created_at))));
        let settling = settle(queue, jobs.iter().map(Ending::of).collect(), self.books.clone());
        batch.on_acknowledged(|| drop(tokio::spawn(settling)));
        Ok(Supply::More)
    }

    fn bookmark(&self) -> Value {
        let state_id = self.lease.as_ref().map_or(0, ReaderLease::state_id);
        let unsettled = Vec::from_iter(self.books.borrow().unsettled.iter().map(|(&id, &saved_at)| (id, saved_at)));
        Value::of(&Bookmark::Current { state_id, unsettled }).unwrap_or_default()
    }

    async fn close(&mut self) -> Result<(), Error> {
        self.until_unsettled_are(0).await?;
        if let Some(lease) = self.lease.take() {
            lease.release().await;
        }
        Ok(())
    }
}

/// What becomes of a job that has been counted.
#[derive(Clone, Copy)]
struct Ending {
    id: u64,
    removes: bool,
}

impl Ending {
    fn of(job: &JobRecord) -> Self {
        Self { id: job.id, removes: job.remove_on_complete }
    }

    async fn apply(self, queue: &Queue) -> Result<(), JobError> {
        let Self { id, removes } = self;
        let end =
            || async move { if removes { queue.remove(id).await } else { queue.set_state(id, State::Complete).await } };
        outlasting(end).await.or_else(|error| if error == JobError::NotFound(id) { Ok(()) } else { Err(error) })
    }
}

async fn settle(queue: Queue, endings: Vec<Ending>, books: watch::Sender<Books>) {
    let settled = try_join_all(endings.iter().map(|ending| ending.apply(&queue))).await;
    books.send_modify(|books| match settled {
        Ok(_) => endings.iter().for_each(|ending| _ = books.unsettled.remove(&ending.id)),
        Err(error) => books.failure = Some(error),
    });
}
