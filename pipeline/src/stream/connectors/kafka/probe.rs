//! Checks that a partition's log is still the one that has been read, by fetching known messages again.
//!
//! The topic's id and the leader's epoch would tell too, but the rdkafka crate has no safe call for either.

use std::sync::Arc;
use std::time::Duration;

use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::types::RDKafkaErrorCode as Code;
use tokio::time::timeout;

use super::bookmark::{MessageFingerprint, OffsetBookmark};
use super::client::{Client, OffsetRange};
use super::topic::Topic;
use crate::Error;
use crate::stream::connectors::assignment::Assignment;

/// With these settings a consumer fetches one batch at a time, and leaves no request waiting at the broker.
const SETTINGS: &[(&str, &str)] = &[
    ("enable.auto.commit", "false"),
    ("fetch.wait.max.ms", "10"),
    ("max.partition.fetch.bytes", "1"),
    ("queued.min.messages", "1"),
];
const FETCH_TIMEOUT: Duration = Duration::from_secs(60);

/// Fetches known messages again. It has a consumer of its own, so that the reader's consumer keeps its position and
/// what it has fetched.
pub(super) struct Probe {
    pub client: Arc<Client>,
}

/// What has become of a log.
pub(super) enum LogState {
    /// The log has what was read, as far as that has not expired.
    Intact(OffsetRange),
    /// The log's end was cut off, and it may have grown again since. Messages that were read may still be in it.
    Truncated(OffsetRange),
    /// The log has none of the messages that were read.
    Recreated,
    /// The log is a new one, whose last messages were read before that was noticed.
    RecreatedAndPartlyRead,
}

/// Whether a log still has a message that was read.
#[derive(Clone, Copy, PartialEq)]
enum MessagePresence {
    Present,
    /// The log has another message at the offset, or ends before it.
    Lost,
    /// Retention or compaction may have removed the message.
    Unknown,
}

impl Probe {
    pub fn new(topic: &Topic, assignment: &Assignment) -> Result<Self, Error> {
        Ok(Self { client: Client::new(topic, assignment, SETTINGS)? })
    }

    /// Compares the log with the bookmark. If the log is intact, the bookmark notes that.
    pub async fn check(&self, bookmark: &mut OffsetBookmark) -> KafkaResult<LogState> {
        self.discard_events();
        let log_state = self.compare(bookmark).await;
        match log_state {
            Ok(_) => {
                self.discard_events();
                self.client.diagnostics().note_answer();
            }
            Err(_) => self.raise_permanent_error()?,
        }
        log_state
    }

    /// Drops the errors that came while nobody was asking, which may be out of date.
    fn discard_events(&self) {
        while self.client.try_receive().is_some() {}
    }

    /// Returns an error that has been reported and would come again, since a call that times out does not say why.
    fn raise_permanent_error(&self) -> KafkaResult<()> {
        while let Some(received) = self.client.try_receive() {
            if let Err(error) = received
                && self.client.diagnostics().is_permanent(&error)
            {
                return Err(error);
            }
        }
        if self.client.diagnostics().is_login_refused() {
            return Err(KafkaError::MessageConsumption(Code::Authentication));
        }
        Ok(())
    }

    /// Looks for the bookmark's messages in the log, and concludes what has become of the log.
    async fn compare(&self, bookmark: &mut OffsetBookmark) -> KafkaResult<LogState> {
        let offsets = self.client.offsets().await.map_err(|error| match error.rdkafka_error_code() {
            // librdkafka reports `UnknownPartition` here for any error in the topic's metadata, even a temporary one.
            // The probe replaces `UnknownPartition` with a code that does not end the run.
            Some(Code::UnknownPartition) => KafkaError::MetadataFetch(Code::UnknownTopicOrPartition),
            _ => error,
        })?;
        let Some(next) = bookmark.next else { return Ok(LogState::Intact(offsets)) };
        let last = self.look_for(bookmark.last, offsets).await?;
        let checked = match bookmark.checked {
            checked if checked == bookmark.last => last,
            checked => self.look_for(checked, offsets).await?,
        };
        let is_short = offsets.end < next;
        let is_confirmed = checked == MessagePresence::Present && last != MessagePresence::Lost && !is_short;
        if !is_confirmed && self.look_for(bookmark.first, offsets).await? == MessagePresence::Lost {
            let may_have_read_some = bookmark.last != bookmark.checked && last != MessagePresence::Lost;
            return Ok(if may_have_read_some { LogState::RecreatedAndPartlyRead } else { LogState::Recreated });
        }
        if is_short || last == MessagePresence::Lost || checked == MessagePresence::Lost {
            return Ok(LogState::Truncated(offsets));
        }
        if bookmark.first.is_none() && offsets.start < offsets.end {
            bookmark.first = self.fetch(None).await?;
        }
        bookmark.checked = bookmark.last;
        Ok(LogState::Intact(offsets))
    }

    /// Checks whether the log still has a known message at its offset.
    async fn look_for(&self, known: Option<MessageFingerprint>, offsets: OffsetRange) -> KafkaResult<MessagePresence> {
        let Some(known) = known.filter(|known| known.offset >= offsets.start) else {
            return Ok(MessagePresence::Unknown);
        };
        if known.offset >= offsets.end {
            return Ok(MessagePresence::Lost);
        }
        Ok(match self.fetch(Some(known.offset)).await? {
            Some(found) if found == known => MessagePresence::Present,
            Some(found) if found.offset == known.offset => MessagePresence::Lost,
            _ => MessagePresence::Unknown,
        })
    }

    /// Fetches the first message from an offset on, or else the earliest.
    async fn fetch(&self, offset: Option<i64>) -> KafkaResult<Option<MessageFingerprint>> {
        self.client.fetch_from(offset)?;
        let found = match timeout(FETCH_TIMEOUT, self.client.receive()).await {
            Ok(Ok(message)) => Ok(Some(MessageFingerprint::of(&message))),
            Ok(Err(KafkaError::PartitionEOF(_))) => Ok(None),
            Ok(Err(error)) => Err(error),
            Err(_) => Err(KafkaError::MessageConsumption(Code::OperationTimedOut)),
        };
        self.client.stop_fetching()?;
        found
    }
}
