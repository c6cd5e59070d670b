//! Writes segments to a Kafka topic.

use std::time::Duration;

use rdkafka::error::KafkaError;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{DeliveryFuture, FutureProducer, FutureRecord};
use rdkafka::types::RDKafkaErrorCode;
use serde::Serialize;

use super::diagnostics::Diagnostics;
use super::topic::{Topic, redact_error};
use crate::Error;
use crate::records::Value;
use crate::stream::connectors::assignment::Assignment;
use crate::stream::connectors::{About, OutputPlugin, Start};
use crate::stream::model::Segment;

/// Writes each segment to a Kafka topic as JSON, with its id in the header `pipeline-id`. Writes are idempotent, and
/// count once all replicas in sync have them. A segment that is too large for the topic goes to the
/// dead letters, or is left out with a warning if the workflow has none.
pub fn to_kafka<T>(brokers: impl Into<String>, topic: impl Into<String>) -> KafkaOutput<T> {
    KafkaOutput {
        topic: Topic::new(brokers.into(), topic.into()),
        key: None,
        headers: None,
        assignment: None,
        producer: None,
    }
}

type SegmentToValue<T> = Box<dyn Fn(&T) -> Result<Value, serde_json::Error> + Send + Sync>;

/// An output that writes a Kafka topic. Create it with [`to_kafka`].
pub struct KafkaOutput<T> {
    pub(crate) topic: Topic,
    key: Option<SegmentToValue<T>>,
    headers: Option<SegmentToValue<T>>,
    assignment: Option<Assignment>,
    producer: Option<(FutureProducer<Diagnostics>, Diagnostics)>,
}

/// The producer's settings, unless the user gives others.
const DEFAULTS: &[(&str, &str)] = &[
    ("enable.idempotence", "true"),
    // A write waits for its messages, so no more can come while the producer lingers. librdkafka's default is 5 ms.
    ("linger.ms", "1"),
    // With Java's partitioner, a key goes where most other producers would put it.
    ("partitioner", "murmur2_random"),
    // The topic's own limit decides. This one only stays under the 100 MiB at which a broker drops the connection.
    ("message.max.bytes", "67108864"),
];

impl<T> KafkaOutput<T> {
    /// Sets any of librdkafka's settings, such as `security.protocol`.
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

    /// Makes the message for the segment at this index of those that are being written.
    fn encode(&self, index: usize, segment: &T, assignment: &Assignment) -> Result<OutgoingMessage, Error>
    where
        T: Serialize,
    {
        let value = serde_json::to_vec(segment)?;
        let key = self.key.as_ref().map(|key| key(segment)).transpose()?;
        assignment.note_key(key.as_ref());
        let id = assignment.id_of(index, &value);
        let headers = self.headers_of(segment, &id)?;
        Ok(OutgoingMessage { id, key: key.map(|key| key.text().into_owned()), value, headers })
    }

    /// Builds a message's headers: its id, and then the user's own.
    fn headers_of(&self, segment: &T, id: &str) -> Result<OwnedHeaders, Error> {
        let custom = self.headers.as_ref().map(|headers| headers(segment)).transpose()?.unwrap_or_default();
        if !custom.is_null() && custom.as_object().is_none() {
            return Err(format!("headers are an object, not {}", custom.described()).into());
        }
        let mut headers = OwnedHeaders::new().insert(Header { key: ID_HEADER, value: Some(id) });
        if let Some(custom) = custom.as_object() {
            for (key, value) in custom.iter().filter(|(name, _)| *name != ID_HEADER) {
                let text = (!value.is_null()).then(|| value.text());
                headers = headers.insert(Header { key, value: text.as_deref() });
            }
        }
        Ok(headers)
    }
}

/// The header that holds a segment's id.
const ID_HEADER: &str = "pipeline-id";

impl<T: Segment> OutputPlugin<T> for KafkaOutput<T> {
    fn about(&self) -> About {
        About::new(format!("Kafka topic {}", self.topic.name))
    }

    fn assign(&mut self, assignment: &Assignment) {
        self.assignment = Some(assignment.clone());
    }

