//! Where a workflow's segments come from and go to. Implement [`InputPlugin`] or [`OutputPlugin`] for your own.

mod activity;
mod assignment;
mod erased;
mod file;
#[cfg(feature = "kafka")]
mod kafka;
mod memory;
mod partitioning;
#[cfg(feature = "redis")]
mod redis;

use std::any::Any;
use std::path::PathBuf;

pub(crate) use activity::{Activity, DEFAULT_IDLE_TIMEOUT};
pub use assignment::Assignment;
pub(crate) use erased::{DynInput, DynOutput};
pub use file::{FileInput, FileOutput, from_file, from_stdin, to_file, to_stdout};
pub(crate) use file::{as_keys, identity};
#[cfg(feature = "kafka")]
pub(crate) use kafka::{FIXED, Topic, plain};
#[cfg(feature = "kafka")]
pub use kafka::{KafkaInput, KafkaOutput, from_kafka, to_kafka};
pub use memory::{discard, from_channel, from_iter, from_stream, to_channel};
pub(crate) use partitioning::{Count, Placement};
pub use partitioning::{Partitioning, partition_of};
#[cfg(feature = "redis")]
pub(crate) use redis::{APPEND, Entries, OVERHEAD_BYTES, REQUEST_BYTES, address, weight_of};
#[cfg(feature = "redis")]
pub use redis::{RedisInput, RedisOutput, from_redis, to_redis};
use serde::de::DeserializeOwned;

use super::model::{Item, Origin, Segment, WriterSet};
use crate::Error;
use crate::records::Value;

pub(crate) type Callback = Box<dyn FnOnce() + Send>;

/// What a workflow needs to know of a plugin.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct About {
    /// What it reads or writes. If that of an input changes, its saved position does not fit any more.
    pub description: String,
    /// Its file, so that no output overwrites an input.
    pub path: Option<PathBuf>,
    /// Whether that is a SQLite file, which outputs can share.
    pub is_database: bool,
    /// Whether an input has all its segments ready, and so ends.
    pub is_stored: bool,
    /// Whether an input can go on from a bookmark. If not, the workflow cannot have checkpoints.
    pub can_resume: bool,
    /// Whether an input's segments are gone once they are acknowledged. Windows and joins after it then need checkpoints.
    pub is_consumed: bool,
    /// Whether an input calls [`Assignment::note_caught_up`] at least once a second while it waits for segments. It is
    /// then idle only while it does so.
    pub is_polled: bool,
    /// How an input is divided. The workflow is run once for each partition.
    pub partitioning: Option<Partitioning>,
    /// Whether an input has had segments that a fresh run would not read, as a followed file has once it is rotated.
    pub(crate) has_skipped_history: bool,
    /// Whether an output needs its first bookmark saved before it gets any segment.
    pub(crate) is_marked_first: bool,
}

impl About {
    /// A plugin without a file. As an input it is live, and cannot resume.
    pub fn new(description: impl Into<String>) -> Self {
        Self {
            description: description.into(),
            path: None,
            is_database: false,
            is_stored: false,
            can_resume: false,
            is_consumed: false,
            is_polled: false,
            partitioning: None,
            has_skipped_history: false,
            is_marked_first: false,
        }
    }

    /// Sets [`is_stored`](Self#structfield.is_stored).
    pub fn stored(self) -> Self {
        Self { is_stored: true, ..self }
    }

    /// Sets [`is_consumed`](Self#structfield.is_consumed).
    pub fn consumed(self) -> Self {
        Self { is_consumed: true, ..self }
    }

    /// Sets [`is_polled`](Self#structfield.is_polled).
    pub fn polled(self) -> Self {
        Self { is_polled: true, ..self }
    }

    /// Sets its [`partitioning`](Self#structfield.partitioning).
    pub fn partitioned(self, partitioning: Partitioning) -> Self {
        Self { partitioning: Some(partitioning), ..self }
    }

    /// Sets [`can_resume`](Self#structfield.can_resume).
    pub fn resumable(self) -> Self {
        Self { can_resume: true, ..self }
    }

    /// Whether the segments that an input has at hand are lost unless a run that stops reads them.
    pub(crate) fn needs_draining(&self) -> bool {
        !(self.can_resume || self.is_stored || self.is_consumed)
    }
}

/// A source of segments.
pub trait InputPlugin: Send + 'static {
    /// What it reads.
    type Segment: Segment;

    /// What it is.
    fn about(&self) -> About;

    /// Tells it which partition to read, before anything else.
    fn assign(&mut self, _assignment: &Assignment) {}

    /// Fails unless what it would read up to the [bookmark](Self::bookmark) is what was read then. It is asked
    /// also if the input had been drained.
    fn verify(&mut self, _bookmark: &Value) -> impl Future<Output = Result<(), Error>> + Send {
        async { Ok(()) }
    }

    /// Gets ready to read from the start, or from after a [bookmark](Self::bookmark).
    fn open(&mut self, _bookmark: Option<Value>) -> impl Future<Output = Result<(), Error>> + Send {
        async { Ok(()) }
    }

    /// Waits for a segment, and adds what is at hand, up to the batch's room. It is cancelled when the run stops.
    ///
    /// A live input that can neither resume nor have its segments [consumed](About::consumed) is drained first: it is
    /// read until it gives an empty batch, or has kept the run waiting for a quarter of a second in all.
    fn read(&mut self, batch: &mut Batch<Self::Segment>) -> impl Future<Output = Result<Supply, Error>> + Send;

    /// How far it has read.
    fn bookmark(&self) -> Value {
        Value::Null
    }

    /// Finishes what [acknowledgements](Batch::on_acknowledged) have started. A run that does not fail waits for it.
    fn close(&mut self) -> impl Future<Output = Result<(), Error>> + Send {
        async { Ok(()) }
    }
}

