//! Records from one partition of a Redis stream.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use redis::{Script, ScriptInvocation, cmd};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;

use super::writers::{Reader, Writers};
use super::{APPEND, Keys, OVERHEAD_BYTES, REQUEST_BYTES, address};
use crate::Error;
use crate::records::{Object, Text, Time, Value};
use crate::store::StoreError;
use crate::store::redis::{Address, Link};
use crate::stream::connectors::assignment::Assignment;
use crate::stream::connectors::partitioning::{Partitioning, Placement};
use crate::stream::connectors::{About, Batch, InputPlugin, Supply, parse_record};
use crate::stream::model::{Segment, WriterSet};

/// The records of a Redis stream, from its start and for ever. Partition `n` is the key `STREAM:n`, and an entry's field
/// `data` is JSON.
pub fn from_redis<T>(url: impl Into<String>, stream: impl Into<String>) -> RedisInput<T> {
    let (url, stream) = (url.into(), stream.into());
    RedisInput {
        url,
        stream,
        partitions: 1,
        key: None,
        skips_missing: false,
        assignment: None,
        reading: None,
        segment: PhantomData,
    }
}

/// See [`from_redis`].
pub struct RedisInput<T> {
    url: String,
    stream: String,
    partitions: u32,
    key: Option<String>,
    skips_missing: bool,
    assignment: Option<Assignment>,
    reading: Option<Reading>,
    segment: PhantomData<fn() -> T>,
}

struct Reading {
    link: Arc<Link>,
    keys: Keys,
    assignment: Assignment,
    bookmark: Bookmark,
    entries: VecDeque<Entry>,
    is_read_out: bool,
    is_down: bool,
    address: Address,
    /// When it last looked for partitions that no run reads.
    surveyed_at: Option<Instant>,
    told: Option<WriterSet>,
    _gauge: JoinSet<()>,
}

#[derive(Default, Serialize, Deserialize)]
struct Bookmark {
    last: Id,
    /// How many of the entries that were ever added it is past. `None` before it has first looked.
    passed: Option<u64>,
    /// The last entry that it knows to have been deleted.
    deleted: Id,
    writers: Writers,
}

type Id = (u64, u64);
type Entry = (String, Vec<Vec<u8>>);
/// The stream's extent, the entries, and whether the stream has no more, as `read.lua` gives them.
type Reply = ((u64, u64, [String; 2]), Vec<Entry>, bool);

/// The most entries in one reply.
const FETCH_ENTRIES: usize = 1000;

static READ: LazyLock<Script> = LazyLock::new(|| Script::new(&[APPEND, include_str!("read.lua")].concat()));

fn read_request(stream: &str, after: &str, most_entries: usize) -> ScriptInvocation<'static> {
    let mut request = READ.key(stream);
    request.arg(after).arg(most_entries).arg(REQUEST_BYTES).arg(OVERHEAD_BYTES);
    request
}

impl<T> RedisInput<T> {
    /// The default is 1. With more, a group's segments must be in the [partition of](crate::stream::plugin::partition_of) its key.
    pub fn partitions(self, partitions: u32) -> Self {
        Self { partitions, ..self }
    }

    /// For files, whose groups are named fields and so can be seen to include this one.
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
        let (mut address, keys) = (address(&self.url, &self.stream)?, Keys::of(&self.stream, assignment.partition));
        // What Redis loses before it is read is its writer's concern.
        address.needs_durability = false;
        let link = Arc::new(Link::for_key(address.clone(), &keys.stream));
        let mut bookmark: Bookmark = bookmark.as_ref().map_or(Ok(Bookmark::default()), Value::to)?;
        bookmark.writers.set_idle_timeout(assignment.activity.idle_timeout);
        assignment.note_position(bookmark.passed.unwrap_or(0));
        self.reading = Some(Reading {
            _gauge: JoinSet::from_iter([gauge(link.clone(), keys.clone(), assignment.clone())]),
            link,
            keys,
            assignment,
            bookmark,
            entries: VecDeque::new(),
            is_read_out: false,
            is_down: false,
            address,
            surveyed_at: None,
            told: None,
        });
        Ok(())
    }

    async fn read(&mut self, batch: &mut Batch<T>) -> Result<Supply, Error> {
        let reading = self.reading.as_mut().ok_or("the stream is not open")?;
        if reading.assignment.partition == 0
            && reading.surveyed_at.is_none_or(|at| at.elapsed() > Duration::from_secs(30))
        {
            reading.surveyed_at = Some(Instant::now());
            // An outage is told of below, and a user may lack the right to other keys.
            let stray =
                super::unread_partitions::find(&reading.address, &self.stream, self.partitions).await.ok().flatten();
            stray.map_or(Ok(()), Err)?;
        }
        if reading.entries.is_empty() {
            match reading.fetch().await {
                Ok(Some(loss)) if self.skips_missing => batch.warn(loss),
                Ok(Some(loss)) => return Err(format!("{loss}; to go on without them, set `skip-missing`").into()),
                Ok(None) => {}
                Err(error @ StoreError::Unavailable { .. }) => reading.wait_out(&error).await,
                Err(error) => return Err(error.into()),
            }
        }
        reading.fill(batch);
        Ok(Supply::More)
    }

    fn bookmark(&self) -> Value {
        self.reading.as_ref().and_then(|reading| Value::of(&reading.bookmark).ok()).unwrap_or_default()
    }
}

