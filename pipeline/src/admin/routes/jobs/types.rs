//! The parameters and bodies that several routes over jobs share, with their OpenAPI schemas.

use serde::{Deserialize, Serialize};
use utoipa::openapi::{Object, ObjectBuilder, Type};
use utoipa::{IntoParams, ToSchema};

use crate::core::Growth;
use crate::jobs::{ConditionalChange, Counts, JobError, JobRecord, Priority, Queue, State};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(in crate::admin) struct JobPath {
    /// The job's id.
    pub id: u64,
}

/// The condition of a change to one job. Other parameters are ignored, as Vert.x Kue ignores them.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(in crate::admin) struct ConditionParam {
    /// The states in which the job may be, with commas between them. In any other, the answer is 409 and nothing
    /// changes. By default there is no such condition.
    #[serde(alias = "if-state", alias = "ifState")]
    if_state: Option<String>,
    /// The `updated_at` that the job must still have, with the same answer otherwise.
    if_updated_at: Option<u64>,
}

impl ConditionParam {
    /// Returns the queue's changes under this condition.
    pub fn on<'q>(&self, queue: &'q Queue) -> Result<ConditionalChange<'q>, JobError> {
        let condition = queue.if_in(self.states()?);
        Ok(match self.if_updated_at {
            Some(updated_at) => condition.and_updated_at(updated_at),
            None => condition,
        })
    }

    /// Checks the condition on a record, for a change that the store cannot guard.
    pub fn check(&self, job: &JobRecord) -> Result<(), JobError> {
        if !self.states()?.contains(&job.state) {
            return Err(JobError::WrongState { id: job.id, state: job.state });
        }
        if self.if_updated_at.is_some_and(|updated_at| updated_at != job.updated_at) {
            return Err(JobError::Changed(job.id));
        }
        Ok(())
    }

    fn states(&self) -> Result<Vec<State>, JobError> {
        match &self.if_state {
            Some(names) => names.split(',').map(str::parse).collect(),
            None => Ok(State::ALL.into()),
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct OptionalTypeParam {
    #[serde(rename = "type")]
    #[param(min_length = 1)]
    pub job_type: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct TypeParam {
    #[serde(rename = "type")]
    #[param(min_length = 1)]
    pub job_type: String,
}

/// The confirmation of a change.
#[derive(Serialize, ToSchema)]
#[schema(as = Message)]
pub(in crate::admin) struct MessageResponse {
    pub message: String,
    /// The id of the job that was created.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub id: Option<u64>,
    /// How many jobs were changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub count: Option<u64>,
}

impl MessageResponse {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), id: None, count: None }
    }
}

/// How many jobs are in each state.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Stats)]
pub(in crate::admin) struct StatsResponse {
    /// The milliseconds that all completed runs took.
    work_time: u64,
    inactive_count: u64,
    complete_count: u64,
    active_count: u64,
    failed_count: u64,
    delayed_count: u64,
}

impl From<Counts> for StatsResponse {
    fn from(counts: Counts) -> Self {
        Self {
            work_time: counts.work_time,
            inactive_count: counts.inactive,
            complete_count: counts.complete,
            active_count: counts.active,
            failed_count: counts.failed,
            delayed_count: counts.delayed,
        }
    }
}

// The next two types only describe how `JobRecord` and `Backoff` serialize. Those are public types of lower layers, and
// a derive on them would make utoipa's version a part of this crate's API. A test compares the schemas with real jobs.

/// A job. Durations are milliseconds, and times are milliseconds since the epoch.
#[derive(ToSchema)]
#[schema(as = Job)]
#[allow(dead_code, reason = "only its schema is used")]
pub(super) struct JobSchema {
    id: u64,
    zid: String,
    address_id: String,
    r#type: String,
    data: serde_json::Value,
    #[schema(schema_with = upper_case_priority_schema)]
    priority: Priority,
    #[schema(schema_with = upper_case_state_schema)]
    state: State,
    delay: u64,
    ttl: u64,
    attempts: u32,
    max_attempts: u32,
    lost_leases: u32,
    progress: u8,
    #[schema(rename = "removeOnComplete")]
    remove_on_complete: bool,
    duration: u64,
    created_at: u64,
    promote_at: u64,
    started_at: u64,
    updated_at: u64,
    failed_at: u64,
    #[schema(nullable = false)]
    backoff: Option<BackoffSchema>,
    result: Option<serde_json::Value>,
    #[schema(nullable = false)]
    error: Option<String>,
    #[schema(nullable = false)]
    cancelled: Option<bool>,
    #[schema(nullable = false)]
    group: Option<String>,
    #[schema(nullable = false)]
    sequence: Option<String>,
    /// Whether the job waits behind an earlier job of its sequence.
    #[schema(nullable = false)]
    blocked: Option<bool>,
    /// Whether the job has failed for good, and keeps the rest of its sequence waiting.
    #[schema(nullable = false)]
    holds_sequence: Option<bool>,
    /// What the job's resumable run is waiting for.
    waiting: Option<String>,
    /// Whether the job's saved steps do not fit the code of the worker that last took it.
    stuck: Option<bool>,
    /// Whether the job has been cancelled, and will fail once its steps are undone.
    cancelling: Option<bool>,
    /// The id of the job that started this one as its child.
    parent: Option<u64>,
}

/// How long a job waits after a failure. Durations are milliseconds.
#[derive(ToSchema)]
#[schema(as = Backoff)]
#[allow(dead_code, reason = "only its schema is used")]
pub(super) struct BackoffSchema {
    #[schema(schema_with = growth_schema)]
    r#type: Option<Growth>,
    delay: Option<u64>,
    cap: Option<u64>,
    #[schema(nullable = false)]
    jitter: Option<bool>,
}

/// Parses a priority from its name or its number.
pub(super) fn parse_priority(text: &str) -> Result<Priority, JobError> {
    match text.parse::<i8>() {
        Ok(number) => Priority::try_from(number),
        Err(_) => text.parse(),
    }
}

/// Returns the schema of a string that is one of the names.
pub(super) fn one_of(names: impl IntoIterator<Item = impl Into<serde_json::Value>>) -> Object {
    ObjectBuilder::new().schema_type(Type::String).enum_values(Some(names)).build()
}

pub(super) fn state_schema() -> Object {
    one_of(State::ALL.map(State::as_str))
}

pub(super) fn priority_schema() -> Object {
    one_of(Priority::ALL.map(Priority::as_str))
}

fn upper_case_state_schema() -> Object {
    one_of(State::ALL.map(|state| state.as_str().to_uppercase()))
}

pub(super) fn upper_case_priority_schema() -> Object {
    one_of(Priority::ALL.map(|priority| priority.as_str().to_uppercase()))
}

fn growth_schema() -> Object {
    one_of(Growth::ALL.map(Growth::name))
}
