//! The part of a job that running it does not change. Stores keep it as JSON text, and do not look inside.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::error::JobError;
use super::json::is_default;
use super::trace_context::TraceContext;
use crate::Backoff;
use crate::core::{RetryPolicy, RetryScope};

/// A job's data and settings. Durations are milliseconds.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct JobDefinition {
    /// The job's UUID. It is empty until the job is saved.
    pub address_id: String,
    pub max_attempts: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub delay: u64,
    /// How long one attempt may take, or 0 for no limit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ttl: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub backoff: Option<Backoff>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub remove_on_complete: bool,
    /// The trace that the job's attempts continue.
    #[serde(default, skip_serializing_if = "is_default")]
    pub trace: Option<Box<TraceContext>>,
    pub data: Box<RawValue>,
}

impl JobDefinition {
    /// Returns the definition of a job with the default settings, which has no UUID yet.
    pub fn new(data: Box<RawValue>) -> Self {
        Self {
            address_id: String::new(),
            max_attempts: 1,
            delay: 0,
            ttl: 0,
            backoff: None,
            remove_on_complete: false,
            trace: None,
            data,
        }
    }

    /// Reads the JSON that [`Self::to_json`] wrote.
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
        RetryPolicy::new(self.max_attempts, backoff, RetryScope::Job)
    }
}
