//! The room that a database takes on its disk.
//!
//! Every write goes to the write-ahead log first, so even a deletion needs room. A file of zeros beside the database,
//! the reserve, holds that room, and gives it up when the disk is full. Only the reserve is opened here. Closing any of
//! SQLite's own files would drop all of the process's locks on it, so those are only looked up by name.

use std::fs::OpenOptions;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, ffi};

/// A write-ahead log that is larger than this is cut back once no reader needs it.
pub(super) const LOG_BYTES: u64 = 16 << 20;
/// The room in the reserve for the log and its index.
const SPARE_BYTES: u64 = 1 << 20;
/// The reserve grows and shrinks by this much at a time, so that another program cannot take all of it at once.
const STEP_BYTES: u64 = 256 << 10;
/// The largest reserve. It covers a full log and one transaction with the largest job.
const RESERVE_BYTES: u64 = 16 << 20;

/// What a write may do when the disk is nearly full.
///
/// The order of the variants matters: a transaction with several changes uses the variant that is declared last among
/// theirs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum DiskUse {
    /// The write may take what room there is, except the reserve.
    Ordinary,
    /// The write makes room or keeps things in order, and may use up the reserve.
    Maintenance,
    /// The write brings in new data, and is refused unless the reserve is whole.
    Growth,
}

/// The paths of a database's files.
pub(super) struct DatabaseFiles {
    database: PathBuf,
    log: PathBuf,
    reserve: PathBuf,
}

impl DatabaseFiles {
    /// Returns the paths that belong to the database at `path`.
    pub fn of(path: &Path) -> Self {
        // SQLite follows links too, and a later change of the working directory must not move the files.
        let database = path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or_else(|_| path.into());
        let beside = |suffix| {
            let mut name = database.clone().into_os_string();
            name.push(suffix);
            PathBuf::from(name)
        };
        Self { log: beside("-wal"), reserve: beside("-reserve"), database }
    }

    /// Runs a transaction, and repeats it after making room for as long as the disk is full and room can be made.
    pub fn with_room<T>(
        &self,
        connection: &mut Connection,
        disk_use: DiskUse,
        transact: impl Fn(&mut Connection) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<T> {
        let mut has_emptied_log = false;
        loop {
            match transact(connection) {
                Err(error) if is_full(&error) => {
                    // The first remedy is to empty the log. After that, only maintenance may go on, by taking a part of
                    // the reserve each time.
                    let has_released = has_emptied_log && disk_use == DiskUse::Maintenance && self.release_reserve();
                    if has_emptied_log && !has_released {
                        return Err(error);
                    }
                    empty_log(connection);
                    has_emptied_log = true;
                }
                result => return result,
            }
        }
    }

    /// Brings the reserve to the size that is needed once the open transaction commits. The log can only be emptied if
    /// the database's file can take its pages, so the reserve covers those too.
    pub fn keep_reserve(&self, connection: &Connection, disk_use: DiskUse) -> rusqlite::Result<()> {
        if disk_use == DiskUse::Maintenance {
            return Ok(());
        }
        let number = |pragma| connection.prepare_cached(pragma)?.query_row([], |row| row.get::<_, u64>(0));
        let unwritten =
            (number("PRAGMA page_count")? * number("PRAGMA page_size")?).saturating_sub(file_size(&self.database));
        let needed = (unwritten + SPARE_BYTES).next_multiple_of(STEP_BYTES).min(RESERVE_BYTES);
        match self.grow_reserve(needed) {
            Err(error) if disk_use == DiskUse::Growth && is_out_of_room(&error) => {
                Err(rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_FULL), Some("the disk is full".into())))
            }
            // A reserve that cannot be kept for another reason, such as its owner, must not stop the store.
            _ => Ok(()),
        }
    }

    /// Extends the reserve to `needed` bytes, or leaves it as it was.
    fn grow_reserve(&self, needed: u64) -> io::Result<()> {
        let present = file_size(&self.reserve);
        if present >= needed {
            return Ok(());
        }
        let mut file = OpenOptions::new().create(true).append(true).open(&self.reserve)?;
        let written = io::copy(&mut io::repeat(0).take(needed - present), &mut file);
        if written.is_err() {
            file.set_len(present)?;
        }
        written.map(drop)
    }

    /// Gives a part of the reserve back to the disk, and says whether any was left.
    pub fn release_reserve(&self) -> bool {
        let present = file_size(&self.reserve);
        let file = OpenOptions::new().write(true).open(&self.reserve);
        present > 0 && file.and_then(|file| file.set_len(present.saturating_sub(STEP_BYTES))).is_ok()
    }

    /// Empties the write-ahead log if it is larger than [`LOG_BYTES`].
    pub fn shrink_log(&self, connection: &mut Connection) {
        if file_size(&self.log) > LOG_BYTES {
            empty_log(connection);
        }
    }
}

/// Copies the log into the database and truncates it, as far as that is possible without waiting for anyone.
fn empty_log(connection: &mut Connection) {
    let _ = connection.busy_timeout(Duration::ZERO);
    let _ = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()));
    let _ = connection.busy_handler(Some(wait_for_lock));
}

/// Whether SQLite failed for lack of room. It reports an index of the log that cannot grow as an I/O error.
pub(super) fn is_full(error: &rusqlite::Error) -> bool {
    error.sqlite_error().is_some_and(|error| {
        error.code == ErrorCode::DiskFull || i32::from(error.extended_code) == ffi::SQLITE_IOERR_SHMSIZE
    })
}

fn is_out_of_room(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

fn file_size(path: &Path) -> u64 {
    path.metadata().map_or(0, |metadata| metadata.len())
}

/// SQLite's busy handler, which asks for the lock often for about a second. SQLite's own timeout backs off to 100 ms,
/// and so starves behind a busy writer.
pub(super) fn wait_for_lock(attempts: i32) -> bool {
    thread::sleep(Duration::from_micros(500));
    // 2,000 sleeps of half a millisecond make the second.
    attempts < 2000
}
