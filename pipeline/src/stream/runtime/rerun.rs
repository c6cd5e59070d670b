//! Lets a task that replays a segment get that segment anew from its predecessors, which ask theirs in turn.

use std::sync::{Arc, OnceLock};

use futures_util::future::BoxFuture;

use super::context::EarlyExit;
use crate::Error;
use crate::stream::model::SegmentOrigin;

/// The segments that a rerun gave. The inner error means that a function failed, which uses up one of the segment's
/// replays. The outer error ends the run.
pub type RerunResult<T> = Result<Result<Vec<T>, Error>, EarlyExit>;

/// A task or an input that can produce its outputs for a pending input segment a second time.
pub trait Rerun<T>: Send + Sync {
    /// Computes again what the input segment at `origin` led to on the edges into the task `target`.
    fn rerun(&self, origin: SegmentOrigin, target: usize) -> BoxFuture<'_, RerunResult<T>>;
}

/// A place for a task's [`Rerun`]. The task's successors are wired to it while the workflow is built, before the
/// `Rerun` exists, so the slot stays empty until the task starts.
pub type RerunSlot<T> = Arc<OnceLock<Arc<dyn Rerun<T>>>>;
