//! Makes records of the text that the reading thread sends, and keeps the bookmark.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use flate2::Crc;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;

use super::as_keys;
use super::bookmark::{Bookmark, FileBookmark};
use super::event::{Event, FileKey};
use crate::Error;
use crate::query::FieldWatch;
use crate::records::{Options, Reader, Record, RecordError, Value};
use crate::stream::connectors::assignment::Assignment;
use crate::stream::connectors::{Batch, Supply};
use crate::stream::model::Segment;

/// So many records are read whole, to find the nearest to a missing field.
const SAMPLE: u64 = 1000;
/// A pipe that is silent for this long has been read to its end. Older news of a followed file is out of date.
const SILENCE: Duration = Duration::from_millis(250);

const LOST: &str = "the file was truncated, replaced or deleted, and no rotated file beside it has what was read; \
                    any records that it got after the last read are lost";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    /// A file that is read once.
    Stored,
    /// Stdin, or another pipe or device.
    Pipe,
    Followed,
}

/// What the workflow has told the input.
#[derive(Clone, Default)]
pub(super) struct Settings {
    pub options: Options,
    /// The fields that the workflow names.
    pub expected: Vec<String>,
    /// Whether the workflow needs no other fields.
    pub is_narrowed: bool,
    pub assignment: Option<Assignment>,
}

pub(super) struct Reading {
    source: Source,
    settings: Settings,
    events: mpsc::Receiver<io::Result<Event>>,
    files: BTreeMap<FileKey, File>,
    /// The file that got the latest text. No other has records ready.
    current: FileKey,
    /// The length and checksum of the text so far, unless the file is followed.
    fed: (u64, Crc),
    /// The same at the checkpoint from which the run resumed.
    fed_before: (u64, u32),
    /// How many records the run has seen, including those that it skipped.
    count: u64,
    watch: FieldWatch,
}

#[derive(Default)]
struct File {
    bookmark: FileBookmark,
    reader: Option<Reader>,
    /// How many records the reader has given. Those that the bookmark had counted before are skipped.
    count: u64,
    is_at_end: bool,
}

impl Reading {
    pub fn new(
        source: Source,
        settings: Settings,
        bookmark: Bookmark,
        events: mpsc::Receiver<io::Result<Event>>,
    ) -> Self {
        let Bookmark { records, text, mut files, .. } = bookmark;
        if source != Source::Followed {
            files = vec![FileBookmark { records, ..FileBookmark::default() }];
        }
        let files = files.into_iter().map(|bookmark| File { bookmark, ..File::default() }).enumerate().collect();
        let watch = FieldWatch::of_fields(settings.expected.iter().map(String::as_str));
        Self { source, settings, events, files, current: 0, fed: (0, Crc::new()), fed_before: text, count: 0, watch }
    }

    pub fn bookmark(&self) -> Bookmark {
        let files = self.files.values().map(|file| &file.bookmark);
        let layout = Some(self.settings.options.layout());
        if self.source == Source::Followed {
            return Bookmark { files: files.cloned().collect(), layout, ..Bookmark::default() };
        }
        let text = self.fed_before.max((self.fed.0, self.fed.1.sum()));
        Bookmark { records: files.map(|file| file.records).sum(), text, files: Vec::new(), layout }
    }

    /// Fills the batch, and warns of fields that no record has.
    pub async fn read<T: Segment + DeserializeOwned>(&mut self, batch: &mut Batch<T>) -> Result<Supply, Error> {
        let supply = self.fill(batch).await?;
        let has_sampled = (self.count.saturating_sub(batch.len() as u64)..self.count).contains(&SAMPLE);
        let lead = match supply {
            Supply::Drained if self.count > 0 => "",
            Supply::More if has_sampled && self.source != Source::Stored => "so far, ",
            _ => return Ok(supply),
        };
        let reader = self.files.get(&self.current).and_then(|file| file.reader.as_ref());
        let missing = self.watch.missing().map(|missing| format!("{lead}{missing}"));
        for warning in reader.and_then(Reader::remark).into_iter().chain(missing) {
            batch.warn(as_keys(&warning));
        }
        Ok(supply)
    }

