//! The inputs and outputs of workflows. Users reach this module as `stream::plugin`.
//!
//! A plugin implements [`InputPlugin`] or [`OutputPlugin`], and describes itself in an [`About`]. The runtime tells it
//! of its run with an [`Assignment`], and opens it from a bookmark. An input then fills one [`Batch`] after another,
//! and an output is given slices of segments. The built-in plugins are in `memory`, `file`, `redis` and `kafka`.
//!
//! Terms:
//! - A *segment* is one value that flows through a workflow. A *dead letter* is a segment that a task has rejected,
//!   with the reason.
//! - A *run* executes the workflow for one *partition*, which is one share of its inputs.
//! - A *bookmark* is what a plugin saves in a checkpoint, so that a resumed run can go on from there.
//! - An input is *drained* once it has ended, *caught up* while it has read all that its source has, and *idle* once it
//!   has been caught up and quiet for its timeout. Its *lag* is the number of unread records.
//! - A batch is *acknowledged* once everything that came of it is written.
//! - The *outbox* holds an output's records back until a checkpoint covers them.
//! - An input is *stored* if it has all its segments ready, as a file does, and otherwise *live*. It is *consumed* if
//!   its source deletes the segments that are acknowledged, as a queue does.
//! - A *polled* input asks a remote source for records again and again, and reports each time that it finds none. Any
//!   other input counts as caught up whenever its read is waiting.
//! - A *followed* file is read as it grows. *Rotation* moves its contents to another name, and starts the file afresh.
//! - An input's *reader* is the part of the runtime that calls the plugin. Its *writers* are whatever produces the
//!   records in its source.

mod about;
mod activity;
mod assignment;
mod batch;
mod erased;
mod file;
#[cfg(feature = "kafka")]
mod kafka;
mod memory;
#[cfg(any(feature = "redis", feature = "kafka"))]
mod message;
mod partitioning;
#[cfg(feature = "redis")]
mod redis;
mod spare;
mod traits;

pub use about::About;
pub(crate) use activity::{DEFAULT_IDLE_TIMEOUT, InputActivity};
pub use assignment::Assignment;
pub use batch::Batch;
pub(crate) use batch::Callback;
pub(crate) use erased::{DynInput, DynOutput};
pub(crate) use file::identity;
pub use file::{FileInput, FileOutput, from_file, from_stdin, to_file, to_stdout};
#[cfg(feature = "kafka")]
pub(crate) use kafka::{FIXED_SETTINGS, Topic, redact_error};
#[cfg(feature = "kafka")]
pub use kafka::{KafkaInput, KafkaOutput, from_kafka, to_kafka};
pub use memory::{discard, from_channel, from_iter, from_stream, to_channel};
pub(crate) use partitioning::{CountPartitions, PartitionCount, Placement};
pub use partitioning::{Partitioning, partition_of};
#[cfg(feature = "redis")]
pub(crate) use redis::{
    COMMON_LUA, EntryChunk, OVERHEAD_BYTES, REQUEST_BYTES, address, check_readers, request_bytes_of,
};
#[cfg(feature = "redis")]
pub use redis::{RedisInput, RedisOutput, from_redis, to_redis};
pub(crate) use spare::SpareRecords;
pub use traits::{InputPlugin, OutputPlugin, Start, Supply};
