//! A hash of JSON values that is the same in every run, on every platform and with every version of Rust.
//!
//! Checkpoints hold these hashes, so the bytes that are hashed for a value must never change. They are written out here
//! because the standard `Hash` trait makes no such promise.

use std::hash::Hasher;

use siphasher::sip::SipHasher13;

use crate::records::number::NumberRepr;
use crate::records::{Number, Value};

/// Returns the SipHash-1-3 of a value, with a key of zeros.
///
/// Numbers have one hash however they are written, and objects whatever the order of their entries. A cell has the hash
/// of the number that prints as its text, or else of that text.
pub fn stable_hash(value: &Value) -> u64 {
    match value {
        Value::Null => hash_bytes(b'0', &[]),
        Value::Bool(flag) => hash_bytes(b'b', &[u8::from(*flag)]),
        Value::Number(number) => hash_number(*number),
        Value::String(text) => hash_text(text),
        Value::Cell(cell) if cell.as_str().starts_with(|first: char| first.is_ascii_digit() || first == '-') => {
            stable_hash(&Value::key_with_text(cell.as_str()))
        }
        Value::Cell(cell) => hash_text(cell.as_str()),
        Value::LongNumber(_) => {
            let exact = value.quantity().unwrap_or_default().exact;
            match exact.as_number() {
                Some(number) => hash_number(number),
                None => hash_bytes(b'l', exact.digits().to_string().as_bytes()),
            }
        }
        Value::Array(elements) => hash_sequence(b'a', elements.iter().map(stable_hash)),
        Value::Object(object) => {
            let entries = object.iter().map(|(name, value)| hash_sequence(b'e', [hash_text(name), stable_hash(value)]));
            hash_sequence(b'o', [entries.fold(0, u64::wrapping_add)])
        }
    }
}

fn hash_number(number: Number) -> u64 {
    match number.0 {
        NumberRepr::Signed(number) => hash_bytes(b'i', &number.to_le_bytes()),
        NumberRepr::Unsigned(number) => hash_bytes(b'u', &number.to_le_bytes()),
        NumberRepr::Double(number) => hash_bytes(b'd', &number.to_le_bytes()),
    }
}

fn hash_text(text: &str) -> u64 {
    hash_bytes(b's', text.as_bytes())
}

/// Hashes bytes after a letter that stands for their type.
fn hash_bytes(tag: u8, bytes: &[u8]) -> u64 {
    let mut hasher = SipHasher13::new();
    hasher.write(&[tag]);
    hasher.write(bytes);
    hasher.finish()
}

/// Hashes the hashes of a value's parts after a letter that stands for its type.
fn hash_sequence(tag: u8, hashes: impl IntoIterator<Item = u64>) -> u64 {
    let mut hasher = SipHasher13::new();
    hasher.write(&[tag]);
    for hash in hashes {
        hasher.write(&hash.to_le_bytes());
    }
    hasher.finish()
}
