//! The reads that show how a queue is doing: how long jobs wait, which groups wait, and the attempts of the last day.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use super::admin::Listing;
use super::queue::Queue;
use crate::jobs::model::{GroupRecord, HistoryMinute, JobError, State, limits};
use crate::jobs::store::JobStore;

/// The most jobs that are looked at to find the one that has waited longest.
const JOBS_PER_WAIT: usize = 250;

/// # Monitoring
impl Queue {
    /// Returns for how long the oldest inactive job of a type has been waiting for a worker, or `None` if there is no
    /// such job. A job's delay or backoff does not count.
    ///
    /// The answer can be too short if over 250 older jobs have been queued again since that job was saved.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::Store`] if the store fails or stays unavailable.
    pub async fn longest_wait(&self, job_type: &str) -> Result<Option<Duration>, JobError> {
        let ids = self.ids(Listing::all().of_type(job_type).in_state(State::Inactive).take(JOBS_PER_WAIT)).await?;
        let mut earliest: Option<u64> = None;
        let mut unread = &ids[..];
        // The first job usually settles the answer, and each job may have megabytes of data.
        let mut count = 1;
        while !unread.is_empty() {
            let jobs = self.read(|store| store.jobs(unread.iter().copied().take(count).collect())).await?;
            unread = &unread[jobs.len()..];
            count = limits::JOBS_PER_READ;
            for job in jobs.into_iter().flatten().filter(|job| job.status.state == State::Inactive) {
                let since = job.status.inactive_since().min(earliest.unwrap_or(u64::MAX));
                earliest = Some(since);
                // The jobs with higher ids were saved later, so none of them can have waited longer.
                if job.status.created_at >= since {
                    unread = &[];
                }
            }
        }
        let now = self.clock().now_millis();
        Ok(earliest.map(|since| Duration::from_millis(now.saturating_sub(since))))
    }

    /// Lists up to 500 of the type's [groups](crate::jobs::NewJob::group) whose jobs wait for a worker, the largest of
    /// those first.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::Invalid`] or [`JobError::TooLarge`] if no type can have that name, and [`JobError::Store`]
    /// if the store fails or stays unavailable.
    pub async fn groups(&self, job_type: &str) -> Result<Vec<GroupRecord>, JobError> {
        limits::check_name("a job's type", job_type)?;
        let mut groups = self.read(|store| store.groups(job_type.to_owned())).await?;
        groups.sort_by_cached_key(|group| (Reverse(group.waiting), group.key.clone()));
        Ok(groups)
    }

    /// Returns how many attempts of all types ended in each minute of the last day, oldest first. A minute without any
    /// is left out. The store keeps these counts, so they cover all processes, and outlive them.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::Store`] if the store fails or stays unavailable.
    pub async fn history(&self) -> Result<Vec<HistoryMinute>, JobError> {
        let stored = self.read(JobStore::history).await?;
        let now = self.clock().now_millis();
        let recent = stored.into_iter().filter(|minute| minute.is_recent(now) && minute.complete + minute.failed > 0);
        let by_start: BTreeMap<_, _> = recent.map(|minute| (minute.start, minute)).collect();
        Ok(by_start.into_values().collect())
    }
}
