//! Jobs that are saved by the calendar.

use std::str::FromStr;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::definition::{decode, encode};
use super::draft::Draft;
use super::storage::{Change, Store, StoredSchedule};
use super::{JobError, NewJob, Queue, limits};

/// When a schedule fires: a cron expression of five fields, or six with seconds first, in a time zone.
///
/// A `&str` converts into one in UTC.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cron {
    expression: String,
    zone: Option<String>,
}

impl Cron {
    /// An expression in UTC.
    pub fn new(expression: impl Into<String>) -> Self {
        Self { expression: expression.into(), zone: None }
    }

    /// Reads it in an IANA time zone, such as `Europe/Paris`.
    #[must_use]
    pub fn in_zone(self, zone: impl Into<String>) -> Self {
        Self { zone: Some(zone.into()), ..self }
    }

    /// The first firing after a time. Both are in milliseconds since the epoch.
    pub fn next_after(&self, time: u64) -> Result<u64, JobError> {
        let next = || -> Result<_, Box<dyn std::error::Error>> {
            let zone = self.zone.as_deref().map_or(Ok(TimeZone::UTC), TimeZone::get)?;
            let after = Timestamp::from_second(i64::try_from(time / 1000)?)?.to_zoned_datetime(zone);
            let next = croner::Cron::from_str(&self.expression)?.find_next_occurrence(&after, false)?;
            Ok(next.timestamp().as_millisecond().try_into()?)
        };
        next()
            .map_err(|error| JobError::Invalid(format!("the schedule {:?} has no next time: {error}", self.expression)))
    }
}

impl From<&str> for Cron {
    fn from(expression: &str) -> Self {
        Self::new(expression)
    }
}

/// A schedule in the store.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Schedule {
    /// Its name.
    pub name: String,
    /// When it fires.
    pub cron: Cron,
    /// The type of its jobs.
    pub job_type: String,
    /// Its next firing, in milliseconds since the epoch.
    pub next_at: u64,
}

#[derive(Serialize, Deserialize)]
struct Plan {
    cron: Cron,
    job: Draft,
}

/// # Schedules
impl Queue {
    /// Saves a copy of `job` whenever `cron` comes round: once, however many processes have the store open. If none
    /// had, the times that were missed fire as one.
    ///
    /// It replaces any schedule of that name. Setting the same one again changes nothing, so do it at each start.
    pub async fn schedule(&self, name: &str, cron: impl Into<Cron>, job: NewJob<'_>) -> Result<(), JobError> {
        limits::check_name("a schedule's name", name)?;
        let plan = Plan { cron: cron.into(), job: job.draft? };
        if plan.job.key.is_some() {
            return Err(JobError::Invalid(
                "a scheduled job cannot have an idempotency key, or it would run only once".into(),
            ));
        }
        let next_at = plan.cron.next_after(Timestamp::now().as_millisecond().unsigned_abs())?;
        let definition = encode("the schedule", &plan)?.to_string();
        self.write_one(Change::Schedule(StoredSchedule { name: name.to_owned(), next_at, definition })).await.map(drop)
    }

    /// Removes a schedule if there is one of that name. The jobs that it has saved stay.
    pub async fn unschedule(&self, name: &str) -> Result<(), JobError> {
        self.write_one(Change::Unschedule { name: name.to_owned() }).await.map(drop)
    }

    /// All schedules, the next to fire first.
    pub async fn schedules(&self) -> Result<Vec<Schedule>, JobError> {
        let describe = |StoredSchedule { name, next_at, definition }| {
            let Plan { cron, job } = decode("the schedule", &definition)?;
            Ok(Schedule { name, cron, job_type: job.job_type, next_at })
        };
        self.read(Store::schedules).await?.into_iter().map(describe).collect()
    }

    pub(super) async fn fire_schedules(&self, now: u64) -> Result<(), JobError> {
        let mut result = Ok(());
        for StoredSchedule { name, next_at: at, definition } in self.read(Store::schedules).await? {
            if at > now {
                break;
            }
            match decode("the schedule", &definition).and_then(|Plan { cron, job }| Ok((cron.next_after(now)?, job))) {
                Ok((next_at, job)) => {
                    drop(self.write_one(Change::Fire { name, at, next_at, job: job.into_save() }).await?)
                }
                // Another machine may know its time zone, and the other schedules must not wait for it.
                Err(error) => result = Err(error),
            }
        }
        result
    }
}
