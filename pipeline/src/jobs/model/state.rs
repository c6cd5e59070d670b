//! A job's state and priority.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Where a job is in its life.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// The job is waiting for a worker.
    Inactive,
    /// The job is waiting for its delay or backoff to end, or its resumable run is waiting.
    Delayed,
    /// A worker is running the job.
    Active,
    /// The job succeeded.
    Complete,
    /// The job failed for good, or was cancelled.
    Failed,
}

impl State {
    /// Every state.
    pub const ALL: [Self; 5] = [Self::Inactive, Self::Delayed, Self::Active, Self::Complete, Self::Failed];

    /// Returns whether a job in this state is complete or has failed.
    pub(crate) fn has_ended(self) -> bool {
        matches!(self, Self::Complete | Self::Failed)
    }

    /// Returns the state's name in lower case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Inactive => "inactive",
            Self::Delayed => "delayed",
            Self::Active => "active",
            Self::Complete => "complete",
            Self::Failed => "failed",
        }
    }
}

/// Which job a worker takes first: the lowest value, and then the lowest id.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "i8", try_from = "i8")]
pub enum Priority {
    /// Runs before jobs of any other priority.
    Critical = -15,
    /// Runs after critical jobs.
    High = -10,
    /// Runs after jobs of high priority.
    Medium = -5,
    /// Runs after jobs of medium priority. This is the default.
    #[default]
    Normal = 0,
    /// Runs after jobs of any other priority.
    Low = 10,
}

impl Priority {
    /// Every priority, most urgent first.
    pub const ALL: [Self; 5] = [Self::Critical, Self::High, Self::Medium, Self::Normal, Self::Low];

    /// Returns the priority's name in lower case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Critical => "critical",
            Self::High => "high",
            Self::Medium => "medium",
            Self::Normal => "normal",
            Self::Low => "low",
        }
    }
}

impl From<Priority> for i8 {
    fn from(priority: Priority) -> i8 {
        priority as i8
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Display for Priority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