/// The lag has to rise also while the workflow takes nothing.
async fn gauge(link: Arc<Link>, keys: Keys, assignment: Assignment) {
    let extent = read_request(&keys.stream, "0-0", 0);
    loop {
        tokio::time::sleep(Duration::from_secs(2)).await;
        assignment.note_end(link.invoke::<Reply>(&extent).await.ok().map(|((added, ..), ..)| added));
    }
}

fn parse_id(id: &str) -> Id {
    id.split_once('-').and_then(|(time, number)| Some((time.parse().ok()?, number.parse().ok()?))).unwrap_or_default()
}

/// An entry as a dead letter has it.
fn described(fields: &[Vec<u8>]) -> Value {
    let pairs =
        fields.chunks_exact(2).map(|pair| [&pair[0], &pair[1]].map(|bytes| Text::from(String::from_utf8_lossy(bytes))));
    let mut entry = Object::from_iter(pairs.map(|[name, value]| (name, Value::from(value))));
    entry.remove("data").unwrap_or(entry.into())
}

impl Reading {
    /// Waits up to half a second for entries. It tells of any that were removed unread.
    async fn fetch(&mut self) -> Result<Option<String>, StoreError> {
        let (key, Bookmark { last, passed, deleted, writers }) = (&self.keys.stream, &mut self.bookmark);
        let after = format!("{}-{}", last.0, last.1);
        if self.is_read_out {
            self.link.query::<()>(cmd("XREAD").arg(("COUNT", 1, "BLOCK", 500, "STREAMS", key, &after))).await?;
        }
        // The notes have a request of their own, since a node that migrates the slot refuses a request for two keys of
        // which one is missing. They come first, so that a read to the end has every entry that they speak of.
        let notes = self.link.query(cmd("HGETALL").arg(&self.keys.writers)).await?;
        let ((added, len, ids), entries, is_read_out): Reply =
            self.link.invoke(&read_request(key, &after, FETCH_ENTRIES)).await?;
        (self.entries, self.is_read_out, self.is_down) = (entries.into(), is_read_out, false);
        writers.take_notes(notes);
        self.assignment.note_end(Some(added));

        let (removed, [first, newly_deleted]) = (added.saturating_sub(len), ids.map(|id| parse_id(&id)));
        let replaced = || format!("the stream {key} was deleted or replaced, with any entries that had not been read");
        let loss = match *passed {
            Some(passed) if added < passed || removed < passed && first > *last => Some(replaced()),
            Some(passed) if removed > passed => {
                Some(format!("{} entries of {key} were removed before they were read", removed - passed))
            }
            Some(_) if newly_deleted > (*last).max(*deleted) => {
                Some(format!("entries of {key} were deleted before they were read"))
            }
            Some(passed) if self.is_read_out && passed + self.entries.len() as u64 != added => Some(replaced()),
            _ => None,
        };
        *deleted = newly_deleted;
        *passed = Some(match *passed {
            _ if self.is_read_out => added.saturating_sub(self.entries.len() as u64),
            Some(passed) if passed <= added && first <= *last => passed.max(removed),
            _ => removed,
        });
        Ok(loss)
    }

    async fn wait_out(&mut self, error: &StoreError) {
        if !std::mem::replace(&mut self.is_down, true) {
            self.assignment.alert(format!("{error}; it is tried again"));
        }
        self.is_read_out = false;
        self.assignment.note_end(None);
        tokio::time::sleep(Duration::from_millis(200)).await;
    }

    /// A batch has the entries of one writer.
    fn fill<T: Segment + DeserializeOwned>(&mut self, batch: &mut Batch<T>) {
        let Bookmark { last, passed, writers, .. } = &mut self.bookmark;
        let mut arrangement = None;
        while let Some((id, fields)) = self.entries.front().filter(|_| batch.room() > 0) {
            let field =
                |name: &str| fields.chunks_exact(2).find(|pair| pair[0] == name.as_bytes()).map(|pair| &pair[1][..]);
            let text = |name| str::from_utf8(field(name)?).ok();
            let stamp = text("origin").and_then(|origin| {
                let (epoch, number) = text("id")?.rsplit_once('-').filter(|(epoch, _)| epoch.len() == 16)?;
                Some((origin, epoch, number.parse().ok()?))
            });
            let parsed = parse_id(id);
            if arrangement.is_some() && !writers.goes_on(stamp.map(|(origin, ..)| origin), parsed.0) {
                break;
            }
            let is_new = writers.admit(stamp, parsed.0);
            arrangement.get_or_insert_with(|| writers.arrangement(Reader::InABatch));
            let record = match is_new {
                Ok(false) => None,
                Ok(true) => Some(field("data").ok_or("it has no field `data`".into()).and_then(parse_record)),
                Err(reason) => Some(Err(reason)),
            };
            let place = |reason| format!("entry {id} of {}: {reason}", self.keys.stream);
            match record {
                Some(Ok(record)) => batch.push_record(record, place),
                Some(Err(reason)) => batch.reject(described(fields), place(reason)),
                None => {}
            }
            (*last, *passed) = (parsed, passed.map(|passed| passed + 1));
            self.entries.pop_front();
        }
        let arrangement = arrangement.unwrap_or_else(|| {
            writers.arrangement(if self.is_read_out && self.entries.is_empty() {
                Reader::AtTheEnd
            } else {
                Reader::Behind
            })
        });
        if arrangement != self.told {
            (batch.writers, self.told) = (arrangement.clone(), arrangement);
        }
        self.assignment.note_position(passed.unwrap_or(0));
        if self.is_read_out && self.entries.is_empty() && !writers.has_busy(Time::now()) {
            self.assignment.note_caught_up();
        }
    }
}
