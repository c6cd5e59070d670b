//! What a plugin knows of its run.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Once};

use tokio::sync::SetOnce;
use tokio::time::Instant;

use super::activity::InputActivity;
use super::spare::SpareRecords;
use crate::stream::checkpoint::Outbox;
use crate::stream::observe::{Lag, Monitor};

/// Tells a plugin which task and partition it serves, and lets it report to the run. Clones share what is reported.
#[derive(Clone)]
#[non_exhaustive]
pub struct Assignment {
    /// The workflow's name.
    pub workflow: String,
    /// The name of the plugin's task.
    pub task: String,
    /// Which partition this run is for, from 0.
    pub partition: u32,
    /// How many partitions the workflow's inputs have.
    pub partitions: u32,
    /// Whether other runs write to the same outputs, or may do so in this one's place.
    pub is_shared: bool,
    /// How many inputs the workflow has.
    pub(crate) inputs: usize,
    /// How many threads an input may use to parse its records.
    pub(crate) parsing_threads: usize,
    pub(crate) spare_records: Arc<SpareRecords>,
    pub(crate) outbox: Arc<Outbox>,
    pub(crate) monitor: Monitor,
    /// Ensures that the warning of a missing partition key is given only once.
    #[cfg_attr(not(any(feature = "redis", feature = "kafka")), allow(dead_code))]
    pub(crate) lacks_keys: Arc<Once>,
    pub(crate) lag: Arc<Lag>,
    pub(crate) activity: Arc<InputActivity>,
    /// Set once the run is told to stop.
    pub(crate) stopping: Arc<SetOnce<()>>,
    /// How many segments the output was given before those that it is writing.
    pub(crate) segments_written: Arc<AtomicU64>,
    /// Whether an output takes the segments that this task rejects.
    pub(crate) has_dead_letters: bool,
    /// The segments that the output's last write has left out: the index of each, and the reason.
    pub(crate) left_out: Arc<Mutex<Vec<(usize, String)>>>,
}

impl Assignment {
    /// Warns the user. The message is prefixed with the task's name.
    pub fn warn(&self, warning: impl fmt::Display) {
        self.monitor.warn(format!("task `{}`: {warning}", self.task));
    }

    /// Tells the user of an outage, also if the program has no `tracing` subscriber.
    pub(crate) fn alert(&self, problem: impl fmt::Display) {
        self.monitor.alert(format!("task `{}`: {problem}", self.task));
    }

    /// Reports that an output can never write the segment at this index of those that it is writing.
    #[cfg(feature = "kafka")]
    pub(crate) fn leave_out(&self, index: usize, reason: String) {
        crate::core::lock(&self.left_out).push((index, reason));
    }

    /// Returns whether the run has checkpoints, and so may be resumed.
    pub fn has_checkpoints(&self) -> bool {
        self.outbox.has_checkpoints
    }

    /// Warns once if a segment's partition key is null, since a misspelt field would send everything to one partition.
    #[cfg(any(feature = "redis", feature = "kafka"))]
    pub(crate) fn note_key(&self, key: Option<&crate::records::Value>) {
        if key.is_some_and(|key| key.is_null()) {
            self.lacks_keys
                .call_once(|| self.warn("a segment's partition key is missing or null; all such go to one partition"));
        }
    }

    /// Reports that a [polled](super::About::polled) input has just reached its source, and has read all that is there.
    pub fn note_caught_up(&self) {
        self.activity.note_caught_up(Instant::now());
    }

    /// Reports how many records an input's source has ever had, or `None` while that is not known. The input's lag is
    /// this number less its [position](Self::note_position). After `None`, the input does not count as caught up until
    /// it says so again.
    pub fn note_end(&self, end: Option<u64>) {
        self.lag.set_end(end);
        self.activity.note_lag(self.lag.get());
        if end.is_none() {
            self.activity.note_unreachable();
        }
    }

    /// Reports how many of its source's records an input has passed. See [`Self::note_end`].
    pub fn note_position(&self, position: u64) {
        self.lag.set_position(position);
        self.activity.note_lag(self.lag.get());
    }

    /// Returns the id of the segment at this index of those that an output is writing. A segment that comes again after
    /// a crash has the same id, if the workflow is deterministic. The id includes a checksum of the segment's `json`,
    /// so that a different segment does not get it.
    pub fn id_of(&self, index: usize, json: &[u8]) -> String {
        let Self { workflow, task, partition, .. } = self;
        let number = self.segments_written.load(Relaxed) + index as u64 + 1;
        let mut checksum = flate2::Crc::new();
        checksum.update(json);
        format!("{workflow}/{task}/{partition}/{number}-{:08x}", checksum.sum())
    }
}

impl fmt::Debug for Assignment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "task `{}` for partition {} of {}", self.task, self.partition, self.partitions)
    }
}
