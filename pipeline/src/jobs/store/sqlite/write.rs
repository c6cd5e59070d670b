//! Applies a write: it feeds the state machine, and stores what that has decided.

use rusqlite::{Connection, Params, Result, params};

use super::load::Loader;
use super::rows::{read_data_version, read_head, state_code};
use crate::jobs::model::{JobDetails, JobStatus, limits};
use crate::jobs::store::change::Change;
use crate::jobs::store::machine::{Commit, Definitions, Head, ReadAhead, Snapshot, TypeState, pack, repeated_claim};
use crate::jobs::store::reply::ChangeReply;

/// What a write has done.
pub(super) struct Written {
    pub replies: Vec<ChangeReply>,
    pub has_events: bool,
}

/// Applies the changes in the open transaction, at the time `now`. If a worker is likely to repeat its claim, this also
/// returns what is known once the transaction is committed.
pub(super) fn apply(
    db: &Connection,
    changes: &[Change],
    now: u64,
    read_ahead: Option<ReadAhead>,
) -> Result<(Written, Option<ReadAhead>)> {
    let version = read_data_version(db)?;
    let (snapshot, definitions) = match read_ahead.filter(|ahead| ahead.version == version) {
        Some(ahead) => (ahead.snapshot, ahead.definitions),
        None => (Snapshot::new(now, read_head(db)?), Definitions::default()),
    };
    let mut loader = Loader { db, snapshot };
    loader.snapshot.now = now;
    let commit = loader.decide(changes, definitions)?;
    let (snapshot, mut next) = (&loader.snapshot, None);
    if let Some(head) = &commit.head {
        let writer = Writer { db, snapshot, commit: &commit };
        writer.write_jobs()?;
        writer.write_texts()?;
        writer.write_types_and_groups()?;
        writer.write_schedules_and_workers()?;
        writer.write_events_and_head(head)?;
        if repeated_claim(changes, &commit.replies).is_some() {
            next = Some(ReadAhead {
                version,
                snapshot: snapshot.after(&commit, head),
                definitions: Definitions::default(),
            });
        }
    }
    Ok((Written { replies: commit.replies, has_events: !commit.events.is_empty() }, next))
}

/// Stores one commit.
struct Writer<'a> {
    db: &'a Connection,
    snapshot: &'a Snapshot,
    commit: &'a Commit<'a>,
}

