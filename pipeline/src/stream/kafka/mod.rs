//! Kafka topics as inputs and outputs. Partitions are assigned directly, so no consumer group decides who reads what.

mod input;
mod output;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaErrorCode;
use rdkafka::{ClientConfig, ClientContext};

pub(super) use input::FIXED;
pub use input::{KafkaInput, from_kafka};
pub use output::{KafkaOutput, to_kafka};

use crate::Error;
use crate::core::lock;

/// It has no `Debug`, as it may hold passwords.
#[derive(Clone)]
pub(super) struct Topic {
    name: String,
    pub(super) settings: BTreeMap<String, String>,
}

impl Topic {
    pub(super) fn new(brokers: String, name: String) -> Self {
        Self { name, settings: [("bootstrap.servers".into(), brokers)].into() }
    }

    /// It blocks.
    fn count_partitions(&self) -> Result<u32, Error> {
        let consumer: BaseConsumer<Troubles> =
            self.config(&[]).remove("group.id").create_with_context(Troubles::default()).map_err(plain)?;
        let metadata = consumer.fetch_metadata(Some(&self.name), Duration::from_secs(10)).map_err(|error| {
            // The reasons are events, which only a poll passes on.
            (0..50).for_each(|_| drop(consumer.poll(Duration::from_millis(2))));
            format!("Kafka does not answer: {}", consumer.context().explain(error))
        })?;
        match metadata.topics().first().map(|found| (found.error(), found.partitions().len())) {
            Some((None, partitions @ 1..)) => Ok(partitions as u32),
            Some((Some(error), _)) => Err(format!("the topic {}: {}", self.name, RDKafkaErrorCode::from(error)).into()),
            _ => Err(format!("there is no topic {}", self.name).into()),
        }
    }

    /// The user's settings win over the defaults.
    pub(super) fn config(&self, defaults: &[(&str, &str)]) -> ClientConfig {
        let defaults = defaults.iter().map(|&(key, value)| (key.into(), value.into()));
        let mut config = ClientConfig::from_iter(defaults.chain(self.settings.clone()));
        config.set_log_level(RDKafkaLogLevel::Info);
        config
    }
}

/// A wrong setting is named without its value.
pub(super) fn plain(error: KafkaError) -> Error {
    match error {
        KafkaError::ClientConfig(_, problem, key, _) => format!("the setting `{key}`: {problem}").into(),
        other => other.into(),
    }
}

/// Keeps librdkafka's last word on a connection, since a call that times out does not say why.
#[derive(Clone, Default)]
struct Troubles(Arc<Mutex<Option<String>>>);

impl Troubles {
    fn explain(&self, error: impl std::fmt::Display) -> String {
        lock(&self.0).as_ref().map_or(error.to_string(), |reason| format!("{error}; {reason}"))
    }
}

impl ClientContext for Troubles {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(target: "pipeline", ?level, "librdkafka: {message}");
        if facility == "FAIL" {
            *lock(&self.0) = Some(message.split_once("]: ").map_or(message, |(_thread, reason)| reason).into());
        }
    }

    /// They come to the caller as well.
    fn error(&self, _: KafkaError, _: &str) {}
}

impl ConsumerContext for Troubles {}
