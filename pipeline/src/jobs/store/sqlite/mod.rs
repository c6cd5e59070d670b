//! The job store in a SQLite file.
//!
//! [`SqliteStore`] has one connection for writes and one for reads. This file has the reads. [`write`](mod@write)
//! applies each change, with [`consumers`] and [`gaps`] for their tables, and [`summary`] writes the counts and events
//! at the transaction's end. [`rows`] has the helpers for queries. The schema is in `v1.sql` and its migration
//! `v2.sql`.
//!
//! Terms:
//! - The column `state` holds an index in `State::ALL`: 0 is inactive, 1 delayed, 2 active, 3 complete and 4 failed.
//! - A job's *definition* is the JSON of its data and settings, which never changes. Its *status* is the part that
//!   does. Its *outcome* is its result or its last error.
//! - A *claim* makes inactive (waiting) jobs active for one worker, which holds them on a *lease* that ends unless it
//!   is renewed. The claim's random *token* must accompany the worker's writes.
//! - A *transition* moves a job to another state if its *guard* holds: a worker's token, or the states that an operator
//!   expects.
//! - A job's `due_at` is when a *sweep* must next deal with it, or 0 for never. The sweep *promotes* a delayed job to
//!   inactive, ends an active job's lease, or *prunes* (deletes) a complete job.
//! - A *gap* is a time in which the store saw no activity, so that nobody may have been able to renew a lease. After a
//!   gap, each holder gets a *grace* period before its lease ends.
//! - A job is *alone* if no other job runs in its worker's process. Only then can a lost lease fail it.
//! - A type's *consumer* is whoever takes its jobs: all workers together, or one stream workflow, its *reader*.
//! - A *hint* is an event in the event log that only wakes waiting tasks, and that subscribers never see.

mod consumers;
mod gaps;
mod rows;
mod summary;
mod write;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{self, BoxFuture};
use rusqlite::{Connection, Row, params};
use tokio::sync::Notify;

use self::rows::{
    STATUS_COLUMNS, first_column, query_all, query_optional, query_within_budget, read_last_event, read_log_entries,
    read_status,
};
use super::budget::{ByteBudget, NAMES_PER_READ};
use super::call_key::CallKey;
use super::change::{Change, Guard, RequestId, Transition};
use super::event::LogEntry;
use super::interface::{JobStore, StoreFuture};
use super::query::{IdPage, JobFilter, StoredSchedule};
use super::reply::ChangeReply;
use crate::jobs::model::{Counts, QueueClock, State, StoredJob};
use crate::store::StoreError;
use crate::store::sqlite::{Database, DatabaseFormat, DiskUse, Synchronous, WriteSettings};

const FORMAT: DatabaseFormat = DatabaseFormat {
    application_id: i32::from_be_bytes(*b"plJQ"),
    migrations: &[include_str!("v1.sql"), include_str!("v2.sql")],
};

/// How often `data_version` is asked whether another process has written.
const WATCH_INTERVAL: Duration = Duration::from_millis(50);

/// A job store in one SQLite file. Clones share its connections.
#[derive(Clone)]
pub(crate) struct SqliteStore {
    writer: Database,
    /// Reads have their own connection, so that a long one delays no lease.
    reader: Database,
    settings: WriteSettings,
    clock: QueueClock,
    /// Wakes [`JobStore::await_events`] when this process has logged events.
    written: Arc<Notify>,
}

impl SqliteStore {
    /// Opens the file, and creates or migrates it if need be.
    pub async fn open(path: PathBuf, settings: WriteSettings, clock: QueueClock) -> Result<Self, StoreError> {
        let writer = Database::open(path.clone(), &FORMAT).await?;
        // The reserve is disk space that is set aside, so that jobs can still be removed when the disk is full.
        writer.make_reserve().await?;
        let reader = Database::open(path, &FORMAT).await?;
        Ok(Self { writer, reader, settings, clock, written: Arc::default() })
    }

    /// Runs the queries of `read` on one snapshot of the file.
    fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> StoreFuture<'_, T> {
        Box::pin(self.reader.call(|connection| read(&*connection.transaction()?)))
    }
}

