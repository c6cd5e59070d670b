//! Runs queries, and turns their rows into the store's types.

use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, OptionalExtension, Params, Row, params};
use serde::de::DeserializeOwned;

use crate::jobs::model::{JobDetails, JobStatus, Priority, State, Substate};
use crate::jobs::store::budget::{ByteBudget, ENTRIES_PER_READ};
use crate::jobs::store::event::LogEntry;
use crate::jobs::store::machine::{Head, TypeState};

/// The value of the column `state` for an inactive job that has a group or is blocked, and so is not in `jobs_ready`.
/// The lower values are indexes in [`State::ALL`].
pub(super) const WAITING_APART: u8 = 5;

/// The columns of `jobs` and `details` that [`read_status`] reads, in its order.
pub(super) const STATUS_COLUMNS: &str = "\
    jobs.id, type, state, priority, attempts, lost_leases, progress, token, due_at, lines, duration, \
    created_at, promote_at, started_at, updated_at, failed_at, \
    (SELECT octet_length(json) FROM definitions WHERE definitions.id = jobs.id), packed";

/// A record that is stored as MessagePack.
pub(super) struct Packed<T>(pub T);

/// Returns the value of the column `state` for a job.
pub(super) fn state_code(job: &JobStatus) -> u8 {
    match job.substate() {
        Some(substate) => substate_code(substate),
        None if job.state == State::Inactive && !job.is_ready_without_group() => WAITING_APART,
        None => job.state as u8,
    }
}

/// Returns the value of the column `state` for the jobs in a substate.
pub(super) fn substate_code(substate: Substate) -> u8 {
    match substate {
        Substate::Scheduled => State::Delayed as u8,
        Substate::Errored => State::Failed as u8,
        Substate::HoldsSequence => 6,
        Substate::Retrying => 7,
        Substate::Waiting => 8,
        Substate::Stuck => 9,
        Substate::Cancelled => 10,
    }
}

/// Reads a job's id and status from a row that starts with [`STATUS_COLUMNS`].
pub(super) fn read_status(row: &Row<'_>) -> rusqlite::Result<(u64, JobStatus)> {
    let details: Option<Packed<JobDetails>> = row.get(17)?;
    let details = match details {
        Some(Packed(details)) => details,
        // A cancelled job of format 1 has no details.
        None => {
            let is_cancelled = row.get::<_, u8>(2)? == substate_code(Substate::Cancelled);
            JobDetails { is_cancelled, ..JobDetails::default() }
        }
    };
    let status = JobStatus {
        job_type: row.get(1)?,
        state: row.get(2)?,
        priority: row.get(3)?,
        attempts: row.get(4)?,
        lost_leases: row.get(5)?,
        progress: row.get(6)?,
        token: row.get(7)?,
        due_at: row.get(8)?,
        lines: row.get(9)?,
        duration: row.get(10)?,
        created_at: row.get(11)?,
        promote_at: row.get(12)?,
        started_at: row.get(13)?,
        updated_at: row.get(14)?,
        failed_at: row.get(15)?,
        bytes: row.get(16)?,
        details,
    };
    Ok((row.get(0)?, status))
}

/// Reads the store's head, or makes it from the tables of format 1.
pub(super) fn read_head(db: &Connection) -> rusqlite::Result<Head> {
    if let Some(Packed(head)) = query_optional(db, "SELECT packed FROM head", [], first_column)? {
        return Ok(head);
    }
    let counts = read_counts(db, "SELECT state, sum(count) FROM counts GROUP BY state", [])?;
    Ok(Head::starting_from(
        read_last_event(db)?,
        counts,
        db.query_row("SELECT work_time FROM totals", [], first_column)?,
    ))
}

/// Reads a type's state, or makes it from the tables of format 1.
pub(super) fn read_type(db: &Connection, name: &str) -> rusqlite::Result<TypeState> {
    if let Some(Packed(state)) = query_optional(db, "SELECT packed FROM types WHERE name = ?", [name], first_column)? {
        return Ok(state);
    }
    let mut state = TypeState::default();
    state.counts = read_counts(db, "SELECT state, count FROM counts WHERE type = ?", [name])?;
    for (substate, count) in Substate::ALL.into_iter().zip(&mut state.substates) {
        let mut statement = db.prepare_cached("SELECT count(*) FROM jobs WHERE type = ? AND state = ?")?;
        *count = statement.query_row(params![name, substate_code(substate)], first_column)?;
    }
    state.is_paused = query_optional(db, "SELECT 1 FROM paused WHERE type = ?", [name], |_| Ok(()))?.is_some();
    Ok(state)
}

