//! Deals with the jobs and the groups that have fallen due.

use std::time::Duration;

use super::indexes::{GroupIndex, JobIndex};
use super::records::GroupId;
use super::runs::ChildOutcome;
use super::table::Missing;
use super::transaction::{Step, Transaction};
use crate::core::millis;
use crate::jobs::model::{JobStatus, State, limits};
use crate::jobs::store::event::StoredEventKind;
use crate::jobs::store::reply::{ChangeReply, LostLease};
use crate::store::lease;

/// How many due records a sweep reads at first. Most sweeps find few or none.
const FIRST_READ: usize = 16;
/// A claim stops being recent at this age, before any of its leases can have ended.
const RECENT_FOR: Duration = lease::SHORTEST;

impl Transaction<'_, '_> {
    /// Deals with up to `limit` due jobs and as many due groups, each in the order of their times and ids. The reply
    /// says when the next job, group or schedule is due.
    pub fn sweep(&mut self, limit: usize) -> Step<ChangeReply> {
        let now = self.now;
        self.head.gaps.observe(now);
        self.reads.next_schedule |= self.snapshot.next_schedule.is_none();
        let written = self.write_recent_claims(|claim| claim.started_at.abs_diff(now) >= millis(RECENT_FOR));
        let mut lost = Vec::new();
        let swept_jobs = self.sweep_jobs(limit, &mut lost);
        let swept_groups = self.sweep_groups(limit);
        written.and(swept_jobs).and(swept_groups)?;

        let floor = self.head.due_floor as i64;
        let next_job = self.jobs.first(&JobIndex::Due, &(floor, 0), FIRST_READ)?.map(|(time, _)| time as u64);
        let next_group = self.groups.first(&GroupIndex::Due, &(floor, GroupId::default()), FIRST_READ)?;
        let next_record = next_job.into_iter().chain(next_group.map(|(time, _)| time as u64)).min();
        self.earliest_due = Some(next_record.map_or(now, |time| time.min(now)));

        let next_schedule = self.snapshot.next_schedule.ok_or(Missing)?;
        let has_due_schedule = next_schedule.is_some_and(|time| time <= now);
        // A due schedule is left out, so that one that cannot fire does not make the caller sweep without a pause.
        let later_schedule = next_schedule.filter(|&time| time > now);
        let recent_leases = self
            .head
            .recent_claims
            .iter()
            .filter(|claim| claim.ids.iter().any(|id| !self.jobs.changed.contains_key(id)));
        let next_due = recent_leases.map(|claim| claim.due_at).chain(next_record).chain(later_schedule).min();
        Ok(ChangeReply::Swept { now, next_due, has_due_schedule, lost })
    }

    fn sweep_jobs(&mut self, limit: usize, lost: &mut Vec<LostLease>) -> Step {
        let mut result = Ok(());
        let mut from = (self.head.due_floor as i64, 0);
        for _ in 0..limit {
            let first = self.jobs.first(&JobIndex::Due, &from, FIRST_READ)?;
            let Some((time, id)) = first.filter(|&(time, _)| time as u64 <= self.now) else { break };
            from = (time, id + 1);
            result = result.and(self.sweep_job(id, lost));
        }
        result
    }

    /// Prunes a complete job, ends an active job's lease, or promotes a delayed job.
    fn sweep_job(&mut self, id: u64, lost: &mut Vec<LostLease>) -> Step {
        let Some(mut job) = self.job(id)? else { return Ok(()) };
        match job.state {
            State::Complete => return self.remove_job(id, &job),
            State::Active => lost.extend(self.end_lease(id, &mut job)?),
            _ => {
                self.enter_state(&mut job, State::Inactive, None);
                self.emit(StoredEventKind::Promotion, id, &job.job_type, "");
            }
        }
        self.put_job(id, job)
    }

    /// Takes a job whose lease has run out from its worker, unless the worker has a grace period left.
    fn end_lease(&mut self, id: u64, job: &mut JobStatus) -> Step<Option<LostLease>> {
        if let Some(end) = self.head.gaps.extend(self.now, job.details.grace) {
            // Each grace period without a renewal halves the next, so that a store with many gaps still frees the job.
            job.due_at = end;
            job.details.grace /= 2;
            return Ok(None);
        }
        job.lost_leases += 1;
        let is_guilty = job.details.is_alone && job.lost_leases >= limits::LOST_LEASES;
        // Only a worker can call a hook or undo steps, so such a job goes back to the queue once more before it fails.
        let needs_worker = job.details.has_failure_hook || job.needs_undo();
        let has_failed = job.details.is_failing || (is_guilty && !needs_worker);
        if has_failed {
            let error = limits::lost_leases_error();
            self.enter_state(job, State::Failed, None);
            self.emit(StoredEventKind::Failed, id, &job.job_type, &error);
            self.report_to_parent(id, job, ChildOutcome::Failed(&error))?;
            self.record_error(id, job, error.into());
        } else {
            self.enter_state(job, State::Inactive, None);
            job.details.is_failing = is_guilty;
            self.append_log(id, job, "lease lost | its worker died or stalled".into());
        }
        Ok(Some(LostLease { id, job_type: job.job_type.clone(), has_failed }))
    }

    /// Unparks the groups whose rate allows another job, and forgets those that have neither jobs nor recent starts.
    fn sweep_groups(&mut self, limit: usize) -> Step {
        let mut from = (self.head.due_floor as i64, GroupId::default());
        for _ in 0..limit {
            let first = self.groups.first(&GroupIndex::Due, &from, FIRST_READ)?;
            let Some((time, id)) = first.filter(|&(time, _)| time as u64 <= self.now) else { break };
            from = (time, id.clone());
            let group = self.group(&id)?;
            if group.next.is_some() { self.unpark(id)? } else { self.put_group(id, group)? }
        }
        Ok(())
    }
}
