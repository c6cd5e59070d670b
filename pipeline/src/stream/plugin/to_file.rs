//! JSON lines to a file or stdout.

use std::fs::{self, File, TryLockError};
use std::io::{self, Seek, SeekFrom, Write};
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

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
    synced: Option<u64>,
    text: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct Bookmark {
    file: String,
    len: Option<u64>,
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

/// `len` is what to cut it to.
fn open(path: &Path, len: Option<u64>) -> io::Result<(File, Option<u64>)> {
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
    let found = file.metadata()?.len();
    match len.unwrap_or(found) {
        len if len > found => {
            Err(io::Error::other("it is shorter than at the last checkpoint; to start afresh, use another state"))
        }
        len => file.set_len(len).map(|()| (file, Some(len))),
    }
}

impl<T: Segment> OutputPlugin<T> for ToFile {
    fn about(&self) -> About {
        About { path: Some(self.path.clone()), ..About::new(format!("file {}", self.name())) }
    }

    async fn open(&mut self, start: Start) -> Result<(), Error> {
        let len = match start {
            Start::Afresh => Some(0),
            Start::Resume(bookmark) => {
                bookmark.to::<Bookmark>().ok().filter(|saved| saved.file == self.name()).and_then(|saved| saved.len)
            }
            Start::Added => None,
        };
        let path = self.path.clone();
        let (file, len) = blocking(move || open(&path, len)).await.map_err(|error| self.named(error))?;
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
        if self.len != self.synced {
            let file = self.file()?;
            blocking(move || file.sync_data()).await.map_err(|error| self.named(error))?;
            self.synced = self.len;
        }
        Ok(Value::of(&Bookmark { file: self.name(), len: self.len })?)
    }
}
