//! Who takes the jobs of a type: one workflow, which reads them, or workers, which claim them.
//!
//! Whichever comes first holds the type on a lease. A reader renews its lease. All workers share one, which their claims
//! keep up, and they also hold the type while any of its jobs is active. `write.lua` follows the same rules.

use serde::Serialize;

use super::Lease;

/// How long a claim holds the type for workers. A claim renews that once half of it is over, so idle workers rarely write.
pub(super) const WORKERS_LEASE: u64 = 10_000;
/// The token under which workers hold a type.
pub(in crate::jobs) const WORKERS: u64 = 0;

/// A workflow's request to be the reader of a type, or to stay it.
#[derive(Clone, Serialize)]
pub(in crate::jobs) struct Read {
    pub job_type: String,
    /// The workflow's name, for messages.
    pub workflow: String,
    /// Identifies the run.
    pub token: u64,
    /// Identifies the run's saved state.
    pub state_id: u64,
    /// Whether the run is just starting. It then replaces an earlier run of the same state at once.
    pub is_starting: bool,
    pub lease: Lease,
}

/// The holder of a type.
pub(in crate::jobs) struct Consumer {
    /// The reader's token, or [`WORKERS`].
    pub token: u64,
    pub state_id: u64,
    pub workflow: String,
    pub renewed_at: u64,
    /// When the lease ends.
    pub until: u64,
    /// How long a reader gets to renew its lease after a gap.
    pub grace: u64,
}

impl Consumer {
    pub(super) fn workers(now: u64) -> Self {
        let until = now + WORKERS_LEASE;
        Self { token: WORKERS, state_id: 0, workflow: String::new(), renewed_at: now, until, grace: 0 }
    }

    pub(super) fn reader(read: &Read, now: u64) -> Self {
        let Read { token, state_id, lease, .. } = *read;
        Self {
            token,
            state_id,
            workflow: read.workflow.clone(),
            renewed_at: now,
            until: now + lease.length,
            grace: lease.grace,
        }
    }

    /// Whether this holder keeps the type from that reader.
    pub(super) fn excludes(&self, read: &Read) -> bool {
        self.token != read.token && !(read.is_starting && self.state_id == read.state_id)
    }
}

/// Why a claim or a reader did not get a type.
#[cfg_attr(not(feature = "stream"), allow(dead_code, reason = "a worker needs only the workflow's name"))]
pub(in crate::jobs) struct Holder {
    /// The workflow that reads it, or `None` for workers.
    pub workflow: Option<String>,
    /// When the holder was last known to be alive.
    pub renewed_at: u64,
}

impl From<Consumer> for Holder {
    fn from(consumer: Consumer) -> Self {
        Self { workflow: (consumer.token != WORKERS).then_some(consumer.workflow), renewed_at: consumer.renewed_at }
    }
}
