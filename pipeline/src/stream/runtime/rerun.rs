//! How a replay reaches the tasks before the one that asked for it.

use std::sync::{Arc, OnceLock};

use futures_util::future::BoxFuture;

use super::context::EarlyExit;
use crate::Error;
use crate::stream::model::SegmentOrigin;

/// The segments that a rerun gave. The inner error counts as one more failed replay, and the outer one ends the run.
pub type RerunResult<T> = Result<Result<Vec<T>, Error>, EarlyExit>;

/// A task or an input that can produce its outputs for a pending input segment a second time.
pub trait Rerun<T>: Send + Sync {
    /// Computes again what the input segment at `origin` led to on the edges into the task `target`.
    fn rerun(&self, origin: SegmentOrigin, target: usize) -> BoxFuture<'_, RerunResult<T>>;
}

/// A task's [`Rerun`]. Its successors get the slot when the workflow is built, and it is filled when the task starts.
pub type RerunSlot<T> = Arc<OnceLock<Arc<dyn Rerun<T>>>>;
