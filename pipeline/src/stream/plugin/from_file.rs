//! Records from a file or stdin. A thread of its own reads them, since reading may wait for ever.

use std::any::Any;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{thread, vec};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::{About, Batch, InputPlugin, Supply};
use crate::Error;
use crate::query::FieldWatch;
use crate::records::{Format, Options, Reader, Record, RecordError, Value};
use crate::stream::Segment;

/// The [records](crate::records) of a file, each deserialized. One that does not fit is rejected.
pub fn from_file<T>(path: impl Into<PathBuf>) -> FileInput<T> {
    FileInput { path: Some(path.into()), ..from_stdin() }
}

/// Likewise from stdin.
pub fn from_stdin<T>() -> FileInput<T> {
    let (options, expected, bookmark, records) = Default::default();
    FileInput { path: None, options, follows: false, expected, is_narrowed: false, bookmark, records, pieces: None }
}

/// See [`from_file`].
pub struct FileInput<T> {
    path: Option<PathBuf>,
    options: Options,
    follows: bool,
    /// The fields that the workflow names.
    expected: Vec<String>,
    is_narrowed: bool,
    bookmark: Bookmark,
    records: vec::IntoIter<Line<T>>,
    pieces: Option<mpsc::Receiver<Piece<T>>>,
}

/// Its number, and its segment or else its text and why it is none.
type Line<T> = (u64, Result<T, Box<(Value, String)>>);

enum Piece<T> {
    Records(Vec<Line<T>>),
    Warning(String),
    End(Result<(), Error>),
}

/// A resumed run reads the records again and skips them, which also works for gzip and for what a table's start says.
#[derive(Default, Serialize, Deserialize)]
struct Bookmark {
    records: u64,
    /// The length and checksum of the file's first bytes.
    start: (u64, u32),
}

impl<T> FileInput<T> {
    /// How the records are written.
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Waits at the end of the file for it to grow, and so never completes.
    pub fn follow(self) -> Self {
        Self { follows: true, ..self }
    }

    /// Reports those that no record has. If they are all that is needed, no others are read.
    pub(in crate::stream) fn expecting(self, fields: Vec<String>, is_narrowed: bool) -> Self {
        let options = self.options.fields(fields.iter().flat_map(|name| name.split('.').take(1).chain([&**name])));
        Self { options, expected: fields, is_narrowed, ..self }
    }

    fn file(
        &mut self,
        path: &Path,
        is_resumed: bool,
        is_dropped: impl Fn() -> bool + Send + 'static,
    ) -> Result<Box<dyn Read + Send>, Error> {
        let mut file = File::open(path)?;
        if !file.metadata()?.is_file() {
            return Ok(Box::new(file));
        }
        let mut start = |len| {
            let mut bytes = flate2::CrcReader::new((&file).take(len));
            let start = (io::copy(&mut bytes, &mut io::sink())?, bytes.crc().sum());
            file.rewind().map(|()| start)
        };
        if is_resumed && start(self.bookmark.start.0)? != self.bookmark.start {
            return Err(CHANGED.into());
        }
        self.bookmark.start = start(1 << 16)?;
        Ok(if self.follows { Box::new(Following { file, path: path.into(), is_dropped }) } else { Box::new(file) })
    }
}

const CHANGED: &str = "it is not the file that the saved state was read from; to start afresh, use another state";

impl<T: Segment + DeserializeOwned> InputPlugin for FileInput<T> {
    type Segment = T;

    fn about(&self) -> About {
        let Some(path) = &self.path else { return About::new("stdin") };
        let is_pipe = path.metadata().is_ok_and(|metadata| !metadata.is_file());
        let description = format!("file {}", path.file_name().unwrap_or_default().display());
        About { description, path: Some(path.clone()), is_stored: !self.follows && !is_pipe, can_resume: !is_pipe }
    }

    async fn open(&mut self, bookmark: Option<Value>) -> Result<(), Error> {
        self.bookmark = bookmark.as_ref().map_or(Ok(Bookmark::default()), Value::to)?;
        let (sender, pieces) = mpsc::channel(2);
        let (name, watcher) =
            (self.path.as_ref().map_or("stdin".into(), |path| path.display().to_string()), sender.clone());
        let bytes = match self.path.clone() {
            Some(path) => self.file(&path, bookmark.is_some(), move || watcher.is_closed()),
            None => Ok(Box::new(io::stdin()) as _),
        };
        let options = self.options.clone().or_format(self.path.as_deref().and_then(Format::of));
        let reader =
            bytes.and_then(|bytes| Ok(Reader::new(bytes, options)?)).map_err(|error| format!("{name}: {error}"))?;
        let watch = FieldWatch::of_fields(self.expected.iter().map(String::as_str));
        let pump = Pump {
            reader,
            watch,
            is_narrowed: self.is_narrowed,
            is_live: !self.about().is_stored,
            skipped: self.bookmark.records,
            sender,
        };
        thread::spawn(move || pump.run(&name));
        self.pieces = Some(pieces);
        Ok(())
    }

