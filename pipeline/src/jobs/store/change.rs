//! The writes that a store knows. Durations and times are milliseconds; the present is always the store's.

use serde::Serialize;

use super::consumer::ReaderRequest;
use super::lease::LeaseTerms;
use super::query::StoredSchedule;
use super::type_limits::StoredLimits;
use crate::core::{random, truncate};
use crate::jobs::model::{Priority, QueueingKeys, State, Waiting, limits};

/// Identifies a write, so that a store can tell a resent write from a new one. Each sender has one write in flight.
#[derive(Clone, Copy)]
#[cfg_attr(
    not(any(feature = "redis", feature = "postgres")),
    allow(dead_code, reason = "a SQLite write never has an unknown outcome")
)]
pub(crate) struct RequestId {
    pub sender: u64,
    pub number: u64,
}

impl RequestId {
    /// Returns the id from which a new sender starts counting.
    pub fn first() -> Self {
        Self { sender: random(), number: 0 }
    }

    pub fn next(self) -> Self {
        Self { number: self.number + 1, ..self }
    }
}

/// One write. `machine` defines what each does.
#[derive(Debug, Clone, Serialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub(crate) enum Change {
    /// Adds a job, unless its type has one with its key.
    Save(JobInsert),
    /// Makes inactive jobs active under that token, unless their type is paused, at a limit or has a reader. The claims
    /// of one transaction share a [`ByteBudget`](super::ByteBudget), and a claim ends with the first job that [must run
    /// alone](super::ClaimedJob::must_run_alone).
    Claim { job_type: String, limit: usize, token: u64, lease: LeaseTerms },
    /// Extends the leases of these claims. Each is a job's id and a token. The claim of a job that is being cancelled
    /// is extended too, but is reported as lost, so that its attempt stops.
    Renew { claims: Vec<(u64, u64)>, lease: LeaseTerms },
    /// Makes a workflow the type's reader, unless the type has another consumer.
    #[cfg_attr(not(feature = "stream"), allow(dead_code, reason = "only a workflow reads jobs"))]
    AcquireReader(ReaderRequest),
    /// Gives a type up, if it is held under that token.
    ReleaseType { job_type: String, token: u64 },
    /// Records whether an active job is the only one that runs in its process.
    SetAlone { id: u64, token: u64, is_alone: bool, has_failure_hook: bool },
    /// Moves a job to any state but active.
    Transition(Transition),
    /// Sets a job's progress. With a token, the job must be active under that claim.
    Progress { id: u64, token: Option<u64>, percent: u8 },
    /// Adds a line to a job's log. With a token, the job must be active under that claim.
    Log { id: u64, token: Option<u64>, line: String },
    /// Sets one of a job's entries, if the job passes the guard and its latest claim had that token. The claim may have
    /// ended, since the attempt of a cancelled job is undone too.
    SetEntry { id: u64, guard: Guard, token: u64, name: String, value: String },
    /// Records the progress of a resumable run whose job is active under that token. The reply is
    /// [`Cancelling`](super::ChangeReply::Cancelling) if the attempt has to stop afterwards.
    Checkpoint { id: u64, token: u64, update: RunUpdate },
    /// Gives a job that has not ended the entry `signal:N` for its Nth signal, unless it has one with that fingerprint,
    /// and wakes the job if it waits for that. The entry is a JSON array of the present time and `json`.
    Signal { id: u64, fingerprint: u64, json: String },
    /// Changes a job's priority.
    Prioritize { id: u64, guard: Guard, priority: Priority },
    /// Removes a job with its data, log, result, entries and idempotency key.
    Remove { id: u64, guard: Guard },
    /// Replaces a type's limits. [`Change::WakeGroups`] should follow.
    SetLimits { job_type: String, limits: StoredLimits },
    /// Gives a turn to each group that waits for a limit, among the next [`limits::BATCH`] groups of the type whose
    /// keys follow `after`.
    WakeGroups { job_type: String, after: String },
    /// Lists a worker for `lifetime` from now, and forgets those whose time is over. The description is opaque.
    RegisterWorker { worker: u64, lifetime: u64, description: String },
    /// Takes a worker off the list.
    UnregisterWorker { worker: u64 },
    /// Pauses or resumes a type.
    Pause { job_type: String, paused: bool },
    /// Deals with the jobs whose `due_at` has come. A delayed job is promoted, and a complete job is pruned. An active
    /// job loses its lease, unless a gap has earned it a grace period. It then fails if it was alone and has now lost
    /// [`limits::LOST_LEASES`] or more.
    Sweep { limit: usize },
    /// Sets a schedule, unless it has that definition already. A paused schedule stays paused.
    SetSchedule(StoredSchedule),
    /// Removes a schedule, if there is one of that name.
    RemoveSchedule { name: String },
    /// Saves the job and moves the schedule on, if it is still due `at` that time.
    FireSchedule { name: String, at: u64, next_at: u64, job: JobInsert },
    /// Moves the schedule to `next_at` without firing it, if it is still due `at` that time.
    MoveSchedule { name: String, at: u64, next_at: u64 },
    /// Adds a worker's own error to the event log.
    LogError { job_type: String, message: String },
}

