//! What outputs hold back until a checkpoint has it, so that what is sent is never taken back.
#![cfg_attr(not(feature = "redis"), allow(dead_code, reason = "only the Redis output holds anything back"))]

use std::collections::BTreeMap;
use std::mem;
use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
use tokio::sync::watch;

use super::store::PendingWrite;
use crate::Error;
use crate::core::lock;
use crate::store::Scope;
use crate::stream::model::StreamError;

/// Whether a run's inputs have more.
#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    Busy,
    Idle,
    Drained,
}

impl Flow {
    pub fn name(self) -> &'static str {
        ["busy", "idle", "drained"][self as usize]
    }

    pub fn named(name: &str) -> Self {
        [Self::Idle, Self::Drained].into_iter().find(|flow| flow.name() == name).unwrap_or(Self::Busy)
    }
}

pub trait Committer: Send + Sync {
    /// It waits out an outage.
    fn deliver<'a>(&'a self, parcel: &'a PendingWrite) -> BoxFuture<'a, Result<(), Error>>;
    /// Tells readers that all up to the last barrier is there, and how the inputs stood then.
    fn announce(&self, flow: Flow) -> BoxFuture<'_, ()>;
}

/// Past about this many bytes the inputs pause, and a checkpoint is taken early.
const CAPACITY: usize = 2 << 20;

#[derive(Default)]
pub struct Outbox {
    pub has_checkpoints: bool,
    /// Which keys the checkpoint's transaction can write to.
    pub scope: Option<Scope>,
    couriers: Mutex<BTreeMap<String, Arc<dyn Committer>>>,
    parcels: Mutex<Vec<PendingWrite>>,
    held: watch::Sender<usize>,
}

impl Outbox {
    pub fn new(has_checkpoints: bool, scope: Option<Scope>) -> Self {
        Self { has_checkpoints, scope, ..Self::default() }
    }

    pub fn engage(&self, task: String, courier: Arc<dyn Committer>) {
        lock(&self.couriers).insert(task, courier);
    }

    pub fn is_used(&self) -> bool {
        !lock(&self.couriers).is_empty()
    }

    pub fn note_held(&self, bytes: usize) {
        self.held.send_modify(|held| *held += bytes);
    }

    /// An output hands over what it has held, when the barrier reaches it.
    pub fn post(&self, parcels: impl Iterator<Item = PendingWrite>, bytes: usize) {
        lock(&self.parcels).extend(parcels);
        self.held.send_modify(|held| *held -= bytes);
    }

    pub fn take(&self) -> Vec<PendingWrite> {
        mem::take(&mut lock(&self.parcels))
    }

    pub async fn until_full_is(&self, is_full: bool) {
        drop(self.held.subscribe().wait_for(|&held| (held >= CAPACITY) == is_full).await);
    }

    pub async fn deliver(&self, parcels: &[PendingWrite]) -> Result<(), StreamError> {
        for parcel @ PendingWrite { task, .. } in parcels {
            let gone = || StreamError::State(format!("it has segments for the output `{task}`, which is gone"));
            let courier = lock(&self.couriers).get(task).cloned().ok_or_else(gone)?;
            courier.deliver(parcel).await.map_err(|error| StreamError::Failed {
                task: task.clone(),
                at: None,
                error,
            })?;
        }
        Ok(())
    }

    pub async fn announce(&self, flow: Flow) {
        let couriers = Vec::from_iter(lock(&self.couriers).values().cloned());
        for courier in couriers {
            courier.announce(flow).await;
        }
    }
}
