//! Reads records from a file or stdin.
//!
//! A dedicated thread reads the text, since that may wait for ever, and sends it as [`event::FileEvent`]s. A stored
//! file does without that thread while its text is [`cached`] in memory. For a followed file the thread runs a
//! [`follower::Follower`], which asks [`rotation`] where the file has gone and what comes after it. [`RecordReader`]
//! makes the records on the workflow's threads, because memory that one thread allocates is slow for another to free,
//! and keeps the [`InputBookmark`].
//!
//! Terms:
//! - A *bookmark* is what a plugin saves in a checkpoint, so that a resumed run can go on from there.
//! - The *followed* file is the one that has the configured name now. *Rotation* renames it, or copies and truncates
//!   it, and so leaves a *rotated* file beside it.
//! - A *listing* is the followed file and its rotated files, oldest first. An *entry* is one file in it.
//! - A *fingerprint* is the checksums of the bytes that were read from a file. A *marker* holds a fingerprint with the
//!   file's id and times, to find the file again after a rotation.
//! - A file is *superseded* once a later file has text, and *finished* once all its records have been taken too.
//! - An *assignment* tells a plugin its task and partition, and takes its reports to the run.
//! - A *segment* is one value that flows through a workflow, here one record.
//! - The *follower* reads a followed file through its rotations. Its *newest* file is the last one that it has begun,
//!   and a file's *successor* is the one that was written next.
//! - A *table* is a CSV file or the like, whose first lines are a *header* that names the fields.
//! - *Version 1* is the first released format of the saved state, which can still be read.

mod bookmark;
mod cached;
mod content;
mod decoder;
mod event;
mod fingerprint;
mod follower;
mod listing;
mod messages;
mod reading;
mod resume;
mod rotation;
mod tracked;

use std::collections::BTreeSet;
use std::io;
use std::marker::PhantomData;
use std::path::PathBuf;
use std::thread;

use serde::de::DeserializeOwned;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

use self::bookmark::InputBookmark;
use self::cached::CachedFile;
use self::messages::{changed_file_message, changed_layout_message};
use self::reading::{InputSettings, RecordReader, SourceKind};
use crate::Error;
use crate::records::{Audience, Format, Options, Reader, Value, file};
use crate::stream::connectors::assignment::Assignment;
use crate::stream::connectors::{About, Batch, InputPlugin, Supply};
use crate::stream::model::Segment;

/// Reads the [records](crate::records) of a file, and deserializes each as a `T`. A record that does not fit is
/// rejected.
pub fn from_file<T>(path: impl Into<PathBuf>) -> FileInput<T> {
    FileInput { path: Some(path.into()), ..from_stdin() }
}

/// Like [`from_file`], but reads stdin.
pub fn from_stdin<T>() -> FileInput<T> {
    FileInput { path: None, follows: false, settings: InputSettings::default(), reading: None, segment: PhantomData }
}

/// An input that reads a file or stdin. Create it with [`from_file`] or [`from_stdin`].
pub struct FileInput<T> {
    /// The file's path, or `None` for stdin.
    path: Option<PathBuf>,
    follows: bool,
    settings: InputSettings,
    reading: Option<RecordReader>,
    segment: PhantomData<fn() -> T>,
}

impl<T> FileInput<T> {
    /// Sets the format of the records and the other options for reading them. By default a file's extension gives the
    /// format.
    pub fn options(mut self, options: Options) -> Self {
        self.settings.options = options;
        self
    }

    /// Waits at the end of the file for it to grow, and so never completes. The file may be rotated by renaming, or by
    /// copying and truncating, also while a run with checkpoints is stopped. The run warns if records may be lost.
    pub fn follow(self) -> Self {
        Self { follows: true, ..self }
    }

    /// Reports the fields that no record has. If the fields are all that is needed, no others are read. A table's
    /// columns also match the `optional` fields in any letter case.
    pub(crate) fn expecting(mut self, fields: Vec<String>, optional: &BTreeSet<String>, is_narrowed: bool) -> Self {
        let names = fields.iter().chain(optional).flat_map(|name| name.split('.').take(1).chain([&**name]));
        let options = self.settings.options.fields(names);
        self.settings = InputSettings { options, expected: fields, is_narrowed, ..self.settings };
        self
    }

    /// Prefixes an error with the file's name.
    fn with_file_name(&self, error: Error) -> Error {
        let name = self.path.as_ref().map_or("stdin".into(), |path| path.display().to_string());
        format!("{name}: {error}").into()
    }

    /// Returns whether the source is stdin or anything else that is no regular file.
    fn is_pipe(&self) -> bool {
        self.path.as_ref().is_none_or(|path| path.metadata().is_ok_and(|metadata| !metadata.is_file()))
    }

    fn reader_options(&self) -> Options {
        self.settings
            .options
            .clone()
            .or_format(self.path.as_deref().and_then(Format::of))
            .audience(Audience::WorkflowFile)
    }

