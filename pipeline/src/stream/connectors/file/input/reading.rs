//! Makes records of a file's text, which is cached or comes from the reading thread, and keeps the bookmark.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use flate2::Crc;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;

use super::bookmark::{FileBookmark, InputBookmark};
use super::cached::CachedFile;
use super::event::{FileEvent, FileKey};
use super::messages::changed_file_message;
use crate::Error;
use crate::query::FieldWatch;
use crate::records::{Options, Reader, RecordError, Value};
use crate::stream::connectors::assignment::Assignment;
use crate::stream::connectors::{Batch, Supply};
use crate::stream::model::Segment;
use crate::stream::operators::affinity::continue_on;

/// This many records are read with all their fields, so that a warning of a missing field can suggest a similar name.
const SAMPLE_RECORDS: u64 = 1000;
/// A batch takes no further text of a cached file once it has this much, so that large records come in small batches.
const MAX_BATCH_BYTES: usize = 256 << 10;
/// A pipe that is silent for this long counts as read to its end. A follower's report of having caught up is out of
/// date after the same time.
const SILENCE: Duration = Duration::from_millis(250);

const LOST_WARNING: &str = "the file was truncated, replaced or deleted, and no rotated file beside it has what was read; \
                    any records that it got after the last read are lost";

/// The kind of source that the text comes from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum SourceKind {
    /// A file that is read once.
    Stored,
    /// Stdin, or another pipe or device.
    Pipe,
    /// A file that is read through its rotations.
    Followed,
}

/// What the workflow has told the input.
#[derive(Clone, Default)]
pub(super) struct InputSettings {
    pub options: Options,
    /// The fields that the workflow names.
    pub expected: Vec<String>,
    /// Whether the workflow needs no other fields.
    pub is_narrowed: bool,
    pub assignment: Option<Assignment>,
}

/// Receives the reading thread's events, and parses their text into batches.
pub(super) struct RecordReader {
    source: SourceKind,
    settings: InputSettings,
    events: mpsc::Receiver<io::Result<FileEvent>>,
    /// The file, until a reading thread has taken it over and sends the events.
    cached: Option<CachedFile>,
    files: BTreeMap<FileKey, FileRecords>,
    /// The file that got the latest text. No other has records ready.
    current: FileKey,
    /// The length of the text so far, unless the file is followed.
    text_len: u64,
    /// The checksum of that text.
    text_crc: Crc,
    /// The length and checksum of the text at the checkpoint from which the run resumed.
    resumed_text: (u64, u32),
    /// How many records the run has seen, including those that it skipped.
    count: u64,
    watch: FieldWatch,
}

/// The parser and the progress of one file.
#[derive(Default)]
struct FileRecords {
    bookmark: FileBookmark,
    reader: Option<Reader>,
    /// How many records the reader has given. Those that the bookmark had counted before are skipped.
    count: u64,
    is_at_end: bool,
}

impl RecordReader {
    pub fn new(
        source: SourceKind,
        settings: InputSettings,
        bookmark: InputBookmark,
        events: mpsc::Receiver<io::Result<FileEvent>>,
    ) -> Self {
        let InputBookmark { records, text, mut files, .. } = bookmark;
        if source != SourceKind::Followed {
            files = vec![FileBookmark { records, ..FileBookmark::default() }];
        }
        let files =
            files.into_iter().map(|bookmark| FileRecords { bookmark, ..FileRecords::default() }).enumerate().collect();
        let watch = FieldWatch::of_fields(settings.expected.iter().map(String::as_str));
        Self {
            source,
            settings,
            events,
            cached: None,
            files,
            current: 0,
            text_len: 0,
            text_crc: Crc::new(),
            resumed_text: text,
            count: 0,
            watch,
        }
    }

    /// Makes the reader take its text from this file, for as long as that needs no thread.
    pub fn starting_with(self, cached: CachedFile) -> Self {
        Self { cached: Some(cached), ..self }
    }

