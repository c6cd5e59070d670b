//! The job store in a SQLite file.
//!
//! [`SqliteStore`] has one connection for writes and one for reads. This file has most reads, and [`listing`] the rest.
//! [`write`](mod@write) runs the state machine on what [`load`] has read, and stores the result. [`rows`] has the
//! helpers for queries. The schema is in `v1.sql` and its migration `v2.sql`. The parent module explains the terms.

mod listing;
mod load;
mod rows;
mod write;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::{self, BoxFuture};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, Row, params};
use tokio::sync::Notify;

use self::load::{SELECT_SCHEDULES, read_schedule};
use self::rows::{
    Packed, STATUS_COLUMNS, first_column, query_all, query_optional, query_within_budget, read_data_version, read_head,
    read_id_of_key, read_last_event, read_log_entries, read_status, read_type,
};
use self::write::Written;
use super::budget::{ByteBudget, NAMES_PER_READ};
use super::change::{Change, Guard, RequestId, Transition};
use super::event::{EventPage, LogEntry};
use super::interface::{JobStore, StoreFuture};
use super::machine::{Group, ReadAhead};
use super::query::{IdPage, JobFilter, StoredSchedule, StoredType, StoredWorker};
use super::reply::ChangeReply;
use super::type_limits::StoredLimits;
use crate::core::lock;
use crate::jobs::model::{Counts, GroupRecord, HistoryMinute, QueueClock, StoredJob};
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
    /// What has been read since the last write, for the next.
    read_ahead: Arc<Mutex<Option<ReadAhead>>>,
}

