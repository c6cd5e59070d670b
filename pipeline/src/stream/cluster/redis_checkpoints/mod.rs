//! Keeps a partition's checkpoints in Redis.
//!
//! [`RedisCheckpointStore`] takes the parts of a checkpoint, has `layout` cut them into the fields of a hash, and sends
//! those to the commands in `checkpoint.lua`. It knows nothing of members or leases, only the fencing token with which
//! its partition was claimed.

mod layout;
mod store;

pub(super) use store::RedisCheckpointStore;
