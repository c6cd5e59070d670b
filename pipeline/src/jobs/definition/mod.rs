//! The part of a job that never changes. Stores keep it as JSON text, and do not look inside.
//!
//! A user's value becomes JSON in [`encode`], which refuses what [`decode`] could not bring back. `serializer` writes
//! the JSON and makes those checks, `container` is its part for arrays and objects, and `error` says what was refused.

mod container;
mod error;
mod serializer;

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use self::serializer::Serializer;
use super::{JobError, limits};
use crate::Backoff;
use crate::core::time::millis;
use crate::core::wrappers::Growth;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Definition {
    pub address_id: String,
    pub max_attempts: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub delay: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ttl: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub backoff: Option<BackoffRecord>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub remove_on_complete: bool,
    pub data: Box<RawValue>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct BackoffRecord {
    #[serde(rename = "type")]
    kind: BackoffKind,
    #[serde(default, skip_serializing_if = "is_default")]
    delay: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    cap: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    jitter: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum BackoffKind {
    Fixed,
    Exponential,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Definition {
    pub fn parse(json: &str) -> Result<Self, JobError> {
        serde_json::from_str(json)
            .map_err(|error| JobError::Json { what: "the stored job", problem: format!("is damaged: {error}") })
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a definition holds only numbers, text and JSON")
    }

    /// The milliseconds to wait after that many failures.
    pub fn wait_after(&self, failures: u32) -> u64 {
        let Some(BackoffRecord { kind, delay, cap, jitter }) = self.backoff else { return 0 };
        let growth = if kind == BackoffKind::Fixed { Growth::Fixed } else { Growth::Exponential };
        let delay = Some(Duration::from_millis(delay.unwrap_or(self.delay)));
        millis(Backoff { growth, delay, cap: cap.map(Duration::from_millis), jitter }.delay_after(failures))
    }
}

impl From<Backoff> for BackoffRecord {
    fn from(Backoff { growth, delay, cap, jitter }: Backoff) -> Self {
        let kind = if growth == Growth::Fixed { BackoffKind::Fixed } else { BackoffKind::Exponential };
        Self { kind, delay: delay.map(millis), cap: cap.map(millis), jitter }
    }
}

/// Writes a value as JSON, within the size limit. The error names the place of anything that would not arrive as it is.
pub(super) fn encode(what: &'static str, value: &(impl Serialize + ?Sized)) -> Result<Box<RawValue>, JobError> {
    encode_with(Serializer::default(), what, value)
}

/// Like [`encode`], for a handler's result. Its outermost `Option` only says whether the job has a result, so it may be
/// `Some` of a null value.
pub(super) fn encode_result(result: &impl Serialize) -> Result<Box<RawValue>, JobError> {
    encode_with(Serializer::for_optional_value(), "the job's result", result)
}

fn encode_with(
    serializer: Serializer,
    what: &'static str,
    value: &(impl Serialize + ?Sized),
) -> Result<Box<RawValue>, JobError> {
    let json = serializer.into_json(value);
    let json = json.map_err(|error| JobError::Json { what, problem: format!("has no JSON form: {error}") })?;
    limits::check_size(what, json.get().len(), limits::DATA_BYTES)?;
    Ok(json)
}

/// Reads a value from JSON. The error names the field at fault.
pub(super) fn decode<T: DeserializeOwned>(what: &'static str, json: &str) -> Result<T, JobError> {
    let value = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json));
    value.map_err(|error| JobError::Json { what, problem: format!("does not decode: {error}") })
}
