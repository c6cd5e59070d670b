//! The trait for the place where one partition's checkpoints are kept.

use futures_util::future::BoxFuture;

use super::outbox::{PendingWrite, TransactionScope};
use super::parts::CheckpointPart;
use crate::store::StoreError;

/// Saves the checkpoints of one partition.
pub trait CheckpointStore: Send + Sync {
    /// Describes the destinations to which [`Self::commit`] can write output too. By default there are none.
    fn scope(&self) -> Option<TransactionScope> {
        None
    }

    /// Saves all of the parts and writes, or none of them. The writes are all within [`Self::scope`]. Returns false if
    /// the partition no longer belongs to this run.
    fn commit(
        &mut self,
        parts: Vec<CheckpointPart>,
        writes: Vec<PendingWrite>,
    ) -> BoxFuture<'_, Result<bool, StoreError>>;
}
