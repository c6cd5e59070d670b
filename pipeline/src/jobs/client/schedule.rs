//! Schedules, which save a job each time that their cron expression comes round.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::new_job::{JobSpec, NewJob};
use super::queue::Queue;
use crate::jobs::model::{Cron, JobError, decode, encode, limits};
use crate::jobs::store::{Change, StoredSchedule};

/// The next time of a schedule that has fired for the last time. It stays in the store, so that a program that sets it
/// at each start still starts.
const NEVER: u64 = 1 << 52;

/// A schedule in the store.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Schedule {
    /// The schedule's name.
    pub name: String,
    /// When the schedule fires.
    pub cron: Cron,
    /// The type of the jobs that the schedule saves.
    pub job_type: String,
    /// The time of the next firing, in milliseconds since the epoch.
    pub next_at: u64,
}

/// What a store keeps of a schedule as JSON.
#[derive(Serialize, Deserialize)]
struct ScheduleDefinition {
    cron: Cron,
    job: JobSpec,
}

/// # Schedules
impl Queue {
    /// Saves a copy of `job` whenever `cron` comes round: once, however many processes have the store open. If no
    /// process had it open, the times that were missed fire as one.
    ///
    /// This replaces any schedule of that name. Setting the same schedule again changes nothing, so do it at each
    /// start.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::Invalid`] if the name or the expression is wrong, if a new schedule has no time in the
    /// future, or if the job has an idempotency key. Otherwise it fails as [`NewJob::save`] does.
    pub async fn schedule(&self, name: &str, cron: impl Into<Cron>, job: NewJob<'_>) -> Result<(), JobError> {
        limits::check_name("a schedule's name", name)?;
        let schedule = ScheduleDefinition { cron: cron.into(), job: job.spec? };
        if schedule.job.key.is_some() {
            return Err(JobError::Invalid(
                "a scheduled job cannot have an idempotency key, or it would run only once".into(),
            ));
        }
        let definition = encode("the schedule", &schedule)?.to_string();
        let next_at = match schedule.cron.next_after(self.clock().now_millis()) {
            Ok(next_at) => next_at,
            Err(error) => {
                let stored = self.stored_schedules(NEVER).await?;
                let is_set = stored.iter().any(|stored| stored.name == name && stored.definition == definition);
                return if is_set { Ok(()) } else { Err(error) };
            }
        };
        self.write_one(Change::SetSchedule(StoredSchedule { name: name.to_owned(), next_at, definition })).await?;
        Ok(())
    }

    /// Removes a schedule if there is one of that name. The jobs that it has saved stay.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::Store`] if the store fails or stays unavailable.
    pub async fn unschedule(&self, name: &str) -> Result<(), JobError> {
        self.write_one(Change::RemoveSchedule { name: name.to_owned() }).await?;
        Ok(())
    }

    /// Lists all schedules that will fire again, the next to fire first.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::Json`] if a stored schedule is damaged, and [`JobError::Store`] if the store fails or stays
    /// unavailable.
    pub async fn schedules(&self) -> Result<Vec<Schedule>, JobError> {
        let mut schedules = Vec::new();
        for stored in self.stored_schedules(NEVER - 1).await? {
            let ScheduleDefinition { cron, job } = decode("the schedule", &stored.definition)?;
            schedules.push(Schedule { name: stored.name, cron, job_type: job.job_type, next_at: stored.next_at });
        }
        Ok(schedules)
    }

    /// Reads the schedules whose next time is no later than `until`, the next to fire first.
    async fn stored_schedules(&self, until: u64) -> Result<Vec<StoredSchedule>, JobError> {
        // A schedule that fires between two pages is read twice, and the later reading counts.
        let mut by_name = BTreeMap::new();
        let mut after = (0, String::new());
        while after.0 <= until {
            let page = self.read(|store| store.schedules(after.clone())).await?;
            let Some(last) = page.last() else { break };
            after = (last.next_at, last.name.clone());
            by_name.extend(page.into_iter().map(|schedule| (schedule.name.clone(), schedule)));
        }
        let mut schedules: Vec<_> = by_name.into_values().filter(|schedule| schedule.next_at <= until).collect();
        schedules.sort_by_key(|schedule| schedule.next_at);
        Ok(schedules)
    }

    /// Fires the schedules that are due. One that cannot fire holds up no other, since another machine may know its
    /// time zone; its error is returned at the end.
    pub(crate) async fn fire_schedules(&self, now: u64) -> Result<(), JobError> {
        let mut result = Ok(());
        for schedule in self.stored_schedules(now).await? {
            match firing_change(schedule, now) {
                Ok(change) => {
                    self.write_one(change).await?;
                }
                Err(error) => result = Err(error),
            }
        }
        result
    }
}

/// Returns the change that saves a due schedule's job, and moves the schedule to its next time.
fn firing_change(schedule: StoredSchedule, now: u64) -> Result<Change, JobError> {
    let StoredSchedule { name, next_at: at, definition } = schedule;
    let ScheduleDefinition { cron, job } = decode("the schedule", &definition)?;
    let next_at = cron.next_firing(now)?.unwrap_or(NEVER);
    Ok(Change::FireSchedule { name, at, next_at, job: job.into_insert() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schedule_of_format_1_encodes_to_the_same_text() {
        let stored = concat!(
            r#"{"cron":{"expression":"0 9 * * *","zone":"Europe/Paris"},"job":{"job_type":"digest","priority":0,"#,
            r#""key":null,"definition":{"address_id":"","max_attempts":3,"data":"daily"}}}"#
        );
        let schedule: ScheduleDefinition = decode("the schedule", stored).unwrap();
        assert_eq!(encode("the schedule", &schedule).unwrap().get(), stored);
    }
}
