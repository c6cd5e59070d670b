//! How far a partition has been read, and the messages by which its log is known again.
//!
//! An offset alone does not say which log it belongs to. A topic that is created again starts at 0, and a log that is
//! truncated gives its last offsets to other messages. librdkafka reads on in either if the offset exists.

use rdkafka::Message;
use serde::{Deserialize, Serialize};

use crate::records::Value;

/// What a Kafka input saves in a checkpoint.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct OffsetBookmark {
    /// The offset to go on from. `None` is the earliest.
    pub next: Option<i64>,
    /// The earliest message that the log is known to have had. Nothing before it has been read.
    pub first: Option<MessageFingerprint>,
    /// The last message that had been read when the log was last found intact. Later ones may be from another log.
    pub checked: Option<MessageFingerprint>,
    /// The last message that was read.
    pub last: Option<MessageFingerprint>,
}

/// A message's offset, and a checksum of its timestamp, key and value.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct MessageFingerprint {
    pub offset: i64,
    checksum: u32,
}

impl MessageFingerprint {
    pub fn of(message: &impl Message) -> Self {
        let mut checksum = flate2::Crc::new();
        checksum.update(&message.timestamp().to_millis().unwrap_or(-1).to_be_bytes());
        checksum.update(message.key().unwrap_or_default());
        checksum.update(message.payload().unwrap_or_default());
        Self { offset: message.offset(), checksum: checksum.sum() }
    }
}

impl OffsetBookmark {
    /// Makes a bookmark that knows nothing of the log.
    pub fn at(next: Option<i64>) -> Self {
        Self { next, ..Self::default() }
    }

    /// Reads a saved bookmark. One of version 1 is the next offset alone, or null.
    pub fn restore(saved: &Value) -> Result<Self, serde_json::Error> {
        if saved.as_object().is_some() { saved.to() } else { saved.to().map(Self::at) }
    }

    /// Notes that everything up to and including this message has been read.
    pub fn advance_past(&mut self, message: &impl Message) {
        let fingerprint = MessageFingerprint::of(message);
        if self.next.is_none() {
            self.first = Some(fingerprint);
        }
        self.checked.get_or_insert(fingerprint);
        self.last = Some(fingerprint);
        self.next = Some(fingerprint.offset + 1);
    }
}
