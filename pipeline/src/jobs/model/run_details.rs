//! The part of a job's status that only resumable runs, their children and jobs with entries need.

use serde::{Deserialize, Serialize};

/// What a store knows of a job's run. It is kept as a MessagePack array, so new fields go last.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RunDetails {
    /// Whether the job has any entry. An attempt reads the entries only if so.
    pub has_entries: bool,
    /// Whether a resumable run has recorded its progress, so that no other kind of handler may run the job.
    pub has_checkpoints: bool,
    /// Whether the run may have steps to undo or children to cancel, so that a worker must end it.
    pub needs_undo: bool,
    pub cancellation: Option<Cancellation>,
    /// What the job waits for, while it is delayed by its run.
    pub waiting: Option<Waiting>,
    /// How many of the job's children have ended since its latest claim. A signal raises this to [`u32::MAX`].
    pub arrivals: u32,
    /// The fingerprint of each signal that the job has received, in order. It is 0 once the job has been retried.
    pub signals: Vec<u64>,
    pub parent: Option<ParentLink>,
}

/// How far the cancelling of a job that needs an undo has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Cancellation {
    /// The job is active, and its attempt has to stop.
    Requested,
    /// The job's claims undo its steps, and then fail it.
    Undoing,
}

/// Why a run has given up its worker's slot.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Waiting {
    pub reason: String,
    /// Whether the run waits for a worker whose code fits its checkpoints.
    pub is_stuck: bool,
    /// How many [arrivals](RunDetails::arrivals) end the wait early. With 0, none do.
    pub wake_after: u32,
}

/// Where a child job reports its outcome.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ParentLink {
    pub id: u64,
    /// The name of the parent's entry for this child.
    pub entry: String,
}

impl RunDetails {
    /// Returns whether enough has arrived to end the job's wait.
    pub fn is_wait_over(&self) -> bool {
        self.waiting.as_ref().is_some_and(|waiting| waiting.wake_after > 0 && self.arrivals >= waiting.wake_after)
    }
}
