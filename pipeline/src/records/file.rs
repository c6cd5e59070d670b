//! Opens a user's files, but never those of a SQLite database that is in use.
//!
//! On Unix, closing any descriptor of a file drops all the locks that the process has on that file. Another process
//! would then take itself for the database's only user, and delete the write-ahead log. So files are told apart here by
//! their names and metadata alone.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

/// What SQLite adds to a database's path to name each of its files.
pub(crate) const DATABASE_SUFFIXES: [&str; 4] = ["", "-wal", "-shm", "-journal"];

/// Opens a file for reading, unless it belongs to a database that is in use.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    refuse_database(path)?;
    File::open(path)
}

/// Fails if the path leads to a file of a database that is in use. Call this before opening any user's file.
pub(crate) fn refuse_database(path: &Path) -> io::Result<()> {
    let Ok(path) = path.canonicalize() else { return Ok(()) };
    let mut names = open_hard_links(&path);
    names.push(path);
    match names.iter().find_map(|name| database_of(name)) {
        Some(database) => {
            Err(io::Error::other(format!("it belongs to the SQLite database {}, which is in use", database.display())))
        }
        None => Ok(()),
    }
}

/// Returns the path with the suffix appended to its file name.
pub(crate) fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Finds the open database that has a file of this name. A database counts as open while its write-ahead log exists.
fn database_of(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.to_str().unwrap_or_default();
    let mut candidates = vec![path.to_owned()];
    for suffix in &DATABASE_SUFFIXES[1..] {
        candidates.extend(name.strip_suffix(suffix).map(|stem| path.with_file_name(stem)));
    }
    candidates.into_iter().find(|database| database.is_file() && with_suffix(database, "-wal").is_file())
}

/// Lists the names under which this process has the file open, if the file has several names.
#[cfg(target_os = "linux")]
fn open_hard_links(path: &Path) -> Vec<PathBuf> {
    use std::os::unix::fs::MetadataExt;

    let Some(file) = path.metadata().ok().filter(|file| file.is_file() && file.nlink() > 1) else { return Vec::new() };
    let Ok(descriptors) = std::fs::read_dir("/proc/self/fd") else { return Vec::new() };
    let mut names = Vec::new();
    for descriptor in descriptors.flatten().map(|entry| entry.path()) {
        if descriptor.metadata().is_ok_and(|other| is_same_inode(&file, &other)) {
            names.extend(descriptor.read_link());
        }
    }
    names
}

/// Returns no names, because only Linux tells the names of a process's open files.
#[cfg(not(target_os = "linux"))]
fn open_hard_links(_: &Path) -> Vec<PathBuf> {
    Vec::new()
}

/// Returns whether both metadata describe the same file.
#[cfg(any(target_os = "linux", all(unix, feature = "stream")))]
pub(crate) fn is_same_inode(a: &std::fs::Metadata, b: &std::fs::Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;

    (a.dev(), a.ino()) == (b.dev(), b.ino())
}
