//! What the queue tells about its jobs. Times are milliseconds since the epoch, by the store's clock.

use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use super::definition::JobDefinition;
use super::error::JobError;
use super::json::decode;
use super::state::{Priority, State};
use super::stored_job::StoredJob;
use super::substate::{Substate, SubstateCounts};
use crate::Backoff;

/// A job as it stood when it was read. It serializes in the shape of Vert.x Kue's jobs.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct JobRecord {
    /// The job's id. Ids rise, and are not used again.
    pub id: u64,
    /// The id after its number of digits, so that ids sort as text. Kue's clients expect it.
    zid: String,
    /// A UUID, which sets the job apart from the jobs of other stores.
    pub address_id: String,
    /// The job's type.
    #[serde(rename = "type")]
    pub job_type: String,
    /// The job's data, as JSON.
    pub data: Box<RawValue>,
    /// The job's priority.
    #[serde(serialize_with = "upper_case")]
    pub priority: Priority,
    /// The job's state.
    #[serde(serialize_with = "upper_case")]
    pub state: State,
    /// Why the job is delayed, or how it has failed. It is `None` in the other states, and is not part of the JSON.
    #[serde(skip)]
    pub substate: Option<Substate>,
    /// The token of the job's latest claim.
    #[serde(skip)]
    pub(crate) token: u64,
    /// The delay that the job was saved with, in milliseconds.
    pub delay: u64,
    /// How many milliseconds one attempt may take, or 0 if there is no limit.
    pub ttl: u64,
    /// How many of the job's attempts have failed.
    pub attempts: u32,
    /// How many attempts the job gets.
    pub max_attempts: u32,
    /// How often a worker has died or stalled while it held the job.
    pub lost_leases: u32,
    /// The job's progress, from 0 to 100.
    pub progress: u8,
    /// Whether the job is removed as soon as it is complete.
    #[serde(rename = "removeOnComplete")]
    pub remove_on_complete: bool,
    /// How many milliseconds the last attempt took.
    pub duration: u64,
    /// When the job was saved. This and the other times are milliseconds since the epoch, by the store's clock.
    pub created_at: u64,
    /// When the job was or will be due, or 0 while its run waits without a timeout.
    pub promote_at: u64,
    /// When the last attempt started, or 0 if none has.
    pub started_at: u64,
    /// When the job last changed.
    pub updated_at: u64,
    /// When the job last failed, or 0 if it never has.
    pub failed_at: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    backoff: Option<Backoff>,
    /// The job's result, as JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Box<RawValue>>,
    /// The job's last error. It is cleared when the job completes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    cancelled: bool,
    /// The key of the job's [group](crate::jobs::NewJob::group).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// The key of the job's [sequence](crate::jobs::NewJob::sequence).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sequence: Option<String>,
    /// Whether the job waits behind an earlier job of its sequence.
    #[serde(rename = "blocked", skip_serializing_if = "std::ops::Not::not")]
    pub is_blocked: bool,
    /// Whether the job has failed for good, and keeps the rest of its sequence waiting until it is retried or removed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub holds_sequence: bool,
    /// What the job's resumable run is waiting for, while the job is delayed by that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<String>,
    /// Whether the job's checkpoints do not fit the code of the worker that last took it. `waiting` has the reason.
    #[serde(rename = "stuck", skip_serializing_if = "std::ops::Not::not")]
    pub is_stuck: bool,
    /// Whether the job has been cancelled, and will fail once its steps are undone.
    #[serde(rename = "cancelling", skip_serializing_if = "std::ops::Not::not")]
    pub is_cancelling: bool,
    /// The id of the job that started this one as its [child](crate::jobs::Child).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<u64>,
}

fn upper_case<S: Serializer>(name: &impl ToString, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&name.to_string().to_uppercase())
}