    /// Returns whether the file is read through its rotations. A run that does not follow still reads the rotated files
    /// that the bookmark of a following run leads to.
    fn needs_follower(&self, bookmark: &InputBookmark) -> bool {
        !self.is_pipe() && (self.follows || !bookmark.files.is_empty())
    }

    /// Opens the source, starts any thread that reads its text, and returns the reader of the records.
    async fn start(&mut self, mut bookmark: InputBookmark) -> Result<RecordReader, Error> {
        let settings = InputSettings { options: self.reader_options(), ..self.settings.clone() };
        let options = settings.options.clone();
        if bookmark.has_records() && bookmark.layout.is_some_and(|layout| layout != options.layout()) {
            return Err(changed_layout_message(settings.assignment.as_ref()).into());
        }
        // An unknown encoding is refused here, before the file has any text.
        Reader::new(io::empty(), options.clone())?;

        if let Some(path) = self.path.clone().filter(|_| self.needs_follower(&bookmark)) {
            let resumed = spawn_blocking(move || (resume::follower(&path, &options, &mut bookmark), bookmark));
            let (follower, bookmark) = resumed.await?;
            let follower = follower?.ok_or_else(|| changed_file_message(settings.assignment.as_ref()))?;
            let follows = self.follows;
            // The channel bounds how far the thread reads ahead. A marker comes with each text, so this is two chunks.
            let (sender, events) = mpsc::channel(4);
            thread::spawn(move || follower.run(follows, &sender));
            return Ok(RecordReader::new(SourceKind::Followed, settings, bookmark, events));
        }

        let (sender, events) = mpsc::channel(2);
        let chunk_bytes = event::chunk_bytes(settings.assignment.as_ref().map_or(1, |assignment| assignment.inputs));
        let mut pipe = match self.path.as_deref().map(file::open).transpose()? {
            Some(file) if !self.is_pipe() => {
                let cached = CachedFile::new(file, options, sender, chunk_bytes);
                return Ok(RecordReader::new(SourceKind::Stored, settings, bookmark, events).starting_with(cached));
            }
            Some(file) => Reader::new(file, options)?,
            None => Reader::new(io::stdin(), options)?,
        };
        let text = pipe.take_text();
        thread::spawn(move || event::send_text(text, false, chunk_bytes, &sender));
        Ok(RecordReader::new(SourceKind::Pipe, settings, bookmark, events))
    }
}

impl<T: Segment + DeserializeOwned> InputPlugin for FileInput<T> {
    type Segment = T;

    fn about(&self) -> About {
        let Some(path) = &self.path else { return About { reads_stdin: true, ..About::new("stdin").polled() } };
        let is_pipe = self.is_pipe();
        let description = format!("file {}", path.file_name().unwrap_or_default().display());
        let is_rotated = || listing::list(path).is_ok_and(|entries| entries.iter().any(|entry| !entry.is_followed()));
        About {
            has_skipped_history: self.follows && is_rotated(),
            path: Some(path.clone()),
            is_stored: !self.follows && !is_pipe,
            can_resume: !is_pipe,
            ..About::new(description).polled()
        }
    }

    fn assign(&mut self, assignment: &Assignment) {
        self.settings.assignment = Some(assignment.clone());
    }

    /// Checks that the file still starts with the text that was read. A missing file passes, since `open` reports it if
    /// there is more to read. A followed file is checked when it is opened.
    async fn verify(&mut self, bookmark: &Value) -> Result<(), Error> {
        let bookmark: InputBookmark = bookmark.to()?;
        let path = self.path.as_deref().filter(|_| !self.needs_follower(&bookmark));
        let Some(Ok(file)) = path.map(file::open) else { return Ok(()) };
        let text = Reader::new(file, self.reader_options())?.take_text();
        if spawn_blocking(move || bookmark.is_start_of(text)).await? {
            return Ok(());
        }
        Err(self.with_file_name(changed_file_message(self.settings.assignment.as_ref()).into()))
    }

    async fn open(&mut self, bookmark: Option<Value>) -> Result<(), Error> {
        let bookmark = bookmark.as_ref().map_or(Ok(InputBookmark::default()), Value::to)?;
        let started = self.start(bookmark).await;
        self.reading = Some(started.map_err(|error| self.with_file_name(error))?);
        Ok(())
    }

    async fn read(&mut self, batch: &mut Batch<T>) -> Result<Supply, Error> {
        let Some(reading) = &mut self.reading else { return Err("the file is not open".into()) };
        let supply = reading.read(batch).await;
        supply.map_err(|error| self.with_file_name(error))
    }

    fn bookmark(&self) -> Value {
        Value::of(&self.reading.as_ref().map(RecordReader::bookmark).unwrap_or_default()).unwrap_or_default()
    }
}
