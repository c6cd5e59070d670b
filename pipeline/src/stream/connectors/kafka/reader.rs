//! Reads one partition, through outages and changes to its log.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaErrorCode as Code;
use serde::de::DeserializeOwned;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::bookmark::OffsetBookmark;
use super::client::{Client, OffsetRange};
use super::decoder::MessageDecoder;
use super::diagnostics::Diagnostics;
use super::probe::{LogState, Probe};
use super::topic::Topic;
use crate::Error;
use crate::stream::connectors::Batch;
use crate::stream::connectors::assignment::Assignment;
use crate::stream::model::Segment;

/// The log is checked this often, and also before the first fetch and after any error.
const CHECK_INTERVAL: Duration = Duration::from_secs(5);
/// The pause before the log is checked again, after a failed check or a refused offset.
const RETRY_DELAY: Duration = Duration::from_millis(200);
/// How often the broker is asked where the partition ends.
const END_POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Alternates between receiving a partition's messages and checking its log.
pub(super) struct PartitionReader {
    pub bookmark: OffsetBookmark,
    pub decoder: MessageDecoder,
    client: Arc<Client>,
    probe: Probe,
    assignment: Assignment,
    skips_missing: bool,
    /// The client fetches nothing before the first check, nor after the broker has refused its offset.
    is_fetching: bool,
    /// The kinds of error that have been logged since the log was last checked.
    logged: Vec<Option<Code>>,
    /// When the log is next checked.
    check_at: Instant,
    /// The bookmark's offset, shared with [`poll_log_end`].
    position: Arc<AtomicI64>,
    /// Runs [`poll_log_end`] until it is dropped.
    _end_poller: JoinSet<()>,
}

impl PartitionReader {
    pub fn new(
        topic: &Topic,
        assignment: Assignment,
        bookmark: OffsetBookmark,
        decoder: MessageDecoder,
        skips_missing: bool,
    ) -> Result<Self, Error> {
        let client = Client::new(topic, &assignment, &[])?;
        let probe = Probe::new(topic, &assignment)?;
        let position = Arc::new(AtomicI64::new(0));
        let reader = Self {
            _end_poller: JoinSet::from_iter([poll_log_end(probe.client.clone(), position.clone(), assignment.clone())]),
            bookmark,
            decoder,
            client,
            probe,
            assignment,
            skips_missing,
            is_fetching: false,
            logged: Vec::new(),
            check_at: Instant::now(),
            position,
        };
        reader.publish_position();
        Ok(reader)
    }

    /// Waits until the bookmark has moved, and adds the records that it has passed.
    pub async fn read<T: Segment + DeserializeOwned>(&mut self, batch: &mut Batch<T>) -> Result<(), Error> {
        let before = self.bookmark.next;
        while self.bookmark.next == before {
            self.decoder.report_tombstones_when_due();
            if self.is_fetching && Instant::now() < self.check_at {
                self.receive(batch).await?;
            } else {
                sleep_until(self.check_at).await;
                self.check_log().await?;
            }
        }
        self.publish_position();
        if let Some(next) = self.bookmark.next {
            let client = self.client.clone();
            batch.on_acknowledged(move || client.commit_later(next));
        }
        Ok(())
    }

    fn publish_position(&self) {
        let position = self.bookmark.next.unwrap_or(0);
        self.position.store(position, Relaxed);
        self.assignment.note_position(position as u64);
    }

    /// Waits for a message until the next check is due, and adds what is at hand.
    async fn receive<T: Segment + DeserializeOwned>(&mut self, batch: &mut Batch<T>) -> Result<(), Error> {
        let client = self.client.clone();
        let mut received = timeout_at(self.check_at, client.receive()).await.ok();
        let mut room = batch.room();
        let mut last = None;
        let mut error = None;
        while let Some(result) = received {
            let message = match result {
                Ok(message) => message,
                Err(failure) => {
                    error = Some(failure);
                    break;
                }
            };
            self.decoder.add(&message, batch);
            // The bookmark needs the fingerprint of its first message. After that, only the last of each batch needs
            // one.
            if self.bookmark.checked.is_none() {
                self.bookmark.advance_past(&message);
            }
            last = Some(message);
            room = room.saturating_sub(1);
            received = if room > 0 { client.try_receive() } else { None };
        }
        if let Some(message) = last {
            self.bookmark.advance_past(&message);
            if room > 0 && error.is_none() {
                client.diagnostics().note_answer();
            }
        }
        match error {
            None => {}
            // The log may end in the commit markers of transactions, which have offsets but are never delivered. The
            // bookmark moves past those.
            Some(KafkaError::PartitionEOF(_)) => self.bookmark.next = self.bookmark.next.max(client.position()),
            // librdkafka has one code for an offset that has expired and for a truncated log. The check tells which it is.
            Some(error)
                if matches!(error.rdkafka_error_code(), Some(Code::AutoOffsetReset | Code::OffsetOutOfRange)) =>
            {
                self.is_fetching = false;
                self.check_at = Instant::now() + RETRY_DELAY;
            }
            Some(error) => {
                self.tolerate(error, client.diagnostics())?;
                self.check_at = Instant::now();
            }
        }
        Ok(())
    }

