//! Jobs that are saved by the calendar.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::definition::{decode, encode};
use super::draft::Draft;
use super::storage::{Change, Store, StoredSchedule};
use super::{Cron, JobError, NewJob, Queue, limits};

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
