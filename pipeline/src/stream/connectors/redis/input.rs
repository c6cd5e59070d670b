//! Reads records from one partition of a Redis stream.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;

use super::fetch::{EntryId, FetchedEntries, Fetcher, StreamEntry, count_added, format_id};
use super::keys::{PartitionKeys, address};
use super::readers::PositionRecorder;
use super::writers::{ReadPosition, WriterStamp, Writers};
use crate::Error;
use crate::records::{Object, Text, Time, Value};
use crate::store::StoreError;
use crate::store::redis::{Link, RedisAddress};
use crate::stream::connectors::assignment::Assignment;
use crate::stream::connectors::message::parse_record;
use crate::stream::connectors::partitioning::{Partitioning, Placement};
use crate::stream::connectors::{About, Batch, InputPlugin, Supply};
use crate::stream::model::{Segment, WriterSet};

/// Reads the records of a Redis stream, from its start and for ever. Partition `n` is the key `STREAM:n`, and each
/// entry has its record as JSON in the field `data`.
pub fn from_redis<T>(url: impl Into<String>, stream: impl Into<String>) -> RedisInput<T> {
    RedisInput {
        url: url.into(),
        stream: stream.into(),
        partitions: 1,
        key: None,
        skips_missing: false,
        assignment: None,
        open: None,
        segment: PhantomData,
    }
}

/// An input that reads a Redis stream. Create it with [`from_redis`].
pub struct RedisInput<T> {
    url: String,
    stream: String,
    partitions: u32,
    key: Option<String>,
    skips_missing: bool,
    assignment: Option<Assignment>,
    open: Option<OpenInput>,
    segment: PhantomData<fn() -> T>,
}

/// The state of a [`RedisInput`] once it is open.
struct OpenInput {
    fetcher: Fetcher,
    keys: PartitionKeys,
    assignment: Assignment,
    bookmark: StreamBookmark,
    /// The entries that have been fetched and are not yet in a batch.
    entries: VecDeque<StreamEntry>,
    /// Whether the stream had no more entries at the last fetch.
    has_reached_end: bool,
    /// Whether the current outage has been reported.
    is_down: bool,
    address: RedisAddress,
    /// When the input last looked for partitions that no run reads.
    partitions_checked_at: Option<Instant>,
    /// The writer set that the runtime was last told of.
    reported_writers: Option<WriterSet>,
    recorder: PositionRecorder,
    /// Runs [`poll_stream_end`] until it is dropped.
    _end_poller: JoinSet<()>,
}

/// How far a partition has been read.
#[derive(Default, Serialize, Deserialize)]
struct StreamBookmark {
    /// The id of the last entry that was read.
    last: EntryId,
    /// How many of the stream's entries have been read, or skipped as removed. It is `None` before the first fetch.
    passed: Option<u64>,
    /// The id of the last entry that is known to have been deleted.
    deleted: EntryId,
    writers: Writers,
}

/// How often the run of partition 0 looks for partitions that no run reads.
const PARTITION_CHECK_INTERVAL: Duration = Duration::from_secs(30);

impl<T> RedisInput<T> {
    /// Sets how many partitions the stream has. The default is 1. With more, a group's segments must be in the
    /// [partition of](crate::stream::plugin::partition_of) its key.
    pub fn partitions(self, partitions: u32) -> Self {
        Self { partitions, ..self }
    }

    /// Names the field by which the stream is partitioned. Workflow files use this, since their groups are named fields
    /// and so can be checked to include this one.
    pub(crate) fn partitioned_by(self, field: String) -> Self {
        Self { key: Some(field), ..self }
    }

    /// Warns of entries that were removed before they were read, and goes on. By default that fails the run.
    pub fn skip_missing(self) -> Self {
        Self { skips_missing: true, ..self }
    }
}

impl<T: Segment + DeserializeOwned> InputPlugin for RedisInput<T> {
    type Segment = T;

    fn about(&self) -> About {
        let hashed =
            Partitioning { placement: Placement::Hashed(self.key.clone()), ..Partitioning::fixed(self.partitions) };
        About::new(format!("Redis stream {}", self.stream)).resumable().polled().partitioned(hashed)
    }

    fn assign(&mut self, assignment: &Assignment) {
        self.assignment = Some(assignment.clone());
    }