impl JobStore for SqliteStore {
    fn write(&self, _: RequestId, changes: Arc<[Change]>) -> StoreFuture<'_, Vec<ChangeReply>> {
        let synchronous =
            if changes.iter().all(is_repeatable) { Synchronous::Normal } else { self.settings.synchronous };
        let disk_use = changes.iter().map(disk_use).max().unwrap_or(DiskUse::Ordinary);
        // A full file refuses new jobs, and must still let those that it has be worked off.
        let max_bytes = self.settings.max_bytes.filter(|_| disk_use == DiskUse::Growth);
        let is_sweep = matches!(*changes, [Change::Sweep { .. }]);
        Box::pin(async move {
            let settings = WriteSettings { synchronous, max_bytes };
            let clock = self.clock.clone();
            // The time is read inside the transaction, because the wait for the file's lock can be long.
            let apply = move |db: &Connection| write::apply(db, &changes, clock.now_millis());
            let (replies, has_events) = self.writer.write(settings, disk_use, apply).await?;
            if has_events {
                self.written.notify_one();
            }
            if is_sweep {
                self.writer.shrink_log();
            }
            Ok(replies)
        })
    }

    fn jobs(&self, ids: Vec<u64>) -> StoreFuture<'_, Vec<Option<StoredJob>>> {
        let sql = format!(
            "SELECT {STATUS_COLUMNS}, json, result, error
             FROM jobs JOIN definitions USING (id) LEFT JOIN outcomes USING (id) WHERE id = ?"
        );
        self.read(move |db| {
            let mut jobs = Vec::new();
            let mut budget = ByteBudget::default();
            for id in ids {
                let job = query_optional(db, &sql, [id], |row| {
                    Ok(StoredJob {
                        id,
                        status: read_status(row)?,
                        definition: row.get("json")?,
                        result: row.get("result")?,
                        error: row.get("error")?,
                    })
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

    fn ids(&self, filter: JobFilter, page: IdPage) -> StoreFuture<'_, Vec<u64>> {
        let sql = listing_sql(&filter, page.newest_first);
        let after = page.after.unwrap_or(if page.newest_first { i64::MAX as u64 } else { 0 });
        self.read(move |db| match filter {
            JobFilter::All | JobFilter::State(_) => {
                query_all(db, &sql, params![page.take, page.skip, after], first_column)
            }
            JobFilter::Type(job_type) | JobFilter::TypeAndState(job_type, _) => {
                query_all(db, &sql, params![page.take, page.skip, after, job_type], first_column)
            }
        })
    }

    fn log(&self, id: u64) -> StoreFuture<'_, Vec<String>> {
        self.read(move |db| query_all(db, "SELECT line FROM logs WHERE id = ? ORDER BY number", [id], first_column))
    }

    fn undo_counts(&self, id: u64) -> StoreFuture<'_, Vec<(CallKey, u32)>> {
        let sql = "SELECT call, count FROM undo_counts WHERE id = ?";
        self.read(move |db| query_all(db, sql, [id], |row| Ok((row.get(0)?, row.get(1)?))))
    }

    fn counts(&self, job_type: Option<String>) -> StoreFuture<'_, Counts> {
        self.read(move |db| {
            let mut by_state = [0; 5];
            let sql = match job_type {
                Some(_) => "SELECT state, count FROM counts WHERE type = ?",
                None => "SELECT state, sum(count) FROM counts WHERE ? IS NULL GROUP BY state",
            };
            for (state, count) in query_all(db, sql, [job_type], |row| <(State, u64)>::try_from(row))? {
                by_state[state as usize] = count;
            }
            Ok(Counts::new(by_state, db.query_row("SELECT work_time FROM totals", [], first_column)?))
        })
    }

    fn types(&self, after: String) -> StoreFuture<'_, Vec<(String, [u64; 5])>> {
        let counts = State::ALL.map(|state| format!("sum(count * (state = {}))", state as u8)).join(", ");
        let sql = format!(
            "SELECT type, {counts} FROM counts WHERE type > ? AND count > 0 GROUP BY type ORDER BY type LIMIT ?"
        );
        let read_type =
            |row: &Row<'_>| Ok((row.get(0)?, [row.get(1)?, row.get(2)?, row.get(3)?, row.get(4)?, row.get(5)?]));
        self.read(move |db| query_all(db, &sql, params![after, NAMES_PER_READ], read_type))
    }

    fn paused_types(&self, after: String) -> StoreFuture<'_, Vec<String>> {
        let sql = "SELECT type FROM paused WHERE type > ? ORDER BY type LIMIT ?";
        self.read(move |db| query_all(db, sql, params![after, NAMES_PER_READ], first_column))
    }

    fn schedules(&self, (next_at, name): (u64, String)) -> StoreFuture<'_, Vec<StoredSchedule>> {
        let sql =
            "SELECT json, name, next_at FROM schedules WHERE (next_at, name) > (?, ?) ORDER BY next_at, name LIMIT ?";
        let schedule =
            |row: &Row<'_>| Ok(StoredSchedule { definition: row.get(0)?, name: row.get(1)?, next_at: row.get(2)? });
        self.read(move |db| query_within_budget(db, sql, params![next_at, name, NAMES_PER_READ], schedule))
    }

    fn last_event(&self) -> StoreFuture<'_, u64> {
        self.read(read_last_event)
    }

    fn events(&self, after: u64) -> StoreFuture<'_, Vec<LogEntry>> {
        self.read(move |db| read_log_entries(db, after))
    }

    fn await_events(&self, after: u64) -> StoreFuture<'_, Vec<LogEntry>> {
        Box::pin(async move {
            let mut seen_version = None;
            loop {
                let read_if_changed = move |db: &mut Connection| {
                    let version: Option<u64> = query_optional(db, "PRAGMA data_version", [], first_column)?;
                    Ok((version, if version == seen_version { Vec::new() } else { read_log_entries(db, after)? }))
                };
                let (version, entries) = self.reader.call(read_if_changed).await?;
                if !entries.is_empty() {
                    return Ok(entries);
                }
                seen_version = version;
                let _ = tokio::time::timeout(WATCH_INTERVAL, self.written.notified()).await;
            }
        })
    }

    fn independent_handle(&self) -> BoxFuture<'_, Arc<dyn JobStore>> {
        Box::pin(future::ready(Arc::new(self.clone()) as _))
    }
}

