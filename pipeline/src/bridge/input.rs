//! An input that reads jobs in the order of their ids, and completes each once it is acknowledged.
//!
//! The input holds the whole type on one lease, and claims no job, so a resumed run goes on at once. A crash can fall
//! between a checkpoint and the completion of its jobs, so the bookmark lists the jobs that were read and may not be
//! complete. A resumed run completes those first.
//!
//! On PostgreSQL, a job can be committed after a job with a higher id was read. Before the input takes newly listed
//! jobs, it therefore looks for such late jobs. A job that was visible before another was saved thus comes first.

use std::collections::{BTreeMap, VecDeque};
use std::marker::PhantomData;
use std::time::Duration;

use futures_util::future::try_join_all;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::location::{JobLocation, retry_through_outages};
use crate::Error;
use crate::jobs::{Arrivals, JobError, JobRecord, Listing, Queue, ReaderLease, State, limits};
use crate::records::Value;
use crate::stream::Segment;
use crate::stream::plugin::{About, Assignment, Batch, InputPlugin, Supply};

/// The input stops reading while more jobs than this wait for the next checkpoint.
const MAX_PENDING_JOBS: usize = 20_000;
/// A batch ends once its jobs have more data than this.
const BATCH_BYTES: usize = 16 << 20;
/// Once the input has caught up, it lets jobs gather for this long, since each batch costs a whole bookmark.
const BATCHING_DELAY: Duration = Duration::from_millis(20);
/// How often the input starts from the lowest id again, to find jobs that were delayed, retried or committed late.
const REWIND_INTERVAL: Duration = Duration::from_secs(1);

impl Queue {
    /// Returns a workflow's input that takes the data of each job of this type, in the order in which the jobs were
    /// saved. With checkpoints each job counts once, so this is how a pipeline feeds a workflow durably. The input
    /// never ends.
    ///
    /// On PostgreSQL, a job comes before every job that is saved after its commit, and jobs whose transactions overlap
    /// come in either order. The input ignores priorities, sequences, groups and limits.
    ///
    /// A type has either one workflow that reads it, or workers. The run fails with [`JobError::Taken`] if others were
    /// first, and workers that come later stand by.
    pub fn input<T: Segment + DeserializeOwned>(&self, job_type: &str) -> impl InputPlugin<Segment = T> + use<T> {
        JobInput::new(JobLocation::of(self, job_type))
    }
}

/// The input that [`Queue::input`] returns.
pub(super) struct JobInput<T> {
    location: JobLocation,
    assignment: Option<Assignment>,
    /// The lease on the type, which is held from `open` until `close`.
    lease: Option<ReaderLease>,
    /// The jobs that were read and are not complete yet. The tasks that complete them share it.
    pending: watch::Sender<PendingJobs>,
    arrivals: Option<Arrivals>,
    /// The last id that the input has seen since it was rewound.
    cursor: u64,
    /// The jobs up to the cursor that were listed and are still to be read, in order.
    unread: VecDeque<u64>,
    rewound_at: Instant,
    /// The earliest time for the next read.
    next_read: Instant,
    segment: PhantomData<fn() -> T>,
}

/// The jobs that were read and are not complete yet.
#[derive(Default)]
struct PendingJobs {
    /// When each job was saved. That tells it from a job with the same id in a store that has replaced its own.
    saved_at_by_id: BTreeMap<u64, u64>,
    /// The reason why some jobs could not be completed.
    failure: Option<JobError>,
}

/// The input's part of a checkpoint. Each pair is a job that was read and may not be complete: its id, and when it was
/// saved.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum JobBookmark {
    /// The form that this release writes.
    Current { state_id: u64, unsettled: Vec<(u64, u64)> },
    /// The earlier form, which has no state id.
    Version1(Vec<(u64, u64)>),
}

impl<T> JobInput<T> {
    pub fn new(location: JobLocation) -> Self {
        let now = Instant::now();
        Self {
            location,
            assignment: None,
            lease: None,
            pending: watch::Sender::default(),
            arrivals: None,
            cursor: 0,
            unread: VecDeque::new(),
            rewound_at: now,
            next_read: now,
            segment: PhantomData,
        }
    }

    /// Waits until no more than that many jobs are pending. Fails if any job could not be completed.
    async fn wait_until_pending_at_most(&self, at_most: usize) -> Result<(), Error> {
        let mut pending = self.pending.subscribe();
        let pending =
            pending.wait_for(|pending| pending.saved_at_by_id.len() <= at_most || pending.failure.is_some()).await?;
        match &pending.failure {
            Some(failure) => Err(failure.clone().into()),
            None => Ok(()),
        }
    }

