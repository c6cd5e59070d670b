//! Administration: lists and counts jobs, and pauses types.

use std::collections::BTreeMap;

use super::queue::Queue;
use crate::jobs::model::{Counts, JobError, JobRecord, JobType, State, Substate, limits};
use crate::jobs::store::{Change, IdPage, JobFilter, StatusFilter, StoredType};

/// An id that is above any real one, and within what every store can count. Larger ids are lowered to it.
pub(super) const MAX_ID: u64 = 1 << 53;

/// Which jobs [`Queue::list`] and [`Queue::ids`] return. They are ranked by id.
#[derive(Debug, Clone)]
#[must_use]
pub struct Listing {
    job_type: Option<String>,
    status: StatusFilter,
    page: IdPage,
}

impl Listing {
    /// Lists the first 100 jobs, of any type and state, from the lowest id.
    pub fn all() -> Self {
        Self {
            job_type: None,
            status: StatusFilter::Any,
            page: IdPage { after: None, skip: 0, take: 100, newest_first: false },
        }
    }

    /// Lists only the jobs in that state.
    pub fn in_state(self, state: State) -> Self {
        Self { status: StatusFilter::InState(state), ..self }
    }

    /// Lists only the failed jobs that [hold their sequences](JobRecord::holds_sequence). This replaces
    /// [`in_state`](Self::in_state).
    pub fn holding_sequences(self) -> Self {
        self.in_substates([Substate::HoldsSequence])
    }

    /// Lists only the jobs in any of these substates. This replaces [`in_state`](Self::in_state).
    pub fn in_substates(self, substates: impl IntoIterator<Item = Substate>) -> Self {
        let wanted: Vec<_> = substates.into_iter().collect();
        let distinct = Substate::ALL.into_iter().filter(|substate| wanted.contains(substate));
        Self { status: StatusFilter::InSubstates(distinct.collect()), ..self }
    }

    /// Lists only the jobs of that type.
    pub fn of_type(self, job_type: impl Into<String>) -> Self {
        Self { job_type: Some(job_type.into()), ..self }
    }

    /// Starts from the highest id.
    pub fn newest_first(self) -> Self {
        Self { page: IdPage { newest_first: true, ..self.page }, ..self }
    }

    /// Lists only the jobs that follow this id in the listing's order. Unlike [`skip`](Self::skip), that is quick
    /// however far in, and leaves nothing out if jobs come and go between two pages.
    pub fn after(self, id: u64) -> Self {
        Self { page: IdPage { after: Some(id.min(MAX_ID)), ..self.page }, ..self }
    }

    /// Leaves out this many jobs at the start. The default is 0.
    pub fn skip(self, jobs: u64) -> Self {
        // The cap is above any real count of jobs, and within what every store can count.
        Self { page: IdPage { skip: jobs.min(1 << 48), ..self.page }, ..self }
    }

    /// Lists at most this many jobs, up to [`limits::BATCH`]. The default is 100.
    pub fn take(self, jobs: usize) -> Self {
        Self { page: IdPage { take: jobs, ..self.page }, ..self }
    }
}

/// # Reading jobs and counts
impl Queue {
    /// Reads a job as it stands now.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::NotFound`] if there is no such job, and [`JobError::Store`] if the store fails or stays
    /// unavailable.
    pub async fn record(&self, id: u64) -> Result<JobRecord, JobError> {
        self.records(&[id]).await?.pop().ok_or(JobError::NotFound(id))
    }

    /// Reads a job's log, oldest line first. The log is empty if there is no such job.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::Store`] if the store fails or stays unavailable.
    pub async fn log(&self, id: u64) -> Result<Vec<String>, JobError> {
        self.read(|store| store.log(id.min(MAX_ID))).await
    }

    /// Counts the jobs in each state.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::Store`] if the store fails or stays unavailable.
    pub async fn counts(&self) -> Result<Counts, JobError> {
        self.read(|store| store.counts(None)).await
    }

    /// Counts the jobs of one type in each state.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::Store`] if the store fails or stays unavailable.
    pub async fn counts_of(&self, job_type: &str) -> Result<Counts, JobError> {
        self.read(|store| store.counts(Some(job_type.to_owned()))).await
    }

