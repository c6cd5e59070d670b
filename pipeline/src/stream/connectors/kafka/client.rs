//! Wraps a librdkafka consumer that is assigned one partition.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use futures_util::FutureExt;
use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::error::KafkaResult;
use rdkafka::message::BorrowedMessage;
use rdkafka::{Offset, TopicPartitionList};
use tokio::task::{spawn_blocking, unconstrained};

use super::diagnostics::Diagnostics;
use super::topic::{Topic, redact_error};
use crate::Error;
use crate::stream::connectors::assignment::Assignment;

/// The consumer's settings, unless the user gives others.
const DEFAULTS: &[(&str, &str)] = &[
    ("auto.commit.interval.ms", "1000"),
    // There is a consumer for each partition, so each gets a small queue of 8 MiB.
    ("queued.max.messages.kbytes", "8192"),
    ("fetch.queue.backoff.ms", "10"),
    // A broker sends a message whole, however large. A consumer that refused it would never get past it.
    ("receive.message.max.bytes", "2147483647"),
];

/// The settings on which checkpoints rely.
pub(crate) const FIXED_SETTINGS: &[(&str, &str)] =
    &[("enable.auto.offset.store", "false"), ("auto.offset.reset", "error"), ("enable.partition.eof", "true")];

/// A consumer for one partition.
pub(super) struct Client {
    /// The consumer, which is `None` only while the client is being dropped.
    consumer: Option<StreamConsumer<Diagnostics>>,
    pub topic: String,
    pub partition: i32,
}

/// The offsets that a broker has of a partition.
#[derive(Clone, Copy)]
pub(super) struct OffsetRange {
    pub start: i64,
    /// The offset that the next message will get.
    pub end: i64,
}

impl Client {
    /// Makes a client that does not fetch yet. `overrides` win over the user's settings.
    pub fn new(topic: &Topic, assignment: &Assignment, overrides: &[(&str, &str)]) -> Result<Arc<Self>, Error> {
        let mut config = topic.config(&[DEFAULTS, &[("group.id", &assignment.workflow)]].concat());
        for &(key, value) in FIXED_SETTINGS.iter().chain(overrides) {
            config.set(key, value);
        }
        let consumer = config.create_with_context(Diagnostics::default()).map_err(redact_error)?;
        Ok(Arc::new(Self {
            consumer: Some(consumer),
            topic: topic.name.clone(),
            partition: assignment.partition as i32,
        }))
    }

    fn consumer(&self) -> &StreamConsumer<Diagnostics> {
        self.consumer.as_ref().expect("the consumer is taken only when the client is dropped")
    }

    pub fn diagnostics(&self) -> &Diagnostics {
        self.consumer().context()
    }

    /// Fetches from an offset, or else from the earliest. Messages that were fetched before are dropped.
    pub fn fetch_from(&self, offset: Option<i64>) -> KafkaResult<()> {
        self.consumer().assign(&self.list(offset.map_or(Offset::Beginning, Offset::Offset))?)
    }

    pub fn stop_fetching(&self) -> KafkaResult<()> {
        self.consumer().unassign()
    }

    pub async fn receive(&self) -> KafkaResult<BorrowedMessage<'_>> {
        self.consumer().recv().await
    }

    /// Like [`Self::receive`], but returns `None` instead of waiting.
    pub fn try_receive(&self) -> Option<KafkaResult<BorrowedMessage<'_>>> {
        loop {
            // The consumer also returns `Pending` after it has handled a log line, although its queue may have more. So
            // a poll that handled a log line does not show that the queue is empty.
            let before = self.diagnostics().log_lines();
            let received = unconstrained(self.receive()).now_or_never();
            if received.is_some() || self.diagnostics().log_lines() == before {
                return received;
            }
        }
    }

    /// Returns the offset after all that has been received, including the markers of transactions.
    pub fn position(&self) -> Option<i64> {
        let positions = self.consumer().position().ok()?;
        positions.elements().first()?.offset().to_raw().filter(|&offset| offset >= 0)
    }

    /// Has an offset committed soon. Only lag monitors read committed offsets, so a commit that is lost does no harm.
    pub fn commit_later(&self, offset: i64) {
        drop(self.list(Offset::Offset(offset)).and_then(|offsets| self.consumer().store_offsets(&offsets)));
    }

    /// Asks the partition's leader which offsets it has, and waits up to two seconds for the answer.
    pub async fn offsets(self: &Arc<Self>) -> KafkaResult<OffsetRange> {
        let own = self.clone();
        let asking =
            spawn_blocking(move || own.consumer().fetch_watermarks(&own.topic, own.partition, Duration::from_secs(2)));
        let (start, end) = asking.await.map_err(|_| rdkafka::error::KafkaError::Canceled)??;
        Ok(OffsetRange { start, end })
    }

    /// Builds the list that holds only this partition, at this offset.
    fn list(&self, offset: Offset) -> KafkaResult<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(&self.topic, self.partition, offset)?;
        Ok(list)
    }
}

/// Dropping a consumer commits its offsets, and waits long for a broker that is down. This waits only briefly.
impl Drop for Client {
    fn drop(&mut self) {
        let consumer = self.consumer.take();
        let (closing, closed) = mpsc::channel::<()>();
        std::thread::spawn(move || drop((consumer, closing)));
        let _ = closed.recv_timeout(Duration::from_millis(200));
    }
}
