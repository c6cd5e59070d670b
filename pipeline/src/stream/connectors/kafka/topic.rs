//! A topic's name, with the settings by which its brokers are reached.

use std::collections::BTreeMap;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaErrorCode;

use super::diagnostics::Diagnostics;
use crate::Error;

/// A topic's name and its librdkafka settings. It has no `Debug`, as the settings may hold passwords.
#[derive(Clone)]
pub(crate) struct Topic {
    pub(super) name: String,
    pub(crate) settings: BTreeMap<String, String>,
}

impl Topic {
    pub(crate) fn new(brokers: String, name: String) -> Self {
        Self { name, settings: [("bootstrap.servers".into(), brokers)].into() }
    }

    /// Asks the brokers how many partitions the topic has. This blocks for up to ten seconds.
    pub(super) fn count_partitions(&self) -> Result<u32, Error> {
        let consumer: BaseConsumer<Diagnostics> =
            self.config(&[]).remove("group.id").create_with_context(Diagnostics::default()).map_err(redact_error)?;
        let metadata = consumer.fetch_metadata(Some(&self.name), Duration::from_secs(10)).map_err(|error| {
            // librdkafka reports the reasons as events, which only a poll passes on. This polls for up to 100 ms.
            for _ in 0..50 {
                drop(consumer.poll(Duration::from_millis(2)));
            }
            let diagnostics = consumer.context();
            let problem = if diagnostics.is_login_refused() { "refuses the login" } else { "does not answer" };
            format!("Kafka {problem}: {}", diagnostics.explain(error))
        })?;
        match metadata.topics().first().map(|found| (found.error(), found.partitions().len())) {
            Some((None, partitions @ 1..)) => Ok(partitions as u32),
            Some((Some(error), _)) => Err(format!("the topic {}: {}", self.name, RDKafkaErrorCode::from(error)).into()),
            _ => Err(format!("there is no topic {}", self.name).into()),
        }
    }

    /// Builds a client's configuration, in which the user's settings win over the defaults.
    pub(crate) fn config(&self, defaults: &[(&str, &str)]) -> ClientConfig {
        let defaults = defaults.iter().map(|&(key, value)| (key.into(), value.into()));
        let mut config = ClientConfig::from_iter(defaults.chain(self.settings.clone()));
        // librdkafka has two names for this setting, and would apply them in any order.
        if let Some(linger) = self.settings.get("queue.buffering.max.ms") {
            config.set("linger.ms", linger);
        }
        config.set_log_level(RDKafkaLogLevel::Info);
        config
    }
}

/// Converts an error of librdkafka. A wrong setting is named without its value, which may be a password.
pub(crate) fn redact_error(error: KafkaError) -> Error {
    match error {
        KafkaError::ClientConfig(_, problem, key, _) => format!("the setting `{key}`: {problem}").into(),
        other => other.into(),
    }
}
