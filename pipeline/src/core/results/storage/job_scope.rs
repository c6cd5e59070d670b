//! What the core knows of a run that is one attempt of a job.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::time::Instant;

use crate::core::lineage::{CallCoordinates, UidSeed};
use crate::core::results::error::Error;

/// One attempt of a job, as the runs in it see it. The job queue implements this trait.
pub(crate) trait JobAttempt: Send + Sync {
    /// Returns whether the job fails for good if the attempt ends with this error.
    fn is_final(&self, error: &Error) -> bool;

    /// Records an error that a handler recovered from, and that the job's outcome will therefore not show.
    fn record_recovered(&self, error: &Error);

    /// Records an error that a handler replaced with another.
    fn record_replaced(&self, error: &Error);

    /// Returns when a recovery pipeline that starts now must have ended.
    fn recovery_deadline(&self) -> Option<Instant>;

    /// Returns how often the job's attempts have undone the call with that key.
    fn times_undone(&self, call: u128) -> u32;

    /// Counts one more undo of the call with that key before it is made, and stores the count for later attempts.
    /// Returns `false`, and counts nothing, if the undo must not be made because another attempt may rely on the call.
    fn begin_undo(&self, call: u128) -> BoxFuture<'_, Result<bool, Error>>;

    /// Takes back the count of an undo that has begun and has not succeeded.
    fn abort_undo(&self, call: u128) -> BoxFuture<'_, Result<(), Error>>;
}

/// Ties a run to a job's attempt. Nested pipelines and recovery pipelines derive their scope from the outer run's.
#[derive(Clone)]
pub(crate) struct JobScope {
    pub attempt: Arc<dyn JobAttempt>,
    pub seed: UidSeed,
    /// Whether the run is part of a recovery, which starts only when no other attempt would follow.
    is_recovery: bool,
    /// The run's `Box<dyn Resumer>`, if the run is resumable. Its type is erased, because the layer above defines it.
    #[cfg(feature = "__queue")]
    pub resumer: Option<Arc<crate::core::base::AnyValue>>,
}

impl JobScope {
    /// Returns the scope of the run that a worker starts.
    #[cfg(feature = "__queue")]
    pub fn new(attempt: Arc<dyn JobAttempt>, job_uuid: &str) -> Self {
        Self { attempt, seed: UidSeed::of_job(job_uuid), is_recovery: false, resumer: None }
    }

    /// Returns the scope of the run of a nested pipeline, which is the step `step_id` of this run.
    pub fn nested(&self, step_id: &str, call: CallCoordinates) -> Self {
        Self { seed: self.seed.of_nested_run(step_id, call), ..self.clone() }
    }

    /// Returns the scope of a recovery pipeline's run. `same_name_count` counts the earlier recovery pipelines with its
    /// name.
    pub fn recovery(&self, pipeline: &str, same_name_count: usize) -> Self {
        Self { seed: self.seed.of_recovery_run(pipeline, same_name_count), is_recovery: true, ..self.clone() }
    }

    /// Returns how often the job has undone the step's call for that object.
    pub fn times_undone(&self, step_id: &str, object_index: usize) -> u32 {
        self.attempt.times_undone(self.key_of_call(step_id, object_index))
    }

    /// Returns whether the step's call for that object may be undone. If so, later attempts give the call a new uid.
    pub async fn begin_undo(&self, step_id: &str, object_index: usize) -> Result<bool, Error> {
        self.attempt.begin_undo(self.key_of_call(step_id, object_index)).await
    }

    /// Gives the step's call for that object its uid back, because its undo has not succeeded.
    pub async fn abort_undo(&self, step_id: &str, object_index: usize) -> Result<(), Error> {
        self.attempt.abort_undo(self.key_of_call(step_id, object_index)).await
    }

    /// Returns a number that stands for a call in all attempts of the job. The job's store keeps it.
    fn key_of_call(&self, step_id: &str, object_index: usize) -> u128 {
        self.seed.of_call(step_id, CallCoordinates { object_index, times_undone: 0 }).bits
    }

    /// Returns whether the run is part of a recovery.
    #[cfg(feature = "__queue")]
    pub fn is_recovery(&self) -> bool {
        self.is_recovery
    }

    /// Returns whether the job gets another attempt if this one ends with `error`.
    pub fn will_retry(&self, error: &Error) -> bool {
        !self.is_recovery && !self.attempt.is_final(error)
    }
}
