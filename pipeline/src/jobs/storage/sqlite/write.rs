//! Each [`Change`] in SQL. `add.lua` and `write.lua` do the same for Redis, function for function.

use std::sync::LazyLock;

use jiff::Timestamp;
use rusqlite::{Connection, Params, Result, Row, params};

use super::books::Books;
use super::gaps::with_gaps;
use super::{STATUS, consumers, every, first, last_event, only, status};
use crate::jobs::storage::{
    Attempts, ByteBudget, Change, Claimed, Guard, Happening, Lease, LostLease, Reply, Save, Settle, Status,
    StoredSchedule,
};
use crate::jobs::{State, limits};

/// Applies the changes in the open transaction. It returns their replies, and whether there were events.
pub(super) fn apply(db: &Connection, changes: &[Change]) -> Result<(Vec<Reply>, bool)> {
    let now = Timestamp::now().as_millisecond().unsigned_abs();
    let mut write =
        Write { db, now, last_event: last_event(db)?, books: Books::default(), claimed_bytes: ByteBudget::default() };
    let replies = changes.iter().map(|change| write.change(change)).collect::<Result<_>>()?;
    let has_events = write.books.close(db, write.last_event, now)?;
    Ok((replies, has_events))
}

struct Write<'a> {
    db: &'a Connection,
    now: u64,
    last_event: u64,
    books: Books,
    claimed_bytes: ByteBudget,
}

struct Job {
    id: u64,
    /// The state in the file.
    was: State,
    status: Status,
}

fn select(condition: &str) -> String {
    format!("SELECT {STATUS}, id FROM jobs {condition}")
}

fn job(row: &Row<'_>) -> Result<Job> {
    let status = status(row)?;
    Ok(Job { id: row.get(18)?, was: status.state, status })
}

