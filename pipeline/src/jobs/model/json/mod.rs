//! Turns a user's values into JSON and back.
//!
//! [`encode`] refuses what [`decode`] could not bring back. [`serializer`] writes the JSON and makes those checks, and
//! [`error`] says what was refused and where.

mod error;
mod serializer;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use self::serializer::Serializer;
use super::error::JobError;
use super::limits;

/// Writes a value as JSON, within the size limit. The error names the place of anything that would not arrive as it is.
pub(crate) fn encode(what: &'static str, value: &(impl Serialize + ?Sized)) -> Result<Box<RawValue>, JobError> {
    encode_with(Serializer::default(), what, value)
}

/// Like [`encode`], for a handler's result. Its outermost `Option` only says whether the job has a result, so it may be
/// `Some` of a null value.
pub(crate) fn encode_result(result: &impl Serialize) -> Result<Box<RawValue>, JobError> {
    encode_with(Serializer::for_optional_value(), "the job's result", result)
}

/// Writes the value with that serializer, and checks its size. `what` names the value in an error.
fn encode_with(
    serializer: Serializer,
    what: &'static str,
    value: &(impl Serialize + ?Sized),
) -> Result<Box<RawValue>, JobError> {
    let json = serializer.into_json(value);
    let json = json.map_err(|error| JobError::Json { what, problem: format!("has no JSON form: {error}") })?;
    limits::check_size(what, json.get().len(), limits::DATA_BYTES)?;
    Ok(json)
}

/// Reads a value from JSON. The error names the field at fault.
pub(crate) fn decode<T: DeserializeOwned>(what: &'static str, json: &str) -> Result<T, JobError> {
    decode_with(serde_json::Deserializer::from_str(json), what)
}

/// Like [`decode`], for a type that may not be known to own its data. If it does borrow, decoding fails.
pub(crate) fn decode_owned<T: Deserialize<'static>>(what: &'static str, json: &str) -> Result<T, JobError> {
    decode_with(serde_json::Deserializer::from_reader(json.as_bytes()), what)
}

fn decode_with<'de, T: Deserialize<'de>>(
    mut deserializer: serde_json::Deserializer<impl serde_json::de::Read<'de>>,
    what: &'static str,
) -> Result<T, JobError> {
    let value = serde_path_to_error::deserialize(&mut deserializer);
    value.map_err(|error| JobError::Json { what, problem: format!("does not decode: {error}") })
}

/// Whether a field has its default value, and so can be left out of the JSON.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Returns 52 bits of the text's FNV-1a hash. Stores keep it, so it must be the same in every release, and Redis's
/// scripts count exactly only that far.
pub(crate) fn fingerprint(text: &str) -> u64 {
    let mut hash: u64 = 0xcbf2_9ce4_8422_2325;
    for byte in text.bytes() {
        hash = (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    }
    (hash ^ (hash >> 52)) & ((1 << 52) - 1)
}
