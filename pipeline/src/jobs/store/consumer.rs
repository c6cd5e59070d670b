//! Who takes the jobs of a type: one workflow, which reads them, or workers, which claim them.
//!
//! Whichever comes first holds the type on a lease. A reader renews its lease. All workers share one, which their
//! claims keep up, and they also hold the type while any of its jobs is active. `leases.lua` has the same rules.

use serde::{Deserialize, Serialize};

use super::lease::LeaseTerms;

/// How long a claim holds the type for workers. A claim renews that once half of it is over, so idle workers rarely
/// write.
pub(super) const WORKERS_LEASE: u64 = 10_000;
/// The token under which workers hold a type.
pub(crate) const WORKERS_TOKEN: u64 = 0;

/// A workflow's request to become the reader of a type, or to remain its reader.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct ReaderRequest {
    pub job_type: String,
    /// The workflow's name, for messages.
    pub workflow: String,
    /// A random number that identifies the run.
    pub token: u64,
    /// A random number that identifies the run's saved state.
    pub state_id: u64,
    /// Whether the run is just starting. It then replaces an earlier run of the same state at once.
    pub is_starting: bool,
    pub lease: LeaseTerms,
}

/// The holder of a type.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Consumer {
    /// The reader's token, or [`WORKERS_TOKEN`].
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
    /// Returns the lease that all workers share, starting now.
    pub(crate) fn workers(now: u64) -> Self {
        let until = now + WORKERS_LEASE;
        Self { token: WORKERS_TOKEN, state_id: 0, workflow: String::new(), renewed_at: now, until, grace: 0 }
    }

    /// Returns the lease that a reader has asked for, starting now.
    pub(crate) fn reader(request: &ReaderRequest, now: u64) -> Self {
        let ReaderRequest { token, state_id, lease, .. } = *request;
        Self {
            token,
            state_id,
            workflow: request.workflow.clone(),
            renewed_at: now,
            until: now + lease.length,
            grace: lease.grace,
        }
    }

    /// Whether this holder keeps the type from that reader.
    pub(crate) fn excludes(&self, request: &ReaderRequest) -> bool {
        self.token != request.token && !(request.is_starting && self.state_id == request.state_id)
    }
}

/// The consumer that kept a claim or a reader from getting a type.
#[cfg_attr(not(feature = "stream"), allow(dead_code, reason = "a worker needs only the workflow's name"))]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct TypeHolder {
    /// The workflow that reads the type, or `None` for workers.
    pub workflow: Option<String>,
    /// When the holder was last known to be alive.
    pub renewed_at: u64,
}

impl From<Consumer> for TypeHolder {
    fn from(consumer: Consumer) -> Self {
        Self {
            workflow: (consumer.token != WORKERS_TOKEN).then_some(consumer.workflow),
            renewed_at: consumer.renewed_at,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(token: u64, state_id: u64, is_starting: bool) -> ReaderRequest {
        let lease = LeaseTerms { length: 3000, grace: 3000 };
        ReaderRequest { job_type: "mail".into(), workflow: "totals".into(), token, state_id, is_starting, lease }
    }

    #[test]
    fn a_reader_admits_only_itself_and_a_new_run_of_its_state() {
        let reader = Consumer::reader(&request(1, 7, true), 100);
        assert_eq!(reader.until, 3100);
        assert!(!reader.excludes(&request(1, 7, false)));
        assert!(!reader.excludes(&request(2, 7, true)));
        assert!(reader.excludes(&request(2, 7, false)));
        assert!(reader.excludes(&request(2, 8, true)));
    }

    #[test]
    fn workers_exclude_every_reader() {
        assert!(Consumer::workers(100).excludes(&request(1, 7, true)));
        assert_eq!(TypeHolder::from(Consumer::workers(100)).workflow, None);
    }
}
