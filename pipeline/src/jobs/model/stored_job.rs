//! A job in the form in which a store returns it.

use serde::Deserialize;

use super::state::{Priority, State};

/// All that a store keeps of one job, except its log.
pub(crate) struct StoredJob {
    pub id: u64,
    pub status: JobStatus,
    /// The JSON of its [`JobDefinition`](super::JobDefinition).
    pub definition: String,
    pub result: Option<String>,
    pub error: Option<String>,
}

/// The part of a job that changes. Redis keeps it as an array in this order.
#[derive(Clone, Deserialize)]
pub(crate) struct JobStatus {
    pub job_type: String,
    pub state: State,
    pub priority: Priority,
    /// How many of the job's attempts have failed.
    pub attempts: u32,
    pub lost_leases: u32,
    pub progress: u8,
    /// The token of the job's latest claim, or 0 if it has had none. The claim holds only while the job is active.
    pub token: u64,
    /// When the job is promoted if it is delayed, loses its lease if it is active, or is pruned if it is complete.
    /// Otherwise it is 0.
    pub due_at: u64,
    /// How many lines the job's log has ever had.
    pub lines: u64,
    /// How many milliseconds the last attempt took. The times below are milliseconds since the epoch.
    pub duration: u64,
    pub created_at: u64,
    /// When the job was or will be due to run.
    pub promote_at: u64,
    pub started_at: u64,
    pub updated_at: u64,
    pub failed_at: u64,
    /// The length of the job's definition, by which a Redis script bounds a claim. SQLite does not keep it.
    pub _bytes: usize,
    /// While the job is active, how long its worker gets to renew the lease after an outage. `store/lease.rs` has the
    /// rules.
    pub grace: u64,
    /// Whether the job is active, and the only one that runs in its worker's process.
    pub is_alone: bool,
    /// Whether the job has failed because an operator cancelled it.
    pub is_cancelled: bool,
}