    /// Lists a page of the type's inactive jobs after that id.
    async fn inactive_ids(&self, queue: &Queue, after: u64) -> Result<Vec<u64>, JobError> {
        let listing = Listing::all().of_type(&self.location.job_type).in_state(State::Inactive).after(after);
        retry_through_outages(|| queue.ids(listing.clone().take(limits::BATCH))).await
    }

    /// Returns the inactive jobs up to the cursor that have not been read. It stops once it has found a page of them.
    async fn late_ids(&self, queue: &Queue) -> Result<Vec<u64>, JobError> {
        let mut late = Vec::new();
        let mut after = 0;
        while after < self.cursor && late.len() < limits::BATCH {
            let ids = self.inactive_ids(queue, after).await?;
            let pending = &self.pending.borrow().saved_at_by_id;
            late.extend(ids.iter().filter(|&&id| id <= self.cursor && !pending.contains_key(&id)));
            let Some(&last) = ids.get(limits::BATCH - 1) else { break };
            // Consecutive pending ids have no late job between them, and so need no listing.
            after = last;
            while pending.contains_key(&(after + 1)) {
                after += 1;
            }
        }
        Ok(late)
    }

    /// Lists the next jobs to read, and moves the cursor past them. Returns how many it found after the cursor.
    async fn list_unread(&mut self, queue: &Queue) -> Result<usize, JobError> {
        let mut ids = self.inactive_ids(queue, self.cursor).await?;
        let (listed, mut cursor) = (ids.len(), ids.last().copied().unwrap_or(self.cursor));
        // A job that stops being pending after this point is complete, which its record then says.
        ids.retain(|id| !self.pending.borrow().saved_at_by_id.contains_key(id));
        if !ids.is_empty() && queue.can_commit_out_of_order() {
            // This look comes second, so that it sees every job that was visible before a listed job was saved.
            let late = self.late_ids(queue).await?;
            if late.len() >= limits::BATCH {
                // More late jobs may follow, so the listed jobs have to wait.
                cursor = late[late.len() - 1];
                ids.clear();
            }
            self.unread.extend(late);
        }
        self.unread.extend(ids);
        self.cursor = cursor;
        Ok(listed)
    }

    /// Reads up to `room` jobs that have not been read yet. Returns `None` if there are none after the cursor, or if
    /// the type is paused.
    async fn next_jobs(&mut self, queue: &Queue, room: usize) -> Result<Option<Vec<JobRecord>>, JobError> {
        if self.unread.is_empty() {
            let listed = self.list_unread(queue).await?;
            if listed == 0 {
                if let Some(assignment) = &self.assignment {
                    assignment.note_caught_up();
                }
                return Ok(None);
            }
            if listed < limits::BATCH.min(room) {
                self.next_read = Instant::now() + BATCHING_DELAY;
            }
        }
        if retry_through_outages(|| queue.paused_types()).await?.contains(&self.location.job_type) {
            return Ok(None);
        }
        let mut jobs = Vec::new();
        let mut bytes = 0;
        while !self.unread.is_empty() && jobs.len() < room && bytes <= BATCH_BYTES {
            let ids = Vec::from_iter(self.unread.iter().copied().take(limits::JOBS_PER_READ.min(room - jobs.len())));
            let records = retry_through_outages(|| queue.records(&ids)).await?;
            self.unread.drain(..ids.len());
            for job in records.into_iter().filter(|job| job.state == State::Inactive) {
                bytes += job.data.get().len();
                jobs.push(job);
            }
        }
        Ok(Some(jobs))
    }

    /// Fails if the process was held up for so long that others have taken the type.
    async fn confirm_lease(&self) -> Result<(), Error> {
        let Some(lease) = &self.lease else { return Err("the input is not open".into()) };
        let confirmed = retry_through_outages(|| lease.confirm()).await;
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

    /// Waits until there is at least one job to read, and returns up to `room` jobs.
    async fn wait_for_jobs(&mut self, queue: &Queue, room: usize) -> Result<Vec<JobRecord>, Error> {
        sleep_until(self.next_read).await;
        loop {
            self.wait_until_pending_at_most(MAX_PENDING_JOBS).await?;
            if self.rewound_at.elapsed() >= REWIND_INTERVAL {
                self.cursor = 0;
                self.unread.clear();
                self.rewound_at = Instant::now();
            }
            match self.next_jobs(queue, room).await? {
                Some(jobs) if jobs.is_empty() => {}
                Some(jobs) => {
                    self.confirm_lease().await?;
                    return Ok(jobs);
                }
                None => self.arrivals.get_or_insert_with(|| Arrivals::new(queue)).wait(&self.location.job_type).await,
            }
        }
    }
}

impl<T: Segment + DeserializeOwned> InputPlugin for JobInput<T> {
    type Segment = T;

