//! Runs queries, and turns their rows into the store's types.

use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, OptionalExtension, Params, Row, params};

use crate::jobs::model::{JobStatus, Priority, State};
use crate::jobs::store::budget::{ByteBudget, ENTRIES_PER_READ};
use crate::jobs::store::call_key::CallKey;
use crate::jobs::store::event::LogEntry;

/// The columns of `jobs` that [`read_status`] reads, in its order.
pub(super) const STATUS_COLUMNS: &str = "\
    type, state, priority, attempts, lost_leases, progress, token, due_at, lines, duration, \
    created_at, promote_at, started_at, updated_at, failed_at, grace, is_alone, is_cancelled";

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

/// Reads a job's status from a row that starts with [`STATUS_COLUMNS`].
pub(super) fn read_status(row: &Row<'_>) -> rusqlite::Result<JobStatus> {
    Ok(JobStatus {
        job_type: row.get(0)?,
        state: row.get(1)?,
        priority: row.get(2)?,
        attempts: row.get(3)?,
        lost_leases: row.get(4)?,
        progress: row.get(5)?,
        token: row.get(6)?,
        due_at: row.get(7)?,
        lines: row.get(8)?,
        duration: row.get(9)?,
        created_at: row.get(10)?,
        promote_at: row.get(11)?,
        started_at: row.get(12)?,
        updated_at: row.get(13)?,
        failed_at: row.get(14)?,
        // Only Redis keeps the length of the job's definition.
        _bytes: 0,
        grace: row.get(15)?,
        is_alone: row.get(16)?,
        is_cancelled: row.get(17)?,
    })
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
        Self::ALL.get(usize::column_result(value)?).copied().ok_or(FromSqlError::InvalidType)
    }
}

impl FromSql for Priority {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        i8::column_result(value)?.try_into().map_err(|_| FromSqlError::InvalidType)
    }
}

impl FromSql for CallKey {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_str()?.parse().map_err(|error| FromSqlError::Other(Box::new(error)))
    }
}
