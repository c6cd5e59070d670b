//! What a resumable run records of each call. A store keeps a checkpoint as one of its job's entries.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::json::is_default;
use super::step_record::{StepStatus, UndoRecord};
use crate::Strategy;

/// Starts the name of each entry that holds a checkpoint. The JSON of the call's key follows.
const ENTRY_PREFIX: &str = "step:";
/// Starts the name of each entry that holds a signal. The signal's number follows.
pub(crate) const SIGNAL_PREFIX: &str = "signal:";

/// An operator's request to repeat a run from one of its steps.
#[derive(Serialize, Deserialize)]
pub(crate) struct RestartRequest {
    pub step: CallKey,
    /// How many signals the job had received by then.
    pub signal_count: usize,
}

impl RestartRequest {
    /// The name of the entry that holds the request as JSON. It is empty once a worker has acted on the request.
    pub const ENTRY: &str = "restart";
}

/// Names a call in every attempt of a job: the ids from the outermost pipeline inwards, each followed by the index of
/// its object if it has one. The empty key stands for the run as a whole.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct CallKey(pub Vec<KeyPart>);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum KeyPart {
    Object(usize),
    Id(String),
    /// The run of the recovery pipeline with that name.
    Recovery {
        recovery: String,
    },
}

impl KeyPart {
    pub fn is_recovery(&self) -> bool {
        matches!(self, Self::Recovery { .. })
    }
}

impl CallKey {
    /// Returns whether this is the key of a call, rather than only that of a run.
    pub fn is_call(&self) -> bool {
        self.0.last().is_some_and(|part| !part.is_recovery())
    }

    /// Returns the key of a call in the run that has this key.
    pub fn of_call(&self, id: &str, object: Option<usize>) -> Self {
        let inner = [Some(KeyPart::Id(id.to_owned())), object.map(KeyPart::Object)];
        Self(self.0.iter().cloned().chain(inner.into_iter().flatten()).collect())
    }

    /// Returns the key of a recovery pipeline's run after the run that has this key.
    pub fn of_recovery(&self, pipeline: &str) -> Self {
        Self([&self.0[..], &[KeyPart::Recovery { recovery: pipeline.to_owned() }]].concat())
    }

    pub fn entry_name(&self) -> String {
        ENTRY_PREFIX.to_owned() + &serde_json::to_string(self).expect("a key holds only numbers and text")
    }

    /// Reads the key from an entry's name. Returns `None` if the entry is no checkpoint.
    pub fn of_entry(name: &str) -> Option<serde_json::Result<Self>> {
        name.strip_prefix(ENTRY_PREFIX).map(serde_json::from_str)
    }

    /// Returns the ids with slashes between them, by which an operator names the step.
    pub fn path(&self) -> String {
        let ids = self.0.iter().filter_map(|part| match part {
            KeyPart::Id(id) | KeyPart::Recovery { recovery: id } => Some(id.as_str()),
            KeyPart::Object(_) => None,
        });
        ids.collect::<Vec<_>>().join("/")
    }

    /// Returns the indexes of the call's objects, outermost first.
    pub fn objects(&self) -> impl Iterator<Item = usize> {
        self.0.iter().filter_map(|part| if let KeyPart::Object(index) = part { Some(*index) } else { None })
    }
}

/// A key is shown as in `` `ship/pack` for object 3 ``.
impl fmt::Display for CallKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.path())?;
        self.objects().try_for_each(|index| write!(f, " for object {index}"))
    }
}

/// What is known of one call. The checkpoint of a whole run uses only `failure` and `picked`, and that of a nested
/// pipeline's call also serves the inner run. Times are milliseconds since the epoch.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Checkpoint {
    pub status: StepStatus,
    /// Orders the job's checkpoints by when each was first recorded. No two have the same number.
    pub number: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub started_at: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub ended_at: u64,
    /// How often the call has been given a new uid.
    #[serde(skip_serializing_if = "is_default")]
    pub repeats: u32,
    /// In how many attempts of the job the call has failed.
    #[serde(skip_serializing_if = "is_default")]
    pub failures: u32,
    /// How many objects the step ran for. If that changes, an index may stand for another object.
    #[serde(skip_serializing_if = "is_default")]
    pub object_count: usize,
    #[serde(skip_serializing_if = "is_default", with = "StrategyName")]
    pub strategy: Strategy,
    #[serde(skip_serializing_if = "SavedResults::is_not_applicable")]
    pub results: SavedResults,
    /// What the call has returned, if that differs from `results` and its undo needs it. A call that is not `Done` has
    /// this only if it has had its effect all the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub returned: Option<Vec<Box<RawValue>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// When the call's wait ends at the latest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<u64>,
    /// How many of the job's first signals the call's wait ignores.
    #[serde(skip_serializing_if = "is_default")]
    pub ignored_signals: usize,
    /// The ids of the components in the arm that a switch has chosen. An arm's number would change with the code.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub arm: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undo: Option<Box<UndoRecord>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Box<FinalFailure>>,
    /// The objects that closures have made for the run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub picked: Vec<SavedObjects>,
    /// Whether the call that has ended ran a nested pipeline.
    #[serde(skip_serializing_if = "is_default")]
    pub is_nested: bool,
    /// The id of the undo that the step had when it was called.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undo_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub children: Option<Box<ChildGroup>>,
}