    /// Returns how far the records have been taken.
    pub fn bookmark(&self) -> InputBookmark {
        let files = self.files.values().map(|file| &file.bookmark);
        let layout = Some(self.settings.options.layout());
        if self.source == SourceKind::Followed {
            return InputBookmark { files: files.cloned().collect(), layout, ..InputBookmark::default() };
        }
        let text = self.resumed_text.max((self.text_len, self.text_crc.sum()));
        InputBookmark { records: files.map(|file| file.records).sum(), text, files: Vec::new(), layout }
    }

    /// Fills the batch, and warns of fields that no record has.
    pub async fn read<T: Segment + DeserializeOwned>(&mut self, batch: &mut Batch<T>) -> Result<Supply, Error> {
        let supply = self.fill(batch).await?;
        let has_sampled = (self.count.saturating_sub(batch.len() as u64)..self.count).contains(&SAMPLE_RECORDS);
        let prefix = match supply {
            Supply::Drained if self.count > 0 => "",
            Supply::More if has_sampled && self.source != SourceKind::Stored => "so far, ",
            _ => return Ok(supply),
        };
        let reader = self.files.get(&self.current).and_then(|file| file.reader.as_ref());
        let missing = self.watch.missing().map(|missing| format!("{prefix}{missing}"));
        for warning in reader.and_then(Reader::remark).into_iter().chain(missing) {
            batch.warn(warning);
        }
        Ok(supply)
    }

    /// Adds records to the batch. It waits only while the batch is empty, so that it can be cancelled without loss.
    async fn fill<T: Segment + DeserializeOwned>(&mut self, batch: &mut Batch<T>) -> Result<Supply, Error> {
        // The room may be huge, so at most 4096 records are allocated in advance.
        batch.items.reserve(batch.room().min(1 << 12));
        batch.lines.reserve(batch.room().min(1 << 12));
        let mut bytes_read = 0;
        loop {
            self.take_records(batch)?;
            if batch.room() > 0 && self.cached.is_some() && (batch.len() == 0 || bytes_read < MAX_BATCH_BYTES) {
                // A resumed run may pass over gigabytes of records before it adds one.
                if bytes_read > 0 && batch.len() == 0 {
                    continue_on(None).await;
                }
                bytes_read += self.read_cached()?;
                continue;
            }
            let is_drained =
                self.source != SourceKind::Followed && self.files.get(&self.current).is_some_and(|file| file.is_at_end);
            if batch.room() == 0 || batch.len() > 0 && !is_drained {
                return Ok(Supply::More);
            }
            let event = if is_drained { FileEvent::Drained } else { self.next().await? };
            if let Some(supply) = self.apply(event, batch)? {
                return Ok(supply);
            }
        }
    }

    /// Passes the cached file's next text to the parser, and returns its length. If there is none, the rest of the text
    /// comes as events.
    fn read_cached(&mut self) -> Result<usize, Error> {
        let Some(mut cached) = self.cached.take() else { return Ok(0) };
        let Some(text) = cached.read() else {
            cached.hand_over();
            return Ok(0);
        };
        let len = text.len();
        cached.reuse(self.feed(0, text)?);
        self.cached = Some(cached);
        Ok(len)
    }