    async fn open(&mut self, bookmark: Option<Value>) -> Result<(), Error> {
        let assignment = self.assignment.take().ok_or("it has no partition")?;
        let mut address = address(&self.url, &self.stream)?;
        let keys = PartitionKeys::of(&self.stream, assignment.partition);
        // An input stores nothing in this Redis that it needs again, so it does not require the server to be set up for
        // durability. The stream's writer checks that.
        address.needs_durability = false;
        let link = Arc::new(Link::for_key(address.clone(), &keys.stream));
        let mut bookmark: StreamBookmark = bookmark.as_ref().map_or(Ok(StreamBookmark::default()), Value::to)?;
        bookmark.writers.set_idle_timeout(assignment.activity.idle_timeout);
        assignment.note_position(bookmark.passed.unwrap_or(0));
        self.open = Some(OpenInput {
            _end_poller: JoinSet::from_iter([poll_stream_end(link.clone(), keys.clone(), assignment.clone())]),
            recorder: PositionRecorder::start(link.clone(), &keys, &assignment, bookmark.last),
            fetcher: Fetcher::new(link, keys.clone()),
            keys,
            assignment,
            bookmark,
            entries: VecDeque::new(),
            has_reached_end: false,
            is_down: false,
            address,
            partitions_checked_at: None,
            reported_writers: None,
        });
        Ok(())
    }

    async fn read(&mut self, batch: &mut Batch<T>) -> Result<Supply, Error> {
        let open = self.open.as_mut().ok_or("the stream is not open")?;
        if open.assignment.partition == 0
            && open.partitions_checked_at.is_none_or(|at| at.elapsed() > PARTITION_CHECK_INTERVAL)
        {
            open.partitions_checked_at = Some(Instant::now());
            // Errors are ignored, since an outage is reported below, and a user may lack the right to other keys.
            let unread = super::unread_partitions::find(&open.address, &self.stream, self.partitions).await;
            if let Ok(Some(problem)) = unread {
                return Err(problem.into());
            }
        }
        open.recorder.until_started().await;
        if open.entries.is_empty() {
            match open.fetch().await {
                Ok(Some(loss)) if self.skips_missing => batch.warn(loss),
                Ok(Some(loss)) => return Err(format!("{loss}; to go on without them, set `skip-missing`").into()),
                Ok(None) => {}
                Err(error @ StoreError::Unavailable { .. }) => open.pause_after_outage(&error).await,
                Err(error) => return Err(error.into()),
            }
        }
        let last = open.bookmark.last;
        open.fill(batch);
        if open.bookmark.last != last {
            batch.on_acknowledged(open.recorder.advancing_to(open.bookmark.last));
        }
        Ok(Supply::More)
    }

    fn bookmark(&self) -> Value {
        self.open.as_ref().and_then(|open| Value::of(&open.bookmark).ok()).unwrap_or_default()
    }

    async fn close(&mut self) -> Result<(), Error> {
        if let Some(open) = &mut self.open {
            open.recorder.close().await;
        }
        Ok(())
    }
}

/// Keeps asking how many entries the stream has had, so that the reported lag rises even while back-pressure keeps the
/// input from reading.
async fn poll_stream_end(link: Arc<Link>, keys: PartitionKeys, assignment: Assignment) {
    loop {
        tokio::time::sleep(Duration::from_secs(2)).await;
        assignment.note_end(count_added(&link, &keys).await.ok());
    }
}

/// Looks up a field in an entry's list of names and values.
fn field_of<'a>(fields: &'a [Vec<u8>], name: &str) -> Option<&'a [u8]> {
    fields.chunks_exact(2).find(|pair| pair[0] == name.as_bytes()).map(|pair| &pair[1][..])
}

/// Reads the fields `origin` and `id`. Returns `None` unless they have the form that a Redis output gives them.
fn writer_stamp(fields: &[Vec<u8>]) -> Option<WriterStamp<'_>> {
    let text = |name| str::from_utf8(field_of(fields, name)?).ok();
    let origin = text("origin")?;
    let (epoch, number) = text("id")?.rsplit_once('-').filter(|(epoch, _)| epoch.len() == 16)?;
    Some(WriterStamp { origin, epoch, number: number.parse().ok()? })
}

/// Returns what a dead letter shows of an entry: its field `data`, or else all its fields.
fn as_dead_letter(fields: &[Vec<u8>]) -> Value {
    let pairs =
        fields.chunks_exact(2).map(|pair| [&pair[0], &pair[1]].map(|bytes| Text::from(String::from_utf8_lossy(bytes))));
    let mut entry = Object::from_iter(pairs.map(|[name, value]| (name, Value::from(value))));
    entry.remove("data").unwrap_or(entry.into())
}

