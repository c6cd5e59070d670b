//! Kafka topics as inputs and outputs. Partitions are assigned directly, so no consumer group decides who reads what.
//!
//! A [`KafkaInput`] has a `reader` for its partition, which takes messages from a `client` and has `decoder` make records
//! of them. `placement` checks that those are in the right partition. The reader keeps a `bookmark`, and lets `probe` check
//! that the broker still has the log to which the bookmark refers. `diagnostics` decides which errors end a run.
//!
//! Terms:
//! - A *segment* is one value that flows through a workflow. A *dead letter* is a segment that a task has rejected,
//!   with the reason.
//! - A *bookmark* is what a plugin saves in a checkpoint, so that a resumed run can go on from there. An input's has
//!   the next offset, and the *fingerprints* (offset and checksum) of a few messages that were read.
//! - A partition's *log* is its messages on the broker. A *tombstone* is a message without a value.
//! - An *assignment* tells a plugin its task and partition, and takes its reports to the run.
//! - A *run* executes the workflow for one partition. An input's *lag* is the number of messages that it has not read.
//! - A *partitioner* is the hash by which a producer picks a key's partition. It *explains* a key if it would have put
//!   the key in the partition where the key was found.
//! - A *gap* is a range of messages that were removed from the log before they were read.
//! - *Version 1* is the first released format of the saved state, which can still be read.

mod bookmark;
mod client;
mod decoder;
mod diagnostics;
mod input;
mod output;
mod partitioner;
mod placement;
mod probe;
mod reader;
mod topic;

pub(crate) use client::FIXED_SETTINGS;
pub use input::{KafkaInput, from_kafka};
pub use output::{KafkaOutput, to_kafka};
pub(crate) use topic::{Topic, redact_error};
