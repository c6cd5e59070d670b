//! Makes records of messages.

use std::time::{Duration, Instant};

use rdkafka::Message;
use rdkafka::message::{BorrowedMessage, Headers};
use serde::de::DeserializeOwned;

use super::placement::PlacementCheck;
use crate::core::catch;
use crate::records::limits::RECORD_BYTES;
use crate::records::{Object, Value};
use crate::stream::connectors::Batch;
use crate::stream::connectors::assignment::Assignment;
use crate::stream::connectors::message::parse_record;
use crate::stream::model::Segment;

/// A compacted topic may have tombstones all the time, so they are reported no more often than this.
const REPORT_INTERVAL: Duration = Duration::from_secs(60);

/// How messages become records.
#[derive(Clone, Default)]
pub(super) struct DecodeOptions {
    pub key_field: Option<String>,
    pub headers_field: Option<String>,
    pub rejects_tombstones: bool,
}

/// Turns one partition's messages into records, and counts the tombstones that it skips.
pub(super) struct MessageDecoder {
    decode_options: DecodeOptions,
    placement: Option<PlacementCheck>,
    assignment: Assignment,
    /// How many tombstones were skipped since the last report, and the offset of the last.
    tombstones: Option<(u64, i64)>,
    /// The earliest time for the next report of tombstones.
    report_at: Instant,
}

impl MessageDecoder {
    pub fn new(decode_options: DecodeOptions, placement: Option<PlacementCheck>, assignment: Assignment) -> Self {
        Self { decode_options, placement, assignment, tombstones: None, report_at: Instant::now() }
    }

    /// Adds a message's record to the batch, rejects it, or skips it with a warning.
    pub fn add<T: Segment + DeserializeOwned>(&mut self, message: &BorrowedMessage<'_>, batch: &mut Batch<T>) {
        let add_location =
            |reason| format!("offset {} of partition {}: {reason}", message.offset(), message.partition());
        match message.payload() {
            None if self.decode_options.rejects_tombstones => {
                batch.reject(Value::Null, add_location("it has no value".into()))
            }
            None => {
                let earlier = self.tombstones.map_or(0, |(count, _)| count);
                self.tombstones = Some((earlier + 1, message.offset()));
            }
            Some(json) if json.len() > RECORD_BYTES => {
                let bytes = json.len();
                let reason = add_location(format!(
                    "it was skipped, because its {bytes} bytes are over the limit of {RECORD_BYTES}"
                ));
                if self.assignment.has_dead_letters {
                    // The message stays in its topic, so the dead letter needs only its place.
                    batch.reject(Value::Null, reason);
                } else {
                    self.assignment.alert(reason);
                }
            }
            Some(json) => match parse_record(json) {
                Ok(mut record) => match self.complete(&mut record, message) {
                    Ok(()) => batch.push_record(&mut record, add_location),
                    Err(reason) => batch.reject(record, add_location(reason)),
                },
                Err(reason) => batch.reject(text(Some(json)), add_location(reason)),
            },
        }
    }

    /// Adds the message's key and headers to its record, and checks the record's partition.
    fn complete(&self, record: &mut Value, message: &BorrowedMessage<'_>) -> Result<(), String> {
        let DecodeOptions { key_field, headers_field, .. } = &self.decode_options;
        if key_field.is_some() || headers_field.is_some() {
            let Value::Object(fields) = record else {
                return Err("it is no object, so it cannot take its key or headers".into());
            };
            if let Some(field) = key_field {
                fields.insert(field, text(message.key()));
            }
            if let Some(field) = headers_field {
                fields.insert(field, headers_of(message).ok_or("the name of a header is not UTF-8")?);
            }
        }
        self.placement.as_ref().map_or(Ok(()), |placement| placement.check(record))
    }

    pub fn report_tombstones_when_due(&mut self) {
        if self.tombstones.is_some() && self.report_at <= Instant::now() {
            self.report_tombstones();
        }
    }

    /// Tells the user how many tombstones were skipped since the last report, if any were.
    pub fn report_tombstones(&mut self) {
        let Some((count, offset)) = self.tombstones.take() else { return };
        self.report_at = Instant::now() + REPORT_INTERVAL;
        self.assignment.alert(format!(
            "it has skipped {count} tombstone(s), which are messages without a value, up to offset {offset} of partition {}",
            self.assignment.partition
        ));
    }
}

fn text(bytes: Option<&[u8]>) -> Value {
    bytes.map(|bytes| String::from_utf8_lossy(bytes).into_owned()).into()
}

/// Returns a message's headers as an object, or `None` if a name is not UTF-8, on which rdkafka panics.
fn headers_of(message: &BorrowedMessage<'_>) -> Option<Object> {
    let headers = message.headers().into_iter().flat_map(|headers| headers.iter());
    catch(|| Ok(Object::from_iter(headers.map(|header| (header.key, text(header.value)))))).ok()
}