/// Whether an input may have more.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum Supply {
    More,
    Drained,
}

/// What one read of an input gives.
pub struct Batch<T> {
    room: usize,
    /// Their origins are their indexes.
    pub(crate) items: Vec<Item<T>>,
    pub(crate) unreadable: Vec<(u64, Value, String)>,
    pub(crate) lines: Vec<u64>,
    pub(crate) on_acknowledged: Vec<Callback>,
    pub(crate) warnings: Vec<String>,
    /// If they have changed since the last batch.
    pub(crate) writers: Option<WriterSet>,
}

impl<T> Batch<T> {
    pub(crate) fn new(room: usize) -> Self {
        let (items, unreadable, lines, on_acknowledged, warnings) = Default::default();
        Self { room, items, unreadable, lines, on_acknowledged, warnings, writers: None }
    }

    pub(crate) fn len(&self) -> usize {
        self.items.len() + self.unreadable.len()
    }

    /// How many more segments it takes.
    pub fn room(&self) -> usize {
        self.room.saturating_sub(self.len())
    }

    /// Adds a segment.
    #[inline]
    pub fn push(&mut self, segment: T) {
        self.items.push(Item { origin: Origin(self.len() as u64), value: segment });
    }

    /// Adds a record that is no segment. It goes to the dead letters, or fails the run.
    pub fn reject(&mut self, record: impl Into<Value>, reason: impl Into<String>) {
        self.unreadable.push((self.len() as u64, record.into(), reason.into()));
    }

    /// Has this called once all that came of the batch is written, and checkpointed if the workflow has checkpoints.
    pub fn on_acknowledged(&mut self, callback: impl FnOnce() + Send + 'static) {
        self.on_acknowledged.push(Box::new(callback));
    }

    /// Tells the user of something odd.
    pub fn warn(&mut self, warning: impl Into<String>) {
        self.warnings.push(warning.into());
    }
}

impl<T: Any + DeserializeOwned> Batch<T> {
    /// Rejects a record that is no `T`, with a reason that `place` can add to.
    #[inline]
    pub(crate) fn push_record(&mut self, record: Value, place: impl FnOnce(String) -> String) {
        match (self as &mut dyn Any).downcast_mut::<Batch<Value>>() {
            Some(batch) => batch.push(record),
            None => match super::model::decode(&record) {
                Ok(segment) => self.push(segment),
                Err(reason) => self.reject(record, place(reason)),
            },
        }
    }
}

/// A message that is one record.
#[cfg(any(feature = "redis", feature = "kafka"))]
pub(crate) fn parse_record(json: &[u8]) -> Result<Value, String> {
    use crate::records::limits::RECORD_BYTES;
    if json.len() > RECORD_BYTES {
        return Err(format!("it is over the limit of {RECORD_BYTES} bytes"));
    }
    Value::parse_message(json).map_err(|error| format!("it is not valid JSON: {error}"))
}

impl<T> Extend<T> for Batch<T> {
    #[inline]
    fn extend<S: IntoIterator<Item = T>>(&mut self, segments: S) {
        let first = self.len() as u64;
        self.items.reserve(self.room().min(1 << 16));
        self.items
            .extend(segments.into_iter().zip(first..).map(|(value, index)| Item { origin: Origin(index), value }));
    }
}

/// A destination for segments.
pub trait OutputPlugin<T>: Send + 'static {
    /// What it is.
    fn about(&self) -> About;

    /// Tells it of its run, before anything else.
    fn assign(&mut self, _assignment: &Assignment) {}

    /// Gets ready to write. All inputs are open by then.
    fn open(&mut self, _start: Start) -> impl Future<Output = Result<(), Error>> + Send {
        async { Ok(()) }
    }

    /// Once it returns, the segments count as written. After a failure that the task restarts on, it gets them again.
    fn write(&mut self, segments: &[T]) -> impl Future<Output = Result<(), Error>> + Send;

    /// Makes what it has written safe, and gives what a resumed run will get as its bookmark.
    fn checkpoint(&mut self) -> impl Future<Output = Result<Value, Error>> + Send {
        async { Ok(Value::Null) }
    }
}

/// How a run starts, for an output.
#[derive(Debug, Clone, PartialEq)]
pub enum Start {
    /// From the beginning.
    Afresh,
    /// From a checkpoint, at which the output gave this. What it wrote after that will come again.
    Resume(Value),
    /// After what the output already holds. Either the checkpoint was taken before the workflow had this output, or
    /// there is no checkpoint and an input that leads to the output cannot be read again.
    Added,
}
