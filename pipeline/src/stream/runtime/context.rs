//! What all parts of a run share, and how one of them ends the run.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use tokio::sync::{SetOnce, watch};

use super::acks::AckTracker;
use crate::stream::checkpoint::Outbox;
use crate::stream::connectors::{InputActivity, SpareRecords};
use crate::stream::model::{Delivery, PeerConfig, Provenance, SegmentOrigin, StreamError};
use crate::stream::observe::Monitor;

/// The settings and services that all tasks of one run share.
pub struct SharedRunState {
    pub config: PeerConfig,
    /// How many threads the run may keep busy.
    pub threads: usize,
    /// The inputs, by the index that a [`SegmentOrigin`] holds.
    pub inputs: Vec<InputInfo>,
    /// For each task, whether it has somewhere to send what it rejects.
    pub has_dead_letters: Vec<bool>,
    /// Whether the run started from a checkpoint.
    pub is_resumed: bool,
    pub acks: AckTracker,
    /// Is set once the run has been told to stop.
    pub stopping: Arc<SetOnce<()>>,
    /// Whether the inputs have to wait, because the process may have lost the partition.
    pub is_paused: watch::Sender<bool>,
    pub monitor: Monitor,
    pub outbox: Arc<Outbox>,
    pub spare_records: Arc<SpareRecords>,
}

/// What the rest of a run knows of one input.
pub struct InputInfo {
    pub name: String,
    /// What messages call the input: its file, or else its name.
    pub label: String,
    pub delivery: Delivery,
    pub activity: Arc<InputActivity>,
    /// Whether a stop has to read what the input has at hand, since that cannot be read again.
    pub needs_draining: bool,
    /// Whether this is a lookup input that such an input waits for, so that a stop has to load it first.
    pub is_loaded_before_stop: bool,
    /// The position after the input's last segment, once the run has finished reading it. Until then it is `u64::MAX`.
    pub end: AtomicU64,
}

impl SharedRunState {
    /// Finds where a segment was read. Returns `None` if the segment is not pending any more.
    pub fn locate(&self, origin: SegmentOrigin) -> Option<Provenance> {
        let place = self.acks.locate(origin)?;
        Some(Provenance { input: self.inputs[origin.input()].label.clone(), number: place.number, line: place.line })
    }
}

/// Why a part of a run ends early.
pub enum EarlyExit {
    /// The part has failed, and the run fails with this error.
    Failed(Box<StreamError>),
    /// The run was stopped while the part was waiting, or has lost its partition.
    Stopped,
    /// Another part has ended, and reports the reason.
    Abandoned,
}

impl From<StreamError> for EarlyExit {
    fn from(error: StreamError) -> Self {
        Self::Failed(Box::new(error))
    }
}