impl OpenInput {
    /// Fetches the next entries, and waits up to half a second for some. Returns a message if any were removed before
    /// they were read.
    async fn fetch(&mut self) -> Result<Option<String>, StoreError> {
        let key = &self.keys.stream;
        let StreamBookmark { last, passed, deleted, writers } = &mut self.bookmark;
        if self.has_reached_end {
            self.fetcher.wait_for_entry(*last).await?;
        }
        let FetchedEntries { entries, has_reached_end, added, removed, first, last_deleted, heartbeats } =
            self.fetcher.next(*last).await?;
        self.entries = entries;
        self.has_reached_end = has_reached_end;
        self.is_down = false;
        writers.set_heartbeats(heartbeats);
        self.assignment.note_end(Some(added));

        // `added` counts every entry that the stream has ever had, and `passed` how many of those have been read.
        let replaced = || format!("the stream {key} was deleted or replaced, with any entries that had not been read");
        let loss = match *passed {
            // The counts have gone back, or an entry that was read is gone although too few were removed for that.
            Some(passed) if added < passed || (removed < passed && first > *last) => Some(replaced()),
            Some(passed) if removed > passed => {
                Some(format!("{} entries of {key} were removed before they were read", removed - passed))
            }
            Some(_) if last_deleted > (*last).max(*deleted) => {
                Some(format!("entries of {key} were deleted before they were read"))
            }
            // The read has reached the end, but the entries do not add up to the count.
            Some(passed) if self.has_reached_end && passed + self.entries.len() as u64 != added => Some(replaced()),
            _ => None,
        };
        if passed.is_none() && removed > 0 {
            self.assignment.warn(format!("{key} is read without its first {removed} entries, which have been removed"));
        }
        *deleted = last_deleted;
        // The count is corrected, so that a loss is reported only once. At the end, only the fetched entries are unread.
        // Otherwise the removed entries are skipped, and a replaced stream is counted afresh.
        *passed = Some(match *passed {
            _ if self.has_reached_end => added.saturating_sub(self.entries.len() as u64),
            Some(passed) if passed <= added && first <= *last => passed.max(removed),
            _ => removed,
        });
        Ok(loss)
    }

    /// Reports an outage once, and pauses before the next try.
    async fn pause_after_outage(&mut self, error: &StoreError) {
        if !std::mem::replace(&mut self.is_down, true) {
            self.assignment.alert(format!("{error}; it is tried again"));
        }
        self.has_reached_end = false;
        self.assignment.note_end(None);
        tokio::time::sleep(Duration::from_millis(200)).await;
    }

    /// Moves fetched entries into the batch, and drops repeats. A batch has the entries of only one writer.
    fn fill<T: Segment + DeserializeOwned>(&mut self, batch: &mut Batch<T>) {
        let StreamBookmark { last, passed, writers, .. } = &mut self.bookmark;
        let mut writer_set = None;
        while let Some(&StreamEntry { id, ref fields }) = self.entries.front().filter(|_| batch.room() > 0) {
            let stamp = writer_stamp(fields);
            if writer_set.is_some() && !writers.continues_batch(stamp.map(|stamp| stamp.origin), id.0) {
                break;
            }
            let is_new = writers.admit(stamp, id.0);
            writer_set.get_or_insert_with(|| writers.writer_set(ReadPosition::InABatch));
            let add_location = |reason| format!("entry {} of {}: {reason}", format_id(id), self.keys.stream);
            let is_repeat = is_new == Ok(false);
            if !is_repeat {
                let data = is_new.and_then(|_| field_of(fields, "data").ok_or("it has no field `data`".into()));
                match data.and_then(parse_record) {
                    Ok(mut record) => batch.push_record(&mut record, add_location),
                    Err(reason) => batch.reject(as_dead_letter(fields), add_location(reason)),
                }
            }
            *last = id;
            *passed = passed.map(|passed| passed + 1);
            self.entries.pop_front();
        }
        let writer_set = writer_set.unwrap_or_else(|| {
            writers.writer_set(if self.has_reached_end && self.entries.is_empty() {
                ReadPosition::AtTheEnd
            } else {
                ReadPosition::Behind
            })
        });
        if writer_set != self.reported_writers {
            batch.writers = writer_set.clone();
            self.reported_writers = writer_set;
        }
        self.assignment.note_position(passed.unwrap_or(0));
        if self.has_reached_end && self.entries.is_empty() && !writers.has_busy(Time::now()) {
            self.assignment.note_caught_up();
        }
    }
}
