//! What the core knows of a run that is one attempt of a job.

use std::sync::Arc;

use tokio::time::Instant;

use crate::core::lineage::UidSeed;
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
}

/// Ties a run to a job's attempt. Nested pipelines and recovery pipelines derive their scope from the outer run's.
#[derive(Clone)]
pub(crate) struct JobScope {
    pub attempt: Arc<dyn JobAttempt>,
    pub seed: UidSeed,
    /// Whether the run is part of a recovery, which starts only when no other attempt would follow.
    is_recovery: bool,
}

impl JobScope {
    /// Returns the scope of the run that a worker starts.
    #[cfg(feature = "jobs")]
    pub fn new(attempt: Arc<dyn JobAttempt>, job_uuid: &str) -> Self {
        Self { attempt, seed: UidSeed::of_job(job_uuid), is_recovery: false }
    }

    /// Returns the scope of the run of a nested pipeline, which is the step `step_id` of this run.
    pub fn nested(&self, step_id: &str, object_index: usize) -> Self {
        Self { seed: self.seed.of_nested_run(step_id, object_index), ..self.clone() }
    }

    /// Returns the scope of a recovery pipeline's run. `same_name_count` counts the earlier recovery pipelines with its
    /// name.
    pub fn recovery(&self, pipeline: &str, same_name_count: usize) -> Self {
        Self { seed: self.seed.of_recovery_run(pipeline, same_name_count), is_recovery: true, ..self.clone() }
    }

    /// Returns whether the job gets another attempt if this one ends with `error`.
    pub fn will_retry(&self, error: &Error) -> bool {
        !self.is_recovery && !self.attempt.is_final(error)
    }
}
