//! JSON lines to a file or stdout.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use flate2::CrcReader;
use serde::{Deserialize, Serialize};

use super::{About, OutputPlugin, Start};
use crate::Error;
use crate::records::Value;
use crate::stream::Segment;

/// JSON lines. The file is replaced if the run starts afresh, and cut back to the checkpoint if it resumes.
pub fn to_file<T: Segment>(path: impl Into<PathBuf>) -> impl OutputPlugin<T> {
    ToFile { path: path.into(), file: None, len: None, synced: None, text: Vec::new() }
}

/// JSON lines on stdout.
pub fn to_stdout<T: Segment>() -> impl OutputPlugin<T> {
    ToStdout
}

fn lines(segments: &[impl Serialize], mut text: Vec<u8>) -> Result<Vec<u8>, Error> {
    text.clear();
    for segment in segments {
        serde_json::to_writer(&mut text, segment)?;
        text.push(b'\n');
    }
    Ok(text)
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

struct ToStdout;

impl<T: Segment> OutputPlugin<T> for ToStdout {
    fn about(&self) -> About {
        About::new("stdout")
    }

    async fn write(&mut self, segments: &[T]) -> Result<(), Error> {
        let text = lines(segments, Vec::new())?;
        Ok(blocking(move || io::stdout().write_all(&text).and_then(|()| io::stdout().flush())).await?)
    }
}

struct ToFile {
    path: PathBuf,
    file: Option<Arc<File>>,
    /// Of what has been written whole. A pipe or a device has none.
    len: Option<u64>,
    synced: Option<Bookmark>,
    text: Vec<u8>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Bookmark {
    file: String,
    len: u64,
    /// Of the last bytes before that, by which the file is known.
    checksum: u32,
}

impl Bookmark {
    fn at(path: &Path, len: u64) -> io::Result<Self> {
        let mut file = File::open(path)?;
        let start = file.seek(SeekFrom::Start(len.saturating_sub(1 << 12)))?;
        let mut end = CrcReader::new(file.take(len - start));
        let len = start + io::copy(&mut end, &mut io::sink())?;
        Ok(Self { file: path.canonicalize()?.display().to_string(), len, checksum: end.crc().sum() })
    }

    /// How much of the file to keep; `None` is all, for one that the workflow has not written before.
    fn kept_of(&self, path: &Path) -> io::Result<Option<u64>> {
        let found = Self::at(path, self.len)?;
        let is_intact = (found.len, found.checksum) == (self.len, self.checksum);
        match found.file == self.file {
            true if is_intact => Ok(Some(self.len)),
            true => Err(io::Error::other(
                "it is shorter than at the last checkpoint, or has been changed; to start afresh, use another state",
            )),
            false => Ok((is_intact && self.len > 0).then_some(self.len)),
        }
    }
}

impl ToFile {
    fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().display().to_string()
    }

    fn named(&self, error: io::Error) -> Error {
        io::Error::new(error.kind(), format!("{}: {error}", self.path.display())).into()
    }

    fn file(&self) -> Result<Arc<File>, Error> {
        self.file.clone().ok_or("the file is not open".into())
    }
}

fn open(path: &Path, start: Start) -> io::Result<(File, Option<u64>)> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let file = File::options().write(true).create(true).truncate(false).open(path)?;
    if !file.metadata()?.is_file() {
        return Ok((file, None));
    }
    // A run that has just been dropped may still be in its last write.
    for patience in (0..100).rev() {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) if patience > 0 => std::thread::sleep(Duration::from_millis(10)),
            Err(TryLockError::WouldBlock) => return Err(io::Error::other("another run is writing it")),
            _ => break,
        }
    }
    let kept = match start {
        Start::Afresh => Some(0),
        Start::Resume(bookmark) => bookmark.to::<Bookmark>().map_or(Ok(None), |saved| saved.kept_of(path))?,
        Start::Added => None,
    };
    let len = kept.unwrap_or(file.metadata()?.len());
    file.set_len(len).map(|()| (file, Some(len)))
}

impl<T: Segment> OutputPlugin<T> for ToFile {
    fn about(&self) -> About {
        About { path: Some(self.path.clone()), ..About::new(format!("file {}", self.name())) }
    }

    async fn open(&mut self, start: Start) -> Result<(), Error> {
        let path = self.path.clone();
        let (file, len) = blocking(move || open(&path, start)).await.map_err(|error| self.named(error))?;
        (self.file, self.len) = (Some(file.into()), len);
        Ok(())
    }

    async fn write(&mut self, segments: &[T]) -> Result<(), Error> {
        let (file, len, text) = (self.file()?, self.len, lines(segments, mem::take(&mut self.text))?);
        // Over whatever a failed write has left.
        let written = blocking(move || {
            len.map_or(Ok(0), |len| (&*file).seek(SeekFrom::Start(len)))?;
            (&*file).write_all(&text).map(|()| text)
        });
        self.text = written.await.map_err(|error| self.named(error))?;
        self.len = len.map(|len| len + self.text.len() as u64);
        Ok(())
    }

    async fn checkpoint(&mut self) -> Result<Value, Error> {
        if let Some(len) = self.len.filter(|&len| self.synced.as_ref().is_none_or(|synced| synced.len != len)) {
            let (file, path) = (self.file()?, self.path.clone());
            let synced = blocking(move || file.sync_data().and_then(|()| Bookmark::at(&path, len)));
            self.synced = Some(synced.await.map_err(|error| self.named(error))?);
        }
        Ok(Value::of(&self.synced)?)
    }
}
