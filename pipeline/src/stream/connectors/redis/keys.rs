//! The names of a stream's keys, and the address of its server.

use crate::store::StoreError;
use crate::store::redis::{RedisAddress, hash_tag};

/// The keys of one partition, which are all in one cluster slot.
#[derive(Clone)]
pub(super) struct PartitionKeys {
    pub stream: String,
    /// The hash of the writers' heartbeats.
    pub writers: String,
    /// The hash of the readers' positions.
    pub readers: String,
}

impl PartitionKeys {
    pub fn of(stream: &str, partition: u32) -> Self {
        let stream = format!("{stream}:{partition}");
        let prefix = if hash_tag(&stream) == stream { format!("{{{stream}}}") } else { stream.clone() };
        Self { stream, writers: format!("{prefix}:writers"), readers: format!("{prefix}:readers") }
    }
}

/// Checks a stream's name, and parses its server's URL. This runs when a plugin is opened, and before that if the
/// plugin comes from a workflow file.
pub(crate) fn address(url: &str, stream: &str) -> Result<RedisAddress, StoreError> {
    if stream.is_empty() || hash_tag(stream) == stream && stream.contains(['{', '}']) {
        return Err(StoreError::Address("a stream's name is not empty, and has braces only as a hash tag".into()));
    }
    RedisAddress::parse(url.trim())
}
