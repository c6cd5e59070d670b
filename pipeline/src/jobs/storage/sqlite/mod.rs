//! Jobs in a SQLite file.

mod books;
mod consumers;
mod gaps;
mod write;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{self, BoxFuture};
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, OptionalExtension, Params, Row, params};
use tokio::sync::Notify;

use super::{
    Answer, ByteBudget, Change, ENTRIES_PER_READ, Entry, Filter, Guard, NAMES_PER_READ, Page, Reply, Request, Settle,
    Status, Store, Stored, StoredSchedule,
};
use crate::jobs::{Counts, Priority, State, StoreError};
use crate::store::sqlite::{Database, DiskUse, Format, Settings, Synchronous};

const FORMAT: Format = Format {
    application_id: i32::from_be_bytes(*b"plJQ"),
    migrations: &[include_str!("v1.sql"), include_str!("v2.sql")],
};

/// How often `data_version` is asked whether another process has written.
const WATCH_INTERVAL: Duration = Duration::from_millis(50);

const STATUS: &str = "type, state, priority, attempts, lost_leases, progress, token, due_at, lines, duration, \
                      created_at, promote_at, started_at, updated_at, failed_at, grace, is_alone, is_cancelled";

#[derive(Clone)]
pub(in crate::jobs) struct Sqlite {
    writer: Database,
    /// Reads have their own connection, so that a long one delays no lease.
    reader: Database,
    settings: Settings,
    written: Arc<Notify>,
}

impl Sqlite {
    pub async fn open(path: PathBuf, settings: Settings) -> Result<Self, StoreError> {
        let writer = Database::open(path.clone(), &FORMAT).await?;
        writer.make_reserve().await?;
        Ok(Self { writer, reader: Database::open(path, &FORMAT).await?, settings, written: Arc::default() })
    }

    /// Reads from one snapshot.
    fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Answer<'_, T> {
        Box::pin(self.reader.call(|connection| read(&*connection.transaction()?)))
    }
}