    async fn read(&mut self, batch: &mut Batch<T>) -> Result<Supply, Error> {
        while self.records.len() == 0 {
            match self.pieces.as_mut().ok_or("the file is not open")?.recv().await.ok_or("reading the file panicked")? {
                Piece::Records(records) => self.records = records.into_iter(),
                Piece::Warning(warning) => {
                    batch.warn(warning);
                    return Ok(Supply::More);
                }
                Piece::End(result) => return result.map(|()| Supply::Drained),
            }
        }
        let count = batch.room().min(self.records.len());
        batch.items.reserve(count);
        batch.lines.reserve(count);
        for (line, record) in self.records.by_ref().take(count) {
            batch.lines.push(line);
            match record {
                Ok(segment) => batch.push(segment),
                Err(unfit) => batch.reject(unfit.0, unfit.1),
            }
        }
        self.bookmark.records += count as u64;
        Ok(Supply::More)
    }

    fn bookmark(&self) -> Value {
        Value::of(&self.bookmark).unwrap_or_default()
    }
}

struct Pump<T> {
    reader: Reader,
    watch: FieldWatch,
    is_narrowed: bool,
    is_live: bool,
    skipped: u64,
    sender: mpsc::Sender<Piece<T>>,
}

impl<T: Segment + DeserializeOwned> Pump<T> {
    /// So many records are read whole, to find the nearest to a missing field.
    const SAMPLE: u64 = 1000;

    fn run(mut self, name: &str) {
        let result = self.pump().map_err(|error| format!("{name}: {}", as_keys(&error.to_string())).into());
        drop(self.sender.blocking_send(Piece::End(result)));
    }

    fn pump(&mut self) -> Result<(), Error> {
        let (mut count, mut has_warned) = (0, false);
        while self.reader.wait()? {
            let mut records = Vec::with_capacity(512);
            while let Some(record) = self.reader.next_ready() {
                count += 1;
                let line = match record {
                    Ok(Record { value, line }) => {
                        self.watch.see(&value);
                        (count > self.skipped).then(|| (line, decode(value)))
                    }
                    Err(RecordError::Invalid { line, reason, text }) => {
                        (count > self.skipped).then(|| (line, Err((text.into(), as_keys(&reason)).into())))
                    }
                    Err(error) => return self.send(Piece::Records(records)).and(Err(error.into())),
                };
                records.extend(line);
            }
            self.send(Piece::Records(records))?;
            if count >= Self::SAMPLE && self.is_narrowed {
                self.reader.narrow();
            }
            if count >= Self::SAMPLE && self.is_live && !std::mem::replace(&mut has_warned, true) {
                self.warn("so far, ")?;
            }
        }
        if count < self.skipped { Err(CHANGED.into()) } else { self.warn("") }
    }

    fn warn(&self, lead: &str) -> Result<(), Error> {
        let missing = self.watch.missing().map(|missing| format!("{lead}{missing}"));
        self.reader.remark().into_iter().chain(missing).try_for_each(|warning| self.send(Piece::Warning(warning)))
    }

    fn send(&self, piece: Piece<T>) -> Result<(), Error> {
        self.sender.blocking_send(piece).map_err(|_| "the run has ended".into())
    }
}

#[inline]
fn decode<T: Any + DeserializeOwned>(value: Value) -> Result<T, Box<(Value, String)>> {
    let mut value = Some(value);
    if let Some(same) = (&mut value as &mut dyn Any).downcast_mut::<Option<T>>().and_then(Option::take) {
        return Ok(same);
    }
    let value = value.unwrap_or_default();
    crate::stream::file::decode(&value).map_err(|reason| (value, reason).into())
}

/// The reader's messages name the command's options, which a workflow has as keys.
pub(in crate::stream) fn as_keys(message: &str) -> String {
    let options = [
        "format",
        "encoding",
        "separator",
        "header-line",
        "decimal",
        "keep-totals",
        "no-quotes",
        "time-format",
        "time-unit",
    ];
    let message = message.replace("--skip-invalid", "a dead-letter output");
    options.iter().fold(message, |message, option| message.replace(&format!("--{option}"), &format!("`{option}`")))
}

struct Following<F> {
    file: File,
    path: PathBuf,
    is_dropped: F,
}

impl<F: Fn() -> bool> Read for Following<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            // Asked first, so that what was written before a rotation is still read.
            let is_replaced = same_file::Handle::from_path(&self.path).ok()
                != Some(same_file::Handle::from_file(self.file.try_clone()?)?);
            match self.file.read(buffer)? {
                0 if (self.is_dropped)() => return Err(io::ErrorKind::BrokenPipe.into()),
                0 if is_replaced || self.file.metadata()?.len() < self.file.stream_position()? => {
                    return Err(io::Error::other("it was replaced or cut short while it was followed"));
                }
                0 => thread::sleep(Duration::from_millis(20)),
                read => return Ok(read),
            }
        }
    }
}
