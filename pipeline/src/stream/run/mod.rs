//! A workflow at work.

mod attempts;
mod batcher;
mod crew;
mod feed;
mod idle;
mod ledger;
mod manifest;
mod replay;
mod stay;
mod supervisor;
mod task;
mod worker;

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock, Weak};

pub(super) use batcher::Batcher;
pub(super) use crew::{Crew, Policy};
pub(super) use feed::{Copies, Edges, Feed, Mouth, Progress, Sequence};
pub(super) use idle::IdleInputs;
pub(super) use ledger::{Account, Ledger};
pub(super) use manifest::Manifest;
pub(super) use replay::{RerunSlot, Upstream};
pub(super) use supervisor::{GRACE, Jobs, Supervisor};
pub(super) use task::{GroupOf, Runner};
use tokio::sync::{Mutex, SetOnce, watch};
pub(super) use worker::{Hasher, Worker};

use super::item::Origin;
use super::outbox::Outbox;
use super::plugin::Activity;
use super::{Delivery, Monitor, PeerConfig, Provenance, StreamError};

/// What all tasks of a run have in common.
pub(super) struct Shared {
    pub config: PeerConfig,
    pub inputs: Vec<InputInfo>,
    /// By task, whether it has somewhere to send what it rejects.
    pub has_dead_letters: Vec<bool>,
    pub is_resumed: bool,
    pub ledger: Ledger,
    pub sequence: Mutex<Sequence>,
    pub stopping: Arc<SetOnce<()>>,
    /// Whether the inputs have to wait, because the process may have lost the partition.
    pub is_paused: watch::Sender<bool>,
    pub monitor: Monitor,
    pub outbox: Arc<Outbox>,
}

pub(super) struct InputInfo {
    pub name: String,
    /// Its file, or else its name.
    pub label: String,
    pub rules: Delivery,
    pub crew: OnceLock<Weak<Crew>>,
    pub activity: Arc<Activity>,
    /// Whether a stop has to read what the input has at hand, since that cannot be read again.
    pub needs_draining: bool,
    /// The position after its last segment, once the run has finished reading it. Until then it is `u64::MAX`.
    pub end: AtomicU64,
}

impl InputInfo {
    /// If it has hooks.
    fn crew(&self) -> Option<Arc<Crew>> {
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
pub(super) enum Halt {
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
