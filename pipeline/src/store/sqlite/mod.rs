//! A SQLite connection on a thread of its own, so that it neither blocks a runtime nor waits for one.
//!
//! [`Database::open`] checks a file against its [`DatabaseFormat`] and migrates it. Each call then sends a closure to
//! the thread, and gets the result back over a channel. [`disk`] keeps room in reserve, so that a full disk can still
//! be emptied.
//!
//! The *reserve* is a file of zeros beside the database, which is shrunk to free room on a full disk. The *log* is
//! SQLite's write-ahead log.

mod disk;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

pub(crate) use disk::DiskUse;
use disk::{DatabaseFiles, LOG_BYTES, wait_for_lock};
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};
use tokio::sync::oneshot;

use super::StoreError;
use crate::core::lock;

/// A kind of file, and how to bring one up to date.
pub(crate) struct DatabaseFormat {
    /// The number in the file's header that tells it from other programs' databases.
    pub application_id: i32,
    /// The SQL of each migration. Number `n` turns version `n` into `n + 1`; an empty file has version 0.
    pub migrations: &'static [&'static str],
}

/// When a SQLite commit counts as done.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Synchronous {
    /// A commit is done once it is on the disk. This is the default.
    #[default]
    Full,
    /// A commit is done once the operating system has it. It survives a crash of the process, but a power cut can undo
    /// the last commits.
    Normal,
}

/// The settings of one write transaction.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct WriteSettings {
    pub synchronous: Synchronous,
    /// The size beyond which the transaction may not grow the file.
    pub max_bytes: Option<u64>,
}

impl WriteSettings {
    /// Sets the pragmas for the next transaction on this connection.
    fn apply(self, connection: &Connection) -> rusqlite::Result<()> {
        let synchronous = if self.synchronous == Synchronous::Full { "FULL" } else { "NORMAL" };
        let pages = match self.max_bytes {
            Some(bytes) => bytes / connection.pragma_query_value(None, "page_size", |row| row.get::<_, u64>(0))?,
            None => u64::MAX,
        };
        // SQLite ignores a limit of 0, and allows at most 2^32 - 2 pages.
        let pages = pages.clamp(1, u64::from(u32::MAX - 1));
        connection.pragma_update(None, "synchronous", synchronous)?;
        connection.pragma_update(None, "max_page_count", pages)
    }
}

/// A closure for the connection's thread to run.
type ConnectionTask = Box<dyn FnOnce(&mut Connection) + Send>;

/// A handle on one connection. Clones share it, and its thread ends when the last is dropped.
#[derive(Clone)]
pub(crate) struct Database {
    path: Arc<Path>,
    /// The version of the format that this program writes.
    version: u32,
    files: Arc<DatabaseFiles>,
    /// The settings that the connection has now.
    settings: Arc<Mutex<Option<WriteSettings>>>,
    tasks: mpsc::Sender<ConnectionTask>,
}

impl Database {
    /// Starts the thread, which opens the file, and creates or migrates it if need be.
    pub async fn open(path: PathBuf, format: &'static DatabaseFormat) -> Result<Self, StoreError> {
        let (tasks, queued_tasks) = mpsc::channel::<ConnectionTask>();
        let (opened, is_open) = oneshot::channel();
        let files = Arc::new(DatabaseFiles::of(&path));
        let database = Self {
            path: path.as_path().into(),
            version: format.migrations.len() as u32,
            files: files.clone(),
            settings: Arc::default(),
            tasks,
        };
        thread::spawn(move || match connect_even_if_full(&path, format, &files) {
            Ok(mut connection) => {
                let _ = opened.send(Ok(()));
                for task in queued_tasks {
                    task(&mut connection);
                }
            }
            Err(error) => drop(opened.send(Err(error))),
        });
        is_open.await.map_err(|_| database.stopped())??;
        Ok(database)
    }

