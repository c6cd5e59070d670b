//! Redis Streams as inputs and outputs.
//!
//! Each partition of a stream has its own `keys`. A [`RedisOutput`] numbers its records, holds them until the next
//! checkpoint, and appends them in `entries` of a bounded size. After each checkpoint it leaves a heartbeat beside the
//! stream. A [`RedisInput`] reads one partition through `fetch`. Its `writers` use the numbers to drop repeated
//! entries, and the heartbeats to decide which writers a watermark waits for. Each input records its position in
//! `readers`, and an output can `trim` the entries before all those positions.
//!
//! A *segment* is one record of a workflow. An entry's *origin* is the name of the workflow partition that wrote it, and
//! its *epoch* tells one life of that writer's state from the next. A *heartbeat* says how far a writer has come. The
//! *outbox* holds the records that wait for a checkpoint. An input's *bookmark* says how far it has read, and its
//! *assignment* says which partition it reads.
//!
//! Terms:
//! - A *run* executes the workflow for one partition. A *writer* is one output task in one run. Its origin stays the
//!   same across restarts, and it gets a new epoch whenever it starts without a checkpoint.
//! - A window's *watermark* is the greatest key, usually an event time, that all its inputs have reached. A window can
//!   fire when the watermark passes its end, so one input that lags holds the window back.
//! - A writer is *drained* once its own inputs have ended, *idle* while they are caught up with their sources, and
//!   otherwise *busy*. Its heartbeat says which.
//! - An input's *lag* is the number of entries that it has not read. A *dead letter* is a record that has been
//!   rejected, with the reason.

mod entries;
mod fetch;
mod input;
mod keys;
mod output;
mod protocol;
mod readers;
mod trim;
mod unread_partitions;
mod writers;

pub(crate) use entries::{EntryChunk, request_bytes_of};
pub use input::{RedisInput, from_redis};
pub(crate) use keys::address;
pub(crate) use output::check_readers;
pub use output::{RedisOutput, to_redis};
pub(crate) use protocol::{COMMON_LUA, OVERHEAD_BYTES, REQUEST_BYTES};