impl Store for Sqlite {
    fn write(&self, _: Request, changes: Arc<[Change]>) -> Answer<'_, Vec<Reply>> {
        // A power cut that undoes a claim only puts the job back, and what a renewal or a sweep did is done again. So
        // those need not wait for the disk.
        let is_repeatable = |change: &Change| {
            matches!(
                change,
                Change::Claim { .. }
                    | Change::Renew { .. }
                    | Change::Read(_)
                    | Change::Leave { .. }
                    | Change::Sweep { .. }
            )
        };
        let synchronous =
            if changes.iter().all(is_repeatable) { Synchronous::Normal } else { self.settings.synchronous };
        let disk_use = changes.iter().map(disk_use).max().unwrap_or(DiskUse::Ordinary);
        // A full file refuses new jobs, and must still let those that it has be worked off.
        let max_bytes = self.settings.max_bytes.filter(|_| disk_use == DiskUse::Growth);
        let is_sweep = matches!(*changes, [Change::Sweep { .. }]);
        Box::pin(async move {
            let settings = Settings { synchronous, max_bytes };
            let (replies, has_events) =
                self.writer.write(settings, disk_use, move |db| write::apply(db, &changes)).await?;
            if has_events {
                self.written.notify_one();
            }
            if is_sweep {
                self.writer.shrink_log();
            }
            Ok(replies)
        })
    }

    fn jobs(&self, ids: Vec<u64>) -> Answer<'_, Vec<Option<Stored>>> {
        let sql = format!(
            "SELECT {STATUS}, json, result, error FROM jobs JOIN definitions USING (id) LEFT JOIN outcomes USING (id) WHERE id = ?"
        );
        self.read(move |db| {
            let (mut jobs, mut budget) = (Vec::new(), ByteBudget::default());
            for id in ids {
                let job = first(db, &sql, [id], |row| {
                    let (definition, result, error) = (row.get("json")?, row.get("result")?, row.get("error")?);
                    Ok(Stored { id, status: status(row)?, definition, result, error })
                })?;
                if let Some(job) = &job
                    && !budget.take(job.definition.len() + job.result.as_ref().map_or(0, String::len))
                {
                    break;
                }
                jobs.push(job);
            }
            Ok(jobs)
        })
    }

    fn ids(&self, filter: Filter, Page { after, skip, take, newest_first }: Page) -> Answer<'_, Vec<u64>> {
        let (order, follows, after) = if newest_first {
            ("DESC", "id < ?3", after.unwrap_or(i64::MAX as u64))
        } else {
            ("ASC", "id > ?3", after.unwrap_or(0))
        };
        let among = move |condition: &str| format!("SELECT id FROM jobs {condition} AND {follows}");
        let page = move |jobs: String| format!("{jobs} ORDER BY id {order} LIMIT ?1 OFFSET ?2");
        let of_type =
            move |state: State| among(&format!("INDEXED BY jobs_by_type WHERE type = ?4 AND state = {}", state as u8));
        let (jobs, job_type) = match filter {
            Filter::All => (among("WHERE true"), None),
            Filter::State(State::Active) => (
                among("INDEXED BY jobs_by_type WHERE state = 2 AND type IN (SELECT type FROM counts WHERE state = 2)"),
                None,
            ),
            Filter::State(state) => {
                (among(&format!("INDEXED BY jobs_by_state WHERE state != 2 AND state = {}", state as u8)), None)
            }
            // The index has a type's jobs by state, and SQLite merges these in order.
            Filter::Type(job_type) => (State::ALL.map(of_type).join(" UNION ALL "), Some(job_type)),
            Filter::TypeAndState(job_type, state) => (of_type(state), Some(job_type)),
        };
        self.read(move |db| match job_type {
            Some(job_type) => every(db, &page(jobs), params![take, skip, after, job_type], only),
            None => every(db, &page(jobs), params![take, skip, after], only),
        })
    }

    fn log(&self, id: u64) -> Answer<'_, Vec<String>> {
        self.read(move |db| every(db, "SELECT line FROM logs WHERE id = ? ORDER BY number", [id], only))
    }

    fn counts(&self, job_type: Option<String>) -> Answer<'_, Counts> {
        self.read(move |db| {
            let mut by_state = [0; 5];
            let sql = match job_type {
                Some(_) => "SELECT state, count FROM counts WHERE type = ?",
                None => "SELECT state, sum(count) FROM counts WHERE ? IS NULL GROUP BY state",
            };
            for (state, count) in every(db, sql, [job_type], |row| <(State, u64)>::try_from(row))? {
                by_state[state as usize] = count;
            }
            Ok(Counts::new(by_state, db.query_row("SELECT work_time FROM totals", [], only)?))
        })
    }

    fn types(&self, after: String) -> Answer<'_, Vec<(String, [u64; 5])>> {
        let counts = State::ALL.map(|state| format!("sum(count * (state = {}))", state as u8)).join(", ");
        let sql = format!(
            "SELECT type, {counts} FROM counts WHERE type > ? AND count > 0 GROUP BY type ORDER BY type LIMIT ?"
        );
        let counted =
            |row: &Row<'_>| Ok((row.get(0)?, [row.get(1)?, row.get(2)?, row.get(3)?, row.get(4)?, row.get(5)?]));
        self.read(move |db| every(db, &sql, params![after, NAMES_PER_READ], counted))
    }

    fn paused_types(&self, after: String) -> Answer<'_, Vec<String>> {
        let sql = "SELECT type FROM paused WHERE type > ? ORDER BY type LIMIT ?";
        self.read(move |db| every(db, sql, params![after, NAMES_PER_READ], only))
    }

    fn schedules(&self, (next_at, name): (u64, String)) -> Answer<'_, Vec<StoredSchedule>> {
        let sql =
            "SELECT json, name, next_at FROM schedules WHERE (next_at, name) > (?, ?) ORDER BY next_at, name LIMIT ?";
        let schedule =
            |row: &Row<'_>| Ok(StoredSchedule { definition: row.get(0)?, name: row.get(1)?, next_at: row.get(2)? });
        self.read(move |db| within_budget(db, sql, params![next_at, name, NAMES_PER_READ], schedule))
    }

    fn last_event(&self) -> Answer<'_, u64> {
        self.read(last_event)
    }

    fn events(&self, after: u64) -> Answer<'_, Vec<Entry>> {
        self.read(move |db| entries(db, after))
    }

    fn await_events(&self, after: u64) -> Answer<'_, Vec<Entry>> {
        Box::pin(async move {
            let mut seen = None;
            loop {
                let look = move |db: &mut Connection| {
                    let version: Option<u64> = first(db, "PRAGMA data_version", [], only)?;
                    Ok((version, if version == seen { Vec::new() } else { entries(db, after)? }))
                };
                let (version, entries) = self.reader.call(look).await?;
                if !entries.is_empty() {
                    return Ok(entries);
                }
                seen = version;
                let _ = tokio::time::timeout(WATCH_INTERVAL, self.written.notified()).await;
            }
        })
    }

    fn sibling(&self) -> BoxFuture<'_, Arc<dyn Store>> {
        Box::pin(future::ready(Arc::new(self.clone()) as _))
    }
}

