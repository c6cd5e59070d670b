//! Reads records from one partition of a Redis stream.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use redis::{Script, ScriptInvocation, cmd};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;

use super::keys::{PartitionKeys, address};
use super::protocol::{COMMON_LUA, OVERHEAD_BYTES, REQUEST_BYTES};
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
    link: Arc<Link>,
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
    /// Runs [`poll_stream_end`] until it is dropped.
    _end_poller: JoinSet<()>,
}

/// How far a partition has been read.
#[derive(Default, Serialize, Deserialize)]
struct StreamBookmark {
    /// The id of the last entry that was read.
    last: EntryId,
    /// How many of the entries that were ever added the input has passed. It is `None` before the first fetch.
    passed: Option<u64>,
    /// The id of the last entry that is known to have been deleted.
    deleted: EntryId,
    writers: Writers,
}

/// An entry's id: its time in milliseconds, and its sequence number.
type EntryId = (u64, u64);
/// An entry's id, and the names and values of its fields in turn.
type StreamEntry = (String, Vec<Vec<u8>>);
/// The stream's extent, the entries, and whether the stream has no more, as `read.lua` gives them.
type ReadReply = ((u64, u64, [String; 2]), Vec<StreamEntry>, bool);

/// How often the run of partition 0 looks for partitions that no run reads.
const PARTITION_CHECK_INTERVAL: Duration = Duration::from_secs(30);
/// The most entries in one reply.
const FETCH_ENTRIES: usize = 1000;

static READ: LazyLock<Script> = LazyLock::new(|| Script::new(&[COMMON_LUA, include_str!("read.lua")].concat()));

/// Builds a call of `read.lua`, for the entries after the id `after`.
fn read_request(stream: &str, after: &str, most_entries: usize) -> ScriptInvocation<'static> {
    let mut request = READ.key(stream);
    request.arg(after).arg(most_entries).arg(REQUEST_BYTES).arg(OVERHEAD_BYTES);
    request
}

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
        // What Redis loses before it is read is its writer's concern.
        address.needs_durability = false;
        let link = Arc::new(Link::for_key(address.clone(), &keys.stream));
        let mut bookmark: StreamBookmark = bookmark.as_ref().map_or(Ok(StreamBookmark::default()), Value::to)?;
        bookmark.writers.set_idle_timeout(assignment.activity.idle_timeout);
        assignment.note_position(bookmark.passed.unwrap_or(0));
        self.open = Some(OpenInput {
            _end_poller: JoinSet::from_iter([poll_stream_end(link.clone(), keys.clone(), assignment.clone())]),
            link,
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
        if open.entries.is_empty() {
            match open.fetch().await {
                Ok(Some(loss)) if self.skips_missing => batch.warn(loss),
                Ok(Some(loss)) => return Err(format!("{loss}; to go on without them, set `skip-missing`").into()),
                Ok(None) => {}
                Err(error @ StoreError::Unavailable { .. }) => open.pause_after_outage(&error).await,
                Err(error) => return Err(error.into()),
            }
        }
        open.fill(batch);
        Ok(Supply::More)
    }

    fn bookmark(&self) -> Value {
        self.open.as_ref().and_then(|open| Value::of(&open.bookmark).ok()).unwrap_or_default()
    }
}

/// Keeps asking how many entries the stream has had, since the lag has to rise also while the workflow takes nothing.
async fn poll_stream_end(link: Arc<Link>, keys: PartitionKeys, assignment: Assignment) {
    let extent = read_request(&keys.stream, "0-0", 0);
    loop {
        tokio::time::sleep(Duration::from_secs(2)).await;
        assignment.note_end(link.invoke::<ReadReply>(&extent).await.ok().map(|((added, ..), ..)| added));
    }
}

fn parse_id(id: &str) -> EntryId {
    id.split_once('-').and_then(|(time, number)| Some((time.parse().ok()?, number.parse().ok()?))).unwrap_or_default()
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
        let after = format!("{}-{}", last.0, last.1);
        if self.has_reached_end {
            self.link.query::<()>(cmd("XREAD").arg(("COUNT", 1, "BLOCK", 500, "STREAMS", key, &after))).await?;
        }
        // The heartbeats have a request of their own, since a node that migrates the slot refuses a request for two keys of
        // which one is missing. They come first, so that a read to the end has every entry that they speak of.
        let heartbeats = self.link.query(cmd("HGETALL").arg(&self.keys.writers)).await?;
        let ((added, len, ids), entries, has_reached_end): ReadReply =
            self.link.invoke(&read_request(key, &after, FETCH_ENTRIES)).await?;
        self.entries = entries.into();
        self.has_reached_end = has_reached_end;
        self.is_down = false;
        writers.set_heartbeats(heartbeats);
        self.assignment.note_end(Some(added));

        let removed = added.saturating_sub(len);
        let [first, newly_deleted] = ids.map(|id| parse_id(&id));
        // `added` counts every entry that the stream has ever had, and `passed` how many of those have been read.
        let replaced = || format!("the stream {key} was deleted or replaced, with any entries that had not been read");
        let loss = match *passed {
            // The counts have gone back, or an entry that was read is gone although too few were removed for that.
            Some(passed) if added < passed || (removed < passed && first > *last) => Some(replaced()),
            Some(passed) if removed > passed => {
                Some(format!("{} entries of {key} were removed before they were read", removed - passed))
            }
            Some(_) if newly_deleted > (*last).max(*deleted) => {
                Some(format!("entries of {key} were deleted before they were read"))
            }
            // The read has reached the end, but the entries do not add up to the count.
            Some(passed) if self.has_reached_end && passed + self.entries.len() as u64 != added => Some(replaced()),
            _ => None,
        };
        *deleted = newly_deleted;
        // The count is set right again, so that a loss is reported only once.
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
        while let Some((id, fields)) = self.entries.front().filter(|_| batch.room() > 0) {
            let stamp = writer_stamp(fields);
            let entry_id = parse_id(id);
            if writer_set.is_some() && !writers.continues_batch(stamp.map(|stamp| stamp.origin), entry_id.0) {
                break;
            }
            let is_new = writers.admit(stamp, entry_id.0);
            writer_set.get_or_insert_with(|| writers.writer_set(ReadPosition::InABatch));
            let record = match is_new {
                Ok(false) => None,
                Ok(true) => {
                    Some(field_of(fields, "data").ok_or("it has no field `data`".into()).and_then(parse_record))
                }
                Err(reason) => Some(Err(reason)),
            };
            let add_location = |reason| format!("entry {id} of {}: {reason}", self.keys.stream);
            match record {
                Some(Ok(record)) => batch.push_record(record, add_location),
                Some(Err(reason)) => batch.reject(as_dead_letter(fields), add_location(reason)),
                None => {}
            }
            *last = entry_id;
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
