//! Where one partition's checkpoints are kept.

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};

use super::parts::Part;
use crate::store::{Scope, StoreError};

pub trait Store: Send + Sync {
    /// Which keys its transaction can add parcels to.
    fn scope(&self) -> Option<Scope>;

    /// Saves all of the parts and parcels, or none. False if the partition is not this run's any more.
    fn commit(&mut self, parts: Vec<Part>, parcels: Vec<PendingWrite>) -> BoxFuture<'_, Result<bool, StoreError>>;
}

/// Records for one stream, numbered on from `before`.
#[derive(Clone, Serialize, Deserialize)]
pub struct PendingWrite {
    pub task: String,
    pub key: String,
    pub origin: String,
    pub epoch: String,
    pub before: u64,
    pub records: Vec<String>,
    /// Whether the checkpoint's own transaction adds them.
    #[serde(skip)]
    pub is_atomic: bool,
}
