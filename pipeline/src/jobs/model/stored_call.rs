//! The data of a job that stands for one call of a durable sink.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// The JSON of a call's arguments. The key is the parameter's name, so that calls outlive a change in the order of
/// parameters.
pub(crate) type StoredArguments = BTreeMap<String, Box<RawValue>>;

/// One call of a durable sink.
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredCall {
    /// The version of this format.
    pub format: u32,
    /// The uid of the call's [`ComponentTag`](crate::ComponentTag).
    pub uid: String,
    pub run: StoredRun,
    pub arguments: StoredArguments,
}

impl StoredCall {
    /// The version of the format that this release writes.
    pub const FORMAT: u32 = 1;
}

/// The [`PipelineTag`](crate::PipelineTag) of the run that stored a call.
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredRun {
    pub pipeline: String,
    pub uid: String,
    pub author: String,
    /// When the run started, in milliseconds since the epoch.
    pub started_at: u64,
}
