//! Writes JSON lines to a file or stdout.

use std::any::Any;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use flate2::CrcReader;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::records::{LineWriter, Value, file};
use crate::stream::connectors::assignment::Assignment;
use crate::stream::connectors::{About, OutputPlugin, Start};
use crate::stream::model::{Segment, discard_setting};

/// Writes segments to a file as JSON lines.
///
/// A run that starts afresh replaces the file, unless an input that leads to it cannot be read again; then the run
/// appends. A run that resumes cuts the file back to the checkpoint. A file that the runs of several partitions or
/// processes share is only ever appended to.
pub fn to_file(path: impl Into<PathBuf>) -> FileOutput {
    FileOutput { path: Some(path.into()), ..to_stdout() }
}

/// Writes segments to stdout as JSON lines.
pub fn to_stdout() -> FileOutput {
    FileOutput { path: None, id_field: None, assignment: None, file: None, len: None, synced: None, last_write_len: 0 }
}

/// Runs file operations on a thread that may block.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

/// An output that writes JSON lines. Create it with [`to_file`] or [`to_stdout`].
pub struct FileOutput {
    /// The file's path, or `None` for stdout.
    path: Option<PathBuf>,
    id_field: Option<String>,
    assignment: Option<Assignment>,
    file: Option<Arc<File>>,
    /// The file's length after the last complete write. It is `None` for a pipe, a device or a shared file.
    len: Option<u64>,
    /// The bookmark of the last checkpoint.
    synced: Option<OutputBookmark>,
    /// The length of the last write, or 0 if there has been none since the last checkpoint.
    last_write_len: usize,
}

/// Where the output file ended at a checkpoint.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct OutputBookmark {
    /// The file's canonical path.
    file: String,
    len: u64,
    /// The checksum of the last 4 KiB before `len`, by which the file is recognised.
    checksum: u32,
}

impl OutputBookmark {
    /// Makes the bookmark of a file's first `len` bytes, or of the whole file if it is shorter.
    fn at(path: &Path, len: u64) -> io::Result<Self> {
        let mut file = file::open(path)?;
        let start = file.seek(SeekFrom::Start(len.saturating_sub(1 << 12)))?;
        let mut end = CrcReader::new(file.take(len - start));
        let len = start + io::copy(&mut end, &mut io::sink())?;
        Ok(Self { file: path.canonicalize()?.display().to_string(), len, checksum: end.crc().sum() })
    }

    /// Returns how much of the file a resumed run keeps. `None` means all, for a file that the workflow has not written
    /// before.
    fn length_to_keep(&self, path: &Path, task: &str) -> io::Result<Option<u64>> {
        let found = Self::at(path, self.len)?;
        let is_intact = (found.len, found.checksum) == (self.len, self.checksum);
        match found.file == self.file {
            true if is_intact => Ok(Some(self.len)),
            true => Err(io::Error::other(format!(
                "it is shorter than at the last checkpoint, or has been changed; put the file back as it was, or run once \
                 with {} to append to it as it is",
                discard_setting([task])
            ))),
            false => Ok((is_intact && self.len > 0).then_some(self.len)),
        }
    }
}

impl FileOutput {
    /// Puts each segment's [id](Assignment::id_of) in this field, by which a reader can drop repeats.
    pub fn id_field(self, field: impl Into<String>) -> Self {
        Self { id_field: Some(field.into()), ..self }
    }

    /// Prefixes an error with the file's name.
    fn with_file_name(&self, error: io::Error) -> Error {
        let name = self.path.as_ref().map_or("stdout".into(), |path| path.display().to_string());
        io::Error::new(error.kind(), format!("{name}: {error}")).into()
    }

    /// Encodes segments as JSON lines, with their ids if those are wanted.
    fn encode_lines(&self, segments: &[impl Segment]) -> Result<Vec<u8>, Error> {
        let mut lines = LineWriter::with_capacity(self.last_write_len);
        for (index, segment) in segments.iter().enumerate() {
            if let Some((field, assignment)) = self.id_field.as_ref().zip(self.assignment.as_ref()) {
                let Value::Object(mut record) = Value::of(segment)? else {
                    return Err("only an object can have an id".into());
                };
                record.insert(field, assignment.id_of(index, &serde_json::to_vec(segment)?));
                lines.write_serializable(&record)?;
            } else if let Some(record) = (segment as &dyn Any).downcast_ref() {
                lines.write(record)?;
            } else {
                lines.write_serializable(segment)?;
            }
        }
        Ok(lines.into_text())
    }
}

/// Opens a file, and makes it and its folders if they are missing. Their names are synced, or else a power cut could lose a
/// file whose records a checkpoint counts as written.
fn create(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    let path = std::path::absolute(path)?;
    let missing_folders = path.ancestors().skip(1).take_while(|folder| !folder.exists()).count();
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let file = options.create(true).open(&path)?;
    // An empty file may be one that an earlier run made just before it crashed.
    if file.metadata().is_ok_and(|found| found.is_file() && found.len() == 0) {
        for folder in path.canonicalize()?.ancestors().skip(1).take(missing_folders + 1) {
            sync_folder(folder)?;
        }
    }
    Ok(file)
}