fn disk_use(change: &Change) -> DiskUse {
    match change {
        Change::Save(_) | Change::Fire { .. } => DiskUse::Growth,
        Change::Remove { .. }
        | Change::Settle(Settle { guard: Guard::States(_), .. })
        | Change::Pause { .. }
        | Change::Unschedule { .. }
        | Change::Renew { .. }
        | Change::Read(_)
        | Change::Leave { .. }
        | Change::Sweep { .. } => DiskUse::Maintenance,
        _ => DiskUse::Ordinary,
    }
}

fn entries(db: &Connection, after: u64) -> rusqlite::Result<Vec<Entry>> {
    let sql = "SELECT json, last, at FROM events WHERE last > ? ORDER BY last LIMIT ?";
    within_budget(db, sql, params![after, ENTRIES_PER_READ], |row| {
        let events =
            serde_json::from_str(row.get_ref(0)?.as_str()?).map_err(|error| FromSqlError::Other(error.into()))?;
        Ok(Entry { last: row.get(1)?, at: row.get(2)?, events })
    })
}

fn last_event(db: &Connection) -> rusqlite::Result<u64> {
    Ok(first(db, "SELECT last FROM events ORDER BY last DESC LIMIT 1", [], only)?.unwrap_or(0))
}

/// From a row that starts with [`STATUS`].
fn status(row: &Row<'_>) -> rusqlite::Result<Status> {
    Ok(Status {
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
        _bytes: 0,
        grace: row.get(15)?,
        is_alone: row.get(16)?,
        is_cancelled: row.get(17)?,
    })
}

fn only<T: FromSql>(row: &Row<'_>) -> rusqlite::Result<T> {
    row.get(0)
}

fn first<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    read: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
) -> rusqlite::Result<Option<T>> {
    db.prepare_cached(sql)?.query_row(params, read).optional()
}

fn every<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
) -> rusqlite::Result<Vec<T>> {
    db.prepare_cached(sql)?.query_map(params, read)?.collect()
}

/// Reads rows for as long as the texts in their first column fit in a [`ByteBudget`].
fn within_budget<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    read: impl Fn(&Row<'_>) -> rusqlite::Result<T>,
) -> rusqlite::Result<Vec<T>> {
    let mut statement = db.prepare_cached(sql)?;
    let mut rows = statement.query(params)?;
    let (mut items, mut budget) = (Vec::new(), ByteBudget::default());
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
