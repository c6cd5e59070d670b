//! The part of a job that never changes. Stores keep it as JSON text, and do not look inside.
//!
//! A user's value becomes JSON in [`encode`], which refuses what [`decode`] could not bring back. `serializer` writes
//! the JSON and makes those checks, `container` is its part for arrays and objects, and `error` says what was refused.

mod backoff;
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
use crate::core::{RetryPolicy, RetryScope};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Definition {
    pub address_id: String,
    pub max_attempts: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub delay: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ttl: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub backoff: Option<Backoff>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub remove_on_complete: bool,
    pub data: Box<RawValue>,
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

    /// Returns the rule for the job's further attempts. A backoff without a delay of its own uses the job's delay.
    pub fn retry_policy(&self) -> RetryPolicy {
        let mut backoff = self.backoff.unwrap_or_else(Backoff::none);
        backoff.delay.get_or_insert(Duration::from_millis(self.delay));
        RetryPolicy { attempts: self.max_attempts, backoff, scope: RetryScope::Job }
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