/// The objects of one kind.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct SavedObjects {
    /// The ids of the components that run for these objects. The name of their type could change with the code.
    pub components: Vec<String>,
    pub objects: Vec<Box<RawValue>>,
}

/// The children that one call has started.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct ChildGroup {
    /// Is part of the names of the children's entries. No other call has the same number.
    pub number: u64,
    /// A hash of each child's type and data.
    pub fingerprints: Vec<u64>,
    /// Whether an operator has retried the job, and the call has not retried its children yet.
    pub awaits_retry: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Strategy", rename_all = "snake_case")]
enum StrategyName {
    Continue,
    Skip,
    Discard,
    Stop,
    Abort,
    Exit,
}

/// The results of one call, as JSON.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SavedResults {
    /// The component makes no results.
    #[default]
    NotApplicable,
    /// The component makes results, and this call has none.
    Absent,
    /// The step's type promises a result, but an evaluator, a wrapper or a handler has left the call without one.
    Withheld,
    /// The call had results, which are made again when they are needed.
    Unsaved,
    One(Box<RawValue>),
    /// The items of a `Many`, or the elements of a `Spread`.
    List(Vec<Box<RawValue>>),
}

impl SavedResults {
    fn is_not_applicable(&self) -> bool {
        matches!(self, Self::NotApplicable)
    }

    pub fn items(&self) -> &[Box<RawValue>] {
        match self {
            Self::One(item) => std::slice::from_ref(item),
            Self::List(items) => items,
            _ => &[],
        }
    }
}

/// The failure after which a run gets no other attempt, and its steps are undone.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct FinalFailure {
    /// The text of the error.
    pub error: String,
    /// Whether the error came out of the run, so that the pipeline's handlers get it. A cancel, for one, does not.
    pub is_run_error: bool,
    /// The id of the component that failed, and its object.
    pub component: Option<(String, Option<usize>)>,
    /// The fault in the error, if it is one that handlers commonly look for.
    pub fault: Option<SavedFault>,
    /// The name of the recovery pipeline that has been started, unless it has failed and a handler has recovered.
    pub recovery: Option<String>,
    pub is_recovered: bool,
    /// Whether any undo has been given up.
    pub has_failed_undos: bool,
    /// Whether the job has ended with this failure. If the job runs again, an operator has retried it.
    pub has_ended_job: bool,
}

/// A [`Fault`](crate::Fault) that outlives the process in which it was raised.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SavedFault {
    TimedOut(std::time::Duration),
    DeadlineExceeded,
}

impl Checkpoint {
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a checkpoint holds only numbers, text and JSON")
    }

    /// Returns whether the call has had its effect, so that its undo applies.
    pub fn has_effect(&self) -> bool {
        self.status == StepStatus::Done || self.returned.is_some()
    }

    /// Returns the size of the results and objects in the checkpoint.
    pub fn result_bytes(&self) -> usize {
        let picked = self.picked.iter().flat_map(|saved| &saved.objects);
        let returned = self.returned.iter().flatten();
        self.results.items().iter().chain(returned).chain(picked).map(|json| json.get().len()).sum()
    }

    /// Returns whether a call has been made, and was not that of a nested pipeline.
    pub fn is_of_plain_call(&self) -> bool {
        self.ended_at > 0 && self.status != StepStatus::Skipped && !self.is_nested
    }

    /// Returns whether the call's undo has succeeded.
    pub fn is_undone(&self) -> bool {
        self.undo.as_ref().is_some_and(|undo| undo.status == StepStatus::Done)
    }

    /// Returns whether a run that forgot this checkpoint could repeat an effect, or start a wait again. A failed call
    /// counts, because only its uid keeps the next attempt from repeating an effect whose answer was lost.
    pub fn holds_progress(&self) -> bool {
        self.status != StepStatus::Pending || self.has_effect() || self.failure.is_some()
    }
}