    /// Fails if the error would come again. Otherwise it logs each kind of error once in an outage.
    fn tolerate(&mut self, error: KafkaError, diagnostics: &Diagnostics) -> Result<(), Error> {
        if diagnostics.is_permanent(&error) {
            return Err(format!("the topic {}: {}", self.client.topic, diagnostics.explain(error)).into());
        }
        if !self.logged.contains(&error.rdkafka_error_code()) {
            self.logged.push(error.rdkafka_error_code());
            self.assignment.alert(format!("{}; it is tried again", diagnostics.explain(error)));
        }
        Ok(())
    }

    /// Probes the log, deals with any gap, and starts fetching if the client is not doing so.
    async fn check_log(&mut self) -> Result<(), Error> {
        let log_state = match self.probe.check(&mut self.bookmark).await {
            Ok(log_state) => log_state,
            Err(error) => {
                self.tolerate(error, &self.probe.client.diagnostics().clone())?;
                sleep(RETRY_DELAY).await;
                return Ok(());
            }
        };
        if let Some(Gap { problem, remedy, bookmark }) = self.gap(log_state) {
            let problem = format!("partition {} of {} {problem}", self.client.partition, self.client.topic);
            if !self.skips_missing {
                return Err(format!("{problem}; to keep the state and go on {remedy}, set `skip-missing`").into());
            }
            self.assignment.alert(format!("{problem}; it goes on {remedy}"));
            self.bookmark = bookmark;
            self.is_fetching = false;
        }
        if !mem::replace(&mut self.is_fetching, true) {
            self.client.fetch_from(self.bookmark.next)?;
        }
        self.logged.clear();
        self.check_at = Instant::now() + CHECK_INTERVAL;
        Ok(())
    }

    /// Works out whether messages are missing. It never goes back to a message that may have been read.
    fn gap(&self, log_state: LogState) -> Option<Gap> {
        let OffsetBookmark { next, first, .. } = self.bookmark;
        let next = next?;
        Some(match log_state {
            // A client that is fetching may have the expired messages already.
            LogState::Intact(OffsetRange { start, .. }) if start <= next || self.is_fetching => return None,
            LogState::Intact(OffsetRange { start, .. }) => Gap {
                problem: format!(
                    "has lost the offsets {next} to {}, which were removed before they were read",
                    start - 1
                ),
                remedy: format!("from offset {start}"),
                bookmark: OffsetBookmark { first, ..OffsetBookmark::at(Some(start)) },
            },
            LogState::Truncated(OffsetRange { end, .. }) => Gap {
                problem: format!(
                    "was truncated or replaced after it had been read up to offset {next}, so it has lost messages that \
                     were read, and any that have taken their offsets are not read"
                ),
                remedy: format!("from offset {}", next.min(end)),
                bookmark: OffsetBookmark { first, ..OffsetBookmark::at(Some(next.min(end))) },
            },
            LogState::Recreated => Gap {
                problem: format!(
                    "has none of the messages that were read up to offset {next}, so the topic was recreated or emptied"
                ),
                remedy: "from its earliest message".into(),
                bookmark: OffsetBookmark::at(None),
            },
            LogState::RecreatedAndPartlyRead => Gap {
                problem: format!(
                    "was recreated while it was read, and some new messages before offset {next} were passed over"
                ),
                remedy: format!("from offset {next}"),
                bookmark: OffsetBookmark::at(Some(next)),
            },
        })
    }
}

/// Messages that cannot be read, and how `skip-missing` goes on without them.
struct Gap {
    problem: String,
    remedy: String,
    bookmark: OffsetBookmark,
}

/// Keeps asking where the partition ends, so that the reported lag rises even while back-pressure keeps the input from
/// reading.
async fn poll_log_end(client: Arc<Client>, position: Arc<AtomicI64>, assignment: Assignment) {
    loop {
        let offsets = client.offsets().await.ok();
        // A partition whose messages have all expired has nothing to read, wherever it ends.
        let end = offsets.map(|OffsetRange { start, end }| if start == end { 0 } else { end });
        assignment.note_end(end.map(|end| end as u64));
        if end.is_some_and(|end| end <= position.load(Relaxed)) {
            assignment.note_caught_up();
        }
        sleep(END_POLL_INTERVAL).await;
    }
}
