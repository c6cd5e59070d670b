//! A fast path through JSON lines. Most lines have the same keys in the same order as an earlier one, so the text
//! between their values needs only to be compared with a template. That is several times as fast as parsing it.
//!
//! This path never says what is wrong with a line. It gives up, and `serde_json` reads the line.

use std::collections::BTreeMap;

use ascii::AsciiStr;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::records::limits::NESTING;
use crate::records::value::bytes_equal;
use crate::records::{Object, Text, Value};

/// The templates of a few earlier lines, with the most recent first.
#[derive(Default)]
pub(super) struct TemplateCache {
    known: Vec<LineTemplate>,
    /// How many valid lines have fitted no template.
    misses: u64,
    /// Whether the templates were made for some fields only.
    is_narrowed: bool,
}

/// The text of a line's object without its values.
struct LineTemplate {
    fields_in_line: Vec<TemplateField>,
    /// The keys of the fields that are wanted.
    keys: Vec<Text>,
    /// The text after the last value.
    end: Box<[u8]>,
}

/// One field of a [`LineTemplate`].
struct TemplateField {
    /// The text before the field's value, such as `,"time":`.
    prefix: Box<[u8]>,
    is_wanted: bool,
}

impl TemplateCache {
    /// The most templates that are kept. A line that fits none is compared with each of them.
    const CAPACITY: usize = 4;

    /// Returns the first line's object and length, if the line is complete and fits a known template.
    #[inline]
    pub fn read(&mut self, text: &[u8], fields: Option<&[Text]>) -> Option<(Object, usize)> {
        if self.is_narrowed != fields.is_some() {
            *self = Self { is_narrowed: fields.is_some(), ..Self::default() };
        }
        self.known.iter().find_map(|template| template.read(text))
    }

    /// Notes a valid line that [`Self::read`] missed. Making a template takes time, so it is done for the first 8
    /// misses and then for every 64th.
    pub fn learn(&mut self, line: &str, fields: Option<&[Text]>) {
        self.misses += 1;
        if self.misses > 8 && !self.misses.is_multiple_of(64) {
            return;
        }
        if let Some(template) = LineTemplate::of(line, fields) {
            self.known.retain(|known| !known.prefixes().eq(template.prefixes()));
            self.known.truncate(Self::CAPACITY - 1);
            self.known.insert(0, template);
        }
    }
}

impl LineTemplate {
    /// Makes the template of a valid line, unless it is no object or may repeat a key.
    fn of(line: &str, fields: Option<&[Text]>) -> Option<Self> {
        let object: BTreeMap<Text, &RawValue> = serde_json::from_str(line).ok()?;
        let mut entries: Vec<_> = object.into_iter().collect();
        // Each raw value is a slice of the line, so its address gives its position.
        entries.sort_by_key(|(_, value)| value.get().as_ptr());
        let mut fields_in_line = Vec::new();
        let mut keys = Vec::new();
        let mut previous_end = 0;
        for (key, value) in entries {
            let start = value.get().as_ptr().addr() - line.as_ptr().addr();
            let prefix = &line[previous_end..start];
            // The prefix should hold one quoted key. More quotes may be those of a repeated key, which the map has
            // hidden.
            if prefix.matches('"').count() != 2 {
                return None;
            }
            let is_wanted = fields.is_none_or(|fields| fields.contains(&key));
            fields_in_line.push(TemplateField { prefix: prefix.as_bytes().into(), is_wanted });
            if is_wanted {
                keys.push(key);
            }
            previous_end = start + value.get().len();
        }
        Some(Self { fields_in_line, keys, end: line.as_bytes()[previous_end..].into() })
    }

    fn prefixes(&self) -> impl Iterator<Item = &[u8]> {
        self.fields_in_line.iter().map(|field| &*field.prefix)
    }

    /// Returns the first line's object and length, if the line is complete and fits this template.
    #[inline]
    fn read(&self, text: &[u8]) -> Option<(Object, usize)> {
        // Values are built in their slots, because moving one that was just written stalls the processor.
        let mut entries = Vec::with_capacity(self.keys.len());
        for key in &self.keys {
            entries.push((key.clone(), Value::Null));
        }
        let mut slots = entries.iter_mut();
        let mut rest = text;
        for TemplateField { prefix, is_wanted } in &self.fields_in_line {
            rest = strip_literal(prefix, rest)?;
            rest = if *is_wanted { read_value(rest, &mut slots.next()?.1) } else { skip_value(rest) }?;
        }
        rest = strip_literal(&self.end, rest)?;
        matches!(rest, [b'\n' | b'\r', ..]).then(|| (Object::from_distinct(entries), text.len() - rest.len()))
    }
}

