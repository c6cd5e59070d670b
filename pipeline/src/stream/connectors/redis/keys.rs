//! The names of a stream's keys, and the address of its server.

use crate::store::StoreError;
use crate::store::redis::{RedisAddress, hash_tag};

/// The keys of one partition: its stream, and the hash of its writers' heartbeats, which is in the same cluster slot.
#[derive(Clone)]
pub(super) struct PartitionKeys {
    pub stream: String,
    pub writers: String,
}

impl PartitionKeys {
    pub fn of(stream: &str, partition: u32) -> Self {
        let stream = format!("{stream}:{partition}");
        let writers =
            if hash_tag(&stream) == stream { format!("{{{stream}}}:writers") } else { format!("{stream}:writers") };
        Self { stream, writers }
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
