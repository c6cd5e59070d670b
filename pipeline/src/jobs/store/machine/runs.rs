//! The changes for resumable runs: checkpoints, waits, signals, children and the first half of a cancel.

use std::borrow::Cow;

use super::transaction::{Step, Transaction};
use crate::jobs::model::{Cancellation, JobStatus, ParentLink, SIGNAL_PREFIX, State, limits};
use crate::jobs::store::change::{Guard, RunUpdate, Suspension};
use crate::jobs::store::event::StoredEventKind;
use crate::jobs::store::reply::ChangeReply;

/// What a child tells its parent.
pub(super) enum ChildOutcome<'a> {
    /// The child is complete, with this result.
    Complete(Option<&'a str>),
    Failed(&'a str),
    /// The child had ended, and runs again.
    Reopened,
}

impl<'c> Transaction<'_, 'c> {
    pub fn put_entry(&mut self, id: u64, job: &mut JobStatus, name: Cow<'c, str>, value: Cow<'c, str>) {
        job.run_mut().has_entries = true;
        self.commit.entries.insert((id, name), value);
    }

    /// Records a run's progress. Most checkpoints leave the job's status as it is, and then do not write it.
    pub fn checkpoint(&mut self, id: u64, token: u64, update: &'c RunUpdate) -> Step<ChangeReply> {
        let mut is_cancelled = false;
        let reply = self.with_job(id, Some(&Guard::Token(token)), |this, before| {
            is_cancelled = before.cancellation() == Some(Cancellation::Requested);
            let mut job = before.clone();
            this.update_run(id, &mut job, update);
            if job == before { Ok(()) } else { this.put_job(id, job) }
        })?;
        Ok(if is_cancelled { ChangeReply::Cancelling } else { reply })
    }

    pub fn update_run(&mut self, id: u64, job: &mut JobStatus, update: &'c RunUpdate) {
        for (name, value) in &update.entries {
            self.put_entry(id, job, name.into(), value.into());
        }
        let run = job.run_mut();
        run.has_checkpoints = true;
        run.needs_undo |= update.needs_undo;
        if update.has_advanced {
            job.lost_leases = 0;
            job.details.is_failing = false;
        }
    }

    /// Saves the children of an active job, and delays the job unless its wait is over already.
    pub fn suspend(&mut self, id: u64, mut job: JobStatus, suspension: &'c Suspension) -> Step {
        let Suspension { waiting, until, children } = suspension;
        // Every child is tried, so that one read can fetch what all of them lack.
        let mut saved = Ok(());
        for (entry, child) in children {
            saved = saved.and(self.save(child).and_then(|reply| {
                let ChangeReply::Saved { id: child_id, .. } = reply else { return Ok(()) };
                self.put_entry(id, &mut job, entry.into(), child_id.to_string().into());
                let Some(mut child) = self.job(child_id)? else { return Ok(()) };
                child.run_mut().parent = Some(ParentLink { id, entry: entry.clone() });
                self.put_job(child_id, child)
            }));
        }
        saved?;

        let wait = until.map(|until| until.saturating_sub(self.now));
        self.enter_state(&mut job, State::Delayed, wait);
        job.run_mut().waiting = Some(waiting.clone());
        if wait == Some(0) || job.run_mut().is_wait_over() {
            self.enter_state(&mut job, State::Inactive, None);
        }
        self.put_job(id, job)
    }

    /// Keeps a signal for a job that has not ended.
    pub fn signal(&mut self, id: u64, fingerprint: u64, json: &str) -> Step<ChangeReply> {
        let Some(mut job) = self.job(id)? else { return Ok(ChangeReply::NotFound) };
        if job.state.has_ended() {
            return Ok(ChangeReply::WrongState(job.state));
        }
        let signals = &mut job.run_mut().signals;
        if signals.contains(&fingerprint) {
            return Ok(ChangeReply::Done);
        }
        if signals.len() >= limits::SIGNALS {
            return Ok(ChangeReply::TooManySignals);
        }
        signals.push(fingerprint);
        let name = format!("{SIGNAL_PREFIX}{}", signals.len());
        self.put_entry(id, &mut job, name.into(), format!("[{},{json}]", self.now).into());
        self.note_arrivals(id, job, u32::MAX)?;
        Ok(ChangeReply::Done)
    }

    /// Writes a child's outcome to its parent's entry for it, if the job is a child and its parent still exists.
    pub fn report_to_parent(&mut self, id: u64, job: &JobStatus, outcome: ChildOutcome<'_>) -> Step {
        let Some(link) = job.details.run.as_ref().and_then(|run| run.parent.as_ref()) else { return Ok(()) };
        let Some(mut parent) = self.job(link.id)? else { return Ok(()) };
        let (value, arrivals) = match outcome {
            ChildOutcome::Complete(result) => (format!("{id} complete {}", result.unwrap_or("null")), 1),
            ChildOutcome::Failed(error) => (format!("{id} failed {error}"), 1),
            ChildOutcome::Reopened => (id.to_string(), 0),
        };
        self.put_entry(link.id, &mut parent, link.entry.clone().into(), value.into());
        self.note_arrivals(link.id, parent, arrivals)
    }

    /// Counts signals or ended children, queues the job if they end its wait, and writes the job.
    fn note_arrivals(&mut self, id: u64, mut job: JobStatus, count: u32) -> Step {
        let run = job.run_mut();
        run.arrivals = run.arrivals.saturating_add(count);
        if run.is_wait_over() {
            self.enter_state(&mut job, State::Inactive, None);
            self.emit(StoredEventKind::Promotion, id, &job.job_type, "");
        }
        self.put_job(id, job)
    }

    /// Cancels a job whose steps a worker has to undo first. An active job keeps its claim, so that its attempt can
    /// still record the calls that are running.
    pub fn begin_cancelling(&mut self, id: u64, mut job: JobStatus) -> Step {
        if job.cancellation().is_none() {
            job.run_mut().cancellation = Some(Cancellation::Requested);
            job.updated_at = self.now;
            self.append_log(id, &mut job, "cancelled | its steps are undone first".into());
            if job.state == State::Active {
                self.emit(StoredEventKind::Taken, id, &job.job_type, "");
            } else {
                self.enter_state(&mut job, State::Inactive, None);
            }
        }
        self.put_job(id, job)
    }
}
