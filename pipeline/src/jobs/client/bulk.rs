//! Retries, cancels or removes all jobs that match a filter.
//!
//! A bulk change goes through the jobs by id, one page at a time. Each page is one write, in which each job's change is
//! guarded by the selected states. A job that moves between those states meanwhile is thus still changed.

use std::time::Duration;

use super::admin::Listing;
use super::job_changes::{CANCELLABLE, RETRYABLE, cancel_change, remove_change, retry_change};
use super::queue::Queue;
use crate::core::millis;
use crate::jobs::model::{JobError, State, StoredJob, limits};
use crate::jobs::store::{Change, ChangeReply, Guard};

/// The most jobs that one read asks for. The store also bounds the bytes of its reply.
const JOBS_PER_CHECK: usize = 200;

/// Which jobs [`Queue::retry_all`], [`Queue::cancel_all`] and [`Queue::remove_all`] change. A job has to meet every
/// condition.
///
/// The store finds jobs by type and state. For any other condition, each of those jobs has to be read.
#[derive(Debug, Clone)]
#[must_use]
pub struct Selection {
    job_type: Option<String>,
    state: Option<State>,
    conditions: StatusConditions,
}

/// The conditions that can be tested only by reading a job.
#[derive(Debug, Clone, Default, PartialEq)]
struct StatusConditions {
    group: Option<String>,
    sequence: Option<String>,
    error_text: Option<String>,
    /// The least number of milliseconds since the job was saved.
    age: Option<u64>,
    is_cancelled: Option<bool>,
    /// Whether the jobs that still have a place in a sequence are left out.
    spares_sequences: bool,
}

impl Selection {
    /// Selects all jobs.
    pub fn all() -> Self {
        Self { job_type: None, state: None, conditions: StatusConditions::default() }
    }

    /// Selects only the jobs of that type.
    pub fn of_type(mut self, job_type: impl Into<String>) -> Self {
        self.job_type = Some(job_type.into());
        self
    }

    /// Selects only the jobs in that state.
    pub fn in_state(mut self, state: State) -> Self {
        self.state = Some(state);
        self
    }

    /// Selects only the jobs in the [group](crate::jobs::NewJob::group) with that key.
    pub fn in_group(mut self, key: impl Into<String>) -> Self {
        self.conditions.group = Some(key.into());
        self
    }

    /// Selects only the jobs that were saved in the [sequence](crate::jobs::NewJob::sequence) with that key.
    pub fn in_sequence(mut self, key: impl Into<String>) -> Self {
        self.conditions.sequence = Some(key.into());
        self
    }

    /// Selects only the jobs whose last error contains that text, in the same letter case.
    pub fn with_error(mut self, text: impl Into<String>) -> Self {
        self.conditions.error_text = Some(text.into());
        self
    }

    /// Selects only the jobs that were saved at least this long ago.
    pub fn older_than(mut self, age: Duration) -> Self {
        self.conditions.age = Some(millis(age));
        self
    }

    /// Selects only the jobs that were [cancelled](Queue::cancel). [`Queue::retry_all`] otherwise leaves them out.
    pub fn cancelled(mut self) -> Self {
        self.conditions.is_cancelled = Some(true);
        self
    }

    /// Leaves out the jobs whose removal would let their sequences go on.
    pub(super) fn sparing_sequences(mut self) -> Self {
        self.conditions.spares_sequences = true;
        self
    }

    /// Refuses a condition that no job can meet or that every error meets, such as an unset shell variable gives.
    fn check(&self) -> Result<(), JobError> {
        let StatusConditions { group, sequence, error_text, .. } = &self.conditions;
        for (what, name) in [("a job's type", &self.job_type), ("a group's key", group), ("a sequence's key", sequence)]
        {
            if let Some(name) = name {
                limits::check_name(what, name)?;
            }
        }
        if error_text.as_deref() == Some("") {
            return Err(JobError::Invalid("the text to look for in errors is empty".into()));
        }
        Ok(())
    }

    /// Returns the states to go through, out of those that are `possible` for a change. `done` words that change.
    fn states(&self, possible: &[State], done: &str) -> Result<Vec<State>, JobError> {
        match self.state {
            // A cancelled job has failed. Guarding by that state spares a job that is retried meanwhile.
            None if self.conditions.is_cancelled == Some(true) && possible.contains(&State::Failed) => {
                Ok(vec![State::Failed])
            }
            None => Ok(possible.to_vec()),
            Some(state) if possible.contains(&state) => Ok(vec![state]),
            Some(state) => Err(JobError::Invalid(format!("{state} jobs cannot be {done}"))),
        }
    }
}

impl StatusConditions {
    /// Returns whether the job meets every condition at the time `now`.
    fn are_met_by(&self, job: &StoredJob, now: u64) -> bool {
        let details = &job.status.details;
        let member = details.sequence.as_ref();
        let has_place_in_sequence = member.is_some_and(|member| member.position > 0);
        self.group.as_ref().is_none_or(|key| details.group.as_ref() == Some(key))
            && self.sequence.as_ref().is_none_or(|key| member.is_some_and(|member| member.key == *key))
            && self.error_text.as_ref().is_none_or(|text| job.error.as_ref().is_some_and(|error| error.contains(text)))
            && self.age.is_none_or(|age| job.status.created_at + age <= now)
            && self.is_cancelled.is_none_or(|is_cancelled| details.is_cancelled == is_cancelled)
            && !(self.spares_sequences && has_place_in_sequence)
    }
}

