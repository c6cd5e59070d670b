//! What the queue tells about its groups, its schedules' firings and its past. Times are milliseconds since the epoch.

use serde::{Deserialize, Serialize};

use super::limits::HISTORY_MINUTES;

const MINUTE: u64 = 60_000;

/// A [group](crate::jobs::NewJob::group) whose jobs wait for a worker, from [`Queue::groups`](crate::jobs::Queue::groups).
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct GroupRecord {
    /// The group's key.
    pub key: String,
    /// How many of the group's jobs are inactive, and not blocked by a sequence.
    pub waiting: u64,
    /// Whether a worker has passed the group over, because it is at its concurrency limit or its rate limit.
    pub is_limited: bool,
}

/// One firing of a [schedule](crate::jobs::Schedule).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ScheduleFiring {
    /// When the schedule fired.
    pub at: u64,
    /// The id of the job that the firing saved.
    pub job_id: u64,
}

impl ScheduleFiring {
    /// Returns the form in which every store keeps a firing.
    pub(crate) fn to_json(self) -> String {
        serde_json::to_string(&self).expect("a firing holds only numbers")
    }

    /// Reads a stored firing. A damaged one counts as missing, so that it cannot keep its schedule from firing.
    pub(crate) fn parse(json: Option<String>) -> Option<Self> {
        serde_json::from_str(&json?).ok()
    }
}

/// How many attempts ended in one minute, from [`Queue::history`](crate::jobs::Queue::history).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HistoryMinute {
    /// When the minute began.
    pub start: u64,
    /// How many jobs completed.
    pub complete: u64,
    /// How many attempts failed, whether or not they were their jobs' last. A cancel is no failure.
    pub failed: u64,
}

impl HistoryMinute {
    /// Returns the minute that a time lies in, with no attempts.
    pub(crate) fn containing(time: u64) -> Self {
        Self { start: time - time % MINUTE, ..Self::default() }
    }

    /// Returns the minute's place in a store. It replaces the minute that had this place a day earlier.
    pub(crate) fn slot(&self) -> u64 {
        self.start / MINUTE % HISTORY_MINUTES
    }

    /// Returns whether the minute is among the last [`HISTORY_MINUTES`] at the time `now`.
    pub(crate) fn is_recent(&self, now: u64) -> bool {
        self.start + HISTORY_MINUTES * MINUTE > now
    }
}