impl Writer<'_> {
    fn write_jobs(&self) -> Result<()> {
        for id in &self.commit.removed_jobs {
            for table in ["jobs", "details", "definitions", "outcomes", "logs", "entries"] {
                self.execute(&format!("DELETE FROM {table} WHERE id = ?"), [id])?;
            }
            // A job that is added and removed in one write has no row that would use its id up.
            if self.snapshot.new_ids.binary_search(id).is_ok() {
                self.execute("UPDATE sqlite_sequence SET seq = max(seq, ?) WHERE name = 'jobs'", [id])?;
            }
        }
        for (id, job) in &self.commit.new_jobs {
            let insert = self.commit.definitions[id];
            self.execute("INSERT INTO definitions VALUES (?, ?)", params![id, insert.definition])?;
            self.write_status(
                "INSERT INTO jobs (id, state, priority, attempts, lost_leases, progress, token, due_at, lines, duration,
                 promote_at, started_at, updated_at, failed_at, type, created_at, key)
                 VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (*id, job),
                params![job.job_type, job.created_at, insert.key],
            )?;
        }
        for (id, job) in &self.commit.changed_jobs {
            self.write_status(
                "UPDATE jobs SET (state, priority, attempts, lost_leases, progress, token, due_at, lines, duration,
                 promote_at, started_at, updated_at, failed_at) = (?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14)
                 WHERE id = ?1",
                (*id, job),
                params![],
            )?;
        }
        Ok(())
    }

    /// Runs a statement that takes the job's id, the columns that can change and then `others`, and writes its details.
    fn write_status(&self, sql: &str, (id, job): (u64, &JobStatus), others: &[&dyn rusqlite::ToSql]) -> Result<()> {
        let JobStatus { attempts, lost_leases, progress, token, due_at, lines, duration, details, .. } = job;
        let JobStatus { promote_at, started_at, updated_at, failed_at, .. } = job;
        let (state, priority) = (state_code(job), job.priority as i8);
        let counters = params![id, state, priority, attempts, lost_leases, progress, token, due_at, lines, duration];
        let times = params![promote_at, started_at, updated_at, failed_at];
        self.execute(sql, rusqlite::params_from_iter(counters.iter().chain(times).chain(others)))?;

        if *details != JobDetails::default() {
            let sequence_key = details.sequence.as_ref().map(|member| &member.key);
            self.execute(
                "INSERT INTO details VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
                 ON CONFLICT DO UPDATE SET packed = ?2, group_rank = ?5, sequence_rank = ?7, debounce_key = ?8",
                params![
                    id,
                    pack(details),
                    job.job_type,
                    details.group,
                    job.rank_in_group(),
                    sequence_key,
                    job.rank_in_sequence(),
                    details.debounce_key
                ],
            )?;
        } else {
            self.execute("DELETE FROM details WHERE id = ?", [id])?;
        }
        Ok(())
    }

    /// Writes the edited definitions, outcomes, log lines and entries of jobs.
    fn write_texts(&self) -> Result<()> {
        for (id, definition) in &self.commit.edited_definitions {
            self.execute("UPDATE definitions SET json = ? WHERE id = ?", params![definition, id])?;
        }
        for (id, outcome) in &self.commit.outcomes {
            match outcome.as_ref().map(|outcome| outcome.columns()) {
                Some((result, error)) => {
                    self.execute("REPLACE INTO outcomes VALUES (?, ?, ?)", params![id, result, error])?
                }
                None => self.execute("DELETE FROM outcomes WHERE id = ?", [id])?,
            }
        }
        for (id, number, line) in &self.commit.log_lines {
            self.execute(
                "DELETE FROM logs WHERE id = ? AND number = ?",
                [*id, number.saturating_sub(limits::LOG_LINES)],
            )?;
            self.execute("INSERT INTO logs VALUES (?, ?, ?)", params![id, number, line])?;
        }
        for ((id, name), value) in &self.commit.entries {
            self.execute("REPLACE INTO entries VALUES (?, ?, ?)", params![id, name, value])?;
        }
        Ok(())
    }

    fn write_types_and_groups(&self) -> Result<()> {
        for (name, state) in &self.commit.types {
            match state {
                Some(state) => self.execute("REPLACE INTO types VALUES (?, ?)", params![name, pack(state)])?,
                None => self.execute("DELETE FROM types WHERE name = ?", [name])?,
            }
            self.write_listed_type(name, &self.snapshot.types[name], state.as_ref().unwrap_or(&TypeState::default()))?;
        }
        for (id, group) in &self.commit.groups {
            let Some(group) = group else {
                self.execute("DELETE FROM groups WHERE type = ? AND key = ?", [&id.job_type, &id.key])?;
                continue;
            };
            self.execute(
                "INSERT INTO groups VALUES (?1, ?2, ?3, ?4, ?5, ?6)
                 ON CONFLICT DO UPDATE SET packed = ?3, priority = ?4, turn = ?5, due_at = ?6",
                params![
                    id.job_type,
                    id.key,
                    pack(group),
                    group.turn_priority().map(i8::from),
                    group.turn,
                    group.due_at
                ],
            )?;
        }
        Ok(())
    }

    /// Updates the tables `counts` and `paused` for a type that has changed.
    fn write_listed_type(&self, name: &str, before: &TypeState, after: &TypeState) -> Result<()> {
        for (state, &count) in after.counts.iter().enumerate().filter(|&(state, &count)| count != before.counts[state])
        {
            match count {
                0 => self.execute("DELETE FROM counts WHERE type = ? AND state = ?", params![name, state])?,
                _ => self.execute("REPLACE INTO counts VALUES (?, ?, ?)", params![name, state, count])?,
            }
        }
        match (before.is_paused, after.is_paused) {
            (false, true) => self.execute("INSERT INTO paused VALUES (?)", [name]),
            (true, false) => self.execute("DELETE FROM paused WHERE type = ?", [name]),
            _ => Ok(()),
        }
    }

    fn write_schedules_and_workers(&self) -> Result<()> {
        for (name, schedule) in &self.commit.schedules {
            match schedule {
                Some(schedule) => self.execute(
                    "REPLACE INTO schedules VALUES (?, ?, ?)",
                    params![name, schedule.next_at, schedule.definition],
                )?,
                None => self.execute("DELETE FROM schedules WHERE name = ?", [name])?,
            }
            match schedule.as_ref().and_then(|schedule| schedule.last_firing) {
                Some(firing) => self.execute("REPLACE INTO firings VALUES (?, ?)", params![name, firing.to_json()])?,
                None => self.execute("DELETE FROM firings WHERE name = ?", [name])?,
            }
        }
        let now = self.snapshot.now;
        for (id, worker) in &self.commit.workers {
            self.execute("DELETE FROM workers WHERE id = ? OR expires_at <= ?", [*id, now])?;
            if let Some((description, expires_at)) = worker {
                self.execute("INSERT INTO workers VALUES (?, ?, ?, ?)", params![id, now, expires_at, description])?;
            }
        }
        Ok(())
    }

    fn write_events_and_head(&self, head: &Head) -> Result<()> {
        if !self.commit.events.is_empty() {
            // Old entries are deleted first, so that a full file has their pages for the new entry.
            self.execute("DELETE FROM events WHERE last <= ?", [head.last_event.saturating_sub(limits::EVENTS)])?;
            let events: Vec<_> =
                self.commit.events.iter().map(|event| (event.kind, event.id, &event.job_type, &event.detail)).collect();
            let json = serde_json::to_string(&events).expect("events hold only numbers and text");
            self.execute("INSERT INTO events VALUES (?, ?, ?)", params![head.last_event, self.snapshot.now, json])?;
        }
        if let Some(minute) = &self.commit.ended_minute {
            self.execute("REPLACE INTO history VALUES (?, ?)", params![minute.slot(), pack(minute)])?;
        }
        self.execute("REPLACE INTO head VALUES (1, ?)", [pack(head)])
    }

    fn execute(&self, sql: &str, params: impl Params) -> Result<()> {
        self.db.prepare_cached(sql)?.execute(params).map(drop)
    }
}