    fn about(&self) -> About {
        self.location.about().resumable().consumed().polled()
    }

    fn assign(&mut self, assignment: &Assignment) {
        self.assignment = Some(assignment.clone());
    }

    async fn open(&mut self, bookmark: Option<Value>) -> Result<(), Error> {
        let queue = self.location.queue().await?;
        let (state_id, already_read) = match bookmark.unwrap_or_default().to()? {
            Some(JobBookmark::Current { state_id, unsettled }) => (Some(state_id), unsettled),
            Some(JobBookmark::Version1(unsettled)) => (None, unsettled),
            None => (None, Vec::new()),
        };
        let workflow = self.assignment.as_ref().map_or("", |assignment| &assignment.workflow);
        self.lease = Some(ReaderLease::acquire(&queue, &self.location.job_type, workflow, state_id).await?);
        // The checkpoint covers these jobs, so those that the earlier run did not complete are completed now.
        for chunk in already_read.chunks(limits::JOBS_PER_READ) {
            let ids: Vec<u64> = chunk.iter().map(|&(id, _)| id).collect();
            let found = queue.records(&ids).await?;
            let incomplete =
                found.iter().filter(|job| job.state == State::Inactive && chunk.contains(&(job.id, job.created_at)));
            try_join_all(incomplete.map(|job| JobCompletion::of(job).apply(&queue))).await?;
        }
        Ok(())
    }

    async fn read(&mut self, batch: &mut Batch<T>) -> Result<Supply, Error> {
        let queue = self.location.queue().await?;
        let jobs = self.wait_for_jobs(&queue, batch.room().max(1)).await?;
        for job in &jobs {
            match job.data() {
                Ok(segment) => batch.push(segment),
                Err(error) => batch.reject(job.data.get(), format!("job {}: {error}", job.id)),
            }
        }
        self.pending
            .send_modify(|pending| pending.saved_at_by_id.extend(jobs.iter().map(|job| (job.id, job.created_at))));
        let completing = complete_jobs(queue, jobs.iter().map(JobCompletion::of).collect(), self.pending.clone());
        batch.on_acknowledged(|| drop(tokio::spawn(completing)));
        Ok(Supply::More)
    }

    fn bookmark(&self) -> Value {
        let state_id = self.lease.as_ref().map_or(0, ReaderLease::state_id);
        let unsettled = self.pending.borrow().saved_at_by_id.iter().map(|(&id, &saved_at)| (id, saved_at)).collect();
        Value::of(&JobBookmark::Current { state_id, unsettled }).unwrap_or_default()
    }

    async fn close(&mut self) -> Result<(), Error> {
        self.wait_until_pending_at_most(0).await?;
        if let Some(lease) = self.lease.take() {
            lease.release().await;
        }
        Ok(())
    }
}

/// How to end a job that the workflow has acknowledged.
#[derive(Clone, Copy)]
struct JobCompletion {
    id: u64,
    remove_on_complete: bool,
}

impl JobCompletion {
    fn of(job: &JobRecord) -> Self {
        Self { id: job.id, remove_on_complete: job.remove_on_complete }
    }

    /// Completes or removes the job.
    async fn apply(self, queue: &Queue) -> Result<(), JobError> {
        let Self { id, remove_on_complete } = self;
        let end = || async move {
            if remove_on_complete { queue.remove(id).await } else { queue.set_state(id, State::Complete).await }
        };
        match retry_through_outages(end).await {
            // An operator may have removed the job meanwhile.
            Ok(()) | Err(JobError::NotFound(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }
}

/// Completes the jobs of an acknowledged batch, and takes them out of `pending`.
async fn complete_jobs(queue: Queue, completions: Vec<JobCompletion>, pending: watch::Sender<PendingJobs>) {
    let completed = try_join_all(completions.iter().map(|completion| completion.apply(&queue))).await;
    pending.send_modify(|pending| match completed {
        Ok(_) => {
            for completion in &completions {
                pending.saved_at_by_id.remove(&completion.id);
            }
        }
        Err(error) => pending.failure = Some(error),
    });
}
