//! Sets and reads the limits on how many jobs of a type run at a time, and on how often they start.

use std::time::Duration;

use serde::Serialize;

use super::queue::Queue;
use crate::core::millis;
use crate::jobs::model::{JobError, Rate, limits};
use crate::jobs::store::{Change, ChangeReply, StoredLimits, StoredRate};

/// The limits on the jobs of one type, which hold across all workers and processes. The default has none.
///
/// The limits for groups apply to each [group](crate::jobs::NewJob::group) by itself, and not to jobs without a group.
/// Every start counts against a rate, including that of a further attempt.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TypeLimits {
    /// The most jobs that run at a time.
    pub concurrency: Option<u32>,
    /// The most jobs that start in a period.
    pub rate: Option<Rate>,
    /// The most jobs of one group that run at a time.
    pub group_concurrency: Option<u32>,
    /// The most jobs of one group that start in a period.
    pub group_rate: Option<Rate>,
}

impl TypeLimits {
    /// Returns limits of which none is set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets at most this many jobs run at a time.
    #[must_use]
    pub fn concurrency(self, jobs: u32) -> Self {
        Self { concurrency: Some(jobs), ..self }
    }

    /// Lets at most this many jobs start in any span of `period`.
    #[must_use]
    pub fn rate(self, jobs: u32, period: Duration) -> Self {
        Self { rate: Some(Rate::new(jobs, period)), ..self }
    }

    /// Lets at most this many jobs of each group run at a time.
    #[must_use]
    pub fn group_concurrency(self, jobs: u32) -> Self {
        Self { group_concurrency: Some(jobs), ..self }
    }

    /// Lets at most this many jobs of each group start in any span of `period`.
    #[must_use]
    pub fn group_rate(self, jobs: u32, period: Duration) -> Self {
        Self { group_rate: Some(Rate::new(jobs, period)), ..self }
    }

    /// Checks the limits, and returns them in the form that a store takes.
    fn to_stored(self) -> Result<StoredLimits, JobError> {
        let Self { concurrency, rate, group_concurrency, group_rate } = self;
        let counts = [concurrency, group_concurrency, rate.map(|rate| rate.count), group_rate.map(|rate| rate.count)];
        if counts.contains(&Some(0)) {
            return Err(JobError::Invalid("a limit must allow at least 1 job; to allow none, pause the type".into()));
        }
        if [rate, group_rate].iter().flatten().any(|rate| rate.period.is_zero()) {
            return Err(JobError::Invalid("a rate's period cannot be zero".into()));
        }
        let stored = |rate: Rate| StoredRate { count: rate.count, period: millis(rate.period) };
        Ok(StoredLimits { concurrency, rate: rate.map(stored), group_concurrency, group_rate: group_rate.map(stored) })
    }

    fn from_stored(stored: StoredLimits) -> Self {
        let StoredLimits { concurrency, rate, group_concurrency, group_rate } = stored;
        let public = |rate: StoredRate| Rate::new(rate.count, Duration::from_millis(rate.period));
        Self { concurrency, rate: rate.map(public), group_concurrency, group_rate: group_rate.map(public) }
    }
}

/// # Limiting a type
impl Queue {
    /// Replaces all limits of a type. The store keeps them, so they apply to the next claim of every worker. Jobs that
    /// are running go on. To remove the limits, set [`TypeLimits::new`].
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use pipeline::jobs::TypeLimits;
    /// # async fn example(queue: pipeline::jobs::Queue) -> Result<(), pipeline::Error> {
    /// let limits = TypeLimits::new().rate(100, Duration::from_secs(60)).group_concurrency(2);
    /// queue.set_limits("email", limits).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Returns [`JobError::Invalid`] or [`JobError::TooLarge`] if a limit or a period is zero or no type can have that
    /// name. Returns [`JobError::Store`] if the store fails or stays unavailable. Repeat the call then, since some
    /// groups may still be waiting for the old limits.
    pub async fn set_limits(&self, job_type: &str, limits: TypeLimits) -> Result<(), JobError> {
        limits::check_name("a job's type", job_type)?;
        self.write_one(Change::SetLimits { job_type: job_type.to_owned(), limits: limits.to_stored()? }).await?;
        let mut after = String::new();
        loop {
            match self.write_one(Change::WakeGroups { job_type: job_type.to_owned(), after }).await? {
                ChangeReply::Woken { last_key: Some(key) } => after = key,
                _ => return Ok(()),
            }
        }
    }

    /// Reads the limits of a type.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::Invalid`] or [`JobError::TooLarge`] if no type can have that name, and [`JobError::Store`]
    /// if the store fails or stays unavailable.
    pub async fn limits(&self, job_type: &str) -> Result<TypeLimits, JobError> {
        limits::check_name("a job's type", job_type)?;
        Ok(TypeLimits::from_stored(self.read(|store| store.limits(job_type.to_owned())).await?))
    }
}
