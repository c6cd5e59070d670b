//! The changes that set, move and fire schedules.

use super::table::Missing;
use super::transaction::{Step, Transaction};
use crate::jobs::model::ScheduleFiring;
use crate::jobs::store::change::JobInsert;
use crate::jobs::store::query::StoredSchedule;
use crate::jobs::store::reply::ChangeReply;

impl<'c> Transaction<'_, 'c> {
    fn schedule(&mut self, name: &str) -> Step<Option<StoredSchedule>> {
        match self.commit.schedules.get(name).or_else(|| self.snapshot.schedules.get(name)) {
            Some(schedule) => Ok(schedule.clone()),
            None => {
                self.reads.schedules.insert(name.to_owned());
                Err(Missing)
            }
        }
    }

    /// Adds or replaces a schedule. A schedule keeps its next time if its definition is unchanged, or if it is paused.
    pub fn set_schedule(&mut self, new: &'c StoredSchedule) -> Step {
        let schedule = match self.schedule(&new.name)? {
            Some(stored) if stored.definition == new.definition => return Ok(()),
            Some(stored) if stored.next_at == StoredSchedule::PAUSED => {
                StoredSchedule { definition: new.definition.clone(), ..stored }
            }
            stored => StoredSchedule { last_firing: stored.and_then(|stored| stored.last_firing), ..new.clone() },
        };
        self.commit.schedules.insert(&new.name, Some(schedule));
        Ok(())
    }

    /// Moves a schedule to `next_at`, unless another process has moved it away from `at`.
    pub fn move_schedule(&mut self, name: &'c str, at: u64, next_at: u64) -> Step<ChangeReply> {
        let Some(schedule) = self.schedule(name)?.filter(|schedule| schedule.next_at == at) else {
            return Ok(ChangeReply::Stale);
        };
        self.commit.schedules.insert(name, Some(StoredSchedule { next_at, ..schedule }));
        Ok(ChangeReply::Done)
    }

    /// Like [`Self::move_schedule`], but also saves the schedule's job.
    pub fn fire_schedule(&mut self, name: &'c str, at: u64, next_at: u64, job: &'c JobInsert) -> Step<ChangeReply> {
        if self.move_schedule(name, at, next_at)? == ChangeReply::Stale {
            return Ok(ChangeReply::Stale);
        }
        let reply = self.save(job)?;
        if let ChangeReply::Saved { id, .. } = reply
            && let Some(Some(schedule)) = self.commit.schedules.get_mut(name)
        {
            schedule.last_firing = Some(ScheduleFiring { at: self.now, job_id: id });
        }
        Ok(reply)
    }
}
