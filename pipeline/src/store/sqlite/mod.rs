//! A SQLite connection on a thread of its own, so that it neither blocks a runtime nor waits for one.

mod disk;

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

pub(crate) use disk::DiskUse;
use disk::{Files, LOG_BYTES};
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};
use tokio::sync::oneshot;

use super::StoreError;

/// A kind of file, and how to bring one up to date.
pub(crate) struct Format {
    pub application_id: i32,
    /// Number `n` turns version `n` into `n + 1`; an empty file has version 0.
    pub migrations: &'static [&'static str],
}

/// When a SQLite commit counts as done.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Synchronous {
    /// Once it is on the disk.
    #[default]
    Full,
    /// Once the system has it. It survives a crash of the process, but a power cut can undo the last commits.
    Normal,
}

/// What holds for a transaction.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Settings {
    pub synchronous: Synchronous,
    pub max_bytes: Option<u64>,
}

impl Settings {
    fn apply(self, connection: &Connection) -> rusqlite::Result<()> {
        let synchronous = if self.synchronous == Synchronous::Full { "FULL" } else { "NORMAL" };
        let pages = match self.max_bytes {
            Some(bytes) => bytes / connection.pragma_query_value(None, "page_size", |row| row.get::<_, u64>(0))?,
            None => u64::MAX,
        };
        let pages = pages.clamp(1, u64::from(u32::MAX - 1));
        connection.pragma_update(None, "synchronous", synchronous)?;
        connection.pragma_update(None, "max_page_count", pages)
    }
}

type Work = Box<dyn FnOnce(&mut Connection) + Send>;

#[derive(Clone)]
pub(crate) struct Database {
    path: Arc<Path>,
    files: Arc<Files>,
    work: mpsc::Sender<Work>,
}

impl Database {
    pub async fn open(path: PathBuf, format: &'static Format) -> Result<Self, StoreError> {
        let (work, queue) = mpsc::channel::<Work>();
        let (opened, is_open) = oneshot::channel();
        let files = Arc::new(Files::of(&path));
        let database = Self { path: path.as_path().into(), files: files.clone(), work };
        thread::spawn(move || match connect_on_any_disk(&path, format, &files) {
            Ok(mut connection) => {
                let _ = opened.send(Ok(()));
                queue.into_iter().for_each(|work| work(&mut connection));
            }
            Err(error) => drop(opened.send(Err(error))),
        });
        is_open.await.map_err(|_| database.stopped())??;
        Ok(database)
    }

    /// The work is done even if the caller stops waiting.
    pub async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let (done, result) = oneshot::channel();
        self.work.send(Box::new(move |connection| drop(done.send(work(connection))))).map_err(|_| self.stopped())?;
        result.await.map_err(|_| self.stopped())?.map_err(|error| classify(&self.path, &error))
    }

    /// Runs `work` in a write transaction. If the disk is full, it makes what room it may, and runs `work` again.
    pub async fn write<T: Send + 'static>(
        &self,
        settings: Settings,
        disk_use: DiskUse,
        work: impl Fn(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let files = self.files.clone();
        self.call(move |connection| {
            settings.apply(connection)?;
            files.with_room(connection, disk_use, |connection| {
                let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
                let output = work(&transaction)?;
                files.keep_reserve(&transaction, disk_use)?;
                transaction.commit()?;
                Ok(output)
            })
        })
        .await
    }

    /// Sets room aside for the day that the disk is full, if there is room now.
    pub async fn make_reserve(&self) -> Result<(), StoreError> {
        let files = self.files.clone();
        self.call(move |connection| files.keep_reserve(connection, DiskUse::Ordinary)).await
    }

    /// Cuts back a write-ahead log that has grown large, in the background. It does nothing while a reader needs the log.
    pub fn shrink_log(&self) {
        let files = self.files.clone();
        let _ = self.work.send(Box::new(move |connection| files.shrink_log(connection)));
    }

    fn stopped(&self) -> StoreError {
        StoreError::Failed { store: self.path.display().to_string(), reason: "its thread has stopped".into() }
    }
}

/// Opening makes the write-ahead log's index, so on a full disk it takes room from the reserve.
fn connect_on_any_disk(path: &Path, format: &Format, files: &Files) -> Result<Connection, StoreError> {
    loop {
        match connect(path, format) {
            Err(StoreError::Full { .. }) if files.release_reserve() => {}
            result => return result,
        }
    }
}

fn connect(path: &Path, format: &Format) -> Result<Connection, StoreError> {
    let failed = |error| classify(path, &error);
    let flags = OpenFlags::default().difference(OpenFlags::SQLITE_OPEN_URI);
    let mut connection = Connection::open_with_flags(path, flags).map_err(failed)?;
    connection.busy_handler(Some(wait_for_lock)).map_err(failed)?;
    connection.set_prepared_statement_cache_capacity(64);

    // Before anything is written, so that someone else's file stays as it is.
    let is_current = version(path, &connection, format)? == format.migrations.len();
    let pragmas =
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY";
    connection.execute_batch(pragmas).map_err(failed)?;
    connection.pragma_update(None, "journal_size_limit", LOG_BYTES).map_err(failed)?;
    if !is_current {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate).map_err(failed)?;
        let Format { application_id, migrations } = format;
        let steps = migrations[version(path, &transaction, format)?..].concat();
        let stamp = format!("PRAGMA application_id = {application_id}; PRAGMA user_version = {};", migrations.len());
        transaction.execute_batch(&(steps + &stamp)).and_then(|()| transaction.commit()).map_err(failed)?;
    }
    Ok(connection)
}

fn version(path: &Path, connection: &Connection, format: &Format) -> Result<usize, StoreError> {
    let query = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                 FROM pragma_application_id, pragma_user_version";
    let row = connection.query_row(query, [], |row| <(i32, u32, u32)>::try_from(row));
    let (store, supported) = (path.display().to_string(), format.migrations.len() as u32);
    match row.map_err(|error| classify(path, &error))? {
        (0, 0, 0) => Ok(0),
        (id, ..) if id != format.application_id => {
            Err(StoreError::Foreign { store, reason: "it is another program's SQLite database".into() })
        }
        (_, found, _) if found > supported => Err(StoreError::Newer { store, found, supported }),
        (_, found, _) => Ok(found as usize),
    }
}

/// Asks often for about a second. SQLite's own timeout backs off to 100 ms, and so starves behind a busy writer.
fn wait_for_lock(attempts: i32) -> bool {
    thread::sleep(Duration::from_micros(500));
    attempts < 2000
}

fn classify(path: &Path, error: &rusqlite::Error) -> StoreError {
    let (store, reason) = (path.display().to_string(), error.to_string());
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => StoreError::Unavailable { store, reason },
        _ if disk::is_full(error) => StoreError::Full { store, reason },
        Some(ErrorCode::NotADatabase) => StoreError::Foreign { store, reason },
        _ => StoreError::Failed { store, reason },
    }
}
