//! The event log in the form in which a store keeps it.

use serde::{Deserialize, Serialize};

/// The events of one transaction.
#[derive(Deserialize)]
pub(crate) struct LogEntry {
    /// The number of the entry's last event.
    pub last: u64,
    /// When the transaction ran.
    pub at: u64,
    pub events: Vec<StoredEvent>,
}

/// An event as it is stored: an array in this order.
#[derive(Debug, Deserialize)]
pub(crate) struct StoredEvent {
    pub kind: StoredEventKind,
    /// The job's id, or 0 if the event is about no single job.
    pub id: u64,
    pub job_type: String,
    /// The error or the percentage, for the kinds that have one.
    pub detail: String,
}

/// The kinds of the public `EventKind`, and three hints that only wake waiting tasks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StoredEventKind {
    Start,
    Promotion,
    Progress,
    FailedAttempt,
    Failed,
    Complete,
    Remove,
    Error,
    /// A hint that jobs of this type can be claimed.
    Ready,
    /// A hint that an operator has moved this active job.
    Taken,
    /// A hint that a job may fall due sooner than any before.
    Delayed,
}
