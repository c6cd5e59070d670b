//! Each [`Change`] in SQL. `add.lua` and `write.lua` do the same for Redis, function for function.

use std::sync::LazyLock;

use rusqlite::{Connection, Params, Result, Row, params};

use super::consumers;
use super::gaps::update_gap_detector;
use super::rows::{STATUS_COLUMNS, first_column, query_all, query_optional, read_last_event, read_status};
use super::summary::TransactionSummary;
use crate::jobs::model::{JobStatus, Priority, State, limits};
use crate::jobs::store::budget::ByteBudget;
use crate::jobs::store::call_key::CallKey;
use crate::jobs::store::change::{AttemptsChange, Change, Guard, JobInsert, Transition};
use crate::jobs::store::event::StoredEventKind;
use crate::jobs::store::lease::LeaseTerms;
use crate::jobs::store::query::StoredSchedule;
use crate::jobs::store::reply::{ChangeReply, ClaimedJob, LostLease};

/// Applies the changes in the open transaction, at the time `now`. Returns their replies, and whether there were
/// events.
pub(super) fn apply(db: &Connection, changes: &[Change], now: u64) -> Result<(Vec<ChangeReply>, bool)> {
    let last_event = read_last_event(db)?;
    let mut transaction = WriteTransaction {
        db,
        now,
        last_event,
        summary: TransactionSummary::default(),
        claimed_bytes: ByteBudget::default(),
    };
    let replies = changes.iter().map(|change| transaction.apply(change)).collect::<Result<_>>()?;
    let has_events = transaction.summary.write(db, last_event, now)?;
    Ok((replies, has_events))
}

/// The state of one write transaction. It has a method for each kind of [`Change`].
struct WriteTransaction<'a> {
    db: &'a Connection,
    now: u64,
    /// The number of the last event before this transaction.
    last_event: u64,
    summary: TransactionSummary,
    /// Bounds the definitions that all claims of the transaction return.
    claimed_bytes: ByteBudget,
}

/// A job that has been read in order to be changed.
struct JobRow {
    id: u64,
    /// The state that the file still has.
    stored_state: State,
    status: JobStatus,
}

/// The index of `id` in a row of [`select_jobs`], where it follows the 18 [`STATUS_COLUMNS`].
const ID_COLUMN: usize = 18;

/// Returns a query whose rows [`read_job_row`] can read.
fn select_jobs(condition: &str) -> String {
    format!("SELECT {STATUS_COLUMNS}, id FROM jobs {condition}")
}

fn read_job_row(row: &Row<'_>) -> Result<JobRow> {
    let status = read_status(row)?;
    Ok(JobRow { id: row.get(ID_COLUMN)?, stored_state: status.state, status })
}

