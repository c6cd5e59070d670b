//! Schedules, which save a job each time that their cron expression comes round.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::new_job::{JobSpec, NewJob};
use super::queue::Queue;
use crate::jobs::model::{Cron, JobError, ScheduleFiring, decode, encode, limits};
use crate::jobs::store::{Change, ChangeReply, StoredSchedule};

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
    /// The time of the next firing, in milliseconds since the epoch. A paused schedule would fire then if it were
    /// resumed now.
    pub next_at: u64,
    /// Whether the schedule is [paused](Queue::pause_schedule).
    pub is_paused: bool,
    /// The schedule's last firing, whether by its time or by [`Queue::fire_schedule`].
    pub last_firing: Option<ScheduleFiring>,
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
    /// start. A paused schedule stays paused.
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
                let stored = self.stored_schedules(StoredSchedule::PAUSED).await?;
                let is_set = stored.iter().any(|stored| stored.name == name && stored.definition == definition);
                return if is_set { Ok(()) } else { Err(error) };
            }
        };
        let stored = StoredSchedule { name: name.to_owned(), next_at, definition, last_firing: None };
        self.write_one(Change::SetSchedule(stored)).await?;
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

    /// Lists all schedules that have a time in the future, the next to fire first, and the paused ones last.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::Json`] if a stored schedule is damaged, and [`JobError::Store`] if the store fails or stays
    /// unavailable.
    pub async fn schedules(&self) -> Result<Vec<Schedule>, JobError> {
        let mut schedules = Vec::new();
        for stored in self.stored_schedules(StoredSchedule::PAUSED).await? {
            let StoredSchedule { name, next_at, definition, last_firing } = stored;
            let ScheduleDefinition { cron, job } = decode("the schedule", &definition)?;
            let is_paused = next_at == StoredSchedule::PAUSED;
            let next_at = if is_paused { next_time(&cron, self.clock().now_millis())? } else { next_at };
            if next_at != StoredSchedule::NEVER {
                schedules.push(Schedule { name, cron, job_type: job.job_type, next_at, is_paused, last_firing });
            }
        }
        Ok(schedules)
    }

    /// Keeps a schedule from firing, in all processes, until it is [resumed](Self::resume_schedule).
    ///
    /// # Errors
    ///
    /// Returns [`JobError::ScheduleNotFound`] if there is no such schedule, and otherwise fails as
    /// [`schedules`](Self::schedules) does.
    pub async fn pause_schedule(&self, name: &str) -> Result<(), JobError> {
        let pause = |at, _| Ok(Change::MoveSchedule { name: name.to_owned(), at, next_at: StoredSchedule::PAUSED });
        self.change_schedule(name, pause).await.map(drop)
    }

    /// Lets a paused schedule fire again from its next time on. The times that passed during the pause do not fire.
    ///
    /// # Errors
    ///
    /// Fails as [`pause_schedule`](Self::pause_schedule) does.
    pub async fn resume_schedule(&self, name: &str) -> Result<(), JobError> {
        let resume = |at, ScheduleDefinition { cron, .. }| {
            let next_at = if at == StoredSchedule::PAUSED { next_time(&cron, self.clock().now_millis())? } else { at };
            Ok(Change::MoveSchedule { name: name.to_owned(), at, next_at })
        };
        self.change_schedule(name, resume).await.map(drop)
    }

    /// Saves a schedule's job now, even if the schedule is paused, and returns the job's id. The schedule's next time
    /// stays as it is.
    ///
    /// # Errors
    ///
    /// Fails as [`pause_schedule`](Self::pause_schedule) does, and also if the store is full.
    pub async fn fire_schedule(&self, name: &str) -> Result<u64, JobError> {
        self.fire_schedule_once(name, None).await
    }

    /// Like [`Self::fire_schedule`], but gives the job an idempotency key.
    pub(crate) async fn fire_schedule_once(&self, name: &str, key: Option<&str>) -> Result<u64, JobError> {
        if let Some(key) = key {
            limits::check_name("an idempotency key", key)?;
        }
        let fire = |at, ScheduleDefinition { job, .. }| {
            let job = JobSpec { key: key.map(String::from), ..job }.into_insert();
            Ok(Change::FireSchedule { name: name.to_owned(), at, next_at: at, job })
        };
        match self.change_schedule(name, fire).await? {
            ChangeReply::Saved { id, .. } => Ok(id),
            _ => Err(JobError::ScheduleNotFound(name.to_owned())),
        }
    }

    /// Writes the change that `make` returns for a schedule's next time and definition. If the schedule fires or is
    /// moved in between, this starts again.
    async fn change_schedule(
        &self,
        name: &str,
        make: impl Fn(u64, ScheduleDefinition) -> Result<Change, JobError>,
    ) -> Result<ChangeReply, JobError> {
        loop {
            let stored = self.stored_schedules(StoredSchedule::PAUSED).await?;
            let stored = stored.into_iter().find(|stored| stored.name == name);
            let stored = stored.ok_or_else(|| JobError::ScheduleNotFound(name.to_owned()))?;
            match self.write_one(make(stored.next_at, decode("the schedule", &stored.definition)?)?).await? {
                ChangeReply::Stale => {}
                reply => return Ok(reply),
            }
        }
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
    let StoredSchedule { name, next_at: at, definition, .. } = schedule;
    let ScheduleDefinition { cron, job } = decode("the schedule", &definition)?;
    Ok(Change::FireSchedule { name, at, next_at: next_time(&cron, now)?, job: job.into_insert() })
}

fn next_time(cron: &Cron, now: u64) -> Result<u64, JobError> {
    Ok(cron.next_firing(now)?.unwrap_or(StoredSchedule::NEVER))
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
