//! Reads the registry of live workers.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::queue::Queue;
use crate::jobs::model::{JobError, JobRecord, State, decode};
use crate::jobs::store::ClaimTokens;

/// A live worker as it last described itself, from [`Queue::workers`]. Times are milliseconds since the epoch.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct WorkerRecord {
    /// A random number that identifies the worker.
    pub id: u64,
    /// The type of the jobs that the worker runs.
    #[serde(rename = "type")]
    pub job_type: String,
    /// How many jobs the worker can run at a time.
    pub slots: usize,
    /// How many jobs the worker held at the time `seen_at`.
    pub held_jobs: usize,
    /// The name of the worker's machine.
    pub host: String,
    /// The id of the worker's process on that machine.
    pub process_id: u32,
    /// When the worker started, by its machine's clock.
    pub started_at: u64,
    /// When the worker last described itself, by the store's clock.
    pub seen_at: u64,
    /// The graph of the worker's pipeline, if that is resumable.
    #[serde(skip)]
    pub(crate) graph: Option<Value>,
}

impl WorkerRecord {
    /// Returns whether this worker was running the job when the job was read.
    pub fn holds(&self, job: &JobRecord) -> bool {
        job.state == State::Active && job.job_type == self.job_type && ClaimTokens::is_of_worker(job.token, self.id)
    }
}

/// What a worker tells the store about itself, as JSON. [`WorkerRecord`] explains the fields.
#[derive(Serialize, Deserialize)]
pub(crate) struct WorkerDescription {
    pub job_type: String,
    pub slots: usize,
    pub held_jobs: usize,
    pub host: String,
    pub process_id: u32,
    pub started_at: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub graph: Option<Value>,
}

impl Queue {
    /// Lists the live workers of all processes, by type and then by the time at which they started.
    ///
    /// A worker registers just after it has started, and then about every five seconds. It leaves the list when it
    /// closes, and at most 20 seconds after its process has died.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::Json`] if a worker's description is damaged, and [`JobError::Store`] if the store fails or
    /// stays unavailable.
    pub async fn workers(&self) -> Result<Vec<WorkerRecord>, JobError> {
        let mut workers: Vec<WorkerRecord> = Vec::new();
        loop {
            let after = workers.last().map_or(0, |worker| worker.id);
            let page = self.read(|store| store.workers(after)).await?;
            if page.is_empty() {
                break;
            }
            for stored in page {
                let WorkerDescription { job_type, slots, held_jobs, host, process_id, started_at, graph } =
                    decode("a worker's description", &stored.description)?;
                let (id, seen_at) = (stored.id, stored.seen_at);
                workers.push(WorkerRecord {
                    id,
                    job_type,
                    slots,
                    held_jobs,
                    host,
                    process_id,
                    started_at,
                    seen_at,
                    graph,
                });
            }
        }
        workers.sort_by(|a, b| (&a.job_type, a.started_at).cmp(&(&b.job_type, b.started_at)));
        Ok(workers)
    }
}