/// Returns the text after the prefix, if it starts with that.
#[inline(always)]
fn strip_literal<'a>(prefix: &[u8], text: &'a [u8]) -> Option<&'a [u8]> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    bytes_equal(start, prefix).then_some(rest)
}

/// Reads the JSON value at the start of the text into `value`, and returns the text after it.
#[inline(always)]
fn read_value<'a>(text: &'a [u8], value: &mut Value) -> Option<&'a [u8]> {
    if let Some((string, rest)) = plain_string(text) {
        *value = Value::String(Text::new(AsciiStr::from_ascii(string).ok()?.as_str()));
        Some(rest)
    } else if let Some((number, rest)) = integer(text) {
        *value = number.into();
        Some(rest)
    } else {
        read_other(text, value)
    }
}

/// Like [`read_value`], for a value that is neither a plain string nor a small integer.
#[inline(never)]
fn read_other<'a>(text: &'a [u8], value: &mut Value) -> Option<&'a [u8]> {
    if let [b'-' | b'0'..=b'9', ..] = text {
        let len = text.iter().position(|byte| !matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E'))?;
        *value = Value::parse_number(AsciiStr::from_ascii(&text[..len]).ok()?.as_str())?;
        return Some(&text[len..]);
    }
    let len;
    (*value, len) = Value::parse_start(text)?;
    // The parser has not counted the record's own level.
    after_value(text, len).filter(|_| value.depth() < NESTING)
}

/// Checks the JSON value at the start of the text without building it, and returns the text after it.
#[inline(always)]
fn skip_value(text: &[u8]) -> Option<&[u8]> {
    let simple = plain_string(text).map(|(_, rest)| rest).or_else(|| Some(integer(text)?.1));
    simple.or_else(|| skip_other(text))
}

/// Like [`skip_value`], for a value that is neither a plain string nor a small integer.
#[inline(never)]
fn skip_other(text: &[u8]) -> Option<&[u8]> {
    let mut values = serde_json::Deserializer::from_slice(text).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    after_value(text, values.byte_offset())
}

/// Returns what follows a value of this length, if the value is UTF-8 and on one line.
#[inline]
fn after_value(text: &[u8], len: usize) -> Option<&[u8]> {
    let (json, rest) = text.split_at(len);
    let is_in_line = memchr::memchr2(b'\n', b'\r', json).is_none();
    (is_in_line && (json.is_ascii() || str::from_utf8(json).is_ok())).then_some(rest)
}

/// Splits off a quoted string of printable ASCII without escapes. It looks at eight bytes at a time.
#[inline(always)]
fn plain_string(text: &[u8]) -> Option<(&[u8], &[u8])> {
    // This word has 1 in each byte, so multiplying it by a byte repeats that byte eight times.
    const ONES: u64 = u64::MAX / 255;
    let text = text.strip_prefix(b"\"")?;
    for (index, &word) in text.as_chunks().0.iter().enumerate() {
        let word = u64::from_le_bytes(word);
        // Subtracting sets a byte's high bit if it is too small, and cannot disturb the bytes before it.
        let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit));
        let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        // A byte's high bit marks a quote, a backslash, a control character or a byte that is not ASCII. The lowest
        // such bit gives the first of them.
        let special = (equal(b'"') | equal(b'\\') | below(word, b' ') | word) & (ONES << 7);
        if special != 0 {
            let (string, rest) = text.split_at(index * 8 + special.trailing_zeros() as usize / 8);
            return Some((string, rest.strip_prefix(b"\"")?));
        }
    }
    None
}

/// Splits off an unsigned integer of up to 18 digits, which always fits an `i64`, if a `,` or a `}` follows it. As in
/// JSON, it may not have a leading zero.
#[inline(always)]
fn integer(text: &[u8]) -> Option<(i64, &[u8])> {
    let mut number = 0;
    for (index, &byte) in text.iter().enumerate().take(19) {
        match byte {
            b'0'..=b'9' if index < 18 => number = number * 10 + i64::from(byte - b'0'),
            b',' | b'}' if index == 1 || index > 1 && text[0] != b'0' => return Some((number, &text[index..])),
            _ => break,
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_learnt_template_reads_only_complete_lines_with_the_same_keys() {
        let mut cache = TemplateCache::default();
        let line = b"{\"a\":25,\"b\":[true]}\n";
        assert!(cache.read(line, None).is_none());
        cache.learn(r#"{"a":1,"b":"x"}"#, None);
        let (object, len) = cache.read(line, None).unwrap();
        assert_eq!((Value::from(object).to_string().as_str(), len), (r#"{"a":25,"b":[true]}"#, line.len() - 1));
        assert!(cache.read(&line[..len], None).is_none());
        assert!(cache.read(b"{\"b\":1,\"a\":2}\n", None).is_none());
    }
}
