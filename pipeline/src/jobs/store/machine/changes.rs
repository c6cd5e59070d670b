//! What each [`Change`] does, apart from claims, sweeps, and the changes for resumable runs and for schedules.

use std::borrow::Cow;

use super::commit::JobOutcome;
use super::indexes::JobIndex;
use super::rate::RateWindow;
use super::runs::ChildOutcome;
use super::snapshot::Arrival;
use super::table::Missing;
use super::transaction::{Step, Transaction};
use crate::jobs::model::{Cancellation, JobDetails, JobStatus, QueueingKeys, SequenceMember, State};
use crate::jobs::store::change::{AttemptsChange, Change, Guard, JobInsert, Transition};
use crate::jobs::store::event::StoredEventKind;
use crate::jobs::store::lease::LeaseTerms;
use crate::jobs::store::reply::ChangeReply;
use crate::jobs::store::type_limits::StoredLimits;

impl<'c> Transaction<'_, 'c> {
    /// Applies one change, and returns its reply.
    pub fn apply(&mut self, change: &'c Change) -> Step<ChangeReply> {
        match change {
            Change::Save(job) => return self.save(job),
            Change::Claim { job_type, limit, token, lease } => return self.claim(job_type, *limit, *token, *lease),
            Change::Renew { claims, lease } => return self.renew(claims, *lease),
            Change::AcquireReader(request) => return self.acquire_reader(request),
            Change::Sweep { limit } => return self.sweep(*limit),
            Change::WakeGroups { job_type, after } => return self.wake_groups(job_type, after),
            Change::FireSchedule { name, at, next_at, job } => return self.fire_schedule(name, *at, *next_at, job),
            Change::MoveSchedule { name, at, next_at } => return self.move_schedule(name, *at, *next_at),
            Change::SetEntry { id, guard, token, name, value } => {
                return self.set_entry(*id, guard, *token, name, value);
            }
            Change::Checkpoint { id, token, update } => return self.checkpoint(*id, *token, update),
            Change::Signal { id, fingerprint, json } => return self.signal(*id, *fingerprint, json),
            Change::Transition(transition) => {
                let Transition { id, guard, .. } = transition;
                return self.with_job(*id, Some(guard), |this, job| this.transition(job, transition));
            }
            Change::Remove { id, guard } => {
                return self.with_job(*id, Some(guard), |this, job| {
                    if !job.state.has_ended() {
                        this.report_to_parent(*id, &job, ChildOutcome::Failed("it was removed"))?;
                    }
                    this.remove_job(*id, &job)
                });
            }
            &Change::SetAlone { id, token, is_alone, has_failure_hook } => {
                return self.edit_job(id, Some(&Guard::Token(token)), |_, job| {
                    job.details.is_alone = is_alone;
                    job.details.has_failure_hook = is_alone && has_failure_hook;
                });
            }
            &Change::Progress { id, token, percent } => {
                return self.edit_job(id, token.map(Guard::Token).as_ref(), |this, job| {
                    job.progress = percent;
                    this.emit(StoredEventKind::Progress, id, &job.job_type, &percent.to_string());
                });
            }
            Change::Log { id, token, line } => {
                let guard = token.map(Guard::Token);
                return self.edit_job(*id, guard.as_ref(), |this, job| this.append_log(*id, job, line.into()));
            }
            Change::Prioritize { id, guard, priority } => {
                return self.edit_job(*id, Some(guard), |_, job| job.priority = *priority);
            }

            Change::ReleaseType { job_type, token } => self.release_type(job_type, *token)?,
            Change::Pause { job_type, paused } => self.pause(job_type, *paused)?,
            Change::SetLimits { job_type, limits } => self.set_limits(job_type, *limits)?,
            Change::SetSchedule(schedule) => self.set_schedule(schedule)?,
            Change::RemoveSchedule { name } => drop(self.commit.schedules.insert(name, None)),
            Change::RegisterWorker { worker, lifetime, description } => {
                self.commit.workers.insert(*worker, Some((description, self.now + lifetime)));
            }
            Change::UnregisterWorker { worker } => {
                self.commit.workers.insert(*worker, None);
            }
            Change::LogError { job_type, message } => self.emit(StoredEventKind::Error, 0, job_type, message),
        }
        Ok(ChangeReply::Done)
    }

    /// Hands a copy of the job to `change`, if the job exists and passes the guard.
    pub fn with_job(
        &mut self,
        id: u64,
        guard: Option<&Guard>,
        change: impl FnOnce(&mut Self, JobStatus) -> Step,
    ) -> Step<ChangeReply> {
        let Some(job) = self.job(id)? else { return Ok(ChangeReply::NotFound) };
        match guard {
            Some(Guard::Token(token)) if *token != job.token || job.state != State::Active => Ok(ChangeReply::Stale),
            Some(Guard::States(states) | Guard::Unchanged { states, .. }) if !states.contains(&job.state) => {
                Ok(ChangeReply::WrongState(job.state))
            }
            Some(Guard::Unchanged { updated_at, .. }) if *updated_at != job.updated_at => Ok(ChangeReply::Stale),
            _ => change(self, job).map(|()| ChangeReply::Done),
        }
    }

    /// Like [`Self::with_job`], for a change that edits the status. This writes the status afterwards.
    fn edit_job(
        &mut self,
        id: u64,
        guard: Option<&Guard>,
        edit: impl FnOnce(&mut Self, &mut JobStatus),
    ) -> Step<ChangeReply> {
        self.with_job(id, guard, |this, mut job| {
            edit(this, &mut job);
            job.updated_at = this.now;
            this.put_job(id, job)
        })
    }

    /// Adds a job, or replies with the id of the job of that type that already has its idempotency key.
    pub fn save(&mut self, job: &'c JobInsert) -> Step<ChangeReply> {
        let last_event = self.snapshot.head.last_event;
        if let Some(key) = &job.key
            && let Some(id) = self.id_of_key(&job.job_type, key)?
        {
            return Ok(ChangeReply::Saved { id, last_event });
        }
        // A job that has no id yet goes on with one that no job has, to find out what else it needs.
        let stored_id = self.snapshot.new_ids.get(self.taken_ids).copied();
        let id = stored_id.unwrap_or(u64::MAX / 4 + self.taken_ids as u64);
        self.reads.new_ids += usize::from(stored_id.is_none());
        self.taken_ids += 1;
        if let Some(key) = &job.key {
            self.new_keys.insert((&job.job_type, key), id);
        }
        self.commit.definitions.insert(id, job);
        self.add_job(&Arrival {
            id,
            job_type: job.job_type.clone(),
            priority: job.priority,
            saved_at: self.now,
            delay: job.delay,
            keys: job.keys.clone(),
            bytes: job.definition.len(),
        })?;
        Ok(ChangeReply::Saved { id, last_event })
    }

    fn id_of_key(&mut self, job_type: &'c str, key: &'c str) -> Step<Option<u64>> {
        let stored_key = (job_type.to_owned(), key.to_owned());
        let Some(&stored) = self.snapshot.keys.get(&stored_key) else {
            self.reads.keys.insert(stored_key);
            return Err(Missing);
        };
        let id = self.new_keys.get(&(job_type, key)).copied().or(stored);
        Ok(id.filter(|id| !matches!(self.jobs.changed.get(id), Some(None))))
    }

    /// Gives a new job its status. If the job has a debounce key, it takes the key from the job that holds it, and
    /// removes that job unless its period had ended when the new job was saved.
    pub fn add_job(&mut self, arrival: &Arrival) -> Step {
        let Arrival { id, ref job_type, priority, saved_at, delay, ref keys, bytes } = *arrival;
        let QueueingKeys { group, sequence, continues_after_failure, debounce_key } = keys.clone();
        if let Some(key) = debounce_key.clone().filter(|_| delay > 0)
            && let Some((_, holder)) = self.jobs.first(&JobIndex::Debounced(job_type.clone(), key), &(0, 0), 2)?
        {
            self.with_job(holder, None, |this, mut job| {
                if job.due_at > saved_at {
                    return this.remove_job(holder, &job);
                }
                job.details.debounce_key = None;
                this.put_job(holder, job)
            })?;
        }
        let sequence =
            sequence.map(|key| SequenceMember { key, continues_after_failure, position: 0, is_blocked: false });
        let job = JobStatus {
            job_type: job_type.clone(),
            state: if delay > 0 { State::Delayed } else { State::Inactive },
            priority,
            attempts: 0,
            lost_leases: 0,
            progress: 0,
            token: 0,
            due_at: if delay > 0 { saved_at + delay } else { 0 },
            lines: 0,
            duration: 0,
            created_at: saved_at,
            promote_at: saved_at + delay,
            started_at: 0,
            updated_at: saved_at,
            failed_at: 0,
            bytes,
            details: JobDetails { group, sequence, debounce_key, ..JobDetails::default() },
        };
        self.new_ids.insert(id);
        self.jobs.set(id, None);
        self.put_job(id, job)
    }

    /// Extends the lease of each claim, which is a job's id and a token, and replies with the indices of those that are
    /// lost.
    fn renew(&mut self, claims: &[(u64, u64)], lease: LeaseTerms) -> Step<ChangeReply> {
        let mut lost = Vec::new();
        for (index, &(id, token)) in claims.iter().enumerate() {
            let mut is_cancelled = false;
            let reply = self.with_job(id, Some(&Guard::Token(token)), |this, mut job| {
                is_cancelled = job.cancellation() == Some(Cancellation::Requested);
                job.due_at = this.now + lease.length;
                job.details.grace = lease.grace;
                this.put_job(id, job)
            });
            if reply.is_ok_and(|reply| reply != ChangeReply::Done || is_cancelled) {
                lost.push(index);
            }
        }
        self.head.gaps.grant(self.now, self.now + lease.length);
        Ok(ChangeReply::Renewed { lost })
    }

    /// Moves a job that has passed its guard to its new state, emits the events, and stores its result or error.
    fn transition(&mut self, mut job: JobStatus, transition: &'c Transition) -> Step {
        let Transition { id, ref guard, to, wait, attempts, ref result, ref error, cancels, .. } = *transition;
        let from = job.state;
        if let Some(update) = &transition.update {
            self.update_run(id, &mut job, update);
        }
        if let Some(definition) = &transition.definition {
            job.bytes = definition.len();
            self.commit.edited_definitions.insert(id, definition);
        }
        if cancels && job.needs_undo() && !from.has_ended() {
            return self.begin_cancelling(id, job);
        }
        if from == State::Active {
            // A guard of states means that an operator is moving the job, and not its worker. The hint `Taken` makes
            // the worker check its leases at once, and so stop the job.
            if !matches!(guard, Guard::Token(_)) {
                self.emit(StoredEventKind::Taken, id, &job.job_type, "");
            }
            job.duration = self.now.saturating_sub(job.started_at);
            // A cancel that the store has accepted holds, however the attempt has ended since.
            if matches!(guard, Guard::Token(_)) && job.cancellation() == Some(Cancellation::Requested) {
                self.enter_state(&mut job, State::Inactive, None);
                return self.put_job(id, job);
            }
            if let Some(suspension) = &transition.suspension {
                return self.suspend(id, job, suspension);
            }
            if to == State::Complete {
                self.head.work_time += job.duration;
            }
        }
        match attempts {
            AttemptsChange::Keep => {}
            AttemptsChange::Add => job.attempts += 1,
            AttemptsChange::Reset => {
                job.attempts = 0;
                job.lost_leases = 0;
                job.progress = 0;
                job.details.is_failing = false;
                if let Some(run) = &mut job.details.run {
                    run.signals.fill(0);
                }
            }
        }
        // `enter_state` clears the mark of a cancel, which a job that stays failed has to keep.
        let stays_cancelled = (job.details.is_cancelled || job.cancellation().is_some()) && to == State::Failed;
        self.enter_state(&mut job, to, wait);
        job.details.is_cancelled = cancels || stays_cancelled;
        let brief = error.as_ref().map_or("", |error| &error.brief);
        match to {
            State::Complete => {
                job.progress = 100;
                self.emit(StoredEventKind::Complete, id, &job.job_type, "");
            }
            State::Failed if job.details.is_cancelled => {
                self.emit(StoredEventKind::Cancelled, id, &job.job_type, brief)
            }
            State::Failed => self.emit(StoredEventKind::Failed, id, &job.job_type, brief),
            _ if attempts == AttemptsChange::Add => self.emit(StoredEventKind::FailedAttempt, id, &job.job_type, brief),
            _ => {}
        }
        match to {
            State::Complete => self.report_to_parent(id, &job, ChildOutcome::Complete(result.as_deref()))?,
            State::Failed => {
                let message = error.as_ref().map_or("an operator failed it", |error| &error.message);
                self.report_to_parent(id, &job, ChildOutcome::Failed(message))?;
            }
            _ if from.has_ended() => self.report_to_parent(id, &job, ChildOutcome::Reopened)?,
            _ => {}
        }
        // A complete job that is to be kept for no time is removed now, without waiting for a sweep.
        if (to, wait) == (State::Complete, Some(0)) {
            return self.remove_job(id, &job);
        }
        // A job that is no longer complete loses its result. A job that has failed before loses its error when it
        // completes or its attempts are reset.
        let forgets_result = from == State::Complete && to != State::Complete;
        let forgets_error = from != State::Complete
            && job.failed_at > 0
            && (to == State::Complete || attempts == AttemptsChange::Reset);
        if let Some(error) = error {
            self.record_error(id, &mut job, error.message.as_str().into());
        } else if result.is_some() || forgets_result || forgets_error {
            self.commit.outcomes.insert(id, result.as_deref().map(JobOutcome::Result));
        }
        self.put_job(id, job)
    }

    /// Sets the job's state and when it is due, and clears what belonged to its old state.
    pub fn enter_state(&self, job: &mut JobStatus, state: State, wait: Option<u64>) {
        job.state = state;
        job.due_at = wait.map_or(0, |wait| self.now + wait);
        job.updated_at = self.now;
        job.details.grace = 0;
        job.details.is_alone = false;
        job.details.has_failure_hook = false;
        job.details.is_cancelled = false;
        if let Some(run) = &mut job.details.run {
            run.waiting = None;
            run.cancellation = run.cancellation.filter(|_| !state.has_ended()).map(|_| Cancellation::Undoing);
        }
        match state {
            State::Delayed => job.promote_at = job.due_at,
            State::Complete | State::Failed => job.details.is_failing = false,
            State::Inactive | State::Active => {}
        }
    }

    /// Makes the error the job's outcome, and adds it to the job's log.
    pub fn record_error(&mut self, id: u64, job: &mut JobStatus, error: Cow<'c, str>) {
        job.failed_at = self.now;
        self.append_log(id, job, format!("error | {error}").into());
        self.commit.outcomes.insert(id, Some(JobOutcome::Error(error)));
    }

    pub fn append_log(&mut self, id: u64, job: &mut JobStatus, line: Cow<'c, str>) {
        job.lines += 1;
        self.commit.log_lines.push((id, job.lines, line));
    }

    fn set_entry(&mut self, id: u64, guard: &Guard, token: u64, name: &'c str, value: &'c str) -> Step<ChangeReply> {
        if self.jobs.get(&id)?.is_some_and(|job| job.token != token) {
            return Ok(ChangeReply::Stale);
        }
        self.with_job(id, Some(guard), |this, mut job| {
            this.put_entry(id, &mut job, name.into(), value.into());
            this.put_job(id, job)
        })
    }

    fn pause(&mut self, job_type: &str, paused: bool) -> Step {
        self.job_type(job_type)?.is_paused = paused;
        if !paused {
            self.hint(StoredEventKind::Ready, job_type);
        }
        Ok(())
    }

    /// Replaces a type's limits. The starts that an earlier rate limit has counted also count against the new one,
    /// unless the type had none in between.
    fn set_limits(&mut self, job_type: &str, limits: StoredLimits) -> Step {
        let state = self.job_type(job_type)?;
        state.limits = limits;
        if limits.rate.is_none() {
            state.starts = RateWindow::default();
        }
        self.hint(StoredEventKind::Ready, job_type);
        // A limit on the active jobs of a group can count only those that are written.
        self.claims.retain(|claim| claim.job_type != job_type);
        self.write_recent_claims(|claim| claim.job_type == job_type)
    }
}