/// Runs a query for states and their counts.
fn read_counts(db: &Connection, sql: &str, params: impl Params) -> rusqlite::Result<[u64; 5]> {
    let mut counts = [0; 5];
    for (state, count) in query_all(db, sql, params, |row| <(State, u64)>::try_from(row))? {
        counts[state as usize] = count;
    }
    Ok(counts)
}

/// Reads a number that changes whenever another connection has written to the file.
pub(super) fn read_data_version(db: &Connection) -> rusqlite::Result<u64> {
    db.prepare_cached("PRAGMA data_version")?.query_row([], first_column)
}

pub(super) fn read_id_of_key(db: &Connection, job_type: &str, key: &str) -> rusqlite::Result<Option<u64>> {
    query_optional(db, "SELECT id FROM jobs WHERE type = ? AND key = ?", [job_type, key], first_column)
}

/// Reads some of the entries of the event log that end after that event, oldest first.
pub(super) fn read_log_entries(db: &Connection, after: u64) -> rusqlite::Result<Vec<LogEntry>> {
    let sql = "SELECT json, last, at FROM events WHERE last > ? ORDER BY last LIMIT ?";
    query_within_budget(db, sql, params![after, ENTRIES_PER_READ], |row| {
        let events =
            serde_json::from_str(row.get_ref(0)?.as_str()?).map_err(|error| FromSqlError::Other(error.into()))?;
        Ok(LogEntry { last: row.get(1)?, at: row.get(2)?, events })
    })
}

/// Reads the number of the newest event, or 0 if there is none.
pub(super) fn read_last_event(db: &Connection) -> rusqlite::Result<u64> {
    Ok(query_optional(db, "SELECT last FROM events ORDER BY last DESC LIMIT 1", [], first_column)?.unwrap_or(0))
}

pub(super) fn first_column<T: FromSql>(row: &Row<'_>) -> rusqlite::Result<T> {
    row.get(0)
}

/// Runs a query, and reads its first row if it has one.
pub(super) fn query_optional<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    read: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
) -> rusqlite::Result<Option<T>> {
    db.prepare_cached(sql)?.query_row(params, read).optional()
}

/// Runs a query, and reads all of its rows.
pub(super) fn query_all<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
) -> rusqlite::Result<Vec<T>> {
    db.prepare_cached(sql)?.query_map(params, read)?.collect()
}

/// Reads rows for as long as the texts in their first column fit in a [`ByteBudget`].
pub(super) fn query_within_budget<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    read: impl Fn(&Row<'_>) -> rusqlite::Result<T>,
) -> rusqlite::Result<Vec<T>> {
    let mut statement = db.prepare_cached(sql)?;
    let mut rows = statement.query(params)?;
    let mut items = Vec::new();
    let mut budget = ByteBudget::default();
    while let Some(row) = rows.next()?
        && budget.take(row.get_ref(0)?.as_bytes()?.len())
    {
        items.push(read(row)?);
    }
    Ok(items)
}

impl FromSql for State {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let code = u8::column_result(value)?;
        if code == WAITING_APART {
            return Ok(Self::Inactive);
        }
        let of_substate = || Substate::ALL.into_iter().find(|&substate| substate_code(substate) == code);
        let state = Self::ALL.get(usize::from(code)).copied().or_else(|| of_substate().map(Substate::state));
        state.ok_or(FromSqlError::InvalidType)
    }
}

impl FromSql for Priority {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        i8::column_result(value)?.try_into().map_err(|_| FromSqlError::InvalidType)
    }
}

impl<T: DeserializeOwned> FromSql for Packed<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        rmp_serde::from_slice(value.as_blob()?).map(Self).map_err(|error| FromSqlError::Other(error.into()))
    }
}