    /// Lists the types that have jobs or are paused, by name, each with its counts.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::Store`] if the store fails or stays unavailable.
    pub async fn types(&self) -> Result<Vec<JobType>, JobError> {
        let mut types = BTreeMap::new();
        let mut after = String::new();
        loop {
            let page = self.read(|store| store.types(after.clone())).await?;
            let Some(last) = page.last() else { break };
            after = last.name.clone();
            let now = self.clock().now_millis();
            for StoredType { name, counts, substates, reader } in page {
                let reader = reader.filter(|(_, lease_end)| *lease_end > now).map(|(workflow, _)| workflow);
                let counts = Counts::new(counts, 0);
                types.insert(name.clone(), JobType { name, is_paused: false, counts, reader, substates });
            }
        }
        for name in self.paused_types().await? {
            let (counts, substates) = Default::default();
            let without_jobs = JobType { name: name.clone(), is_paused: true, counts, reader: None, substates };
            types.entry(name).or_insert(without_jobs).is_paused = true;
        }
        Ok(types.into_values().collect())
    }

    /// Lists the names of the paused types, in order.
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

    /// Returns whether a job can become visible after a job with a higher id, as in a store with users' transactions.
    #[cfg(feature = "stream")]
    pub(crate) fn can_commit_out_of_order(&self) -> bool {
        #[cfg(feature = "postgres")]
        return self.0.store.enqueue_target().is_some();
        #[cfg(not(feature = "postgres"))]
        false
    }

    /// Returns the ids of the jobs in a listing.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::Invalid`] if the listing takes more than [`limits::BATCH`] jobs, and [`JobError::Store`] if
    /// the store fails or stays unavailable.
    pub async fn ids(&self, listing: Listing) -> Result<Vec<u64>, JobError> {
        let Listing { job_type, status, page } = listing;
        if page.take > limits::BATCH {
            return Err(JobError::Invalid(format!("a listing has at most {} jobs, not {}", limits::BATCH, page.take)));
        }
        if status == StatusFilter::InSubstates(Vec::new()) {
            return Ok(Vec::new());
        }
        let filter = JobFilter { job_type, status };
        self.read(|store| store.ids(filter.clone(), page)).await
    }

    /// Reads the jobs in a listing. A job that is removed meanwhile is left out.
    ///
    /// # Errors
    ///
    /// Fails as [`ids`](Self::ids) and [`records`](Self::records) do.
    pub async fn list(&self, listing: Listing) -> Result<Vec<JobRecord>, JobError> {
        self.records(&self.ids(listing).await?).await
    }

    /// Reads the jobs with these ids, in that order. A job that does not exist is left out.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::Json`] if a stored job is damaged, and [`JobError::Store`] if the store fails or stays
    /// unavailable.
    pub async fn records(&self, ids: &[u64]) -> Result<Vec<JobRecord>, JobError> {
        let mut records = Vec::new();
        let mut unread = ids;
        while !unread.is_empty() {
            let ids = unread.iter().take(limits::JOBS_PER_READ).map(|&id| id.min(MAX_ID)).collect::<Vec<_>>();
            let read = self.read(|store| store.jobs(ids.clone())).await?;
            unread = &unread[read.len()..];
            for stored in read.into_iter().flatten() {
                records.push(JobRecord::new(stored)?);
            }
        }
        Ok(records)
    }
}

/// # Pausing types
impl Queue {
    /// Keeps all workers from taking jobs of that type. Running jobs go on, and new jobs can be saved.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::Invalid`] or [`JobError::TooLarge`] if no type can have that name, and [`JobError::Store`]
    /// if the store fails or stays unavailable.
    pub async fn pause(&self, job_type: &str) -> Result<(), JobError> {
        self.set_paused(job_type, true).await
    }

    /// Lets workers take the jobs of a paused type again.
    ///
    /// # Errors
    ///
    /// Fails as [`pause`](Self::pause) does.
    pub async fn resume(&self, job_type: &str) -> Result<(), JobError> {
        self.set_paused(job_type, false).await
    }

    async fn set_paused(&self, job_type: &str, paused: bool) -> Result<(), JobError> {
        limits::check_name("a job's type", job_type)?;
        self.write_one(Change::Pause { job_type: job_type.to_owned(), paused }).await?;
        Ok(())
    }
}
