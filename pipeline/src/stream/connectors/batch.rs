//! The batch that an input fills in one read.

use std::any::Any;
use std::mem;

use serde::de::DeserializeOwned;

use crate::records::Value;
use crate::stream::model::{Item, SegmentOrigin, WriterSet, decode};

/// A function that is called once a batch is acknowledged.
pub(crate) type Callback = Box<dyn FnOnce() + Send>;

/// The segments and rejected records that one read of an input produces.
pub struct Batch<T> {
    /// How many segments and rejected records the batch takes in all.
    room: usize,
    /// The origin that the first segment is expected to get. Another input may yet take that position.
    pub(crate) first_origin: SegmentOrigin,
    /// The segments, each with the origin that follows from `first_origin`.
    pub(crate) items: Vec<Item<T>>,
    /// The rejected records, each with its index in the batch and the reason.
    pub(crate) unreadable: Vec<(u64, Value, String)>,
    /// The line number of each index, if the input is a file.
    pub(crate) lines: Vec<u64>,
    pub(crate) on_acknowledged: Vec<Callback>,
    pub(crate) warnings: Vec<String>,
    /// The writers of the input's source, if they have changed since the last batch.
    pub(crate) writers: Option<WriterSet>,
}

impl<T> Batch<T> {
    pub(crate) fn new(room: usize, first_origin: SegmentOrigin) -> Self {
        Self {
            room,
            first_origin,
            items: Vec::new(),
            unreadable: Vec::new(),
            lines: Vec::new(),
            on_acknowledged: Vec::new(),
            warnings: Vec::new(),
            writers: None,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.items.len() + self.unreadable.len()
    }

    /// Returns how many more segments the batch takes.
    pub fn room(&self) -> usize {
        self.room.saturating_sub(self.len())
    }

    /// Adds a segment.
    #[inline]
    pub fn push(&mut self, segment: T) {
        self.items.push(Item { origin: self.first_origin.later_by(self.len() as u64), value: segment });
    }

    /// Adds a record that cannot be made a segment. The record goes to the dead letters, or else fails the run.
    pub fn reject(&mut self, record: impl Into<Value>, reason: impl Into<String>) {
        self.unreadable.push((self.len() as u64, record.into(), reason.into()));
    }

    /// Registers a callback. It is called once everything that came of this batch is written, and checkpointed if the
    /// workflow has checkpoints.
    pub fn on_acknowledged(&mut self, callback: impl FnOnce() + Send + 'static) {
        self.on_acknowledged.push(Box::new(callback));
    }

    /// Adds a warning for the user.
    pub fn warn(&mut self, warning: impl Into<String>) {
        self.warnings.push(warning.into());
    }
}

impl<T: Any + DeserializeOwned> Batch<T> {
    /// Deserializes a record and adds it. A record that is no `T` is rejected, with a reason that has passed through
    /// `add_location`. The record is taken only if the batch needs it whole.
    #[inline(always)]
    pub(crate) fn push_record(&mut self, record: &mut Value, add_location: impl FnOnce(String) -> String) {
        match (self as &mut dyn Any).downcast_mut::<Batch<Value>>() {
            Some(batch) => batch.push(mem::take(record)),
            None => match decode(record) {
                Ok(segment) => self.push(segment),
                Err(reason) => self.reject(mem::take(record), add_location(reason)),
            },
        }
    }
}

impl<T> Extend<T> for Batch<T> {
    #[inline]
    fn extend<S: IntoIterator<Item = T>>(&mut self, segments: S) {
        let first = self.first_origin.later_by(self.len() as u64);
        // The room may be huge, so at most 65,536 segments are allocated in advance.
        self.items.reserve(self.room().min(1 << 16));
        self.items.extend(
            segments.into_iter().enumerate().map(|(index, value)| Item { origin: first.later_by(index as u64), value }),
        );
    }
}
