//! Segments to a Kafka topic.

use std::time::Duration;

use rdkafka::error::KafkaError;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::types::RDKafkaErrorCode;
use serde::Serialize;

use super::{Topic, Troubles, plain};
use crate::Error;
use crate::records::Value;
use crate::stream::Segment;
use crate::stream::plugin::{About, Assignment, OutputPlugin, Start};

/// Writes each segment to a Kafka topic as JSON, with its id in the header `pipeline-id`. Writes are idempotent, and
/// count once all replicas in sync have them.
pub fn to_kafka<T>(brokers: impl Into<String>, topic: impl Into<String>) -> KafkaOutput<T> {
    KafkaOutput {
        topic: Topic::new(brokers.into(), topic.into()),
        key: None,
        headers: None,
        assignment: None,
        producer: None,
    }
}

type ValueOf<T> = Box<dyn Fn(&T) -> Result<Value, serde_json::Error> + Send + Sync>;

/// See [`to_kafka`].
pub struct KafkaOutput<T> {
    pub(in crate::stream) topic: Topic,
    key: Option<ValueOf<T>>,
    headers: Option<ValueOf<T>>,
    assignment: Option<Assignment>,
    producer: Option<(FutureProducer<Troubles>, Troubles)>,
}

/// With Java's partitioner, a key goes where most other producers would put it.
const DEFAULTS: &[(&str, &str)] = &[("enable.idempotence", "true"), ("partitioner", "murmur2_random")];

impl<T> KafkaOutput<T> {
    /// Any setting of librdkafka's, such as `security.protocol`.
    pub fn setting(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.topic.settings.insert(key.into(), value.to_string());
        self
    }

    /// Gives each message a key, which picks its partition: a string as it is, and anything else as JSON.
    pub fn partition_key<K: Serialize>(self, key: impl Fn(&T) -> K + Send + Sync + 'static) -> Self {
        Self { key: Some(Box::new(move |segment| Value::of(&key(segment)))), ..self }
    }

    /// Gives each message headers: the entries of a map, or the fields of a struct.
    pub fn headers<H: Serialize>(self, headers: impl Fn(&T) -> H + Send + Sync + 'static) -> Self {
        Self { headers: Some(Box::new(move |segment| Value::of(&headers(segment)))), ..self }
    }

    fn headers_of(&self, segment: &T, id: &str) -> Result<OwnedHeaders, Error> {
        let given = self.headers.as_ref().map(|headers| headers(segment)).transpose()?.unwrap_or_default();
        if !given.is_null() && given.as_object().is_none() {
            return Err(format!("headers are an object, not {}", given.described()).into());
        }
        let given = given.as_object().into_iter().flat_map(|given| given.iter()).filter(|(name, _)| *name != ID);
        let own = OwnedHeaders::new().insert(Header { key: ID, value: Some(id) });
        Ok(given.fold(own, |all, (key, value)| {
            all.insert(Header { key, value: (!value.is_null()).then(|| value.text()).as_deref() })
        }))
    }
}

const ID: &str = "pipeline-id";

impl<T: Segment> OutputPlugin<T> for KafkaOutput<T> {
    fn about(&self) -> About {
        About::new(format!("Kafka topic {}", self.topic.name))
    }

    fn assign(&mut self, assignment: &Assignment) {
        self.assignment = Some(assignment.clone());
    }

    async fn open(&mut self, start: Start) -> Result<(), Error> {
        // A run that has worked before waits for its broker.
        if !matches!(start, Start::Resume(_)) {
            let topic = self.topic.clone();
            tokio::task::spawn_blocking(move || topic.count_partitions()).await??;
        }
        let troubles = Troubles::default();
        self.producer =
            Some((self.topic.config(DEFAULTS).create_with_context(troubles.clone()).map_err(plain)?, troubles));
        Ok(())
    }

    async fn write(&mut self, segments: &[T]) -> Result<(), Error> {
        let ((producer, troubles), assignment) =
            self.producer.as_ref().zip(self.assignment.as_ref()).ok_or("the topic is not open")?;
        let failed = |error: KafkaError| format!("the topic {}: {}", self.topic.name, troubles.explain(error));
        let mut deliveries = Vec::with_capacity(segments.len());
        for (index, segment) in segments.iter().enumerate() {
            let json = serde_json::to_vec(segment)?;
            let key = self.key.as_ref().map(|key| key(segment)).transpose()?;
            assignment.note_key(key.as_ref());
            let key = key.map(|key| key.text().into_owned());
            let headers = self.headers_of(segment, &assignment.id_of(index, &json))?;
            let mut record = FutureRecord {
                key: key.as_ref(),
                ..FutureRecord::to(&self.topic.name).payload(&json).headers(headers)
            };
            deliveries.push(loop {
                match producer.send_result(record) {
                    Ok(delivery) => break delivery,
                    Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), unsent)) => record = unsent,
                    Err((error, _)) => return Err(failed(error).into()),
                }
                tokio::time::sleep(Duration::from_millis(10)).await;
            });
        }
        for mut delivery in deliveries {
            let delivered = loop {
                match tokio::time::timeout(Duration::from_secs(15), &mut delivery).await {
                    Ok(delivered) => break delivered?,
                    Err(_) => assignment.alert(troubles.explain("Kafka has not taken its messages yet")),
                }
            };
            delivered.map_err(|(error, _)| failed(error))?;
        }
        Ok(())
    }
}