impl SqliteStore {
    /// Opens the file, and creates or migrates it if need be.
    pub async fn open(path: PathBuf, settings: WriteSettings, clock: QueueClock) -> Result<Self, StoreError> {
        let writer = Database::open(path.clone(), &FORMAT).await?;
        // The file's triggers only serve to refuse the writes of older programs.
        writer.call(|db| db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)).await?;
        // Without this, SQLite prepares a statement with a range again whenever its parameters change.
        writer.call(|db| db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)).await?;
        // The reserve is disk space that is set aside, so that jobs can still be removed when the disk is full.
        writer.make_reserve().await?;
        let reader = Database::open(path, &FORMAT).await?;
        Ok(Self { writer, reader, settings, clock, written: Arc::default(), read_ahead: Arc::default() })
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
            let (clock, read_ahead, applied) = (self.clock.clone(), self.read_ahead.clone(), changes.clone());
            // The time is read inside the transaction, because the wait for the file's lock can be long.
            let apply = move |db: &Connection| write::apply(db, &applied, clock.now_millis(), lock(&read_ahead).take());
            let read_ahead = self.read_ahead.clone();
            // The worker runs its jobs while this reads. If it fails, the next write reads for itself.
            let follow_up = move |connection: &mut Connection, next: Option<ReadAhead>| {
                if let (Some(next), Some(claim)) = (next, changes.last()) {
                    *lock(&read_ahead) = load::read_ahead(connection, next, claim).ok();
                }
            };
            let Written { replies, has_events } = self.writer.write(settings, disk_use, apply, follow_up).await?;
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
             FROM jobs JOIN definitions USING (id) LEFT JOIN details USING (id) LEFT JOIN outcomes USING (id)
             WHERE jobs.id = ?"
        );
        self.read(move |db| {
            let head = read_head(db)?;
            let mut jobs = Vec::new();
            let mut budget = ByteBudget::default();
            for id in ids {
                let job = query_optional(db, &sql, [id], |row| {
                    let (_, mut status) = read_status(row)?;
                    head.correct(id, &mut status);
                    let (definition, result, error) = (row.get("json")?, row.get("result")?, row.get("error")?);
                    Ok(StoredJob { id, status, definition, result, error })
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
        self.read(move |db| listing::read_ids(db, &filter, page))
    }

    fn log(&self, id: u64) -> StoreFuture<'_, Vec<String>> {
        self.read(move |db| query_all(db, "SELECT line FROM logs WHERE id = ? ORDER BY number", [id], first_column))
    }

    fn entries(&self, id: u64) -> StoreFuture<'_, Vec<(String, String)>> {
        self.read(move |db| query_all(db, "SELECT name, value FROM entries WHERE id = ?", [id], |row| row.try_into()))
    }

    fn id_of_key(&self, job_type: String, key: String) -> StoreFuture<'_, Option<u64>> {
        self.read(move |db| read_id_of_key(db, &job_type, &key))
    }

    fn limits(&self, job_type: String) -> StoreFuture<'_, StoredLimits> {
        self.read(move |db| Ok(read_type(db, &job_type)?.limits))
    }

    fn workers(&self, after: u64) -> StoreFuture<'_, Vec<StoredWorker>> {
        let sql = "SELECT id, seen_at, description FROM workers WHERE id > ? AND expires_at > ? ORDER BY id LIMIT ?";
        let worker =
            |row: &Row<'_>| Ok(StoredWorker { id: row.get(0)?, seen_at: row.get(1)?, description: row.get(2)? });
        let now = self.clock.now_millis();
        self.read(move |db| query_all(db, sql, params![after, now, NAMES_PER_READ], worker))
    }

    fn counts(&self, job_type: Option<String>) -> StoreFuture<'_, Counts> {
        self.read(move |db| {
            let head = read_head(db)?;
            let by_state = match job_type {
                Some(name) => read_type(db, &name)?.counts,
                None => head.counts,
            };
            Ok(Counts::new(by_state, head.work_time))
        })
    }

    fn types(&self, after: String) -> StoreFuture<'_, Vec<StoredType>> {
        let sql = "SELECT DISTINCT type FROM counts WHERE type > ? AND count > 0 ORDER BY type LIMIT ?";
        self.read(move |db| {
            let names: Vec<String> = query_all(db, sql, params![after, NAMES_PER_READ], first_column)?;
            names.into_iter().map(|name| Ok(read_type(db, &name)?.into_listed(name))).collect()
        })
    }

    fn groups(&self, job_type: String) -> StoreFuture<'_, Vec<GroupRecord>> {
        let sql = "SELECT key, packed FROM groups WHERE type = ? ORDER BY key LIMIT ?";
        let group = |row: &Row<'_>| Ok(row.get::<_, Packed<Group>>(1)?.0.into_listed(row.get(0)?));
        self.read(move |db| {
            Ok(query_all(db, sql, params![job_type, NAMES_PER_READ], group)?.into_iter().flatten().collect())
        })
    }

    fn history(&self) -> StoreFuture<'_, Vec<HistoryMinute>> {
        self.read(|db| {
            let mut minutes = query_all(db, "SELECT packed FROM history", [], |row| Ok(row.get::<_, Packed<_>>(0)?.0))?;
            minutes.push(read_head(db)?.latest_minute);
            Ok(minutes)
        })
    }

    fn paused_types(&self, after: String) -> StoreFuture<'_, Vec<String>> {
        let sql = "SELECT type FROM paused WHERE type > ? ORDER BY type LIMIT ?";
        self.read(move |db| query_all(db, sql, params![after, NAMES_PER_READ], first_column))
    }

    fn schedules(&self, (next_at, name): (u64, String)) -> StoreFuture<'_, Vec<StoredSchedule>> {
        let sql = format!("{SELECT_SCHEDULES} WHERE (next_at, name) > (?, ?) ORDER BY next_at, name LIMIT ?");
        self.read(move |db| query_within_budget(db, &sql, params![next_at, name, NAMES_PER_READ], read_schedule))
    }

    fn last_event(&self) -> StoreFuture<'_, u64> {
        self.read(read_last_event)
    }

    fn events(&self, after: u64) -> StoreFuture<'_, EventPage> {
        self.read(move |db| Ok(EventPage::of_consecutive(after, read_log_entries(db, after)?)))
    }

    fn await_events(&self, after: u64) -> StoreFuture<'_, Vec<LogEntry>> {
        Box::pin(async move {
            let mut seen_version = None;
            loop {
                let read_if_changed = move |db: &mut Connection| {
                    let version = Some(read_data_version(db)?);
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

/// Whether a change need not wait for the disk. A power cut that undoes a claim only puts the job back, and what a
/// renewal or a sweep did is done again.
fn is_repeatable(change: &Change) -> bool {
    matches!(
        change,
        Change::Claim { .. }
            | Change::Renew { .. }
            | Change::AcquireReader(_)
            | Change::ReleaseType { .. }
            | Change::RegisterWorker { .. }
            | Change::UnregisterWorker { .. }
            | Change::Sweep { .. }
    )
}

/// Says what a change may do when the disk is nearly full.
fn disk_use(change: &Change) -> DiskUse {
    match change {
        Change::Save(_) | Change::FireSchedule { .. } => DiskUse::Growth,
        Change::Remove { .. }
        | Change::Transition(Transition { guard: Guard::States(_) | Guard::Unchanged { .. }, .. })
        | Change::Pause { .. }
        | Change::MoveSchedule { .. }
        | Change::RemoveSchedule { .. }
        | Change::Renew { .. }
        | Change::AcquireReader(_)
        | Change::ReleaseType { .. }
        | Change::RegisterWorker { .. }
        | Change::UnregisterWorker { .. }
        | Change::Sweep { .. } => DiskUse::Maintenance,
        _ => DiskUse::Ordinary,
    }
}
