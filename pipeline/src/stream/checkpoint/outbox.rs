//! Holds an output's records back until a checkpoint covers them, so that nothing that was sent is ever taken back.
#![cfg_attr(not(feature = "redis"), allow(dead_code, reason = "no output that is always built holds anything back"))]

use std::any::Any;
use std::collections::BTreeMap;
use std::mem;
use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::Error;
use crate::core::lock;
use crate::stream::model::StreamError;

/// Records that an output has held back for one destination.
///
/// A record is identified by its writer, its epoch and its number, so a reader can drop one that is delivered twice.
#[derive(Clone, Serialize, Deserialize)]
pub struct PendingWrite {
    /// The name of the output task, whose [`Committer`] delivers the records.
    pub task: String,
    /// Where the records go, in the output's own terms.
    #[serde(rename = "key")]
    pub destination: String,
    /// The name of the run and task that wrote the records.
    #[serde(rename = "origin")]
    pub writer: String,
    /// The series in which the records are numbered. A run that starts afresh begins a new series.
    pub epoch: String,
    /// The number of the record before the first of these.
    #[serde(rename = "before")]
    pub previous_number: u64,
    pub records: Vec<String>,
    /// Whether the checkpoint's own transaction writes the records.
    #[serde(skip)]
    pub is_atomic: bool,
}

/// A checkpoint store's description of the destinations that its transaction can write to.
///
/// The description is opaque to the engine. An output for the same kind of server as the store knows its type, and uses
/// it to decide whether a write [is atomic](PendingWrite::is_atomic).
pub struct TransactionScope(Box<dyn Any + Send + Sync>);

impl TransactionScope {
    pub fn new(description: impl Any + Send + Sync) -> Self {
        Self(Box::new(description))
    }

    /// Returns the description, if the store is of the kind that uses this type.
    pub fn downcast_ref<T: Any>(&self) -> Option<&T> {
        self.0.downcast_ref()
    }
}

/// The state of a run's inputs at a checkpoint.
#[derive(Clone, Copy, PartialEq)]
pub enum InputState {
    /// An input is behind its source, or cannot reach it.
    Busy,
    /// Every input has caught up with its source or is drained.
    Idle,
    /// Every input has ended.
    Drained,
}

/// Delivers the records that one output has held back.
pub trait Committer: Send + Sync {
    /// Writes the records to their destination, and waits out any outage.
    fn deliver<'a>(&'a self, write: &'a PendingWrite) -> BoxFuture<'a, Result<(), Error>>;
    /// Tells readers that all records up to the last barrier are written, and what state the inputs were in then.
    fn announce(&self, input_state: InputState) -> BoxFuture<'_, ()>;
}

/// Past about this many bytes the inputs pause, and a checkpoint is taken early.
const CAPACITY_BYTES: usize = 2 << 20;

/// The writes that a run's outputs hold back, and the committers that deliver them.
#[derive(Default)]
pub struct Outbox {
    pub has_checkpoints: bool,
    /// The destinations that the checkpoint's own transaction can write to.
    pub scope: Option<TransactionScope>,
    /// The committer of each output, by the name of its task.
    committers: Mutex<BTreeMap<String, Arc<dyn Committer>>>,
    /// The writes that wait for the checkpoint that is being taken.
    writes: Mutex<Vec<PendingWrite>>,
    /// How many bytes the outputs hold and have not yet submitted.
    held_bytes: watch::Sender<usize>,
}

impl Outbox {
    pub fn new(has_checkpoints: bool, scope: Option<TransactionScope>) -> Self {
        Self { has_checkpoints, scope, ..Self::default() }
    }

    /// Registers the committer of an output task.
    pub fn register(&self, task: String, committer: Arc<dyn Committer>) {
        lock(&self.committers).insert(task, committer);
    }

    /// Returns whether any output holds records back.
    pub fn is_used(&self) -> bool {
        !lock(&self.committers).is_empty()
    }

    /// Notes that an output holds this many more bytes.
    pub fn note_held(&self, bytes: usize) {
        self.held_bytes.send_modify(|held_bytes| *held_bytes += bytes);
    }

    /// Takes over the writes of an output that the barrier has reached. `bytes` is what it had noted for them.
    pub fn submit(&self, writes: impl Iterator<Item = PendingWrite>, bytes: usize) {
        lock(&self.writes).extend(writes);
        self.held_bytes.send_modify(|held_bytes| *held_bytes -= bytes);
    }

    /// Removes and returns the submitted writes.
    pub fn take(&self) -> Vec<PendingWrite> {
        mem::take(&mut lock(&self.writes))
    }

    /// Waits until the outbox is full, or until it is not.
    pub async fn until_full_is(&self, is_full: bool) {
        drop(self.held_bytes.subscribe().wait_for(|&held_bytes| (held_bytes >= CAPACITY_BYTES) == is_full).await);
    }

    /// Delivers each write through the committer of its task.
    pub async fn deliver(&self, writes: &[PendingWrite]) -> Result<(), StreamError> {
        for write in writes {
            let task = &write.task;
            let Some(committer) = lock(&self.committers).get(task).cloned() else {
                return Err(StreamError::State(format!("it has segments for the output `{task}`, which is gone")));
            };
            committer.deliver(write).await.map_err(|error| StreamError::Failed {
                task: task.clone(),
                at: None,
                error,
            })?;
        }
        Ok(())
    }

    /// Calls [`Committer::announce`] for every output.
    pub async fn announce(&self, input_state: InputState) {
        let committers: Vec<_> = lock(&self.committers).values().cloned().collect();
        for committer in committers {
            committer.announce(input_state).await;
        }
    }
}
