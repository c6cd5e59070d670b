//! How far an input has been read.

use serde::{Deserialize, Serialize};

use crate::records::Value;

/// How far an input has been read, since the run first started. It is saved in checkpoints.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct InputProgress {
    /// How many records the plugin has read.
    pub read: u64,
    /// How many of those records could not be turned into segments, and were rejected.
    pub unreadable: u64,
    /// What the plugin needs to go on after them.
    pub bookmark: Value,
    pub is_drained: bool,
}
