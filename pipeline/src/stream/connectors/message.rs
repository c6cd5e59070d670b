//! Parses the messages of brokers.

use crate::records::Value;
use crate::records::limits::RECORD_BYTES;

/// Parses a message that holds one JSON record, or returns the reason to reject it.
pub(super) fn parse_record(json: &[u8]) -> Result<Value, String> {
    if json.len() > RECORD_BYTES {
        return Err(format!("it is over the limit of {RECORD_BYTES} bytes"));
    }
    Value::parse_message(json).map_err(|error| format!("it is not valid JSON: {error}"))
}
