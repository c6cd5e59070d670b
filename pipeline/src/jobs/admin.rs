//! What an operator asks of a queue, and does to it.

use std::collections::BTreeMap;

use super::storage::{Attempts, Change, Filter, Guard, Page, Settle};
use super::{Counts, JobError, JobRecord, JobType, Priority, Queue, State, limits};

/// Which jobs to list. They are ranked by id.
#[derive(Debug, Clone)]
#[must_use]
pub struct Listing {
    job_type: Option<String>,
    state: Option<State>,
    page: Page,
}

impl Listing {
    /// The first 100 jobs.
    pub fn all() -> Self {
        Self { job_type: None, state: None, page: Page { after: None, skip: 0, take: 100, newest_first: false } }
    }

    /// Only those in that state.
    pub fn in_state(self, state: State) -> Self {
        Self { state: Some(state), ..self }
    }

    /// Only those of that type.
    pub fn of_type(self, job_type: impl Into<String>) -> Self {
        Self { job_type: Some(job_type.into()), ..self }
    }

    /// Starts from the highest id.
    pub fn newest_first(self) -> Self {
        Self { page: Page { newest_first: true, ..self.page }, ..self }
    }

    /// Only those that follow this id in its order. Unlike [`skip`](Self::skip), that is quick however far in, and
    /// leaves nothing out if jobs come and go between two pages.
    pub fn after(self, id: u64) -> Self {
        Self { page: Page { after: Some(id.min(MAX_ID)), ..self.page }, ..self }
    }

    /// Leaves out the first so many.
    pub fn skip(self, jobs: u64) -> Self {
        Self { page: Page { skip: jobs.min(1 << 48), ..self.page }, ..self }
    }

    /// At most so many, up to [`limits::BATCH`].
    pub fn take(self, jobs: usize) -> Self {
        Self { page: Page { take: jobs, ..self.page }, ..self }
    }
}

/// # Asking
impl Queue {
    /// The job as it stands now.
    pub async fn record(&self, id: u64) -> Result<JobRecord, JobError> {
        self.records(&[id]).await?.pop().ok_or(JobError::NotFound(id))
    }

    /// A job's log, oldest first. It is empty if there is no such job.
    pub async fn log(&self, id: u64) -> Result<Vec<String>, JobError> {
        self.read(|store| store.log(id.min(MAX_ID))).await
    }

    /// How many jobs are in each state.
    pub async fn counts(&self) -> Result<Counts, JobError> {
        self.read(|store| store.counts(None)).await
    }

    /// How many jobs of one type are in each state.
    pub async fn counts_of(&self, job_type: &str) -> Result<Counts, JobError> {
        self.read(|store| store.counts(Some(job_type.to_owned()))).await
    }

    /// The types that have jobs or are paused, by name, each with its counts.
    pub async fn types(&self) -> Result<Vec<JobType>, JobError> {
        let mut types = BTreeMap::new();
        let mut after = String::new();
        while let page = self.read(|store| store.types(after.clone())).await?
            && let Some((last, _)) = page.last()
        {
            after = last.clone();
            for (name, by_state) in page {
                types.insert(name.clone(), JobType { name, is_paused: false, counts: Counts::new(by_state, 0) });
            }
        }
        for name in self.paused_types().await? {
            let without_jobs = JobType { name: name.clone(), is_paused: true, counts: Counts::default() };
            types.entry(name).or_insert(without_jobs).is_paused = true;
        }
        Ok(types.into_values().collect())
    }

    /// The names of the paused types, in order.
    pub(crate) async fn paused_types(&self) -> Result<Vec<String>, JobError> {
        let mut names = Vec::new();
        loop {
            let after: String = names.last().cloned().unwrap_or_default();
            let page = self.read(|store| store.paused_types(after.clone())).await?;
            if page.is_empty() {
                return Ok(names);
            }
            names.extend(page);
        }
    }

    /// The ids of some jobs.
    pub async fn ids(&self, Listing { job_type, state, page }: Listing) -> Result<Vec<u64>, JobError> {
        if page.take > limits::BATCH {
            return Err(JobError::Invalid(format!("a listing has at most {} jobs, not {}", limits::BATCH, page.take)));
        }
        let filter = match (job_type, state) {
            (None, None) => Filter::All,
            (None, Some(state)) => Filter::State(state),
            (Some(job_type), Some(state)) => Filter::TypeAndState(job_type, state),
            (Some(job_type), None) => Filter::Type(job_type),
        };
        self.read(|store| store.ids(filter.clone(), page)).await
    }

