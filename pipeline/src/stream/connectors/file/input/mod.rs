//! Records from a file or stdin.
//!
//! A thread of its own reads the text, since that may wait for ever, and sends it as [`event::Event`]s. For a followed file
//! that thread runs a [`follower::Follower`], which asks [`rotation`] where the file has gone and what comes after it.
//! [`Reading`] makes the records on the workflow's threads, because memory that one thread allocates is slow for another to
//! free, and keeps the [`Bookmark`].

mod bookmark;
mod content;
mod decoder;
mod event;
mod fingerprint;
mod follower;
mod listing;
mod reading;
mod resume;
mod rotation;
mod tracked;

use std::io::{self, Read};
use std::marker::PhantomData;
use std::path::PathBuf;
use std::thread;

use serde::de::DeserializeOwned;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

use self::bookmark::Bookmark;
use self::reading::{Reading, Settings, Source};
use crate::Error;
use crate::records::{Format, Options, Reader, Value, file};
use crate::stream::connectors::assignment::Assignment;
use crate::stream::connectors::{About, Batch, InputPlugin, Supply};
use crate::stream::model::Segment;

/// The [records](crate::records) of a file, each deserialized. One that does not fit is rejected.
pub fn from_file<T>(path: impl Into<PathBuf>) -> FileInput<T> {
    FileInput { path: Some(path.into()), ..from_stdin() }
}

/// Like [`from_file`], but reads stdin.
pub fn from_stdin<T>() -> FileInput<T> {
    FileInput { path: None, follows: false, settings: Settings::default(), reading: None, segment: PhantomData }
}

/// See [`from_file`].
pub struct FileInput<T> {
    path: Option<PathBuf>,
    follows: bool,
    settings: Settings,
    reading: Option<Reading>,
    segment: PhantomData<fn() -> T>,
}

impl<T> FileInput<T> {
    /// Sets how the records are written.
    pub fn options(mut self, options: Options) -> Self {
        self.settings.options = options;
        self
    }

    /// Waits at the end of the file for it to grow, and so never completes. The file may be rotated by renaming, or by
    /// copying and truncating, also while a run with checkpoints is stopped. The run warns if records may be lost.
    pub fn follow(self) -> Self {
        Self { follows: true, ..self }
    }

    /// Reports the fields that no record has. If the fields are all that is needed, no others are read.
    pub(crate) fn expecting(mut self, fields: Vec<String>, is_narrowed: bool) -> Self {
        let names = fields.iter().flat_map(|name| name.split('.').take(1).chain([&**name]));
        let options = self.settings.options.fields(names);
        self.settings = Settings { options, expected: fields, is_narrowed, ..self.settings };
        self
    }

    fn named(&self, error: Error) -> Error {
        let name = self.path.as_ref().map_or("stdin".into(), |path| path.display().to_string());
        format!("{name}: {}", as_keys(&error.to_string())).into()
    }

    fn is_pipe(&self) -> bool {
        self.path.as_ref().is_none_or(|path| path.metadata().is_ok_and(|metadata| !metadata.is_file()))
    }

    fn reader_options(&self) -> Options {
        self.settings.options.clone().or_format(self.path.as_deref().and_then(Format::of))
    }

    /// A run that does not follow still reads the rotated files that the bookmark of a following run leads to.
    fn needs_follower(&self, bookmark: &Bookmark) -> bool {
        !self.is_pipe() && (self.follows || !bookmark.files.is_empty())
    }

