//! Records from one partition of a Kafka topic.

use std::marker::PhantomData;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use futures_util::FutureExt;
use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::types::RDKafkaErrorCode as Code;
use rdkafka::{Message, Offset, TopicPartitionList};
use serde::de::DeserializeOwned;
use tokio::task::{JoinSet, spawn_blocking, unconstrained};

use super::{Topic, Troubles, plain};
use crate::Error;
use crate::core::error::catch;
use crate::records::{Object, Value};
use crate::stream::Segment;
use crate::stream::plugin::{About, Assignment, Batch, InputPlugin, Partitioning, Supply, parse_record};

/// The JSON records of a Kafka topic, from its start and for ever. `brokers` are `HOST:PORT`, with commas between.
pub fn from_kafka<T>(brokers: impl Into<String>, topic: impl Into<String>) -> KafkaInput<T> {
    let (key_fields, fields, skips_missing, assignment, reading) = Default::default();
    KafkaInput {
        topic: Topic::new(brokers.into(), topic.into()),
        key_fields,
        fields,
        skips_missing,
        assignment,
        reading,
        segment: PhantomData,
    }
}

/// See [`from_kafka`].
pub struct KafkaInput<T> {
    pub(in crate::stream) topic: Topic,
    key_fields: Vec<String>,
    fields: Fields,
    skips_missing: bool,
    assignment: Option<Assignment>,
    reading: Option<Reading>,
    segment: PhantomData<fn() -> T>,
}

/// Where a message's key and its headers go in the record.
#[derive(Default)]
struct Fields {
    key: Option<String>,
    headers: Option<String>,
}

struct Reading {
    client: Arc<Client>,
    assignment: Assignment,
    /// The offset to go on from. `None` is the earliest.
    next: Option<i64>,
    is_down: bool,
    _gauge: JoinSet<()>,
}

struct Client {
    consumer: Closing,
    topic: String,
    partition: i32,
}

const DEFAULTS: &[(&str, &str)] = &[
    ("auto.commit.interval.ms", "1000"),
    // There is a consumer for each partition.
    ("queued.max.messages.kbytes", "8192"),
    ("fetch.queue.backoff.ms", "10"),
];

/// What the checkpoints rely on.
pub(in crate::stream) const FIXED: &[(&str, &str)] =
    &[("enable.auto.offset.store", "false"), ("auto.offset.reset", "error"), ("enable.partition.eof", "true")];

impl<T> KafkaInput<T> {
    /// Any setting of librdkafka's, such as `security.protocol`. `group.id` is by default the workflow's name.
    pub fn setting(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.topic.settings.insert(key.into(), value.to_string());
        self
    }

    /// Says that records that agree in this field are in one partition, which windows and joins need. It is trusted.
    /// Call it for each field of a key that has several.
    pub fn partitioned_by(mut self, field: impl Into<String>) -> Self {
        self.key_fields.push(field.into());
        self
    }

    /// Puts each message's key in this field of its record, as text.
    pub fn key_field(mut self, field: impl Into<String>) -> Self {
        self.fields.key = Some(field.into());
        self
    }

    /// Likewise its headers, as an object.
    pub fn headers_field(mut self, field: impl Into<String>) -> Self {
        self.fields.headers = Some(field.into());
        self
    }

    /// Warns of messages that were removed before they were read, and goes on from the earliest. By default that fails
    /// the run.
    pub fn skip_missing(self) -> Self {
        Self { skips_missing: true, ..self }
    }
}

impl<T: Segment + DeserializeOwned> InputPlugin for KafkaInput<T> {
    type Segment = T;

    fn about(&self) -> About {
        let topic = self.topic.clone();
        let partitioning = Partitioning::asked(move || {
            let topic = topic.clone();
            async { spawn_blocking(move || topic.count_partitions()).await? }
        });
        About::new(format!("Kafka topic {}", self.topic.name))
            .resumable()
            .partitioned(partitioning.by(self.key_fields.clone()))
    }

    fn assign(&mut self, assignment: &Assignment) {
        self.assignment = Some(assignment.clone());
    }

    async fn open(&mut self, bookmark: Option<Value>) -> Result<(), Error> {
        let (assignment, next) =
            (self.assignment.take().ok_or("it has no partition")?, bookmark.unwrap_or_default().to()?);
        let mut config = self.topic.config(&[DEFAULTS, &[("group.id", &assignment.workflow)]].concat());
        FIXED.iter().for_each(|&(key, value)| _ = config.set(key, value));
        let consumer = Closing(Some(config.create_with_context(Troubles::default()).map_err(plain)?));
        let client =
            Arc::new(Client { consumer, topic: self.topic.name.clone(), partition: assignment.partition as i32 });
        client.consumer.assign(&client.at(next)?)?;
        assignment.note_position(next.unwrap_or(0) as u64);
        let _gauge = JoinSet::from_iter([gauge(client.clone(), assignment.clone())]);
        self.reading = Some(Reading { client, assignment, next, is_down: false, _gauge });
        Ok(())
    }