    async fn open(&mut self, start: Start) -> Result<(), Error> {
        // A first run checks that the topic can be reached. A resumed run skips that, and waits for its broker.
        if !matches!(start, Start::Resume(_)) {
            let topic = self.topic.clone();
            tokio::task::spawn_blocking(move || topic.count_partitions()).await??;
        }
        let diagnostics = Diagnostics::default();
        self.producer = Some((
            self.topic.config(DEFAULTS).create_with_context(diagnostics.clone()).map_err(redact_error)?,
            diagnostics,
        ));
        Ok(())
    }

    async fn write(&mut self, segments: &[T]) -> Result<(), Error> {
        let ((producer, diagnostics), assignment) =
            self.producer.as_ref().zip(self.assignment.as_ref()).ok_or("the topic is not open")?;
        let sender = MessageSender { producer, diagnostics, assignment, topic: &self.topic.name };
        let too_large = sender
            .send_all(segments.iter().enumerate().map(|(index, segment)| self.encode(index, segment, assignment)))
            .await?;

        // A broker refuses a whole batch that is too large, so only a message that is refused alone is at fault.
        for index in too_large {
            let message = self.encode(index, &segments[index], assignment)?;
            let (id, bytes) = (message.id.clone(), message.value.len());
            if !sender.send_all([Ok(message)].into_iter()).await?.is_empty() {
                let topic = &self.topic.name;
                let reason = format!(
                    "the segment {id} was not written, because its {bytes} bytes are more than the topic {topic} takes"
                );
                assignment.leave_out(index, reason);
            }
        }
        Ok(())
    }
}

/// A segment as Kafka gets it.
struct OutgoingMessage {
    id: String,
    key: Option<String>,
    value: Vec<u8>,
    headers: OwnedHeaders,
}

/// Sends the messages of one write, and waits for the broker's answers.
struct MessageSender<'a> {
    producer: &'a FutureProducer<Diagnostics>,
    diagnostics: &'a Diagnostics,
    assignment: &'a Assignment,
    topic: &'a str,
}

impl MessageSender<'_> {
    /// Waits until the broker has the messages. Returns the indexes of those that were refused as too large.
    async fn send_all(
        &self,
        messages: impl Iterator<Item = Result<OutgoingMessage, Error>>,
    ) -> Result<Vec<usize>, Error> {
        let mut deliveries = Vec::new();
        for message in messages {
            deliveries.push(match self.enqueue(message?).await {
                Ok(delivery) => Some(delivery),
                Err(error) if is_too_large(&error) => None,
                Err(error) => return Err(self.failure(error)),
            });
        }
        let mut too_large = Vec::new();
        for (index, delivery) in deliveries.into_iter().enumerate() {
            let is_accepted = match delivery {
                Some(delivery) => self.is_accepted(delivery).await?,
                None => false,
            };
            if !is_accepted {
                too_large.push(index);
            }
        }
        Ok(too_large)
    }

    /// Hands a message to the producer, and waits while the producer's queue is full.
    async fn enqueue(
        &self,
        OutgoingMessage { key, value, headers, .. }: OutgoingMessage,
    ) -> Result<DeliveryFuture, KafkaError> {
        let mut record =
            FutureRecord { key: key.as_ref(), ..FutureRecord::to(self.topic).payload(&value).headers(headers) };
        loop {
            match self.producer.send_result(record) {
                Ok(delivery) => return Ok(delivery),
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), unsent)) => record = unsent,
                Err((error, _)) => return Err(error),
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// Waits for the broker's answer, which is false for a message that is too large.
    async fn is_accepted(&self, mut delivery: DeliveryFuture) -> Result<bool, Error> {
        loop {
            let Ok(answer) = tokio::time::timeout(Duration::from_secs(15), &mut delivery).await else {
                self.assignment.alert(self.diagnostics.explain("Kafka has not taken its messages yet"));
                continue;
            };
            return match answer? {
                Ok(_) => Ok(true),
                Err((error, _)) if is_too_large(&error) => Ok(false),
                Err((error, _)) => Err(self.failure(error)),
            };
        }
    }

    fn failure(&self, error: KafkaError) -> Error {
        format!("the topic {}: {}", self.topic, self.diagnostics.explain(error)).into()
    }
}

fn is_too_large(error: &KafkaError) -> bool {
    use RDKafkaErrorCode::{MessageBatchTooLarge, MessageSizeTooLarge};
    matches!(error.rdkafka_error_code(), Some(MessageSizeTooLarge | MessageBatchTooLarge))
}
