//! Kafka topics as inputs and outputs. Partitions are assigned directly, so no consumer group decides who reads what.
//!
//! A [`KafkaInput`] has a `reader` for its partition, which takes messages from a `client` and has `decoder` make records
//! of them. `placement` checks that those are in the right partition. The reader keeps a `bookmark`, and lets `probe` check
//! that the broker still has the log to which the bookmark refers. `diagnostics` decides which errors end a run.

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