    async fn read(&mut self, batch: &mut Batch<T>) -> Result<Supply, Error> {
        let reading = self.reading.as_mut().ok_or("the topic is not open")?;
        let (client, before) = (reading.client.clone(), reading.next);
        let mut received = Some(client.consumer.recv().await);
        while let Some(result) = received {
            match result {
                Ok(message) => {
                    (reading.next, reading.is_down) = (Some(message.offset() + 1), false);
                    add(batch, &message, &self.fields);
                }
                Err(error) => reading.bear(error, self.skips_missing, batch)?,
            }
            received = if batch.room() > 0 { unconstrained(client.consumer.recv()).now_or_never() } else { None };
        }
        if let Some(next) = reading.next.filter(|&next| Some(next) != before) {
            reading.assignment.note_position(next as u64);
            // Only lag monitors read these, so one that is lost does no harm.
            batch.on_acknowledged(move || {
                drop(client.at(Some(next)).and_then(|offsets| client.consumer.store_offsets(&offsets)))
            });
        }
        Ok(Supply::More)
    }

    fn bookmark(&self) -> Value {
        self.reading.as_ref().and_then(|reading| reading.next).into()
    }
}

impl Reading {
    /// librdkafka connects and fetches again by itself, so only what cannot mend fails the run.
    fn bear<T>(&mut self, error: KafkaError, skips_missing: bool, batch: &mut Batch<T>) -> Result<(), Error> {
        let Client { consumer, topic, partition } = &*self.client;
        let is_for_good = |code| {
            use Code::*;
            [
                Fatal,
                Authentication,
                TopicAuthorizationFailed,
                UnknownTopic,
                UnknownPartition,
                NotImplemented,
                BadCompression,
            ]
            .contains(&code)
        };
        match (&error, error.rdkafka_error_code()) {
            (KafkaError::PartitionEOF(_), _) => {
                // The last offsets may be those of transactions' markers.
                let position = consumer.position().ok().and_then(|all| all.elements().first()?.offset().to_raw());
                self.next = self.next.max(position.filter(|&offset| offset >= 0));
            }
            (_, Some(Code::AutoOffsetReset | Code::OffsetOutOfRange)) => {
                let loss = format!(
                    "partition {partition} of {topic} does not have offset {} any more, so messages may have been removed before they were read",
                    self.next.unwrap_or(0)
                );
                if !skips_missing {
                    return Err(format!("{loss}; to go on from its earliest, set `skip-missing`").into());
                }
                batch.warn(loss);
                self.next = None;
                consumer.assign(&self.client.at(None)?)?;
            }
            (KafkaError::MessageConsumptionFatal(_), _) => return Err(consumer.context().explain(error).into()),
            (_, Some(code)) if is_for_good(code) => return Err(consumer.context().explain(error).into()),
            _ if std::mem::replace(&mut self.is_down, true) => {}
            _ => self.assignment.alert(format!("{}; it is tried again", consumer.context().explain(error))),
        }
        Ok(())
    }
}

fn add<T: Segment + DeserializeOwned>(
    batch: &mut Batch<T>,
    message: &BorrowedMessage<'_>,
    Fields { key: key_field, headers: headers_field }: &Fields,
) {
    let text = |bytes: Option<&[u8]>| Value::from(bytes.map(|bytes| String::from_utf8_lossy(bytes).into_owned()));
    let place = |reason| format!("offset {} of partition {}: {reason}", message.offset(), message.partition());
    match message.payload().ok_or("it has no value".into()).and_then(parse_record) {
        Ok(Value::Object(mut record)) => {
            key_field.iter().for_each(|field| drop(record.insert(field, text(message.key()))));
            if let Some(field) = headers_field {
                let headers = message.headers().into_iter().flat_map(|headers| headers.iter());
                // rdkafka panics on such a name.
                let Ok(headers) =
                    catch(|| Ok(Object::from_iter(headers.map(|header| (header.key, text(header.value))))))
                else {
                    return batch.reject(record, place("the name of a header is not UTF-8".into()));
                };
                record.insert(field, headers);
            }
            batch.push_record(record.into(), place);
        }
        Ok(record) if key_field.is_none() && headers_field.is_none() => batch.push_record(record, place),
        Ok(record) => batch.reject(record, place("it is no object, so it cannot take its key or headers".into())),
        Err(reason) => batch.reject(text(message.payload()), place(reason)),
    }
}

/// The lag has to rise also while the workflow takes nothing.
async fn gauge(client: Arc<Client>, assignment: Assignment) {
    loop {
        let own = client.clone();
        let ends = spawn_blocking(move || {
            own.consumer.fetch_watermarks(&own.topic, own.partition, Duration::from_secs(2)).ok()
        })
        .await
        .ok()
        .flatten();
        // A partition whose messages have all expired has nothing to read, wherever it ends.
        assignment.note_end(ends.map(|(low, high)| if low == high { 0 } else { high as u64 }));
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

impl Client {
    fn at(&self, offset: Option<i64>) -> Result<TopicPartitionList, KafkaError> {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(&self.topic, self.partition, offset.map_or(Offset::Beginning, Offset::Offset))?;
        Ok(list)
    }
}

/// Dropping a consumer commits its offsets, and waits long for a broker that is down. This waits only briefly.
struct Closing(Option<StreamConsumer<Troubles>>);

impl std::ops::Deref for Closing {
    type Target = StreamConsumer<Troubles>;

    fn deref(&self) -> &Self::Target {
        self.0.as_ref().expect("it is taken only when this is dropped")
    }
}

impl Drop for Closing {
    fn drop(&mut self) {
        let (consumer, (closing, closed)) = (self.0.take(), mpsc::channel::<()>());
        std::thread::spawn(move || drop((consumer, closing)));
        let _ = closed.recv_timeout(Duration::from_millis(200));
    }
}