/// # Changing many jobs
///
/// These methods change up to [`limits::BATCH`] jobs in each transaction, and return how many jobs they have changed.
/// They leave out the jobs that are saved after they have started, and any job that is in none of the selected
/// states when they reach it.
impl Queue {
    /// [Retries](Self::retry) the selected jobs, oldest first. A selection without a state means the failed jobs.
    /// Cancelled jobs are meant not to run, and so are retried only if the selection [asks](Selection::cancelled).
    ///
    /// ```
    /// # use pipeline::jobs::Selection;
    /// # async fn example(queue: pipeline::jobs::Queue) -> Result<(), pipeline::Error> {
    /// let count = queue.retry_all(Selection::all().of_type("email").with_error("timed out")).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Returns [`JobError::Invalid`] if the selection has an empty text or an invalid name, or asks for active jobs.
    /// Returns [`JobError::Store`] if the store fails or stays unavailable; the jobs so far then stay changed.
    pub async fn retry_all(&self, mut selection: Selection) -> Result<u64, JobError> {
        selection.state.get_or_insert(State::Failed);
        selection.conditions.is_cancelled.get_or_insert(false);
        let states = selection.states(&RETRYABLE, "retried")?;
        // The oldest go first, so that jobs which have left a sequence join it again in their old order.
        let newest = self.ids(Listing::all().newest_first().take(1)).await?;
        let order = ScanOrder::UpTo(newest.first().copied().unwrap_or(0));
        self.change_all(&selection, &states, order, retry_change).await
    }

    /// [Cancels](Self::cancel) the selected jobs that have not ended, newest first.
    ///
    /// # Errors
    ///
    /// Fails as [`retry_all`](Self::retry_all) does, except that it refuses complete and failed jobs, not active ones.
    pub async fn cancel_all(&self, selection: Selection) -> Result<u64, JobError> {
        let states = selection.states(&CANCELLABLE, "cancelled")?;
        self.change_all(&selection, &states, ScanOrder::DownFrom(u64::MAX), cancel_change).await
    }

    /// [Removes](Self::remove) the selected jobs, newest first. A selection without a state includes running jobs.
    ///
    /// # Errors
    ///
    /// Fails as [`retry_all`](Self::retry_all) does, except that it takes any state.
    pub async fn remove_all(&self, selection: Selection) -> Result<u64, JobError> {
        self.remove_up_to(selection, u64::MAX).await
    }

    /// Removes the selected jobs whose ids are at most `last_id`.
    pub(super) async fn remove_up_to(&self, selection: Selection, last_id: u64) -> Result<u64, JobError> {
        let states = selection.states(&State::ALL, "removed")?;
        self.change_all(&selection, &states, ScanOrder::DownFrom(last_id), remove_change).await
    }

    /// Applies `change` to each selected job in these states, and counts the changes that the store accepts.
    async fn change_all(
        &self,
        selection: &Selection,
        states: &[State],
        order: ScanOrder,
        change: fn(u64, Guard) -> Change,
    ) -> Result<u64, JobError> {
        selection.check()?;
        let now = self.clock().now_millis();
        let mut cursor = None;
        let mut changed = 0;
        loop {
            let mut page = self.next_page(selection, states, order, cursor).await?;
            let Some(&last_id) = page.last() else { return Ok(changed) };
            cursor = Some(last_id);
            if selection.conditions != StatusConditions::default() {
                let matches =
                    |job: &StoredJob| states.contains(&job.status.state) && selection.conditions.are_met_by(job, now);
                page = self.read_matching(&page, matches).await?;
            }
            if !page.is_empty() {
                let replies =
                    self.write(page.into_iter().map(|id| change(id, Guard::States(states.to_vec()))).collect()).await?;
                changed += replies.iter().filter(|&reply| *reply == ChangeReply::Done).count() as u64;
            }
        }
    }

    /// Lists the next jobs after the cursor that have the selection's type and may be in one of these states.
    async fn next_page(
        &self,
        selection: &Selection,
        states: &[State],
        order: ScanOrder,
        cursor: Option<u64>,
    ) -> Result<Vec<u64>, JobError> {
        let mut listing = match order {
            ScanOrder::UpTo(_) => Listing::all().after(cursor.unwrap_or(0)),
            ScanOrder::DownFrom(id) => Listing::all().newest_first().after(cursor.unwrap_or(id.saturating_add(1))),
        };
        if let Some(job_type) = &selection.job_type {
            listing = listing.of_type(job_type);
        }
        // Several states are listed as any state, because a job that moves could slip between one read for each.
        if let &[state] = states {
            listing = listing.in_state(state);
        }
        let mut ids = self.ids(listing.take(limits::BATCH)).await?;
        if let ScanOrder::UpTo(last_id) = order {
            ids.retain(|&id| id <= last_id);
        }
        Ok(ids)
    }

    /// Reads the jobs of a page, a few at a time, and returns the ids of those that match.
    async fn read_matching(&self, page: &[u64], matches: impl Fn(&StoredJob) -> bool) -> Result<Vec<u64>, JobError> {
        let mut matching = Vec::new();
        let mut unread = page;
        while !unread.is_empty() {
            let ids: Vec<u64> = unread.iter().take(JOBS_PER_CHECK).copied().collect();
            let jobs = self.read(|store| store.jobs(ids.clone())).await?;
            unread = &unread[jobs.len()..];
            matching.extend(jobs.into_iter().flatten().filter(&matches).map(|job| job.id));
        }
        Ok(matching)
    }
}

/// The order in which a bulk change goes through the jobs. Each variant has the highest id that is included.
#[derive(Clone, Copy)]
enum ScanOrder {
    UpTo(u64),
    /// The newest jobs go first. Ending the first job of a sequence earlier would let a worker start the next.
    DownFrom(u64),
}
