//! Resumable runs: a job goes on at the step that failed.
//!
//! [`Resumable`] marks a pipeline, and `codec` gives each step the means to save its results. When a worker starts an
//! attempt, `load` reads the job's entries into a [`Journal`], after `placement` has matched them with the pipeline's
//! present code and `restart` has applied an operator's retry. The run then hands every call to a [`RunRecorder`],
//! which either takes the call's results from the journal (`restore`) or makes the call and records it (`record`).
//! `rerun` decides which unsaved results are made again. After the last attempt, `undo` takes the recorded calls back.
//!
//! A step that waits (`waits`, `children`, `child_jobs`) never returns in that attempt. The step tells the run's
//! [`Activity`] what it waits for, and once nothing else runs, the worker drops the run and *suspends* the job.
//!
//! Terms:
//! - A *checkpoint* is the record of one call, under the call's *key*.
//! - A *decision* is a checkpoint of something without an effect, such as a skip. It is saved together with the next
//!   checkpoint, or before the next call starts.
//! - A run is *stuck* if its checkpoints do not fit the worker's code. It is *interrupted* if its attempt has to stop.

mod activity;
mod child_jobs;
mod children;
mod codec;
pub mod codec_probe;
mod failure;
mod journal;
mod load;
mod placement;
mod record;
mod recorder;
mod rerun;
mod restart;
mod restore;
mod undo;
mod waits;

use std::any::Any;

pub use self::children::{Child, wait_for_child, wait_for_children};
pub use self::codec::{SavableShape, Saved};
pub(crate) use self::failure::WithFailedUndos;
pub(crate) use self::journal::Journal;
pub(crate) use self::recorder::RunRecorder;
pub(crate) use self::waits::check_waits;
pub use self::waits::{WaitFor, sleep, sleep_until, wait_for};
use crate::Builder;

/// Adds [`resumable`](Self::resumable) to a pipeline's [`Builder`].
pub trait Resumable {
    /// Makes the pipeline, as a job's handler, record each step and sink that finishes. A later attempt, in any
    /// process, loads the results and calls only what is unfinished. The steps are undone only after the last attempt,
    /// or when the job is cancelled. Called directly, the pipeline runs as any other.
    ///
    /// `build()` then refuses a step whose result is not `Serialize` and `Deserialize`, unless the step is marked
    /// [`rerun`](crate::IntoComponent::rerun). It also refuses two components with the same default id, and objects
    /// of `index_with` that cannot be saved.
    ///
    /// ```
    /// use pipeline::jobs::{Queue, Resumable};
    /// use pipeline::prelude::*;
    ///
    /// #[step]
    /// async fn charge(#[input] cents: &u64, call: &ComponentTag) -> String {
    ///     format!("charged {cents} with the idempotency key {}", call.uid())
    /// }
    ///
    /// #[sink]
    /// async fn mail(#[current] receipt: &String) {
    ///     println!("{receipt}");
    /// }
    ///
    /// # async fn example(queue: Queue) -> Result<(), pipeline::Error> {
    /// let order = Pipeline::<u64>::builder("order").step(charge).sink(mail).resumable().build()?;
    /// let worker = queue.process("order", 16, order).await?;
    /// # Ok(()) }
    /// ```
    #[must_use]
    fn resumable(self) -> Self;

    /// Declares that the pipeline no longer has a component with this id. Runs in flight then go on without its
    /// checkpoints, instead of getting stuck. What the component has done is never undone.
    #[must_use]
    fn removed(self, id: impl Into<String>) -> Self;
}

impl<I: Any + Send + Sync, R> Resumable for Builder<I, R> {
    fn resumable(self) -> Self {
        self.with_resumability(|resumability| resumability.is_resumable = true)
    }

    fn removed(self, id: impl Into<String>) -> Self {
        self.with_resumability(|resumability| resumability.removed_ids.push(id.into()))
    }
}
