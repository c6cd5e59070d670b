//! What a plugin knows of its run.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Once};

use tokio::sync::SetOnce;
use tokio::time::Instant;

use super::activity::Activity;
use crate::stream::checkpoint::Outbox;
use crate::stream::observe::{Lag, Monitor};

/// A plugin's place in a run. Clones share what is noted.
#[derive(Clone)]
#[non_exhaustive]
pub struct Assignment {
    /// The workflow's name.
    pub workflow: String,
    /// The task's.
    pub task: String,
    /// Which partition this run is for, from 0.
    pub partition: u32,
    /// How many the workflow's inputs have.
    pub partitions: u32,
    /// Whether other runs write to the same outputs, or may do so in this one's place.
    pub is_shared: bool,
    pub(crate) outbox: Arc<Outbox>,
    pub(crate) monitor: Monitor,
    #[cfg_attr(not(any(feature = "redis", feature = "kafka")), allow(dead_code))]
    pub(crate) lacks_keys: Arc<Once>,
    pub(crate) lag: Arc<Lag>,
    pub(crate) activity: Arc<Activity>,
    /// Is set once the run is told to stop.
    pub(crate) stopping: Arc<SetOnce<()>>,
    /// How many segments came before those in hand.
    pub(crate) before: Arc<AtomicU64>,
    /// Whether an output takes the segments that this task rejects.
    pub(crate) has_dead_letters: bool,
    /// The segments that the output's last write has left out: the index of each, and the reason.
    pub(crate) left_out: Arc<Mutex<Vec<(usize, String)>>>,
}

impl Assignment {
    /// Tells the user of something odd.
    pub fn warn(&self, warning: impl fmt::Display) {
        self.monitor.warn(format!("task `{}`: {warning}", self.task));
    }

    /// Tells the user of an outage, also if the program has no `tracing` subscriber.
    pub(crate) fn alert(&self, trouble: impl fmt::Display) {
        self.monitor.alert(format!("task `{}`: {trouble}", self.task));
    }

    /// Reports that an output can never write the segment at this index of those that it is writing.
    #[cfg(feature = "kafka")]
    pub(crate) fn leave_out(&self, index: usize, reason: String) {
        crate::core::lock(&self.left_out).push((index, reason));
    }

    /// Whether the run has checkpoints, and so may be resumed.
    pub fn has_checkpoints(&self) -> bool {
        self.outbox.has_checkpoints
    }

    /// A misspelt field would send everything to one partition.
    #[cfg(any(feature = "redis", feature = "kafka"))]
    pub(crate) fn note_key(&self, key: Option<&crate::records::Value>) {
        if key.is_some_and(|key| key.is_null()) {
            self.lacks_keys
                .call_once(|| self.warn("a segment's partition key is missing or null; all such go to one partition"));
        }
    }

    /// For a [polled](super::About::polled) input: it has just reached its source, and has read all that is there.
    pub fn note_caught_up(&self) {
        self.activity.note_caught_up(Instant::now());
    }

    /// For an input's lag: how many records its source has had, or `None` while that is not known. An input is not
    /// caught up after `None`, until it says so again.
    pub fn note_end(&self, end: Option<u64>) {
        self.lag.set_end(end);
        self.activity.note_lag(self.lag.get());
        if end.is_none() {
            self.activity.note_unreachable();
        }
    }

    /// For an input's lag: how many of those it is past.
    pub fn note_position(&self, position: u64) {
        self.lag.set_position(position);
        self.activity.note_lag(self.lag.get());
    }

    /// For an output: the id of the segment at this index of those that it is writing. When a segment comes again after
    /// a crash it has the same id, if the workflow is deterministic. A checksum of its JSON keeps others from having it.
    pub fn id_of(&self, index: usize, json: &[u8]) -> String {
        let (Self { workflow, task, partition, .. }, mut checksum) = (self, flate2::Crc::new());
        checksum.update(json);
        format!("{workflow}/{task}/{partition}/{}-{:08x}", self.before.load(Relaxed) + index as u64 + 1, checksum.sum())
    }
}

impl fmt::Debug for Assignment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "task `{}` for partition {} of {}", self.task, self.partition, self.partitions)
    }
}