    /// Waits for the next event. While a pipe is silent, it reports that the input has caught up.
    async fn next(&mut self) -> Result<FileEvent, Error> {
        let event = loop {
            if self.source != SourceKind::Pipe {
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

    /// Acts on an event. Returns what the read should return if the batch has to be handed over now, even if it is
    /// empty.
    fn apply<T>(&mut self, event: FileEvent, batch: &mut Batch<T>) -> Result<Option<Supply>, Error> {
        match event {
            FileEvent::Text(key, text) => drop(self.feed(key, text)?),
            FileEvent::Marker(key, marker) => {
                let file = self.files.entry(key).or_default();
                file.bookmark.marker = marker;
                if file.bookmark.marker.is_finished {
                    *file = FileRecords { bookmark: file.bookmark.clone(), ..FileRecords::default() };
                    return Ok(Some(Supply::More));
                }
            }
            FileEvent::Forgotten(key) => drop(self.files.remove(&key)),
            FileEvent::Lost => return self.apply(FileEvent::Warning(LOST_WARNING.into()), batch),
            FileEvent::Warning(warning) => {
                batch.warn(warning);
                return Ok(Some(Supply::More));
            }
            FileEvent::CaughtUp(at) if at.elapsed() < SILENCE && self.events.is_empty() => self.note_caught_up(),
            FileEvent::CaughtUp(_) => {}
            FileEvent::Drained => {
                let is_short = self.files.values().any(|file| file.count < file.bookmark.records);
                if is_short && self.source != SourceKind::Followed {
                    return Err(changed_file_message(self.settings.assignment.as_ref()).into());
                }
                return Ok(Some(Supply::Drained));
            }
        }
        Ok(None)
    }

    /// Passes text to the parser of its file, and returns a buffer that the parser no longer needs.
    fn feed(&mut self, key: FileKey, text: Vec<u8>) -> Result<Vec<u8>, Error> {
        let file = self.files.entry(key).or_default();
        let reader = match &mut file.reader {
            Some(reader) => reader,
            None => {
                let assignment = self.settings.assignment.as_ref().filter(|_| self.source == SourceKind::Stored);
                let threads = assignment.map_or(1, |assignment| assignment.parsing_threads);
                file.reader.insert(Reader::of_stored(io::empty(), self.settings.options.clone(), threads)?)
            }
        };
        self.current = key;
        file.is_at_end = text.is_empty();
        let has_checkpoints = self.settings.assignment.as_ref().is_none_or(Assignment::has_checkpoints);
        if self.source != SourceKind::Followed && has_checkpoints {
            self.text_len += text.len() as u64;
            self.text_crc.update(&text);
        }
        Ok(reader.feed(text))
    }

    /// Moves the records that are ready into the batch, as far as it has room.
    fn take_records<T: Segment + DeserializeOwned>(&mut self, batch: &mut Batch<T>) -> Result<(), Error> {
        let Some(FileRecords { bookmark, reader: Some(reader), count, is_at_end }) = self.files.get_mut(&self.current)
        else {
            return Ok(());
        };
        if *count > SAMPLE_RECORDS && self.settings.is_narrowed {
            reader.narrow();
        }
        let pool = self.settings.assignment.as_ref().map(|assignment| &assignment.spare_records);
        let mut spare_records = pool.map(|pool| pool.take()).unwrap_or_default();
        let count_before = *count;
        let mut record = Value::Null;
        while batch.room() > 0 {
            if record.is_null()
                && let Some(spare) = spare_records.pop()
            {
                record = spare.value;
            }
            let Some(read) = reader.read_ready(&mut record) else { break };
            *count += 1;
            if read.is_ok() {
                self.watch.see(&record);
                if *count == 1 {
                    bookmark.first_record = Some(checksum(&record));
                }
            }
            let (line, text, reason) = match read {
                Ok(_) if *count <= bookmark.records => continue,
                Ok(line) => {
                    batch.lines.push(line);
                    batch.push_record(&mut record, |reason| reason);
                    continue;
                }
                Err(RecordError::Invalid { line, reason, text }) => (line, text, reason),
                // A rotation that cuts a record in two must not keep the later files from being read.
                Err(RecordError::Broken { line, reason }) if *is_at_end && self.source == SourceKind::Followed => {
                    (line, String::new(), reason)
                }
                Err(error) => return Err(error.into()),
            };
            if *count > bookmark.records {
                batch.lines.push(line);
                batch.reject(text, reason);
            }
        }
        if let Some(pool) = pool {
            pool.offer(spare_records);
        }
        self.count += *count - count_before;
        bookmark.records = bookmark.records.max(*count);
        Ok(())
    }
}

/// Returns the checksum of a record's JSON.
pub(super) fn checksum(record: &Value) -> u32 {
    let mut crc = Crc::new();
    crc.update(record.to_string().as_bytes());
    crc.sum()
}