/// Returns the query for a page of ids. Its parameters are the limit, the offset, the id to start after, and the type
/// if the filter names one. State 2 is `Active`, which `jobs_by_state` leaves out.
fn listing_sql(filter: &JobFilter, newest_first: bool) -> String {
    let (order, is_after) = if newest_first { ("DESC", "id < ?3") } else { ("ASC", "id > ?3") };
    let select = |condition: &str| format!("SELECT id FROM jobs {condition} AND {is_after}");
    let select_of_type =
        |state: State| select(&format!("INDEXED BY jobs_by_type WHERE type = ?4 AND state = {}", state as u8));
    let ids = match filter {
        JobFilter::All => select("WHERE true"),
        JobFilter::State(State::Active) => {
            select("INDEXED BY jobs_by_type WHERE state = 2 AND type IN (SELECT type FROM counts WHERE state = 2)")
        }
        JobFilter::State(state) => {
            select(&format!("INDEXED BY jobs_by_state WHERE state != 2 AND state = {}", *state as u8))
        }
        // The index has a type's jobs by state, and SQLite merges these in order.
        JobFilter::Type(_) => State::ALL.map(select_of_type).join(" UNION ALL "),
        JobFilter::TypeAndState(_, state) => select_of_type(*state),
    };
    format!("{ids} ORDER BY id {order} LIMIT ?1 OFFSET ?2")
}

/// Whether a change need not wait for the disk. A power cut that undoes a claim only puts the job back, and what a
/// renewal or a sweep did is done again.
fn is_repeatable(change: &Change) -> bool {
    matches!(
        change,
        Change::Claim { .. }
            | Change::Renew { .. }
            | Change::AcquireReader(_)
            | Change::ReleaseType { .. }
            | Change::Sweep { .. }
    )
}

/// Says what a change may do when the disk is nearly full.
fn disk_use(change: &Change) -> DiskUse {
    match change {
        Change::Save(_) | Change::FireSchedule { .. } => DiskUse::Growth,
        Change::Remove { .. }
        | Change::Transition(Transition { guard: Guard::States(_), .. })
        | Change::Pause { .. }
        | Change::RemoveSchedule { .. }
        | Change::Renew { .. }
        | Change::AcquireReader(_)
        | Change::ReleaseType { .. }
        | Change::Sweep { .. } => DiskUse::Maintenance,
        _ => DiskUse::Ordinary,
    }
}
