//! Writes a job, and keeps all that depends on it in step: the counts, its sequence, and the line in which it waits.

use super::indexes::JobIndex;
use super::records::index_of;
use super::transaction::{Step, Transaction};
use crate::jobs::model::{JobStatus, Priority, State, Substate};
use crate::jobs::store::event::StoredEventKind;

/// The parts of a status on which other records depend. The default stands for a job that does not exist.
#[derive(Clone, Copy, Default)]
struct StatusSummary {
    state: Option<State>,
    substate: Option<Substate>,
    due_at: u64,
    /// The job's priority, if the job is ready.
    ready_at: Option<Priority>,
    /// The job's position, if it leads its sequence.
    leads_from: Option<i64>,
}

impl StatusSummary {
    fn of(job: &JobStatus) -> Self {
        Self {
            state: Some(job.state),
            substate: job.substate(),
            due_at: job.due_at,
            ready_at: job.is_ready().then_some(job.priority),
            leads_from: job.rank_in_sequence().filter(|_| job.leads_sequence()),
        }
    }
}

impl Transaction<'_, '_> {
    /// Writes a job that is new or has changed.
    pub fn put_job(&mut self, id: u64, mut job: JobStatus) -> Step {
        let before = self.jobs.get(&id)?.map(StatusSummary::of).unwrap_or_default();
        if job.state != State::Delayed {
            job.details.debounce_key = None;
        }
        self.join_or_leave_sequence(&mut job)?;
        self.note_due(job.due_at);
        self.jobs.set(id, Some(job.clone()));
        self.follow_change(id, &job, before, StatusSummary::of(&job))
    }

    /// Deletes a job with all that belongs to it.
    pub fn remove_job(&mut self, id: u64, job: &JobStatus) -> Step {
        let before = self.jobs.get(&id)?.map(StatusSummary::of).unwrap_or_default();
        self.jobs.set(id, None);
        self.commit.definitions.remove(&id);
        self.commit.edited_definitions.remove(&id);
        self.commit.outcomes.remove(&id);
        if job.lines > 0 {
            self.commit.log_lines.retain(|(owner, ..)| *owner != id);
        }
        self.commit.entries.retain(|(owner, _), _| *owner != id);
        self.emit(StoredEventKind::Remove, id, &job.job_type, "");
        self.follow_change(id, job, before, StatusSummary::default())
    }

    /// Puts the job at the end of its sequence, or takes it out, as its state demands. A job is in its sequence until
    /// it completes or is cancelled. A job that has failed stays in it, unless the sequence is to continue.
    fn join_or_leave_sequence(&mut self, job: &mut JobStatus) -> Step {
        let Some(member) = &mut job.details.sequence else { return Ok(()) };
        let belongs = match job.state {
            State::Inactive | State::Delayed | State::Active => true,
            State::Failed => !job.details.is_cancelled && !member.continues_after_failure,
            State::Complete => false,
        };
        if !belongs {
            member.position = 0;
            member.is_blocked = false;
        } else if member.position == 0 {
            let sequence = JobIndex::Sequence(job.job_type.clone(), member.key.clone());
            member.is_blocked = self.jobs.first(&sequence, &(0, 0), 1)?.is_some();
            member.position = self.next_number();
        }
        Ok(())
    }

    /// Updates the records that depend on a job which has just been written or deleted.
    fn follow_change(&mut self, id: u64, job: &JobStatus, before: StatusSummary, after: StatusSummary) -> Step {
        let job_type = self.job_type(&job.job_type)?;
        if let Some(state) = before.state {
            job_type.counts[state as usize] = job_type.counts[state as usize].saturating_sub(1);
        }
        if let Some(state) = after.state {
            job_type.counts[state as usize] += 1;
        }
        if let Some(substate) = before.substate {
            job_type.substates[substate as usize] = job_type.substates[substate as usize].saturating_sub(1);
        }
        if let Some(substate) = after.substate {
            job_type.substates[substate as usize] += 1;
        }
        let has_ended_attempt = before.state == Some(State::Active) && after.state != before.state;
        let frees_slot = has_ended_attempt && job_type.limits.concurrency.is_some();
        let may_free_group = has_ended_attempt && job_type.parks_groups;

        // A workflow that reads the type takes every inactive job, and so needs the hint even for a blocked one.
        let has_become_inactive = after.state == Some(State::Inactive) && before.state != after.state;
        if has_become_inactive || frees_slot || (after.ready_at.is_some() && before.ready_at.is_none()) {
            self.hint(StoredEventKind::Ready, &job.job_type);
        }
        if after.state == Some(State::Delayed) && (before.state, before.due_at) != (after.state, after.due_at) {
            self.hint(StoredEventKind::Delayed, &job.job_type);
        }

        // These three need different records. All are tried, so that one read can fetch what each of them lacks.
        let moved = self.move_in_line(id, job, before.ready_at, after.ready_at);
        let freed = match job.group_id().filter(|_| may_free_group) {
            Some(group) => self.free_slot_of_group(group),
            None => Ok(()),
        };
        let unblocked = match (before.leads_from, after.leads_from) {
            (Some(position), None) => self.unblock_successor(job, position),
            _ => Ok(()),
        };
        moved.and(freed).and(unblocked)
    }

    /// Takes a job out of the line for the priority `from`, and puts it in the line for `to`.
    fn move_in_line(&mut self, id: u64, job: &JobStatus, from: Option<Priority>, to: Option<Priority>) -> Step {
        if from == to {
            return Ok(());
        }
        if let Some(group) = job.group_id() {
            return self.move_in_group(group, id, from, to);
        }
        let ready = &mut self.job_type(&job.job_type)?.ready;
        if let Some(priority) = from {
            ready[index_of(priority)].remove(id);
        }
        if let Some(priority) = to {
            ready[index_of(priority)].insert_and_remember(id);
        }
        Ok(())
    }

    /// Lets the next job lead the sequence that `job` has just left at that position.
    fn unblock_successor(&mut self, job: &JobStatus, position: i64) -> Step {
        let Some(member) = &job.details.sequence else { return Ok(()) };
        let sequence = JobIndex::Sequence(job.job_type.clone(), member.key.clone());
        let Some((_, id)) = self.jobs.first(&sequence, &(position + 1, 0), 1)? else { return Ok(()) };
        let Some(mut successor) = self.job(id)? else { return Ok(()) };
        if let Some(member) = &mut successor.details.sequence {
            member.is_blocked = false;
        }
        self.put_job(id, successor)
    }
}
