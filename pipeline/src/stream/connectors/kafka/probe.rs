//! Checks that a partition's log is still the one that has been read, by fetching known messages again.
//!
//! The topic's id and the leader's epoch would tell too, but the rdkafka crate has no safe call for either.

use std::sync::Arc;
use std::time::Duration;

use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::types::RDKafkaErrorCode as Code;
use tokio::time::timeout;

use super::Topic;
use super::bookmark::{Bookmark, Fingerprint};
use super::client::{Client, Extent};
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

/// It has a consumer of its own, so that the reader's keeps its place and what it has fetched.
pub(super) struct Probe {
    pub client: Arc<Client>,
}

/// What has become of a log.
pub(super) enum Finding {
    /// It has what was read, as far as that has not expired.
    Intact(Extent),
    /// Its end was cut off, and it may have grown again since. Messages that were read may still be in it.
    Truncated(Extent),
    /// It has none of the messages that were read.
    Recreated,
    /// It is another log, whose last messages were read before that was noticed.
    RecreatedAndPartlyRead,
}

#[derive(Clone, Copy, PartialEq)]
enum Presence {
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
    pub async fn check(&self, bookmark: &mut Bookmark) -> KafkaResult<Finding> {
        self.discard_events();
        let finding = self.compare(bookmark).await;
        match finding {
            Ok(_) => {
                self.discard_events();
                self.client.troubles().note_answer();
            }
            Err(_) => self.raise_lasting_error()?,
        }
        finding
    }

    /// Drops the errors that came while nobody was asking, which may be out of date.
    fn discard_events(&self) {
        while self.client.try_receive().is_some() {}
    }

    /// Returns an error that has been reported and would come again, since a call that times out does not say why.
    fn raise_lasting_error(&self) -> KafkaResult<()> {
        while let Some(received) = self.client.try_receive() {
            if let Err(error) = received
                && self.client.troubles().is_lasting(&error)
            {
                return Err(error);
            }
        }
        if self.client.troubles().is_login_refused() {
            return Err(KafkaError::MessageConsumption(Code::Authentication));
        }
        Ok(())
    }

    async fn compare(&self, bookmark: &mut Bookmark) -> KafkaResult<Finding> {
        let extent = self.client.extent().await.map_err(|error| match error.rdkafka_error_code() {
            // This call gives that code for any error in the topic's metadata, even for one that passes.
            Some(Code::UnknownPartition) => KafkaError::MetadataFetch(Code::UnknownTopicOrPartition),
            _ => error,
        })?;
        let Some(next) = bookmark.next else { return Ok(Finding::Intact(extent)) };
        let last = self.look_for(bookmark.last, extent).await?;
        let checked = match bookmark.checked {
            checked if checked == bookmark.last => last,
            checked => self.look_for(checked, extent).await?,
        };
        let is_short = extent.end < next;
        let is_confirmed = checked == Presence::Present && last != Presence::Lost && !is_short;
        if !is_confirmed && self.look_for(bookmark.first, extent).await? == Presence::Lost {
            let may_have_read_some = bookmark.last != bookmark.checked && last != Presence::Lost;
            return Ok(if may_have_read_some { Finding::RecreatedAndPartlyRead } else { Finding::Recreated });
        }
        if is_short || last == Presence::Lost || checked == Presence::Lost {
            return Ok(Finding::Truncated(extent));
        }
        if bookmark.first.is_none() && extent.start < extent.end {
            bookmark.first = self.fetch(None).await?;
        }
        bookmark.checked = bookmark.last;
        Ok(Finding::Intact(extent))
    }

    async fn look_for(&self, known: Option<Fingerprint>, extent: Extent) -> KafkaResult<Presence> {
        let Some(known) = known.filter(|known| known.offset >= extent.start) else { return Ok(Presence::Unknown) };
        if known.offset >= extent.end {
            return Ok(Presence::Lost);
        }
        Ok(match self.fetch(Some(known.offset)).await? {
            Some(found) if found == known => Presence::Present,
            Some(found) if found.offset == known.offset => Presence::Lost,
            _ => Presence::Unknown,
        })
    }

    /// Fetches the first message from an offset on, or else the earliest.
    async fn fetch(&self, offset: Option<i64>) -> KafkaResult<Option<Fingerprint>> {
        self.client.fetch_from(offset)?;
        let found = match timeout(FETCH_TIMEOUT, self.client.receive()).await {
            Ok(Ok(message)) => Ok(Some(Fingerprint::of(&message))),
            Ok(Err(KafkaError::PartitionEOF(_))) => Ok(None),
            Ok(Err(error)) => Err(error),
            Err(_) => Err(KafkaError::MessageConsumption(Code::OperationTimedOut)),
        };
        self.client.stop_fetching()?;
        found
    }
}