/// Syncs a folder where that is possible. Windows cannot open a folder as a file, some file systems cannot sync one,
/// and a folder may be writable but unreadable.
fn sync_folder(folder: &Path) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};

    match File::open(folder).and_then(|folder| folder.sync_all()) {
        Err(error) if matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported) => Ok(()),
        synced => synced,
    }
}

/// Ends a last line that a crash has cut, so that it does not swallow the next record.
fn end_last_line(path: &Path, mut file: &File) -> io::Result<()> {
    if !file.metadata().is_ok_and(|found| found.is_file() && found.len() > 0) {
        return Ok(());
    }
    let mut reader = file::open(path)?;
    let mut last = [0];
    reader.seek(SeekFrom::End(-1))?;
    reader.read_exact(&mut last)?;
    if last != [b'\n'] {
        file.seek(SeekFrom::End(0))?;
        file.write_all(b"\n")?;
        file.sync_data()?;
    }
    Ok(())
}

/// Opens a file that other runs write too. Each write goes to the end as a whole, whoever else writes.
fn open_shared(path: &Path) -> io::Result<(File, Option<u64>)> {
    let file = create(path, File::options().append(true))?;
    end_last_line(path, &file)?;
    Ok((file, None))
}

/// Opens and locks a file that only this run writes, and cuts it back as `start` requires. Also returns its length, if
/// it is a regular file.
fn open(path: &Path, start: Start, task: &str) -> io::Result<(File, Option<u64>)> {
    let file = create(path, File::options().write(true).truncate(false))?;
    if !file.metadata()?.is_file() {
        return Ok((file, None));
    }
    // A run that has just been dropped may still be in its last write.
    // So the lock is tried for about a second.
    for tries_left in (0..100).rev() {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) if tries_left > 0 => std::thread::sleep(Duration::from_millis(10)),
            Err(TryLockError::WouldBlock) => return Err(io::Error::other("another run is writing it")),
            _ => break,
        }
    }
    let kept = match start {
        Start::Afresh => Some(0),
        Start::Resume(bookmark) => {
            bookmark.to::<OutputBookmark>().map_or(Ok(None), |saved| saved.length_to_keep(path, task))?
        }
        Start::Added => None,
    };
    if let Some(len) = kept {
        file.set_len(len)?;
    }
    end_last_line(path, &file)?;
    let len = file.metadata()?.len();
    Ok((file, Some(len)))
}

impl<T: Segment> OutputPlugin<T> for FileOutput {
    fn about(&self) -> About {
        let Some(path) = &self.path else { return About::new("stdout") };
        About {
            path: Some(path.clone()),
            ..About::new(format!("file {}", path.file_name().unwrap_or_default().display()))
        }
    }

    fn assign(&mut self, assignment: &Assignment) {
        self.assignment = Some(assignment.clone());
    }

    async fn open(&mut self, start: Start) -> Result<(), Error> {
        let Some(path) = self.path.clone() else { return Ok(()) };
        let is_shared = self.assignment.as_ref().is_some_and(|assignment| assignment.is_shared);
        let task = self.assignment.as_ref().map_or("NAME".into(), |assignment| assignment.task.clone());
        let opened = blocking(move || {
            file::refuse_database(&path)?;
            if is_shared { open_shared(&path) } else { open(&path, start, &task) }
        });
        let (file, len) = opened.await.map_err(|error| self.with_file_name(error))?;
        self.file = Some(file.into());
        self.len = len;
        Ok(())
    }

    async fn write(&mut self, segments: &[T]) -> Result<(), Error> {
        let file = self.file.clone();
        let len = self.len;
        let text = self.encode_lines(segments)?;
        let written = blocking(move || {
            match file.as_deref() {
                Some(mut file) => {
                    // This overwrites whatever a failed write has left.
                    if let Some(len) = len {
                        file.seek(SeekFrom::Start(len))?;
                    }
                    file.write_all(&text)?;
                }
                None => {
                    io::stdout().write_all(&text)?;
                    io::stdout().flush()?;
                }
            }
            Ok(text.len())
        });
        self.last_write_len = written.await.map_err(|error| self.with_file_name(error))?;
        self.len = len.map(|len| len + self.last_write_len as u64);
        Ok(())
    }

    async fn checkpoint(&mut self) -> Result<Value, Error> {
        let needs_sync = self.last_write_len > 0 || self.len.is_some() && self.synced.is_none();
        if let Some((file, path)) = self.file.clone().zip(self.path.clone()).filter(|_| needs_sync) {
            let len = self.len;
            let synced = blocking(move || {
                if file.metadata()?.is_file() {
                    file.sync_data()?;
                }
                len.map(|len| OutputBookmark::at(&path, len)).transpose()
            });
            self.synced = synced.await.map_err(|error| self.with_file_name(error))?;
            self.last_write_len = 0;
        }
        Ok(Value::of(&self.synced)?)
    }
}