    /// Waits only while the batch is empty, so that it can be cancelled.
    async fn fill<T: Segment + DeserializeOwned>(&mut self, batch: &mut Batch<T>) -> Result<Supply, Error> {
        batch.items.reserve(batch.room().min(1 << 12));
        loop {
            self.take_records(batch)?;
            let is_drained =
                self.source != Source::Followed && self.files.get(&self.current).is_some_and(|file| file.is_at_end);
            if batch.room() == 0 || batch.len() > 0 && !is_drained {
                return Ok(Supply::More);
            }
            let event = if is_drained { Event::Drained } else { self.next().await? };
            if let Some(supply) = self.apply(event, batch)? {
                return Ok(supply);
            }
        }
    }

    async fn next(&mut self) -> Result<Event, Error> {
        let event = loop {
            if self.source != Source::Pipe {
                break self.events.recv().await;
            }
            match tokio::time::timeout(SILENCE, self.events.recv()).await {
                Ok(event) => break event,
                Err(_) => self.note_caught_up(),
            }
        };
        Ok(event.ok_or("reading has panicked")??)
    }

    fn note_caught_up(&self) {
        if let Some(assignment) = &self.settings.assignment {
            assignment.note_caught_up();
        }
    }

    /// Returns a supply if the engine should get the batch now, even an empty one.
    fn apply<T>(&mut self, event: Event, batch: &mut Batch<T>) -> Result<Option<Supply>, Error> {
        match event {
            Event::Text(key, text) => self.feed(key, &text)?,
            Event::Traced(key, trace) => {
                let file = self.files.entry(key).or_default();
                file.bookmark.trace = trace;
                if file.bookmark.trace.is_finished {
                    *file = File { bookmark: file.bookmark.clone(), ..File::default() };
                    return Ok(Some(Supply::More));
                }
            }
            Event::Forgotten(key) => drop(self.files.remove(&key)),
            Event::Lost => return self.apply(Event::Warning(LOST.into()), batch),
            Event::Warning(warning) => {
                batch.warn(warning);
                return Ok(Some(Supply::More));
            }
            Event::CaughtUp(at) if at.elapsed() < SILENCE && self.events.is_empty() => self.note_caught_up(),
            Event::CaughtUp(_) => {}
            Event::Drained => {
                let is_short = self.files.values().any(|file| file.count < file.bookmark.records);
                if is_short && self.source != Source::Followed {
                    return Err(super::changed(self.settings.assignment.as_ref()).into());
                }
                return Ok(Some(Supply::Drained));
            }
        }
        Ok(None)
    }

    fn feed(&mut self, key: FileKey, text: &[u8]) -> Result<(), Error> {
        let file = self.files.entry(key).or_default();
        let reader = match &mut file.reader {
            Some(reader) => reader,
            None => file.reader.insert(Reader::new(io::empty(), self.settings.options.clone())?),
        };
        reader.feed(text);
        (self.current, file.is_at_end) = (key, text.is_empty());
        if self.source != Source::Followed {
            self.fed.0 += text.len() as u64;
            self.fed.1.update(text);
        }
        Ok(())
    }

    /// Moves the records that are ready into the batch, as far as it has room.
    fn take_records<T: Segment + DeserializeOwned>(&mut self, batch: &mut Batch<T>) -> Result<(), Error> {
        let Some(File { bookmark, reader: Some(reader), count, is_at_end }) = self.files.get_mut(&self.current) else {
            return Ok(());
        };
        if *count > SAMPLE && self.settings.is_narrowed {
            reader.narrow();
        }
        let count_before = *count;
        while batch.room() > 0 {
            let Some(record) = reader.next_ready() else { break };
            *count += 1;
            if let Ok(record) = &record {
                self.watch.see(&record.value);
                if *count == 1 {
                    bookmark.first_record = Some(checksum(&record.value));
                }
            }
            let (line, text, reason) = match record {
                Ok(_) if *count <= bookmark.records => continue,
                Ok(Record { value, line }) => {
                    batch.lines.push(line);
                    batch.push_record(value, |reason| reason);
                    continue;
                }
                Err(RecordError::Invalid { line, reason, text }) => (line, text, reason),
                // A rotation that cuts a record in two must not keep the later files from being read.
                Err(RecordError::Broken { line, reason }) if *is_at_end && self.source == Source::Followed => {
                    (line, String::new(), reason)
                }
                Err(error) => return Err(error.into()),
            };
            if *count > bookmark.records {
                batch.lines.push(line);
                batch.reject(text, as_keys(&reason));
            }
        }
        self.count += *count - count_before;
        bookmark.records = bookmark.records.max(*count);
        Ok(())
    }
}

pub(super) fn checksum(record: &Value) -> u32 {
    let mut crc = Crc::new();
    crc.update(record.to_string().as_bytes());
    crc.sum()
}