impl JobRecord {
    /// Joins a stored job's status with its parsed definition.
    pub(crate) fn new(stored: StoredJob) -> Result<Self, JobError> {
        let StoredJob { id, status, definition, result, error } = stored;
        let definition = JobDefinition::parse(&definition)?;
        let (is_blocked, holds_sequence, substate) = (status.is_blocked(), status.holds_sequence(), status.substate());
        let run = status.details.run.unwrap_or_default();
        Ok(Self {
            id,
            is_blocked,
            holds_sequence,
            is_stuck: run.waiting.as_ref().is_some_and(|waiting| waiting.is_stuck),
            waiting: run.waiting.map(|waiting| waiting.reason),
            is_cancelling: run.cancellation.is_some(),
            parent: run.parent.map(|parent| parent.id),
            zid: format!("{:02}|{id}", id.to_string().len()),
            address_id: definition.address_id,
            job_type: status.job_type,
            data: definition.data,
            priority: status.priority,
            state: status.state,
            substate,
            token: status.token,
            delay: definition.delay,
            ttl: definition.ttl,
            attempts: status.attempts,
            max_attempts: definition.max_attempts,
            lost_leases: status.lost_leases,
            progress: status.progress,
            remove_on_complete: definition.remove_on_complete,
            duration: status.duration,
            created_at: status.created_at,
            promote_at: status.promote_at,
            started_at: status.started_at,
            updated_at: status.updated_at,
            failed_at: status.failed_at,
            backoff: definition.backoff,
            result: result.map(|json| decode("the job's result", &json)).transpose()?,
            error,
            cancelled: status.details.is_cancelled,
            group: status.details.group,
            sequence: status.details.sequence.map(|member| member.key),
        })
    }

    /// Whether the job failed by being [cancelled](crate::jobs::Queue::cancel).
    pub fn is_cancelled(&self) -> bool {
        self.cancelled
    }

    /// Decodes the job's data as a `T`.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::Json`] if the data is not a `T`.
    pub fn data<T: DeserializeOwned>(&self) -> Result<T, JobError> {
        decode("the job's data", self.data.get())
    }
}

/// How many jobs are in each state. It serializes in the shape of Vert.x Kue's statistics.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Counts {
    /// The milliseconds that all completed runs took, over all types, including jobs that have since been removed.
    #[serde(rename = "workTime")]
    pub work_time: u64,
    /// How many jobs are waiting for a worker.
    #[serde(rename = "inactiveCount")]
    pub inactive: u64,
    /// How many jobs have completed and are still kept.
    #[serde(rename = "completeCount")]
    pub complete: u64,
    /// How many jobs are running.
    #[serde(rename = "activeCount")]
    pub active: u64,
    /// How many jobs have failed for good or were cancelled.
    #[serde(rename = "failedCount")]
    pub failed: u64,
    /// How many jobs are waiting for their delay or backoff to end.
    #[serde(rename = "delayedCount")]
    pub delayed: u64,
}

impl Counts {
    /// Takes the counts in the order of [`State::ALL`].
    pub(crate) fn new(by_state: [u64; 5], work_time: u64) -> Self {
        let [inactive, delayed, active, complete, failed] = by_state;
        Self { work_time, inactive, complete, active, failed, delayed }
    }

    /// Returns the count for one state.
    pub fn of(&self, state: State) -> u64 {
        match state {
            State::Inactive => self.inactive,
            State::Delayed => self.delayed,
            State::Active => self.active,
            State::Complete => self.complete,
            State::Failed => self.failed,
        }
    }

    /// Returns how many jobs are neither complete nor failed.
    pub fn unfinished(&self) -> u64 {
        self.inactive + self.delayed + self.active
    }
}

/// A type that has jobs or is paused.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct JobType {
    /// The type's name.
    pub name: String,
    /// Whether the type is paused, so that workers take none of its jobs.
    pub is_paused: bool,
    /// How many of the type's jobs are in each state. The `work_time` is 0, as it is not kept by type.
    pub counts: Counts,
    /// The name of the stream workflow that reads the type's jobs in place of workers, while it runs.
    pub reader: Option<String>,
    pub(crate) substates: SubstateCounts,
}

impl JobType {
    /// Returns how many of the type's jobs are in that substate.
    pub fn count_of(&self, substate: Substate) -> u64 {
        self.substates[substate as usize]
    }
}
