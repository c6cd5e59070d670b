//! Reads records from one partition of a Kafka topic.

use std::marker::PhantomData;

use serde::de::DeserializeOwned;
use tokio::task::spawn_blocking;

use super::bookmark::OffsetBookmark;
use super::decoder::{DecodeOptions, MessageDecoder};
use super::placement::PlacementCheck;
use super::reader::PartitionReader;
use super::topic::Topic;
use crate::Error;
use crate::records::Value;
use crate::stream::connectors::assignment::Assignment;
use crate::stream::connectors::partitioning::Partitioning;
use crate::stream::connectors::{About, Batch, InputPlugin, Supply};
use crate::stream::model::Segment;

/// Reads the JSON records of a Kafka topic, from its start and for ever. `brokers` is a list of `HOST:PORT`, separated
/// by commas.
///
/// Tombstones, and messages of more than 16 MiB, are skipped with a warning.
pub fn from_kafka<T>(brokers: impl Into<String>, topic: impl Into<String>) -> KafkaInput<T> {
    KafkaInput {
        topic: Topic::new(brokers.into(), topic.into()),
        key_fields: Vec::new(),
        decode_options: DecodeOptions::default(),
        skips_missing: false,
        assignment: None,
        reader: None,
        segment: PhantomData,
    }
}

/// An input that reads a Kafka topic. Create it with [`from_kafka`].
pub struct KafkaInput<T> {
    pub(crate) topic: Topic,
    key_fields: Vec<String>,
    decode_options: DecodeOptions,
    skips_missing: bool,
    assignment: Option<Assignment>,
    reader: Option<PartitionReader>,
    segment: PhantomData<fn() -> T>,
}

impl<T> KafkaInput<T> {
    /// Sets any of librdkafka's settings, such as `security.protocol`. `group.id` is by default the workflow's name.
    pub fn setting(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.topic.settings.insert(key.into(), value.to_string());
        self
    }

    /// Says that records that agree in this field are in one partition, which windows and joins need. Call it for each
    /// field of a key that has several.
    ///
    /// A record whose key this process has seen in another partition is rejected. The run also warns if none of the usual
    /// partitioners explains where the keys are.
    pub fn partitioned_by(mut self, field: impl Into<String>) -> Self {
        self.key_fields.push(field.into());
        self
    }

    /// Puts each message's key in this field of its record, as text.
    pub fn key_field(mut self, field: impl Into<String>) -> Self {
        self.decode_options.key_field = Some(field.into());
        self
    }

    /// Puts each message's headers in this field of its record, as an object.
    pub fn headers_field(mut self, field: impl Into<String>) -> Self {
        self.decode_options.headers_field = Some(field.into());
        self
    }

    /// Sends each message without a value to the dead letters. By default those are skipped, and counted in a warning.
    pub fn reject_tombstones(mut self) -> Self {
        self.decode_options.rejects_tombstones = true;
        self
    }

    /// Warns and goes on when messages have expired unread, the log was truncated, or the topic was recreated. No message
    /// is read twice. By default each of these fails the run.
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
            .polled()
            .partitioned(partitioning.by(self.key_fields.clone()))
    }

    fn assign(&mut self, assignment: &Assignment) {
        self.assignment = Some(assignment.clone());
    }

    async fn open(&mut self, bookmark: Option<Value>) -> Result<(), Error> {
        let assignment = self.assignment.take().ok_or("it has no partition")?;
        let bookmark = OffsetBookmark::restore(&bookmark.unwrap_or_default())?;
        let placement = PlacementCheck::new(&self.topic, &self.key_fields, &assignment);
        let decoder = MessageDecoder::new(self.decode_options.clone(), placement, assignment.clone());
        self.reader = Some(PartitionReader::new(&self.topic, assignment, bookmark, decoder, self.skips_missing)?);
        Ok(())
    }

    async fn read(&mut self, batch: &mut Batch<T>) -> Result<Supply, Error> {
        self.reader.as_mut().ok_or("the topic is not open")?.read(batch).await?;
        Ok(Supply::More)
    }

    fn bookmark(&self) -> Value {
        self.reader.as_ref().and_then(|reader| Value::of(&reader.bookmark).ok()).unwrap_or_default()
    }

    async fn close(&mut self) -> Result<(), Error> {
        if let Some(reader) = &mut self.reader {
            reader.decoder.report_tombstones();
        }
        Ok(())
    }
}
