//! Reads how each job type is doing, for the page and for `/metrics`.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::with_store_timeout;
use crate::admin::error::ApiError;
use crate::jobs::{JobType, Queue};

/// Each type with inactive jobs takes reads of its own. After this time, the remaining types go without their waits.
const WAITS_TIME_LIMIT: Duration = Duration::from_secs(2);

/// A job type, with what takes its jobs.
pub(in crate::admin::routes) struct TypeHealth {
    pub job_type: JobType,
    /// How many live workers the type has.
    pub workers: usize,
    /// For how long the oldest inactive job has waited, or `None` if there was no time to find that out.
    pub longest_wait: Option<Duration>,
}

impl TypeHealth {
    pub async fn read_all(queue: &Queue) -> Result<Vec<Self>, ApiError> {
        let (job_types, workers) =
            with_store_timeout(async { Ok((queue.types().await?, queue.workers().await?)) }).await?;
        let mut worker_counts = HashMap::<_, usize>::new();
        for worker in &workers {
            *worker_counts.entry(worker.job_type.as_str()).or_default() += 1;
        }
        let deadline = Instant::now() + WAITS_TIME_LIMIT;
        let mut all = Vec::new();
        for job_type in job_types {
            let longest_wait = if job_type.counts.inactive == 0 {
                Some(Duration::ZERO)
            } else if Instant::now() < deadline
                && let Ok(wait) = timeout_at(deadline, queue.longest_wait(&job_type.name)).await
            {
                Some(wait?.unwrap_or_default())
            } else {
                None
            };
            let workers = worker_counts.get(job_type.name.as_str()).copied().unwrap_or(0);
            all.push(Self { job_type, workers, longest_wait });
        }
        Ok(all)
    }
}