    async fn start(&mut self, mut bookmark: Bookmark) -> Result<Reading, Error> {
        let settings = Settings { options: self.reader_options(), ..self.settings.clone() };
        let options = settings.options.clone();
        if bookmark.has_records() && bookmark.layout.is_some_and(|layout| layout != options.layout()) {
            return Err(changed_layout(settings.assignment.as_ref()).into());
        }
        // An unknown encoding is refused here, before the file has any text.
        Reader::new(io::empty(), options.clone())?;

        if let Some(path) = self.path.clone().filter(|_| self.needs_follower(&bookmark)) {
            let resumed = spawn_blocking(move || (resume::follower(&path, &options, &mut bookmark), bookmark));
            let (follower, bookmark) = resumed.await?;
            let follower = follower?.ok_or_else(|| changed(settings.assignment.as_ref()))?;
            let (follows, (sender, events)) = (self.follows, mpsc::channel(4));
            thread::spawn(move || follower.run(follows, &sender));
            return Ok(Reading::new(Source::Followed, settings, bookmark, events));
        }

        let bytes: Box<dyn Read + Send> = match &self.path {
            Some(path) => Box::new(file::open(path)?),
            None => Box::new(io::stdin()),
        };
        let text = Reader::new(bytes, options)?.take_text();
        let (sender, events) = mpsc::channel(2);
        thread::spawn(move || event::pump(text, &sender));
        let source = if self.is_pipe() { Source::Pipe } else { Source::Stored };
        Ok(Reading::new(source, settings, bookmark, events))
    }
}

/// Words the refusal of a file that does not fit its bookmark.
fn changed(assignment: Option<&Assignment>) -> String {
    let task = assignment.map_or("NAME", |assignment| &assignment.task);
    format!(
        "it is not the file that the saved state was read from; put that file back, or run once with \
         `--discard-state {task}` to read this one from its start, which keeps the outputs and the rest of the state"
    )
}

/// Words the refusal of options under which the saved position would stand for another record.
fn changed_layout(assignment: Option<&Assignment>) -> String {
    let task = assignment.map_or("NAME", |assignment| &assignment.task);
    format!(
        "its `format`, `header-line`, `no-header` or `no-quotes` has changed since the saved state was read from it, so \
         records would be skipped or repeated; undo that change, or run once with `--discard-state {task}` to read it from its start"
    )
}

impl<T: Segment + DeserializeOwned> InputPlugin for FileInput<T> {
    type Segment = T;

    fn about(&self) -> About {
        let Some(path) = &self.path else { return About::new("stdin").polled() };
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

    /// A file that has gone is missed only if there is more to read. A followed file is checked when it is opened.
    async fn verify(&mut self, bookmark: &Value) -> Result<(), Error> {
        let bookmark: Bookmark = bookmark.to()?;
        let path = self.path.as_deref().filter(|_| !self.needs_follower(&bookmark));
        let Some(Ok(file)) = path.map(file::open) else { return Ok(()) };
        let text = Reader::new(file, self.reader_options())?.take_text();
        if spawn_blocking(move || bookmark.is_start_of(text)).await? {
            return Ok(());
        }
        Err(self.named(changed(self.settings.assignment.as_ref()).into()))
    }

    async fn open(&mut self, bookmark: Option<Value>) -> Result<(), Error> {
        let bookmark = bookmark.as_ref().map_or(Ok(Bookmark::default()), Value::to)?;
        let started = self.start(bookmark).await;
        self.reading = Some(started.map_err(|error| self.named(error))?);
        Ok(())
    }

    async fn read(&mut self, batch: &mut Batch<T>) -> Result<Supply, Error> {
        let Some(reading) = &mut self.reading else { return Err("the file is not open".into()) };
        let supply = reading.read(batch).await;
        supply.map_err(|error| self.named(error))
    }

    fn bookmark(&self) -> Value {
        Value::of(&self.reading.as_ref().map(Reading::bookmark).unwrap_or_default()).unwrap_or_default()
    }
}

/// The reader's messages name the command's options, which a workflow has as keys.
pub(crate) fn as_keys(message: &str) -> String {
    let options = [
        "format",
        "encoding",
        "separator",
        "header-line",
        "no-header",
        "decimal",
        "keep-totals",
        "no-quotes",
        "time-format",
        "time-unit",
    ];
    let message = message.replace("--skip-invalid", "a dead-letter output");
    options.iter().fold(message, |message, option| message.replace(&format!("--{option}"), &format!("`{option}`")))
}
