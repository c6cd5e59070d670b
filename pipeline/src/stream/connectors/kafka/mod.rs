//! Kafka topics as inputs and outputs. Partitions are assigned directly, so no consumer group decides who reads what.
//!
//! A [`KafkaInput`] has a `reader` for its partition, which takes messages from a `client` and has `decoder` make records
//! of them. `placement` checks that those are in the right partition. The reader keeps a `bookmark`, and lets `probe` check
//! that the broker still has the log to which the bookmark refers. `troubles` decides which errors end a run.

mod bookmark;
mod client;
mod decoder;
mod input;
mod output;
mod partitioner;
mod placement;
mod probe;
mod reader;
mod troubles;

use std::collections::BTreeMap;
use std::time::Duration;

pub(crate) use client::FIXED;
pub use input::{KafkaInput, from_kafka};
pub use output::{KafkaOutput, to_kafka};
use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaErrorCode;

use self::troubles::Troubles;
use crate::Error;

/// It has no `Debug`, as it may hold passwords.
#[derive(Clone)]
pub(crate) struct Topic {
    name: String,
    pub(crate) settings: BTreeMap<String, String>,
}

impl Topic {
    pub(crate) fn new(brokers: String, name: String) -> Self {
        Self { name, settings: [("bootstrap.servers".into(), brokers)].into() }
    }

    /// It blocks.
    fn count_partitions(&self) -> Result<u32, Error> {
        let consumer: BaseConsumer<Troubles> =
            self.config(&[]).remove("group.id").create_with_context(Troubles::default()).map_err(plain)?;
        let metadata = consumer.fetch_metadata(Some(&self.name), Duration::from_secs(10)).map_err(|error| {
            // The reasons are events, which only a poll passes on.
            (0..50).for_each(|_| drop(consumer.poll(Duration::from_millis(2))));
            let troubles = consumer.context();
            let problem = if troubles.is_login_refused() { "refuses the login" } else { "does not answer" };
            format!("Kafka {problem}: {}", troubles.explain(error))
        })?;
        match metadata.topics().first().map(|found| (found.error(), found.partitions().len())) {
            Some((None, partitions @ 1..)) => Ok(partitions as u32),
            Some((Some(error), _)) => Err(format!("the topic {}: {}", self.name, RDKafkaErrorCode::from(error)).into()),
            _ => Err(format!("there is no topic {}", self.name).into()),
        }
    }

    /// The user's settings win over the defaults.
    pub(crate) fn config(&self, defaults: &[(&str, &str)]) -> ClientConfig {
        let defaults = defaults.iter().map(|&(key, value)| (key.into(), value.into()));
        let mut config = ClientConfig::from_iter(defaults.chain(self.settings.clone()));
        config.set_log_level(RDKafkaLogLevel::Info);
        config
    }
}

/// A wrong setting is named without its value.
pub(crate) fn plain(error: KafkaError) -> Error {
    match error {
        KafkaError::ClientConfig(_, problem, key, _) => format!("the setting `{key}`: {problem}").into(),
        other => other.into(),
    }
}
