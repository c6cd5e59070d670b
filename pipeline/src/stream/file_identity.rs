//! Tells whether two names or handles stand for one file. [`crate::records::file`] says why Unix must not open them for that.

pub(super) use platform::{is_open_as, is_same_file, is_stdin};

#[cfg(unix)]
mod platform {
    use std::fs::File;
    use std::os::unix::fs::MetadataExt;
    use std::path::Path;

    use crate::records::file::is_same_inode;

    /// Whether both paths lead to one regular file that exists.
    pub fn is_same_file(a: &Path, b: &Path) -> bool {
        match (a.metadata(), b.metadata()) {
            (Ok(a), Ok(b)) => a.is_file() && is_same_inode(&a, &b),
            _ => false,
        }
    }

    /// Whether the path leads to this open file.
    pub fn is_open_as(path: &Path, file: &File) -> bool {
        match (path.metadata(), file.metadata()) {
            (Ok(named), Ok(open)) => is_same_inode(&named, &open),
            _ => false,
        }
    }

    /// Whether the path leads to the file that stdin reads. The handle only borrows stdin, and closes nothing.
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
    use std::fs::File;
    use std::io;
    use std::path::Path;

    use same_file::Handle;

    pub fn is_same_file(a: &Path, b: &Path) -> bool {
        a.is_file() && b.is_file() && leads_to(a, Handle::from_path(b))
    }

    pub fn is_open_as(path: &Path, file: &File) -> bool {
        leads_to(path, file.try_clone().and_then(Handle::from_file))
    }

    pub fn is_stdin(path: &Path) -> bool {
        leads_to(path, Handle::stdin())
    }

    fn leads_to(path: &Path, handle: io::Result<Handle>) -> bool {
        handle.is_ok_and(|handle| Handle::from_path(path).is_ok_and(|named| named == handle))
    }
}
