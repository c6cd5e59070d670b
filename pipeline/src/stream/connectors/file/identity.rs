//! Tells whether two names or handles stand for one file.
//!
//! On Unix this compares metadata without opening the files, and [`crate::records::file`] says why.

use std::fs::Metadata;
use std::time::UNIX_EPOCH;

pub(crate) use platform::{is_deleted, is_same_file, is_stdin};
use serde::{Deserialize, Serialize};

/// Tells the files of one folder apart, and stays the same when a file is renamed or the machine restarts. A later file
/// may get the id of a deleted one, so only content proves which file is which.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FileId {
    inode: u64,
    /// When the file was created, in microseconds since 1970, or 0 if the file system does not say.
    created: u64,
}

impl FileId {
    pub fn of(metadata: &Metadata) -> Self {
        let created = metadata.created().ok().and_then(|created| created.duration_since(UNIX_EPOCH).ok());
        Self { inode: platform::inode(metadata), created: created.map_or(0, |created| created.as_micros() as u64) }
    }

    #[cfg(test)]
    pub fn of_inode(inode: u64) -> Self {
        Self { inode, created: 0 }
    }
}

#[cfg(unix)]
mod platform {
    use std::fs::Metadata;
    use std::os::unix::fs::MetadataExt;
    use std::path::Path;

    use crate::records::file::is_same_inode;

    /// Returns whether both paths lead to one regular file that exists.
    pub fn is_same_file(a: &Path, b: &Path) -> bool {
        match (a.metadata(), b.metadata()) {
            (Ok(a), Ok(b)) => a.is_file() && is_same_inode(&a, &b),
            _ => false,
        }
    }

    pub fn inode(metadata: &Metadata) -> u64 {
        metadata.ino()
    }

    /// Returns whether an open file has lost its last name.
    pub fn is_deleted(metadata: &Metadata) -> bool {
        metadata.nlink() == 0
    }

    /// Returns whether the path leads to the file that stdin reads. The handle only borrows stdin, and closes nothing.
    pub fn is_stdin(path: &Path) -> bool {
        match (path.metadata(), same_file::Handle::stdin()) {
            (Ok(named), Ok(stdin)) => (named.dev(), named.ino()) == (stdin.dev(), stdin.ino()),
            _ => false,
        }
    }
}

/// On Windows only a handle tells a file's identity. Locks there belong to a handle, so opening another is harmless.
#[cfg(not(unix))]
mod platform {
    use std::fs::Metadata;
    use std::io;
    use std::path::Path;

    use same_file::Handle;

    pub fn is_same_file(a: &Path, b: &Path) -> bool {
        a.is_file() && b.is_file() && leads_to(a, Handle::from_path(b))
    }

    pub fn inode(_: &Metadata) -> u64 {
        0
    }

    pub fn is_deleted(_: &Metadata) -> bool {
        false
    }

    pub fn is_stdin(path: &Path) -> bool {
        leads_to(path, Handle::stdin())
    }

    fn leads_to(path: &Path, handle: io::Result<Handle>) -> bool {
        handle.is_ok_and(|handle| Handle::from_path(path).is_ok_and(|named| named == handle))
    }
}