impl Write<'_> {
    fn change(&mut self, change: &Change) -> Result<Reply> {
        match change {
            Change::Save(job) => self.save(job),
            Change::Claim { job_type, limit, token, lease } => self.claim(job_type, *limit, *token, *lease),
            Change::Renew { claims, lease } => self.renew(claims, *lease),
            Change::Read(read) => consumers::read(self.db, read, self.now),
            Change::Leave { job_type, token } => consumers::leave(self.db, job_type, *token),
            Change::Isolate { id, token, is_alone } => self.with_job(*id, Some(&Guard::Token(*token)), |write, mut job| {
                job.status.is_alone = *is_alone;
                write.put(job)
            }),
            Change::Settle(settle) => self.with_job(settle.id, Some(&settle.guard), |write, job| write.settle(job, settle)),
            Change::Progress { id, token, percent } => self.with_job(*id, token.map(Guard::Token).as_ref(), |write, mut job| {
                job.status.progress = *percent;
                write.emit(Happening::Progress, &job, &percent.to_string());
                write.put(job)
            }),
            Change::Log { id, token, line } => self.with_job(*id, token.map(Guard::Token).as_ref(), |write, mut job| {
                write.append(&mut job, line)?;
                write.put(job)
            }),
            Change::Prioritize { id, priority } => self.with_job(*id, None, |write, _| {
                write.run("UPDATE jobs SET priority = ?, updated_at = ? WHERE id = ?", params![*priority as i8, write.now, id])
            }),
            Change::Remove { id } => self.with_job(*id, None, Self::remove),
            Change::Pause { job_type, paused: true } => self.done("INSERT OR IGNORE INTO paused VALUES (?)", [job_type]),
            Change::Pause { job_type, paused: false } => {
                self.books.hint(job_type, State::Inactive);
                self.done("DELETE FROM paused WHERE type = ?", [job_type])
            }
            Change::Sweep { limit } => self.sweep(*limit),
            Change::Schedule(StoredSchedule { name, next_at, definition }) => self.done(
                "INSERT INTO schedules VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET next_at = ?2, json = ?3 WHERE json != ?3",
                params![name, next_at, definition],
            ),
            Change::Unschedule { name } => self.done("DELETE FROM schedules WHERE name = ?", [name]),
            Change::Fire { name, at, next_at, job } => {
                let sql = "UPDATE schedules SET next_at = ? WHERE name = ? AND next_at = ?";
                if self.db.execute(sql, params![next_at, name, at])? == 0 { Ok(Reply::Stale) } else { self.save(job) }
            }
            Change::Fault { job_type, message } => {
                self.books.emit(Happening::Error, 0, job_type, message);
                Ok(Reply::Done)
            }
        }
    }

    fn save(&mut self, Save { job_type, priority, key, delay, definition }: &Save) -> Result<Reply> {
        if let Some(key) = key
            && let Some(id) = first(self.db, "SELECT id FROM jobs WHERE type = ? AND key = ?", [job_type, key], only)?
        {
            return Ok(Reply::Saved { id, last_event: self.last_event });
        }
        let (state, due_at) = if *delay > 0 { (State::Delayed, self.now + delay) } else { (State::Inactive, 0) };
        self.run(
            "INSERT INTO jobs (type, state, priority, key, due_at, created_at, updated_at, promote_at)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?6, ?7)",
            params![job_type, state as u8, *priority as i8, key, due_at, self.now, self.now + delay],
        )?;
        let id = self.db.last_insert_rowid().unsigned_abs();
        self.run("INSERT INTO definitions VALUES (?, ?)", params![id, definition])?;
        self.books.count(job_type, state, 1);
        self.books.hint(job_type, state);
        Ok(Reply::Saved { id, last_event: self.last_event })
    }

    fn claim(&mut self, job_type: &str, limit: usize, token: u64, lease: Lease) -> Result<Reply> {
        const START: &str = "UPDATE jobs SET state = 2, progress = 0, token = ?1, due_at = ?2, grace = ?3,
                             started_at = ?4, updated_at = ?4 WHERE id = ?5";
        if let Some(reader) = consumers::admit_workers(self.db, job_type, self.now)? {
            return Ok(Reply::Held(reader));
        }
        let is_paused = first(self.db, "SELECT 1 FROM paused WHERE type = ?", [job_type], |_| Ok(()))?.is_some();
        let (jobs, may_have_more) = if is_paused { (Vec::new(), false) } else { self.ready_jobs(job_type, limit)? };
        let mut start = self.db.prepare_cached(START)?;
        for job in &jobs {
            start.execute([token, self.now + lease.length, lease.grace, self.now, job.id])?;
            self.books.emit(Happening::Start, job.id, job_type, "");
        }
        if !jobs.is_empty() {
            self.note_lease(lease)?;
        }
        self.books.count(job_type, State::Inactive, -(jobs.len() as i64));
        self.books.count(job_type, State::Active, jobs.len() as i64);
        Ok(Reply::Claimed { jobs, may_have_more, last_event: self.last_event })
    }

    /// Reads the jobs that a claim takes, and says whether there may be more.
    fn ready_jobs(&mut self, job_type: &str, limit: usize) -> Result<(Vec<Claimed>, bool)> {
        // The index is named, because the planner's choice would otherwise change with the table's history.
        const READY: &str = "SELECT id, attempts, lost_leases, json
                             FROM jobs INDEXED BY jobs_ready CROSS JOIN definitions USING (id)
                             WHERE state = 0 AND type = ? ORDER BY priority, id";
        let mut statement = self.db.prepare_cached(READY)?;
        let mut rows = statement.query([job_type])?;
        let mut jobs: Vec<Claimed> = Vec::new();
        while jobs.len() < limit && !jobs.last().is_some_and(Claimed::must_run_alone) {
            let Some(row) = rows.next()? else { return Ok((jobs, false)) };
            let job =
                Claimed { id: row.get(0)?, attempts: row.get(1)?, lost_leases: row.get(2)?, definition: row.get(3)? };
            if !self.claimed_bytes.take(job.definition.len()) {
                break;
            }
            jobs.push(job);
        }
        Ok((jobs, true))
    }

    fn renew(&self, claims: &[(u64, u64)], lease: Lease) -> Result<Reply> {
        let mut update = self.db.prepare_cached("UPDATE jobs SET due_at = ?, grace = ? WHERE id = ? AND token = ?")?;
        let mut lost = Vec::new();
        for (index, &(id, token)) in claims.iter().enumerate() {
            if update.execute([self.now + lease.length, lease.grace, id, token])? == 0 {
                lost.push(index);
            }
        }
        self.note_lease(lease)?;
        Ok(Reply::Renewed { lost })
    }

    fn note_lease(&self, lease: Lease) -> Result<()> {
        with_gaps(self.db, |gaps| gaps.grant(self.now, self.now + lease.length))
    }

    fn settle(&mut self, mut job: Job, settle: &Settle) -> Result<()> {
        let Settle { guard, to, wait, attempts, result, error, cancels, .. } = settle;
        if job.was == State::Active {
            if let Guard::States(_) = guard {
                self.emit(Happening::Taken, &job, "");
            }
            job.status.duration = self.now.saturating_sub(job.status.started_at);
            self.books.work_time += if *to == State::Complete { job.status.duration } else { 0 };
        }
        match attempts {
            Attempts::Keep => {}
            Attempts::Add => job.status.attempts += 1,
            Attempts::Reset => (job.status.attempts, job.status.lost_leases, job.status.progress) = (0, 0, 0),
        }
        let stays_cancelled = job.status.is_cancelled && *to == State::Failed;
        self.enter(&mut job, *to, *wait);
        job.status.is_cancelled = *cancels || stays_cancelled;
        let brief = error.as_ref().map_or("", |(_, brief)| brief);
        match to {
            State::Complete => {
                job.status.progress = 100;
                self.emit(Happening::Complete, &job, "");
            }
            State::Failed => self.emit(Happening::Failed, &job, brief),
            _ if *attempts == Attempts::Add => self.emit(Happening::FailedAttempt, &job, brief),
            _ => {}
        }
        if (*to, *wait) == (State::Complete, Some(0)) {
            return self.remove(job);
        }
        let forgets_result = job.was == State::Complete && *to != State::Complete;
        let forgets_error = job.was != State::Complete
            && job.status.failed_at > 0
            && (*to == State::Complete || *attempts == Attempts::Reset);
        if let Some((error, _)) = error {
            self.fail(&mut job, error)?;
        } else if result.is_some() {
            self.run("REPLACE INTO outcomes VALUES (?, ?, NULL)", params![job.id, result])?;
        } else if forgets_result || forgets_error {
            self.run("DELETE FROM outcomes WHERE id = ?", [job.id])?;
        }
        self.put(job)
    }

    fn sweep(&mut self, limit: usize) -> Result<Reply> {
        static SQL: LazyLock<String> =
            LazyLock::new(|| select("INDEXED BY jobs_due WHERE due_at > 0 AND due_at <= ? ORDER BY due_at LIMIT ?"));
        with_gaps(self.db, |gaps| gaps.observe(self.now))?;
        let mut lost = Vec::new();
        for mut job in every(self.db, &SQL, params![self.now, limit], job)? {
            match job.was {
                State::Complete => self.remove(job)?,
                State::Active => lost.extend(self.end_lease(job)?),
                _ => {
                    self.enter(&mut job, State::Inactive, None);
                    self.emit(Happening::Promotion, &job, "");
                    self.put(job)?;
                }
            }
        }
        let next_job = first(self.db, "SELECT due_at FROM jobs WHERE due_at > 0 ORDER BY due_at LIMIT 1", [], only)?;
        let next_schedule: Option<u64> = first(self.db, "SELECT min(next_at) FROM schedules", [], only)?.flatten();
        let has_due_schedule = next_schedule.is_some_and(|at| at <= self.now);
        let next_due = next_job.into_iter().chain(next_schedule.filter(|_| !has_due_schedule)).min();
        Ok(Reply::Swept { now: self.now, next_due, has_due_schedule, lost })
    }

    /// Takes a job whose lease has run out from its worker, unless the worker has a grace period left.
    fn end_lease(&mut self, mut job: Job) -> Result<Option<LostLease>> {
        if let Some(end) = with_gaps(self.db, |gaps| gaps.extend(self.now, job.status.grace))? {
            // Each grace period without a renewal halves the next, so that a store with many gaps still frees the job.
            self.run("UPDATE jobs SET due_at = ?, grace = grace / 2 WHERE id = ?", [end, job.id])?;
            return Ok(None);
        }
        job.status.lost_leases += 1;
        let has_failed = job.status.is_alone && job.status.lost_leases >= limits::LOST_LEASES;
        if has_failed {
            let error = limits::lost_leases_error();
            self.enter(&mut job, State::Failed, None);
            self.emit(Happening::Failed, &job, &error);
            self.fail(&mut job, &error)?;
        } else {
            self.enter(&mut job, State::Inactive, None);
            self.append(&mut job, "lease lost | its worker died or stalled")?;
        }
        let lost = LostLease { id: job.id, job_type: job.status.job_type.clone(), has_failed };
        self.put(job)?;
        Ok(Some(lost))
    }

    fn remove(&mut self, job: Job) -> Result<()> {
        self.run("DELETE FROM jobs WHERE id = ?", [job.id])?;
        self.run("DELETE FROM definitions WHERE id = ?", [job.id])?;
        self.run("DELETE FROM outcomes WHERE id = ?", [job.id])?;
        self.run("DELETE FROM logs WHERE id = ?", [job.id])?;
        self.books.count(&job.status.job_type, job.was, -1);
        self.emit(Happening::Remove, &job, "");
        Ok(())
    }

    /// Changes the job if it exists and passes the guard.
    fn with_job(
        &mut self,
        id: u64,
        guard: Option<&Guard>,
        change: impl FnOnce(&mut Self, Job) -> Result<()>,
    ) -> Result<Reply> {
        static SQL: LazyLock<String> = LazyLock::new(|| select("WHERE id = ?"));
        let Some(job) = first(self.db, &SQL, [id], job)? else { return Ok(Reply::NotFound) };
        match guard {
            Some(Guard::Token(token)) if *token != job.status.token => Ok(Reply::Stale),
            Some(Guard::States(states)) if !states.contains(&job.was) => Ok(Reply::WrongState(job.was)),
            _ => change(self, job).map(|()| Reply::Done),
        }
    }

    fn enter(&mut self, Job { status, .. }: &mut Job, state: State, wait: Option<u64>) {
        (status.state, status.token, status.due_at) = (state, 0, wait.map_or(0, |wait| self.now + wait));
        (status.grace, status.is_alone, status.is_cancelled) = (0, false, false);
        if state == State::Delayed {
            status.promote_at = status.due_at;
        }
        self.books.hint(&status.job_type, state);
    }

    fn fail(&self, job: &mut Job, error: &str) -> Result<()> {
        job.status.failed_at = self.now;
        self.run("REPLACE INTO outcomes VALUES (?, NULL, ?)", params![job.id, error])?;
        self.append(job, &format!("error | {error}"))
    }

    fn append(&self, Job { id, status, .. }: &mut Job, line: &str) -> Result<()> {
        status.lines += 1;
        self.run(
            "DELETE FROM logs WHERE id = ? AND number = ?",
            [*id, status.lines.saturating_sub(limits::LOG_LINES)],
        )?;
        self.run("INSERT INTO logs VALUES (?, ?, ?)", params![*id, status.lines, line])
    }

    fn put(&mut self, Job { id, was, status }: Job) -> Result<()> {
        self.books.count(&status.job_type, was, -1);
        self.books.count(&status.job_type, status.state, 1);
        let Status { state, attempts, lost_leases, progress, token, due_at, lines, duration, .. } = status;
        let Status { promote_at, started_at, failed_at, grace, is_alone, is_cancelled, .. } = status;
        self.run(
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

    fn emit(&mut self, happening: Happening, job: &Job, detail: &str) {
        self.books.emit(happening, job.id, &job.status.job_type, detail);
    }

    fn run(&self, sql: &str, params: impl Params) -> Result<()> {
        self.db.prepare_cached(sql)?.execute(params).map(drop)
    }

    fn done(&self, sql: &str, params: impl Params) -> Result<Reply> {
        self.run(sql, params).map(|()| Reply::Done)
    }
}
