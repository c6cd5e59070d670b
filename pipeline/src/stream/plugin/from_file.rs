//! Records from a file or stdin. A thread of its own reads the text, since that may wait for ever. The records are made on
//! the workflow's threads, because memory that one thread allocates is slow for another to free.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::marker::PhantomData;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use flate2::{Crc, CrcReader};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::{About, Batch, InputPlugin, Supply};
use crate::Error;
use crate::query::FieldWatch;
use crate::records::{Format, Options, Reader, Record, RecordError, Value, file};
use crate::stream::Segment;
use crate::stream::file_identity::is_open_as;

/// The [records](crate::records) of a file, each deserialized. One that does not fit is rejected.
pub fn from_file<T>(path: impl Into<PathBuf>) -> FileInput<T> {
    FileInput { path: Some(path.into()), ..from_stdin() }
}

/// Likewise from stdin.
pub fn from_stdin<T>() -> FileInput<T> {
    let (options, expected, bookmark) = Default::default();
    FileInput {
        path: None,
        options,
        follows: false,
        expected,
        is_narrowed: false,
        bookmark,
        reading: None,
        segment: PhantomData,
    }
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
    reading: Option<Reading>,
    segment: PhantomData<fn() -> T>,
}

struct Reading {
    reader: Reader,
    texts: mpsc::Receiver<io::Result<Vec<u8>>>,
    is_at_end: bool,
    fed: (u64, Crc),
    /// Of all records, those that are skipped included.
    count: u64,
    watch: FieldWatch,
}

/// A resumed run reads the records again and skips them, which also works for gzip and for what a table's start says.
#[derive(Default, Serialize, Deserialize)]
struct Bookmark {
    records: u64,
    /// The length and checksum of the text that they were in, and of some after them.
    text: (u64, u32),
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

    fn named(&self, error: Error) -> Error {
        let name = self.path.as_ref().map_or("stdin".into(), |path| path.display().to_string());
        format!("{name}: {}", as_keys(&error.to_string())).into()
    }

    fn reader(&self, bytes: Box<dyn Read + Send>) -> Result<Reader, Error> {
        Ok(Reader::new(bytes, self.options.clone().or_format(self.path.as_deref().and_then(Format::of)))?)
    }

    fn bytes(&self, is_dropped: impl Fn() -> bool + Send + 'static) -> Result<Box<dyn Read + Send>, Error> {
        let Some(path) = self.path.clone() else { return Ok(Box::new(io::stdin())) };
        let file = file::open(&path)?;
        let follows = self.follows && file.metadata()?.is_file();
        Ok(if follows { Box::new(Following { file, path, is_dropped }) } else { Box::new(file) })
    }
}

const CHANGED: &str = "it is not the file that the saved state was read from; to start afresh, use another state";

impl<T: Segment + DeserializeOwned> InputPlugin for FileInput<T> {
    type Segment = T;

    fn about(&self) -> About {
        let Some(path) = &self.path else { return About::new("stdin") };
        let is_pipe = path.metadata().is_ok_and(|metadata| !metadata.is_file());
        let description = format!("file {}", path.file_name().unwrap_or_default().display());
        About {
            path: Some(path.clone()),
            is_stored: !self.follows && !is_pipe,
            can_resume: !is_pipe,
            ..About::new(description)
        }
    }

    /// A file that has gone is missed only if there is more to read.
    async fn verify(&mut self, bookmark: &Value) -> Result<(), Error> {
        let (Some(Ok(file)), Bookmark { text: expected, .. }) = (self.path.as_deref().map(file::open), bookmark.to()?)
        else {
            return Ok(());
        };
        let mut text = CrcReader::new(self.reader(Box::new(file))?.take_text().take(expected.0));
        let found = tokio::task::spawn_blocking(move || {
            io::copy(&mut text, &mut io::sink()).map(|len| (len, text.crc().sum()))
        });
        if found.await?.ok() == Some(expected) { Ok(()) } else { Err(self.named(CHANGED.into())) }
    }

