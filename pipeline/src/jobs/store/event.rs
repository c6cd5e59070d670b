//! The event log in the form in which a store keeps it.

use serde::{Deserialize, Serialize};

/// What one read of the event log returns. Readers must not assume that the numbers of entries are consecutive.
#[derive(Debug, Default)]
pub(crate) struct EventPage {
    /// At most how many events the log has dropped between the requested number and the first entry.
    pub missed: u64,
    pub entries: Vec<LogEntry>,
}

impl EventPage {
    /// Makes the page of a log that skips no number, from the entries that end after the event `after`.
    pub fn of_consecutive(after: u64, entries: Vec<LogEntry>) -> Self {
        let missed = entries.first().map_or(0, |entry| (entry.last - entry.events.len() as u64).saturating_sub(after));
        Self { missed, entries }
    }
}

/// The events of one transaction, whose numbers are consecutive.
#[derive(Debug, Clone, Deserialize)]
pub(crate) struct LogEntry {
    /// The number of the entry's last event.
    pub last: u64,
    /// When the transaction ran.
    pub at: u64,
    pub events: Vec<StoredEvent>,
}

/// An event as it is stored: an array in this order.
#[derive(Debug, Clone, PartialEq, Deserialize)]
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
    /// The job has failed because it was cancelled.
    Cancelled,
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