    /// Runs `work` on the connection's thread. The work is done even if the caller stops waiting.
    pub async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let (done, result) = oneshot::channel();
        self.tasks.send(Box::new(move |connection| drop(done.send(work(connection))))).map_err(|_| self.stopped())?;
        result.await.map_err(|_| self.stopped())?.map_err(|error| classify(&self.path, &error))
    }

    /// Runs `work` in a write transaction. If the disk is full, it makes what room it may, and runs `work` again.
    ///
    /// `work` also returns an argument for `follow_up`. That runs once the transaction is committed and the caller has
    /// its result, and before any other work on this connection.
    pub async fn write<T: Send + 'static, A>(
        &self,
        settings: WriteSettings,
        disk_use: DiskUse,
        work: impl Fn(&Connection) -> rusqlite::Result<(T, A)> + Send + 'static,
        follow_up: impl FnOnce(&mut Connection, A) + Send + 'static,
    ) -> Result<T, StoreError> {
        let (done, result) = oneshot::channel();
        let database = self.clone();
        let task = move |connection: &mut Connection| match database.transact(connection, settings, disk_use, work) {
            Ok((output, argument)) => {
                let _ = done.send(Ok(output));
                follow_up(connection, argument);
            }
            Err(error) => drop(done.send(Err(error))),
        };
        self.tasks.send(Box::new(task)).map_err(|_| self.stopped())?;
        result.await.map_err(|_| self.stopped())?
    }

    /// Runs a write transaction, on the connection's thread.
    fn transact<T>(
        &self,
        connection: &mut Connection,
        settings: WriteSettings,
        disk_use: DiskUse,
        work: impl Fn(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, StoreError> {
        let failed = |error| classify(&self.path, &error);
        // Setting a pragma takes several statements, which SQLite cannot keep prepared.
        let mut applied = lock(&self.settings);
        if applied.take() != Some(settings) {
            settings.apply(connection).map_err(failed)?;
        }
        *applied = Some(settings);
        let transact = |connection: &mut Connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            // A later release may have migrated the file since it was opened.
            let found = transaction.prepare_cached("PRAGMA user_version")?.query_row([], |row| row.get(0))?;
            if found > self.version {
                let store = self.path.display().to_string();
                return Ok(Err(StoreError::Newer { store, found, supported: self.version }));
            }
            let output = work(&transaction)?;
            self.files.keep_reserve(&transaction, disk_use)?;
            transaction.commit()?;
            Ok(Ok(output))
        };
        self.files.with_room(connection, disk_use, transact).map_err(failed)?
    }

    /// Sets room aside for the day that the disk is full, if there is room now.
    pub async fn make_reserve(&self) -> Result<(), StoreError> {
        let files = self.files.clone();
        self.call(move |connection| files.keep_reserve(connection, DiskUse::Ordinary)).await
    }

    /// Cuts back a write-ahead log that has grown large, in the background. It does nothing while a reader needs the
    /// log.
    pub fn shrink_log(&self) {
        let files = self.files.clone();
        let _ = self.tasks.send(Box::new(move |connection| files.shrink_log(connection)));
    }

    /// Returns the error for a thread that has ended.
    fn stopped(&self) -> StoreError {
        StoreError::Failed { store: self.path.display().to_string(), reason: "its thread has stopped".into() }
    }
}

/// Connects, and takes room from the reserve if the disk is too full for the write-ahead log's index.
fn connect_even_if_full(path: &Path, format: &DatabaseFormat, files: &DatabaseFiles) -> Result<Connection, StoreError> {
    loop {
        match connect(path, format) {
            Err(StoreError::Full { .. }) if files.release_reserve() => {}
            result => return result,
        }
    }
}

/// Opens the file in WAL mode, and brings it to the format's newest version.
fn connect(path: &Path, format: &DatabaseFormat) -> Result<Connection, StoreError> {
    let failed = |error| classify(path, &error);
    let flags = OpenFlags::default().difference(OpenFlags::SQLITE_OPEN_URI);
    let mut connection = Connection::open_with_flags(path, flags).map_err(failed)?;
    connection.busy_handler(Some(wait_for_lock)).map_err(failed)?;
    connection.set_prepared_statement_cache_capacity(128);

    // The version is checked before anything is written, so that someone else's file stays as it is.
    let is_current = stored_version(path, &connection, format)? == format.migrations.len();
    let pragmas =
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY";
    connection.execute_batch(pragmas).map_err(failed)?;
    connection.pragma_update(None, "journal_size_limit", LOG_BYTES).map_err(failed)?;
    if !is_current {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate).map_err(failed)?;
        let DatabaseFormat { application_id, migrations } = format;
        // The version is read again under the lock, because another process may have migrated the file meanwhile.
        let steps = migrations[stored_version(path, &transaction, format)?..].concat();
        let stamp = format!("PRAGMA application_id = {application_id}; PRAGMA user_version = {};", migrations.len());
        transaction.execute_batch(&(steps + &stamp)).and_then(|()| transaction.commit()).map_err(failed)?;
    }
    Ok(connection)
}

/// Returns the file's version, and refuses another program's file or a newer version.
fn stored_version(path: &Path, connection: &Connection, format: &DatabaseFormat) -> Result<usize, StoreError> {
    let query = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                 FROM pragma_application_id, pragma_user_version";
    let row = connection.query_row(query, [], |row| <(i32, u32, u32)>::try_from(row));
    let store = path.display().to_string();
    let supported = format.migrations.len() as u32;
    match row.map_err(|error| classify(path, &error))? {
        // A file without an id, a version or any table is new.
        (0, 0, 0) => Ok(0),
        (id, ..) if id != format.application_id => {
            Err(StoreError::Foreign { store, reason: "it is another program's SQLite database".into() })
        }
        (_, found, _) if found > supported => Err(StoreError::Newer { store, found, supported }),
        (_, found, _) => Ok(found as usize),
    }
}

/// Turns an error of SQLite into the [`StoreError`] that tells callers whether to retry.
fn classify(path: &Path, error: &rusqlite::Error) -> StoreError {
    let store = path.display().to_string();
    let reason = error.to_string();
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => StoreError::Unavailable { store, reason },
        _ if disk::is_full(error) => StoreError::Full { store, reason },
        Some(ErrorCode::NotADatabase) => StoreError::Foreign { store, reason },
        _ => StoreError::Failed { store, reason },
    }
}
