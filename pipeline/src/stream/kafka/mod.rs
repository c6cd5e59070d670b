//! Kafka topics as inputs and outputs. Partitions are assigned directly, so no consumer group decides who reads what.

mod input;
mod output;
mod settings;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use rdkafka::consumer::ConsumerContext;
use rdkafka::error::KafkaError;
use rdkafka::{ClientConfig, ClientContext};

pub use input::{KafkaInput, from_kafka};
pub use output::{KafkaOutput, to_kafka};
pub(super) use settings::add_plugins;

use crate::Error;
use crate::core::lock;

/// It has no `Debug`, as it may hold passwords.
#[derive(Clone)]
struct Topic {
    name: String,
    settings: BTreeMap<String, String>,
}

impl Topic {
    fn new(brokers: String, name: String) -> Self {
        Self { name, settings: [("bootstrap.servers".into(), brokers)].into() }
    }

    /// The user's settings win over the defaults.
    fn config(&self, defaults: &[(&str, &str)]) -> ClientConfig {
        let defaults = defaults.iter().map(|&(key, value)| (key.into(), value.into()));
        defaults.chain(self.settings.clone()).collect()
    }
}

/// A wrong setting is named without its value.
fn plain(error: KafkaError) -> Error {
    match error {
        KafkaError::ClientConfig(_, problem, key, _) => format!("the setting `{key}`: {problem}").into(),
        other => other.into(),
    }
}

/// Keeps librdkafka's last word on a connection, since a call that times out does not say why.
#[derive(Clone, Default)]
struct Troubles(Arc<Mutex<Option<String>>>);

impl Troubles {
    fn explain(&self, error: KafkaError) -> String {
        lock(&self.0).as_ref().map_or(error.to_string(), |reason| format!("{error}; {reason}"))
    }
}

impl ClientContext for Troubles {
    fn error(&self, error: KafkaError, reason: &str) {
        if error.rdkafka_error_code() != Some(rdkafka::types::RDKafkaErrorCode::AllBrokersDown)
            && !reason.contains("reached end of partition")
        {
            *lock(&self.0) = Some(reason.into());
        }
    }
}

impl ConsumerContext for Troubles {}