/// A job that is to be added.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct JobInsert {
    pub job_type: String,
    pub priority: Priority,
    /// The idempotency key.
    pub key: Option<String>,
    pub delay: u64,
    pub keys: QueueingKeys,
    /// The JSON of the job's definition.
    pub definition: String,
}

/// A move of one job to any state but active.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Transition {
    pub id: u64,
    pub guard: Guard,
    pub to: State,
    /// The time until the job is promoted if it is delayed, or pruned if it is complete. A complete job with a wait of
    /// 0 is removed at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait: Option<u64>,
    pub attempts: AttemptsChange,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<String>,
    /// The error, if the job or its attempt has failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<FailureText>,
    /// Whether this is an operator's cancel. A job that needs an undo does not fail yet, but goes to a worker for that.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub cancels: bool,
    /// The progress of a resumable run that is recorded together with the move.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub update: Option<Box<RunUpdate>>,
    /// What a resumable run waits for. `to` is then `Delayed`, and `wait` is not used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspension: Option<Box<Suspension>>,
    /// The job's new definition, if an operator has edited its data. The guard must then refuse an active job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub definition: Option<String>,
}

/// The progress of a resumable run.
#[derive(Debug, Clone, Default, Serialize)]
pub(crate) struct RunUpdate {
    /// The names and values of the entries to set, in order.
    pub entries: Vec<(String, String)>,
    /// Whether the run may have steps to undo or children to cancel from now on.
    pub needs_undo: bool,
    /// Whether the run has advanced, so that the leases that it has lost so far no longer count.
    pub has_advanced: bool,
}

/// The wait of a resumable run that gives up its worker's slot.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Suspension {
    pub waiting: Waiting,
    /// The time at which the wait ends at the latest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<u64>,
    /// The children to save, each with the name of the parent's entry for it. That entry holds the child's id. Once the
    /// child has ended, ` complete RESULT` or ` failed ERROR` follows.
    pub children: Vec<(String, JobInsert)>,
}

impl RunUpdate {
    fn bytes(&self) -> usize {
        self.entries.iter().map(|(name, value)| name.len() + value.len()).sum()
    }
}

/// The error of a failed job or attempt.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct FailureText {
    /// The text for the job's record and log.
    pub message: String,
    /// The shorter text for the event.
    pub brief: String,
}

/// The condition under which a change applies to a job.
#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
pub(crate) enum Guard {
    /// The job must be active under the claim with this token.
    Token(u64),
    /// The job must be in one of these states.
    States(Vec<State>),
    /// The job must be in one of these states, and must have last changed at that time.
    Unchanged { states: Vec<State>, updated_at: u64 },
}