impl WriteTransaction<'_> {
    /// Applies one change, and returns its reply.
    fn apply(&mut self, change: &Change) -> Result<ChangeReply> {
        match change {
            Change::Save(job) => self.save(job),
            Change::Claim { job_type, limit, token, lease } => self.claim(job_type, *limit, *token, *lease),
            Change::Renew { claims, lease } => self.renew(claims, *lease),
            Change::AcquireReader(request) => consumers::acquire_reader(self.db, request, self.now),
            Change::ReleaseType { job_type, token } => consumers::release_type(self.db, job_type, *token),
            Change::SetAlone { id, token, is_alone } => self.set_alone(*id, *token, *is_alone),
            Change::Transition(transition) => {
                self.with_job(transition.id, Some(&transition.guard), |this, job| this.transition(job, transition))
            }
            Change::Progress { id, token, percent } => self.progress(*id, *token, *percent),
            Change::Log { id, token, line } => self.log(*id, *token, line),
            Change::SetUndoCount { id, guard, token, call, count } => {
                self.set_undo_count(*id, guard, *token, *call, *count)
            }
            Change::Prioritize { id, priority } => self.prioritize(*id, *priority),
            Change::Remove { id } => self.with_job(*id, None, Self::remove),
            Change::Pause { job_type, paused } => self.pause(job_type, *paused),
            Change::Sweep { limit } => self.sweep(*limit),
            Change::SetSchedule(schedule) => self.set_schedule(schedule),
            Change::RemoveSchedule { name } => {
                self.execute("DELETE FROM schedules WHERE name = ?", [name])?;
                Ok(ChangeReply::Done)
            }
            Change::FireSchedule { name, at, next_at, job } => self.fire_schedule(name, *at, *next_at, job),
            Change::LogError { job_type, message } => {
                self.summary.emit(StoredEventKind::Error, 0, job_type, message);
                Ok(ChangeReply::Done)
            }
        }
    }

    fn set_alone(&mut self, id: u64, token: u64, is_alone: bool) -> Result<ChangeReply> {
        self.with_job(id, Some(&Guard::Token(token)), |this, mut job| {
            job.status.is_alone = is_alone;
            this.write_status(job)
        })
    }

    fn progress(&mut self, id: u64, token: Option<u64>, percent: u8) -> Result<ChangeReply> {
        self.with_job(id, token.map(Guard::Token).as_ref(), |this, mut job| {
            job.status.progress = percent;
            this.emit(StoredEventKind::Progress, &job, &percent.to_string());
            this.write_status(job)
        })
    }

    fn log(&mut self, id: u64, token: Option<u64>, line: &str) -> Result<ChangeReply> {
        self.with_job(id, token.map(Guard::Token).as_ref(), |this, mut job| {
            this.append_log(&mut job, line)?;
            this.write_status(job)
        })
    }

    fn set_undo_count(&mut self, id: u64, guard: &Guard, token: u64, call: CallKey, count: u32) -> Result<ChangeReply> {
        let latest_token: Option<u64> =
            query_optional(self.db, "SELECT token FROM jobs WHERE id = ?", [id], first_column)?;
        if latest_token.is_some_and(|latest| latest != token) {
            return Ok(ChangeReply::Stale);
        }
        let sql = "REPLACE INTO undo_counts VALUES (?, ?, ?)";
        self.with_job(id, Some(guard), |this, _| this.execute(sql, params![id, call.to_string(), count]))
    }

    fn prioritize(&mut self, id: u64, priority: Priority) -> Result<ChangeReply> {
        let sql = "UPDATE jobs SET priority = ?, updated_at = ? WHERE id = ?";
        self.with_job(id, None, |this, _| this.execute(sql, params![priority as i8, this.now, id]))
    }

    fn pause(&mut self, job_type: &str, paused: bool) -> Result<ChangeReply> {
        if paused {
            self.execute("INSERT OR IGNORE INTO paused VALUES (?)", [job_type])?;
        } else {
            self.summary.wake_waiters(job_type, State::Inactive);
            self.execute("DELETE FROM paused WHERE type = ?", [job_type])?;
        }
        Ok(ChangeReply::Done)
    }

    /// Adds or replaces a schedule. A schedule whose definition is unchanged keeps its next time.
    fn set_schedule(&self, schedule: &StoredSchedule) -> Result<ChangeReply> {
        let sql = "INSERT INTO schedules VALUES (?1, ?2, ?3)
                   ON CONFLICT DO UPDATE SET next_at = ?2, json = ?3 WHERE json != ?3";
        self.execute(sql, params![schedule.name, schedule.next_at, schedule.definition])?;
        Ok(ChangeReply::Done)
    }

    /// Saves the schedule's job and moves the schedule to `next_at`, unless another process has fired it for `at`.
    fn fire_schedule(&mut self, name: &str, at: u64, next_at: u64, job: &JobInsert) -> Result<ChangeReply> {
        let sql = "UPDATE schedules SET next_at = ? WHERE name = ? AND next_at = ?";
        if self.db.execute(sql, params![next_at, name, at])? == 0 {
            return Ok(ChangeReply::Stale);
        }
        self.save(job)
    }

    /// Adds a job, or replies with the id of the job of that type that already has its idempotency key.
    fn save(&mut self, job: &JobInsert) -> Result<ChangeReply> {
        let JobInsert { job_type, priority, key, delay, definition } = job;
        if let Some(key) = key
            && let Some(id) = query_optional(
                self.db,
                "SELECT id FROM jobs WHERE type = ? AND key = ?",
                [job_type, key],
                first_column,
            )?
        {
            return Ok(ChangeReply::Saved { id, last_event: self.last_event });
        }
        let (state, due_at) = if *delay > 0 { (State::Delayed, self.now + delay) } else { (State::Inactive, 0) };
        self.execute(
            "INSERT INTO jobs (type, state, priority, key, due_at, created_at, updated_at, promote_at)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?6, ?7)",
            params![job_type, state as u8, *priority as i8, key, due_at, self.now, self.now + delay],
        )?;
        let id = self.db.last_insert_rowid().unsigned_abs();
        self.execute("INSERT INTO definitions VALUES (?, ?)", params![id, definition])?;
        self.summary.count(job_type, state, 1);
        self.summary.wake_waiters(job_type, state);
        Ok(ChangeReply::Saved { id, last_event: self.last_event })
    }

    /// Makes up to `limit` inactive jobs active under `token`, unless the type is paused or has a reader.
    fn claim(&mut self, job_type: &str, limit: usize, token: u64, lease: LeaseTerms) -> Result<ChangeReply> {
        // State 2 is `Active`.
        const START: &str = "UPDATE jobs SET state = 2, progress = 0, token = ?1, due_at = ?2, grace = ?3,
                             started_at = ?4, updated_at = ?4 WHERE id = ?5";
        if let Some(reader) = consumers::admit_workers(self.db, job_type, self.now)? {
            return Ok(ChangeReply::Held(reader));
        }
        let is_paused =
            query_optional(self.db, "SELECT 1 FROM paused WHERE type = ?", [job_type], |_| Ok(()))?.is_some();
        let (jobs, may_have_more) = if is_paused { (Vec::new(), false) } else { self.ready_jobs(job_type, limit)? };
        let mut start = self.db.prepare_cached(START)?;
        for job in &jobs {
            start.execute([token, self.now + lease.length, lease.grace, self.now, job.id])?;
            self.summary.emit(StoredEventKind::Start, job.id, job_type, "");
        }
        if !jobs.is_empty() {
            self.note_lease(lease)?;
        }
        self.summary.count(job_type, State::Inactive, -(jobs.len() as i64));
        self.summary.count(job_type, State::Active, jobs.len() as i64);
        Ok(ChangeReply::Claimed { jobs, may_have_more, last_event: self.last_event })
    }

    /// Reads the jobs that a claim takes, and says whether there may be more.
    fn ready_jobs(&mut self, job_type: &str, limit: usize) -> Result<(Vec<ClaimedJob>, bool)> {
        // State 0 is `Inactive`. The index is named, because the planner's choice would otherwise change with the
        // table's history.
        const READY: &str = "SELECT id, attempts, lost_leases, json
                             FROM jobs INDEXED BY jobs_ready CROSS JOIN definitions USING (id)
                             WHERE state = 0 AND type = ? ORDER BY priority, id";
        let mut statement = self.db.prepare_cached(READY)?;
        let mut rows = statement.query([job_type])?;
        let mut jobs: Vec<ClaimedJob> = Vec::new();
        while jobs.len() < limit && !jobs.last().is_some_and(ClaimedJob::must_run_alone) {
            let Some(row) = rows.next()? else { return Ok((jobs, false)) };
            let job = ClaimedJob {
                id: row.get(0)?,
                attempts: row.get(1)?,
                lost_leases: row.get(2)?,
                definition: row.get(3)?,
            };
            if !self.claimed_bytes.take(job.definition.len()) {
                break;
            }
            jobs.push(job);
        }
        Ok((jobs, true))
    }

    /// Extends the lease of each claim, which is a job's id and a token, and replies with the indices of those that are
    /// lost.
    fn renew(&self, claims: &[(u64, u64)], lease: LeaseTerms) -> Result<ChangeReply> {
        // State 2 is `Active`.
        const RENEW: &str = "UPDATE jobs SET due_at = ?, grace = ? WHERE id = ? AND token = ? AND state = 2";
        let mut update = self.db.prepare_cached(RENEW)?;
        let mut lost = Vec::new();
        for (index, &(id, token)) in claims.iter().enumerate() {
            if update.execute([self.now + lease.length, lease.grace, id, token])? == 0 {
                lost.push(index);
            }
        }
        self.note_lease(lease)?;
        Ok(ChangeReply::Renewed { lost })
    }

    /// Records a lease that starts now. The store looks for gaps, which earn a grace period, only while leases run.
    fn note_lease(&self, lease: LeaseTerms) -> Result<()> {
        update_gap_detector(self.db, |gaps| gaps.grant(self.now, self.now + lease.length))
    }

    /// Moves a job that has passed its guard to its new state, emits the events, and stores its result or error.
    fn transition(&mut self, mut job: JobRow, transition: &Transition) -> Result<()> {
        let Transition { guard, to, wait, attempts, result, error, cancels, .. } = transition;
        if job.stored_state == State::Active {
            // A guard of states means that an operator is moving the job, and not its worker. The hint `Taken` makes
            // the worker check its leases at once, and so stop the job.
            if let Guard::States(_) = guard {
                self.emit(StoredEventKind::Taken, &job, "");
            }
            job.status.duration = self.now.saturating_sub(job.status.started_at);
            if *to == State::Complete {
                self.summary.work_time += job.status.duration;
            }
        }
        match attempts {
            AttemptsChange::Keep => {}
            AttemptsChange::Add => job.status.attempts += 1,
            AttemptsChange::Reset => {
                job.status.attempts = 0;
                job.status.lost_leases = 0;
                job.status.progress = 0;
            }
        }
        // `enter_state` clears the mark of a cancel, which a job that stays failed has to keep.
        let stays_cancelled = job.status.is_cancelled && *to == State::Failed;
        self.enter_state(&mut job, *to, *wait);
        job.status.is_cancelled = *cancels || stays_cancelled;
        let brief = error.as_ref().map_or("", |error| &error.brief);
        match to {
            State::Complete => {
                job.status.progress = 100;
                self.emit(StoredEventKind::Complete, &job, "");
            }
            State::Failed => self.emit(StoredEventKind::Failed, &job, brief),
            _ if *attempts == AttemptsChange::Add => self.emit(StoredEventKind::FailedAttempt, &job, brief),
            _ => {}
        }
        // A complete job that is to be kept for no time is removed now, without waiting for a sweep.
        if (*to, *wait) == (State::Complete, Some(0)) {
            return self.remove(job);
        }
        // A job that is no longer complete loses its result. A job that has failed before loses its error when it
        // completes or its attempts are reset.
        let forgets_result = job.stored_state == State::Complete && *to != State::Complete;
        let forgets_error = job.stored_state != State::Complete
            && job.status.failed_at > 0
            && (*to == State::Complete || *attempts == AttemptsChange::Reset);
        if let Some(error) = error {
            self.record_error(&mut job, &error.message)?;
        } else if result.is_some() {
            self.execute("REPLACE INTO outcomes VALUES (?, ?, NULL)", params![job.id, result])?;
        } else if forgets_result || forgets_error {
            self.execute("DELETE FROM outcomes WHERE id = ?", [job.id])?;
        }
        self.write_status(job)
    }

    /// Deals with up to `limit` jobs whose `due_at` has come, and replies with when the next job or schedule is due.
    ///
    /// A complete job is removed, an active job loses its lease, and a delayed job becomes inactive.
    fn sweep(&mut self, limit: usize) -> Result<ChangeReply> {
        static SQL: LazyLock<String> = LazyLock::new(|| {
            select_jobs("INDEXED BY jobs_due WHERE due_at > 0 AND due_at <= ? ORDER BY due_at LIMIT ?")
        });
        update_gap_detector(self.db, |gaps| gaps.observe(self.now))?;
        let mut lost = Vec::new();
        for mut job in query_all(self.db, &SQL, params![self.now, limit], read_job_row)? {
            match job.stored_state {
                State::Complete => self.remove(job)?,
                State::Active => lost.extend(self.end_lease(job)?),
                _ => {
                    self.enter_state(&mut job, State::Inactive, None);
                    self.emit(StoredEventKind::Promotion, &job, "");
                    self.write_status(job)?;
                }
            }
        }
        let next_job = query_optional(
            self.db,
            "SELECT due_at FROM jobs WHERE due_at > 0 ORDER BY due_at LIMIT 1",
            [],
            first_column,
        )?;
        let next_schedule: Option<u64> =
            query_optional(self.db, "SELECT min(next_at) FROM schedules", [], first_column)?.flatten();
        let has_due_schedule = next_schedule.is_some_and(|at| at <= self.now);
        // A due schedule is left out, so that one that cannot fire does not make the caller sweep without a pause.
        let later_schedule = next_schedule.filter(|&at| at > self.now);
        let next_due = [next_job, later_schedule].into_iter().flatten().min();
        Ok(ChangeReply::Swept { now: self.now, next_due, has_due_schedule, lost })
    }

    /// Takes a job whose lease has run out from its worker, unless the worker has a grace period left.
    fn end_lease(&mut self, mut job: JobRow) -> Result<Option<LostLease>> {
        if let Some(end) = update_gap_detector(self.db, |gaps| gaps.extend(self.now, job.status.grace))? {
            // Each grace period without a renewal halves the next, so that a store with many gaps still frees the job.
            self.execute("UPDATE jobs SET due_at = ?, grace = grace / 2 WHERE id = ?", [end, job.id])?;
            return Ok(None);
        }
        job.status.lost_leases += 1;
        let has_failed = job.status.is_alone && job.status.lost_leases >= limits::LOST_LEASES;
        if has_failed {
            let error = limits::lost_leases_error();
            self.enter_state(&mut job, State::Failed, None);
            self.emit(StoredEventKind::Failed, &job, &error);
            self.record_error(&mut job, &error)?;
        } else {
            self.enter_state(&mut job, State::Inactive, None);
            self.append_log(&mut job, "lease lost | its worker died or stalled")?;
        }
        let lost = LostLease { id: job.id, job_type: job.status.job_type.clone(), has_failed };
        self.write_status(job)?;
        Ok(Some(lost))
    }

    /// Deletes the job with its definition, outcome, log and undo counts.
    fn remove(&mut self, job: JobRow) -> Result<()> {
        self.execute("DELETE FROM jobs WHERE id = ?", [job.id])?;
        self.execute("DELETE FROM definitions WHERE id = ?", [job.id])?;
        self.execute("DELETE FROM outcomes WHERE id = ?", [job.id])?;
        self.execute("DELETE FROM logs WHERE id = ?", [job.id])?;
        self.execute("DELETE FROM undo_counts WHERE id = ?", [job.id])?;
        self.summary.count(&job.status.job_type, job.stored_state, -1);
        self.emit(StoredEventKind::Remove, &job, "");
        Ok(())
    }

    /// Changes the job if it exists and passes the guard.
    fn with_job(
        &mut self,
        id: u64,
        guard: Option<&Guard>,
        change: impl FnOnce(&mut Self, JobRow) -> Result<()>,
    ) -> Result<ChangeReply> {
        static SQL: LazyLock<String> = LazyLock::new(|| select_jobs("WHERE id = ?"));
        let Some(job) = query_optional(self.db, &SQL, [id], read_job_row)? else { return Ok(ChangeReply::NotFound) };
        match guard {
            Some(Guard::Token(token)) if *token != job.status.token || job.stored_state != State::Active => {
                Ok(ChangeReply::Stale)
            }
            Some(Guard::States(states)) if !states.contains(&job.stored_state) => {
                Ok(ChangeReply::WrongState(job.stored_state))
            }
            _ => change(self, job).map(|()| ChangeReply::Done),
        }
    }

    /// Sets the job's state and when it is due, and clears what belonged to its old state.
    fn enter_state(&mut self, job: &mut JobRow, state: State, wait: Option<u64>) {
        let status = &mut job.status;
        status.state = state;
        status.due_at = wait.map_or(0, |wait| self.now + wait);
        status.grace = 0;
        status.is_alone = false;
        status.is_cancelled = false;
        if state == State::Delayed {
            status.promote_at = status.due_at;
        }
        self.summary.wake_waiters(&status.job_type, state);
    }

    /// Makes the error the job's outcome, and adds it to the job's log.
    fn record_error(&self, job: &mut JobRow, error: &str) -> Result<()> {
        job.status.failed_at = self.now;
        self.execute("REPLACE INTO outcomes VALUES (?, NULL, ?)", params![job.id, error])?;
        self.append_log(job, &format!("error | {error}"))
    }

    /// Adds a line to the job's log, and deletes the line that falls out of [`limits::LOG_LINES`].
    fn append_log(&self, job: &mut JobRow, line: &str) -> Result<()> {
        let JobRow { id, status, .. } = job;
        status.lines += 1;
        self.execute(
            "DELETE FROM logs WHERE id = ? AND number = ?",
            [*id, status.lines.saturating_sub(limits::LOG_LINES)],
        )?;
        self.execute("INSERT INTO logs VALUES (?, ?, ?)", params![*id, status.lines, line])
    }

    /// Writes the job's changed status, and moves the job between the counts.
    fn write_status(&mut self, job: JobRow) -> Result<()> {
        let JobRow { id, stored_state, status } = job;
        self.summary.count(&status.job_type, stored_state, -1);
        self.summary.count(&status.job_type, status.state, 1);
        let JobStatus { state, attempts, lost_leases, progress, token, due_at, lines, duration, .. } = status;
        let JobStatus { promote_at, started_at, failed_at, grace, is_alone, is_cancelled, .. } = status;
        self.execute(
            "UPDATE jobs SET state = ?, attempts = ?, lost_leases = ?, progress = ?, token = ?, due_at = ?, lines = ?,
             duration = ?, promote_at = ?, started_at = ?, failed_at = ?, grace = ?, is_alone = ?, is_cancelled = ?,
             updated_at = ? WHERE id = ?",
            params![
                state as u8,
                attempts,
                lost_leases,
                progress,
                token,
                due_at,
                lines,
                duration,
                promote_at,
                started_at,
                failed_at,
                grace,
                is_alone,
                is_cancelled,
                self.now,
                id
            ],
        )
    }

    fn emit(&mut self, kind: StoredEventKind, job: &JobRow, detail: &str) {
        self.summary.emit(kind, job.id, &job.status.job_type, detail);
    }

    fn execute(&self, sql: &str, params: impl Params) -> Result<()> {
        self.db.prepare_cached(sql)?.execute(params).map(drop)
    }
}
