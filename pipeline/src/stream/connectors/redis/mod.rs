//! Redis Streams as inputs and outputs, and Redis as the place where processes share partitions and their state.

mod entries;
mod input;
mod output;
mod unread_partitions;
mod writers;

pub(crate) use entries::{Entries, weight_of};
pub use input::{RedisInput, from_redis};
pub use output::{RedisOutput, to_redis};

use crate::store::StoreError;
use crate::store::redis::{Address, hash_tag};

pub(crate) const APPEND: &str = include_str!("append.lua");

/// About how many bytes one request or reply carries. A single record that is larger travels alone.
pub(crate) const REQUEST_BYTES: usize = 1 << 20;
/// What each entry or field counts for beside its own bytes, so that many small ones are bounded too.
pub(crate) const OVERHEAD_BYTES: usize = 64;

/// One partition's stream, and the hash in the same slot in which its writers say how far they are.
#[derive(Clone)]
struct Keys {
    stream: String,
    writers: String,
}

impl Keys {
    fn of(stream: &str, partition: u32) -> Self {
        let stream = format!("{stream}:{partition}");
        let writers =
            if hash_tag(&stream) == stream { format!("{{{stream}}}:writers") } else { format!("{stream}:writers") };
        Self { stream, writers }
    }
}

/// Its name is checked when the plugin is opened, and before that if it comes from a file.
pub(crate) fn address(url: &str, stream: &str) -> Result<Address, StoreError> {
    if stream.is_empty() || hash_tag(stream) == stream && stream.contains(['{', '}']) {
        return Err(StoreError::Address("a stream's name is not empty, and has braces only as a hash tag".into()));
    }
    Address::parse(url.trim())
}