impl Guard {
    /// Returns the guard that every job passes.
    #[cfg(test)]
    pub fn any_state() -> Self {
        Self::States(State::ALL.into())
    }
}

/// What a transition does to the job's count of failed attempts.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum AttemptsChange {
    Keep,
    Add,
    /// Sets the count to 0, together with the lost leases and the progress. The job then takes each signal again.
    Reset,
}

impl Transition {
    /// Returns a transition that changes only the job's state.
    pub fn new(id: u64, guard: Guard, to: State) -> Self {
        Self {
            id,
            guard,
            to,
            wait: None,
            attempts: AttemptsChange::Keep,
            result: None,
            error: None,
            cancels: false,
            update: None,
            suspension: None,
            definition: None,
        }
    }

    /// Returns the children that the transition saves.
    fn children(&self) -> &[(String, JobInsert)] {
        self.suspension.as_ref().map_or(&[], |suspension| &suspension.children)
    }

    /// Adds the error that caused the transition, cut to the lengths that the job and its event keep.
    pub fn with_error(self, error: &str) -> Self {
        let error = FailureText {
            message: truncate(error, limits::LINE_BYTES),
            brief: truncate(error, limits::EVENT_TEXT_BYTES),
        };
        Self { error: Some(error), ..self }
    }
}

impl Change {
    /// Returns the job that this change adds, if it adds one.
    pub fn inserted_job(&self) -> Option<&JobInsert> {
        match self {
            Self::Save(job) | Self::FireSchedule { job, .. } => Some(job),
            _ => None,
        }
    }

    /// Estimates how many jobs the change touches.
    pub fn job_count(&self) -> usize {
        match self {
            Self::Claim { limit, .. } => *limit,
            Self::WakeGroups { .. } => limits::BATCH,
            Self::Checkpoint { update, .. } => update.entries.len().max(1),
            Self::Transition(transition) => 1 + transition.children().len(),
            _ => 1,
        }
    }

    /// Returns how many bytes of text the change carries.
    pub fn bytes(&self) -> usize {
        let length = |text: &Option<String>| text.as_ref().map_or(0, String::len);
        match self {
            Self::Save(job) | Self::FireSchedule { job, .. } => {
                let QueueingKeys { group, sequence, debounce_key, .. } = &job.keys;
                let keys: usize = [&job.key, group, sequence, debounce_key].into_iter().map(length).sum();
                job.job_type.len() + keys + job.definition.len()
            }
            Self::Transition(transition @ Transition { result, error, update, definition, .. }) => {
                let error = error.as_ref().map_or(0, |error| error.message.len() + error.brief.len());
                let children: usize = transition.children().iter().map(|(_, child)| child.definition.len()).sum();
                length(result) + length(definition) + error + children + update.as_deref().map_or(0, RunUpdate::bytes)
            }
            Self::Checkpoint { update, .. } => update.bytes(),
            Self::SetSchedule(schedule) => schedule.name.len() + schedule.definition.len(),
            Self::Log { line: text, .. }
            | Self::Signal { json: text, .. }
            | Self::Claim { job_type: text, .. }
            | Self::ReleaseType { job_type: text, .. }
            | Self::Pause { job_type: text, .. }
            | Self::SetLimits { job_type: text, .. }
            | Self::WakeGroups { job_type: text, .. }
            | Self::RegisterWorker { description: text, .. }
            | Self::MoveSchedule { name: text, .. }
            | Self::RemoveSchedule { name: text } => text.len(),
            Self::AcquireReader(reader) => reader.job_type.len() + reader.workflow.len(),
            Self::LogError { job_type, message } => job_type.len() + message.len(),
            Self::SetEntry { name, value, .. } => name.len() + value.len(),
            Self::Renew { .. }
            | Self::SetAlone { .. }
            | Self::Progress { .. }
            | Self::UnregisterWorker { .. }
            | Self::Prioritize { .. }
            | Self::Remove { .. }
            | Self::Sweep { .. } => 0,
        }
    }
}
