//! A workflow at work.

mod attempts;
mod batcher;
mod crew;
mod draft;
mod feed;
mod idle;
mod launch;
mod ledger;
mod manifest;
mod replay;
mod resume;
mod stay;
mod supervisor;
mod task;
mod worker;

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock, Weak};

pub(crate) use crew::Policy;
pub(crate) use draft::{Draft, Launch};
pub(crate) use launch::PartitionContext;
pub(crate) use replay::RerunSlot;
use tokio::sync::{Mutex, SetOnce, watch};

use self::crew::WorkerPool;
use self::feed::Sequence;
use self::ledger::AckTracker;
use super::checkpoint::Outbox;
use super::connectors::Activity;
use super::model::{Delivery, Origin, PeerConfig, Provenance, StreamError};
use super::observe::Monitor;

/// What all tasks of a run have in common.
pub(crate) struct Shared {
    pub config: PeerConfig,
    pub inputs: Vec<InputInfo>,
    /// By task, whether it has somewhere to send what it rejects.
    pub has_dead_letters: Vec<bool>,
    pub is_resumed: bool,
    pub ledger: AckTracker,
    pub sequence: Mutex<Sequence>,
    pub stopping: Arc<SetOnce<()>>,
    /// Whether the inputs have to wait, because the process may have lost the partition.
    pub is_paused: watch::Sender<bool>,
    pub monitor: Monitor,
    pub outbox: Arc<Outbox>,
}

pub(crate) struct InputInfo {
    pub name: String,
    /// Its file, or else its name.
    pub label: String,
    pub rules: Delivery,
    pub crew: OnceLock<Weak<WorkerPool>>,
    pub activity: Arc<Activity>,
    /// Whether a stop has to read what the input has at hand, since that cannot be read again.
    pub needs_draining: bool,
    /// The position after its last segment, once the run has finished reading it. Until then it is `u64::MAX`.
    pub end: AtomicU64,
}

impl InputInfo {
    /// If it has hooks.
    fn crew(&self) -> Option<Arc<WorkerPool>> {
        self.crew.get()?.upgrade().filter(|crew| crew.has_hooks())
    }
}

impl Shared {
    fn locate(&self, origin: Origin) -> Option<Provenance> {
        let (number, line) = self.ledger.locate(origin)?;
        Some(Provenance { input: self.inputs[origin.input()].label.clone(), number, line })
    }
}

/// Why a part of a run ends early.
pub(crate) enum Halt {
    Failed(Box<StreamError>),
    /// The run was stopped while it paused, or has lost its partition.
    Stopped,
    /// Another part has ended, and says why.
    Abandoned,
}

impl From<StreamError> for Halt {
    fn from(error: StreamError) -> Self {
        Self::Failed(error.into())
    }
}
