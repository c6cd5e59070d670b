//! Jobs that are saved by the calendar.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::definition::{decode, encode};
use super::draft::Draft;
use super::storage::{Change, StoredSchedule};
use super::{Cron, JobError, NewJob, Queue, limits};

/// The next time of a schedule that has fired for the last time. It stays in the store, so that a program that sets it at
/// each start still starts.
const NEVER: u64 = 1 << 52;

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
        let definition = encode("the schedule", &plan)?.to_string();
        let next_at = match plan.cron.next_after(Timestamp::now().as_millisecond().unsigned_abs()) {
            Ok(next_at) => next_at,
            Err(error) => {
                let stored = self.stored_schedules(NEVER).await?;
                let is_set = stored.iter().any(|stored| stored.name == name && stored.definition == definition);
                return if is_set { Ok(()) } else { Err(error) };
            }
        };
        self.write_one(Change::Schedule(StoredSchedule { name: name.to_owned(), next_at, definition })).await.map(drop)
    }

    /// Removes a schedule if there is one of that name. The jobs that it has saved stay.
    pub async fn unschedule(&self, name: &str) -> Result<(), JobError> {
        self.write_one(Change::Unschedule { name: name.to_owned() }).await.map(drop)
    }

    /// All schedules that will fire again, the next to fire first.
    pub async fn schedules(&self) -> Result<Vec<Schedule>, JobError> {
        let describe = |StoredSchedule { name, next_at, definition }| {
            let Plan { cron, job } = decode("the schedule", &definition)?;
            Ok(Schedule { name, cron, job_type: job.job_type, next_at })
        };
        self.stored_schedules(NEVER - 1).await?.into_iter().map(describe).collect()
    }

    /// Reads the schedules whose next time is no later than `until`, the next to fire first.
    async fn stored_schedules(&self, until: u64) -> Result<Vec<StoredSchedule>, JobError> {
        // A schedule that fires between two pages is read twice, and the later reading counts.
        let mut by_name = BTreeMap::new();
        let mut after = (0, String::new());
        while after.0 <= until
            && let page = self.read(|store| store.schedules(after.clone())).await?
            && let Some(last) = page.last()
        {
            after = (last.next_at, last.name.clone());
            by_name.extend(page.into_iter().map(|schedule| (schedule.name.clone(), schedule)));
        }
        let mut schedules = Vec::from_iter(by_name.into_values().filter(|schedule| schedule.next_at <= until));
        schedules.sort_by_key(|schedule| schedule.next_at);
        Ok(schedules)
    }

    /// Fires the schedules that are due. One that cannot fire holds up no other, since another machine may know its time
    /// zone; its error is returned at the end.
    pub(super) async fn fire_schedules(&self, now: u64) -> Result<(), JobError> {
        let mut result = Ok(());
        for schedule in self.stored_schedules(now).await? {
            match firing(schedule, now) {
                Ok(firing) => drop(self.write_one(firing).await?),
                Err(error) => result = Err(error),
            }
        }
        result
    }
}

/// The change that saves a due schedule's job, and moves the schedule to its next time.
fn firing(StoredSchedule { name, next_at: at, definition }: StoredSchedule, now: u64) -> Result<Change, JobError> {
    let Plan { cron, job } = decode("the schedule", &definition)?;
    let next_at = cron.next_firing(now)?.unwrap_or(NEVER);
    Ok(Change::Fire { name, at, next_at, job: job.into_save() })
}
