//! What the queue tells about the steps of a resumable run. Times are milliseconds since the epoch.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::checkpoint::{CallKey, Checkpoint, SavedResults};
use super::inbox::Inbox;
use super::json::is_default;

/// One call of a step or a sink in a resumable run, from [`Queue::steps`](crate::jobs::Queue::steps).
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct StepRecord {
    /// The component's id. Inside a nested pipeline, the id of that pipeline's step and a slash come first.
    pub id: String,
    /// The index of the call's object, after those of the nested pipelines' calls around it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<usize>,
    /// What has become of the call.
    pub status: StepStatus,
    /// When the call last started, or 0 if it is pending.
    pub started_at: u64,
    /// When the call ended, or 0 if it has not.
    pub ended_at: u64,
    /// When the call's wait ends at the latest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<u64>,
    /// The saved result as JSON. That of a `Many` or a `Spread` is an array.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Box<RawValue>>,
    /// The error of a call that failed, was recovered or discarded its object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// In how many attempts of the job the call has failed.
    #[serde(skip_serializing_if = "is_default")]
    pub failures: u32,
    /// The ids of the [child jobs](crate::jobs::Child) that the call has started.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<u64>,
    /// The call's undo, once that has been tried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undo: Option<UndoRecord>,
}

/// What has become of a call in a resumable run, or of its undo.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StepStatus {
    /// The call has not ended, or an operator has asked for it to be repeated.
    #[default]
    Pending,
    /// The call waits for a time, a signal or child jobs. An undo waits for its next attempt.
    Waiting,
    /// The call's latest attempt failed. An undo has been given up.
    Failed,
    /// A condition did not hold, or another arm of the switch was chosen.
    Skipped,
    /// The call succeeded.
    Done,
    /// The call failed, and a handler recovered.
    Recovered,
    /// The call failed, and its object was discarded.
    Discarded,
    /// The call has had its effect, and its undo has succeeded.
    Undone,
}

impl StepStatus {
    /// Returns whether a later attempt leaves the call out.
    pub(crate) fn is_finished(self) -> bool {
        !matches!(self, Self::Pending | Self::Waiting | Self::Failed)
    }
}

/// The undo of one call in a resumable run.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct UndoRecord {
    /// The undo's own id.
    pub id: String,
    /// `Done`, `Skipped`, `Waiting` for another attempt, or `Failed` for good.
    pub status: StepStatus,
    /// When the undo's latest attempt ended.
    pub ended_at: u64,
    /// How many of the undo's attempts have failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failures: u32,
    /// When the undo is tried again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<u64>,
    /// The error of the undo's latest attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl StepRecord {
    pub(crate) fn new(key: &CallKey, checkpoint: Checkpoint, inbox: &Inbox) -> Self {
        let status = if checkpoint.is_undone() { StepStatus::Undone } else { checkpoint.status };
        let Checkpoint { started_at, ended_at, until, results, error, failures, children, undo, .. } = checkpoint;
        let children = children.map(|group| inbox.child_ids(&group)).unwrap_or_default();
        let result = match results {
            SavedResults::One(result) => Some(result),
            SavedResults::List(items) => serde_json::value::to_raw_value(&items).ok(),
            _ => None,
        };
        let (id, objects, undo) = (key.path(), key.objects().collect(), undo.map(|undo| *undo));
        Self { id, objects, status, started_at, ended_at, until, result, error, failures, children, undo }
    }
}