    async fn open(&mut self, bookmark: Option<Value>) -> Result<(), Error> {
        self.bookmark = bookmark.as_ref().map_or(Ok(Bookmark::default()), Value::to)?;
        let (sender, texts) = mpsc::channel(2);
        let watcher = sender.clone();
        let reader = self.bytes(move || watcher.is_closed()).and_then(|bytes| self.reader(bytes));
        let mut reader = reader.map_err(|error| self.named(error))?;
        let text = reader.take_text();
        thread::spawn(move || pump(text, &sender));
        let watch = FieldWatch::of_fields(self.expected.iter().map(String::as_str));
        self.reading = Some(Reading { reader, texts, is_at_end: false, fed: (0, Crc::new()), count: 0, watch });
        Ok(())
    }

    async fn read(&mut self, batch: &mut Batch<T>) -> Result<Supply, Error> {
        let is_live = self.follows || self.path.is_none();
        let Some(reading) = &mut self.reading else { return Err("the file is not open".into()) };
        let supply = reading.read(batch, self.bookmark.records).await;
        let has_sampled = (self.bookmark.records..reading.count).contains(&SAMPLE);
        self.bookmark.records = self.bookmark.records.max(reading.count);
        self.bookmark.text = self.bookmark.text.max((reading.fed.0, reading.fed.1.sum()));
        if reading.count > SAMPLE && self.is_narrowed {
            reading.reader.narrow();
        }
        let lead = if matches!(supply, Ok(Supply::Drained)) {
            Some("")
        } else {
            (is_live && has_sampled).then_some("so far, ")
        };
        if let Some(lead) = lead.filter(|_| reading.count > 0) {
            let missing = reading.watch.missing().map(|missing| format!("{lead}{missing}"));
            reading.reader.remark().into_iter().chain(missing).for_each(|warning| batch.warn(warning));
        }
        supply.map_err(|error| self.named(error))
    }

    fn bookmark(&self) -> Value {
        Value::of(&self.bookmark).unwrap_or_default()
    }
}

/// So many records are read whole, to find the nearest to a missing field.
const SAMPLE: u64 = 1000;

fn pump(mut text: impl Read, sender: &mpsc::Sender<io::Result<Vec<u8>>>) {
    let mut buffer = vec![0; 256 << 10];
    loop {
        let read = text.read(&mut buffer).map(|len| buffer[..len].to_vec());
        let is_last = !read.as_ref().is_ok_and(|text| !text.is_empty());
        let is_interrupted = read.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::Interrupted);
        if !is_interrupted && (sender.blocking_send(read).is_err() || is_last) {
            return;
        }
    }
}

impl Reading {
    /// It waits only while the batch is empty, so it can be cancelled.
    async fn read<T: Segment + DeserializeOwned>(
        &mut self,
        batch: &mut Batch<T>,
        skipped: u64,
    ) -> Result<Supply, Error> {
        batch.items.reserve(batch.room().min(1 << 12));
        while batch.room() > 0 {
            let Some(record) = self.reader.next_ready() else {
                match self.is_at_end {
                    true if self.count < skipped => return Err(CHANGED.into()),
                    true => return Ok(Supply::Drained),
                    false if batch.len() > 0 => break,
                    false => {
                        let text = self.texts.recv().await.ok_or("reading has panicked")??;
                        self.reader.feed(&text);
                        self.fed.0 += text.len() as u64;
                        self.fed.1.update(&text);
                        self.is_at_end = text.is_empty();
                        continue;
                    }
                }
            };
            self.count += 1;
            record.iter().for_each(|record| self.watch.see(&record.value));
            match record {
                Ok(_) | Err(RecordError::Invalid { .. }) if self.count <= skipped => {}
                Ok(Record { value, line }) => {
                    batch.lines.push(line);
                    batch.push_record(value, |reason| reason);
                }
                Err(RecordError::Invalid { line, reason, text }) => {
                    batch.lines.push(line);
                    batch.reject(text, as_keys(&reason));
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(Supply::More)
    }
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
            let is_replaced = !is_open_as(&self.path, &self.file);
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