    /// Some jobs. One that is removed meanwhile is left out.
    pub async fn list(&self, listing: Listing) -> Result<Vec<JobRecord>, JobError> {
        self.records(&self.ids(listing).await?).await
    }

    /// Those of the jobs that exist, in that order.
    pub async fn records(&self, ids: &[u64]) -> Result<Vec<JobRecord>, JobError> {
        let mut records = Vec::new();
        let mut unread = ids;
        while !unread.is_empty() {
            let ids = Vec::from_iter(unread.iter().take(limits::READ_TOGETHER).map(|&id| id.min(MAX_ID)));
            let read = self.read(|store| store.jobs(ids.clone())).await?;
            unread = &unread[read.len()..];
            for stored in read.into_iter().flatten() {
                records.push(JobRecord::new(stored)?);
            }
        }
        Ok(records)
    }
}

/// Above any real id, and within what both stores can count.
const MAX_ID: u64 = 1 << 53;

/// # Steering
///
/// A worker whose job is moved or removed is told to stop, and its outcome is not recorded.
impl Queue {
    /// Queues a job that is not active again, with all its attempts.
    pub async fn retry(&self, id: u64) -> Result<(), JobError> {
        self.retry_from(id, vec![State::Inactive, State::Delayed, State::Complete, State::Failed]).await
    }

    pub(crate) async fn retry_from(&self, id: u64, states: Vec<State>) -> Result<(), JobError> {
        let from = Guard::States(states);
        self.steer(id, |id| {
            Change::Settle(Settle { attempts: Attempts::Reset, ..Settle::new(id, from, State::Inactive) })
        })
        .await
    }

    /// Fails a job that has not ended, with the error `cancelled`.
    pub async fn cancel(&self, id: u64) -> Result<(), JobError> {
        let from = Guard::States(vec![State::Inactive, State::Delayed, State::Active]);
        let cancel = |id| Settle { cancels: true, ..Settle::new(id, from, State::Failed).with_error("cancelled") };
        self.steer(id, |id| Change::Settle(cancel(id))).await
    }

    /// Moves a job to any state but `Active`. In `Delayed` it waits for the delay that it was saved with.
    pub async fn set_state(&self, id: u64, state: State) -> Result<(), JobError> {
        let wait = match state {
            State::Active => return Err(JobError::Invalid("only a worker can make a job active".into())),
            State::Delayed => Some(self.record(id).await?.delay),
            State::Complete => self.0.settings.keep_complete,
            State::Inactive | State::Failed => None,
        };
        self.steer(id, |id| Change::Settle(Settle { wait, ..Settle::new(id, Guard::States(State::ALL.into()), state) }))
            .await
    }

    /// Changes a job's priority.
    pub async fn set_priority(&self, id: u64, priority: Priority) -> Result<(), JobError> {
        self.steer(id, |id| Change::Prioritize { id, priority }).await
    }

    /// Removes a job with its data, log, result and idempotency key.
    pub async fn remove(&self, id: u64) -> Result<(), JobError> {
        self.steer(id, |id| Change::Remove { id }).await
    }

    /// Keeps all workers from taking jobs of that type. Running ones go on, and new ones can be saved.
    pub async fn pause(&self, job_type: &str) -> Result<(), JobError> {
        self.set_paused(job_type, true).await
    }

    /// Undoes [`pause`](Self::pause).
    pub async fn resume(&self, job_type: &str) -> Result<(), JobError> {
        self.set_paused(job_type, false).await
    }

    async fn set_paused(&self, job_type: &str, paused: bool) -> Result<(), JobError> {
        limits::check_name("a job's type", job_type)?;
        self.write_one(Change::Pause { job_type: job_type.to_owned(), paused }).await.map(drop)
    }

    async fn steer(&self, id: u64, change: impl FnOnce(u64) -> Change) -> Result<(), JobError> {
        self.write_one(change(id.min(MAX_ID))).await?.applied(id)
    }
}
