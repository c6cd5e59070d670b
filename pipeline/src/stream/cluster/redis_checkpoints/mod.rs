//! Keeps a partition's checkpoints in Redis.
//!
//! [`RedisCheckpointStore`] takes the parts of a checkpoint, has `layout` cut them into the fields of a hash, and sends
//! those to the commands in `checkpoint.lua`. It knows nothing of members or leases, only the fencing token with which
//! its partition was claimed.
//!
//! Terms:
//! - A *part* of a checkpoint is one named piece of its state, as a list of encoded *blocks*.
//! - A *piece* is a block, or a slice of a large one, in one field of the hash.
//! - A *fencing token* identifies one claim of a partition. Redis refuses it after a later claim.
//! - A *scope* says which keys can be written in one transaction with the checkpoint. A checkpoint's *output* is the
//!   records that outputs have held back for such keys.

mod layout;
mod store;

pub(super) use store::RedisCheckpointStore;
