//! Lists a followed file and its rotated files, in the order in which they were written.

use std::cmp::Reverse;
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use crate::stream::connectors::file::identity::FileId;

/// The extensions of compressed files that cannot be read.
const UNSUPPORTED: [&str; 7] = ["bz2", "xz", "zst", "lz4", "lzma", "zip", "Z"];

/// How a file's name derives from the followed name, here `app.log`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Naming {
    /// `app.log.old`, or anything else that starts with the name.
    Other,
    /// `app.1.log`, where a higher number is older.
    InnerCounter(Reverse<u64>),
    /// `app-1.log`, where a higher number is newer.
    InnerSequence(u64),
    /// `app.log-20240131` or `app-2024-01-31.2.log`, with the numbers in it.
    Dated(Vec<u64>),
    /// `app.log.1`, where a higher number is older.
    Counter(Reverse<u64>),
    /// `app.log` itself.
    Followed,
}

impl Naming {
    /// Classifies a name, or returns `None` if it does not derive from the followed name.
    fn of(name: &str, followed: &str) -> Option<Self> {
        // A single number below 100,000 is a counter. One of six digits or more is taken as a date or a time.
        if let Some(suffix) = name.strip_prefix(followed) {
            return Some(match numbers_in(suffix).as_deref() {
                Some(&[number]) if number < 100_000 => Self::Counter(Reverse(number)),
                Some(numbers) => Self::Dated(numbers.to_vec()),
                None => Self::Other,
            });
        }
        let (stem, extension) = followed.split_at(followed.trim_end_matches(".gz").rfind('.')?);
        let inner = name.strip_prefix(stem)?.strip_suffix(extension)?;
        match numbers_in(inner)?.as_slice() {
            &[number] if number < 100_000 && inner.starts_with('.') => Some(Self::InnerCounter(Reverse(number))),
            &[number] if number < 100_000 => Some(Self::InnerSequence(number)),
            numbers => Some(Self::Dated(numbers.to_vec())),
        }
    }

    /// Returns whether the name alone shows a rotated file. `app-2.log` may as well be another program's log.
    pub fn is_rotated(&self) -> bool {
        matches!(self, Self::Counter(_) | Self::Dated(_))
    }

    /// Returns whether both names are in one series, so that their order is that of their files' ages.
    pub fn is_in_series_with(&self, other: &Self) -> bool {
        *self != Self::Other && std::mem::discriminant(self) == std::mem::discriminant(other)
    }
}

/// Returns the numbers in a part of a name such as `-2024-01-31T10`, if it has nothing else.
fn numbers_in(part: &str) -> Option<Vec<u64>> {
    let numbers = part.strip_prefix(['.', '-', '_'])?.trim_end_matches('Z');
    numbers.split(['.', '-', '_', ':', 'T']).map(|number| number.parse().ok()).collect()
}

/// How a rotated file is compressed, going by its extension.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Compression {
    None,
    Gzip,
    Unsupported,
}

/// A file in a listing.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct ListedFile {
    pub path: PathBuf,
    pub naming: Naming,
    /// How rotation has compressed it.
    pub compression: Compression,
    pub id: FileId,
    pub len: u64,
    /// When the file was last modified, in microseconds since 1970.
    pub modified: u64,
}

impl ListedFile {
    fn new(path: PathBuf, naming: Naming, compression: Compression) -> io::Result<Self> {
        let metadata = path.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        Ok(Self {
            path,
            naming,
            compression,
            id: FileId::of(&metadata),
            len: metadata.len(),
            modified: modified(&metadata),
        })
    }

    /// Describes the file that has the followed name, if there is one.
    pub fn followed(path: &Path) -> io::Result<Option<Self>> {
        match Self::new(path.to_owned(), Naming::Followed, Compression::None) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            entry => entry.map(Some),
        }
    }

    pub fn is_followed(&self) -> bool {
        self.naming == Naming::Followed
    }
}

/// Returns a file's modification time in microseconds since 1970, or 0 if it is not known.
pub(super) fn modified(metadata: &Metadata) -> u64 {
    metadata.modified().map_or(0, micros)
}

pub(super) fn micros(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as u64)
}

/// Lists the files without opening any. The followed file is the last, if it exists.
pub(super) fn list(path: &Path) -> io::Result<Vec<ListedFile>> {
    let mut entries = rotated_beside(path)?;
    // Behind a symbolic link, either the link or its target may be rotated.
    if let Ok(target) = path.read_link() {
        let target = path.canonicalize().unwrap_or_else(|_| path.with_file_name("").join(target));
        entries.extend(rotated_beside(&target)?);
    }
    let followed = ListedFile::followed(path)?;
    entries.retain(|entry| followed.as_ref().is_none_or(|followed| followed.id != entry.id));
    entries.extend(followed);
    entries.sort_by(|a, b| (&a.naming, &a.path).cmp(&(&b.naming, &b.path)));
    // A compressed file is incomplete for as long as its original is beside it.
    entries.dedup_by(|later, earlier| {
        later.compression != Compression::None && later.path.with_extension("") == earlier.path
    });
    Ok(entries)
}

/// Lists the files in the path's folder whose names derive from its name.
fn rotated_beside(path: &Path) -> io::Result<Vec<ListedFile>> {
    let followed = path.file_name().unwrap_or_default().to_string_lossy();
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let found = match fs::read_dir(folder) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) => {
            return Ok(Vec::new());
        }
        found => found?,
    };
    let mut entries = Vec::new();
    for file in found {
        let file_name = file?.file_name();
        let name = file_name.to_string_lossy();
        let (plain_name, compression) = match name.rsplit_once('.') {
            Some((plain, "gz")) if !followed.ends_with(".gz") => (plain, Compression::Gzip),
            Some((plain, extension)) if UNSUPPORTED.contains(&extension) => (plain, Compression::Unsupported),
            _ => (&*name, Compression::None),
        };
        if let Some(naming) = Naming::of(plain_name, &followed).filter(|_| name != followed) {
            // A file that has just been renamed is in the next listing.
            entries.extend(ListedFile::new(path.with_file_name(&file_name), naming, compression).ok());
        }
    }
    Ok(entries)
}
