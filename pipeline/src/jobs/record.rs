//! What the queue tells about its jobs. Times are milliseconds since the epoch, by the store's clock.

use std::fmt;
use std::str::FromStr;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;

use super::JobError;
use super::definition::{Definition, decode};
use super::storage::Stored;
use crate::Backoff;

/// Where a job is in its life.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// Waiting for a worker.
    Inactive,
    /// Waiting for its time.
    Delayed,
    /// A worker has it.
    Active,
    /// It succeeded.
    Complete,
    /// It failed for good, or was cancelled.
    Failed,
}

impl State {
    /// Every state.
    pub const ALL: [Self; 5] = [Self::Inactive, Self::Delayed, Self::Active, Self::Complete, Self::Failed];

    /// Its name in lower case.
    pub fn as_str(self) -> &'static str {
        ["inactive", "delayed", "active", "complete", "failed"][self as usize]
    }
}

/// Which job a worker takes first: the lowest value, and then the lowest id.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "i8", try_from = "i8")]
#[allow(missing_docs, reason = "the names say it")]
pub enum Priority {
    Critical = -15,
    High = -10,
    Medium = -5,
    #[default]
    Normal = 0,
    Low = 10,
}

impl Priority {
    /// Every priority, most urgent first.
    pub const ALL: [Self; 5] = [Self::Critical, Self::High, Self::Medium, Self::Normal, Self::Low];

    /// Its name in lower case.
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

impl TryFrom<i8> for Priority {
    type Error = JobError;

    fn try_from(value: i8) -> Result<Self, JobError> {
        let found = Self::ALL.into_iter().find(|&priority| priority as i8 == value);
        found.ok_or_else(|| JobError::Invalid(format!("no priority has the value {value}")))
    }
}

macro_rules! by_name {
    ($($ty:ty: $what:literal),*) => {$(
        impl fmt::Display for $ty {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }

        /// In any letter case.
        impl FromStr for $ty {
            type Err = JobError;

            fn from_str(name: &str) -> Result<Self, JobError> {
                let found = Self::ALL.into_iter().find(|known| known.as_str().eq_ignore_ascii_case(name));
                let all = || crate::core::listed(Self::ALL);
                found.ok_or_else(|| JobError::Invalid(format!("{name:?} is not a {}; there are {}", $what, all())))
            }
        }
    )*};
}

by_name!(State: "state", Priority: "priority");

/// A job as it stood when it was read. It serializes in the shape of Vert.x Kue's jobs.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct JobRecord {
    /// Its id. Ids rise, and are not used again.
    pub id: u64,
    zid: String,
    /// A UUID, which sets it apart from the jobs of other stores.
    pub address_id: String,
    /// Its type.
    #[serde(rename = "type")]
    pub job_type: String,
    /// Its data, as JSON.
    pub data: Box<RawValue>,
    /// Its priority.
    #[serde(serialize_with = "upper_case")]
    pub priority: Priority,
    /// Its state.
    #[serde(serialize_with = "upper_case")]
    pub state: State,
    /// The delay that it was saved with.
    pub delay: u64,
    /// How long one run may take; 0 if there is no limit.
    pub ttl: u64,
    /// How many of its runs have failed.
    pub attempts: u32,
    /// How many runs it gets.
    pub max_attempts: u32,
    /// How often a worker has vanished with it.
    pub lost_leases: u32,
    /// From 0 to 100.
    pub progress: u8,
    /// Whether it goes as soon as it is complete.
    #[serde(rename = "removeOnComplete")]
    pub remove_on_complete: bool,
    /// How long its last run took.
    pub duration: u64,
    /// When it was saved.
    pub created_at: u64,
    /// When it was or will be due.
    pub promote_at: u64,
    /// When its last run started; 0 if none has.
    pub started_at: u64,
    /// When it last changed.
    pub updated_at: u64,
    /// When it last failed; 0 if it never has.
    pub failed_at: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    backoff: Option<Backoff>,
    /// Its result, as JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Box<RawValue>>,
    /// Its last error, until it completes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    cancelled: bool,
}

fn upper_case<S: Serializer>(name: &impl ToString, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&name.to_string().to_uppercase())
}

impl JobRecord {
    pub(super) fn new(Stored { id, status, definition, result, error }: Stored) -> Result<Self, JobError> {
        let definition = Definition::parse(&definition)?;
        Ok(Self {
            id,
            zid: format!("{:02}|{id}", id.to_string().len()),
            address_id: definition.address_id,
            job_type: status.job_type,
            data: definition.data,
            priority: status.priority,
            state: status.state,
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
            cancelled: status.is_cancelled,
        })
    }

    /// Whether it failed by being [cancelled](super::Queue::cancel).
    pub fn is_cancelled(&self) -> bool {
        self.cancelled
    }

    /// Its data as a `T`.
    pub fn data<T: DeserializeOwned>(&self) -> Result<T, JobError> {
        decode("the job's data", self.data.get())
    }
}

/// How many jobs are in each state. It serializes in the shape of Vert.x Kue's statistics.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "they are the states")]
pub struct Counts {
    /// The milliseconds that all completed runs took, over all types, including jobs that have since been removed.
    #[serde(rename = "workTime")]
    pub work_time: u64,
    #[serde(rename = "inactiveCount")]
    pub inactive: u64,
    #[serde(rename = "completeCount")]
    pub complete: u64,
    #[serde(rename = "activeCount")]
    pub active: u64,
    #[serde(rename = "failedCount")]
    pub failed: u64,
    #[serde(rename = "delayedCount")]
    pub delayed: u64,
}

impl Counts {
    /// `by_state` is in the order of [`State::ALL`].
    pub(super) fn new(by_state: [u64; 5], work_time: u64) -> Self {
        let [inactive, delayed, active, complete, failed] = by_state;
        Self { work_time, inactive, complete, active, failed, delayed }
    }

    /// The count for one state.
    pub fn of(&self, state: State) -> u64 {
        [self.inactive, self.delayed, self.active, self.complete, self.failed][state as usize]
    }

    /// The jobs that are neither complete nor failed.
    pub fn unfinished(&self) -> u64 {
        self.inactive + self.delayed + self.active
    }
}

/// A type that has jobs or is paused.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct JobType {
    /// Its name.
    pub name: String,
    /// Whether workers leave its jobs alone.
    pub is_paused: bool,
    /// How many of its jobs are in each state. The `work_time` is 0, as it is not kept by type.
    pub counts: Counts,
}
