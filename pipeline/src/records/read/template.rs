//! A fast path through JSON lines. Most lines have the same keys in the same order as an earlier one, so the text
//! between their values needs only to be compared with a template. That is several times as fast as parsing it.
//!
//! This path never says what is wrong with a line. It gives up, and `serde_json` reads the line.

use std::collections::BTreeMap;

use ascii::AsciiStr;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::block::{Block, padded};
use crate::records::limits::NESTING;
use crate::records::{Text, Value};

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
    end: Literal,
}

/// One field of a [`LineTemplate`].
struct TemplateField {
    /// The text before the field's value, such as `,"time":`.
    prefix: Literal,
    is_wanted: bool,
}

/// Text that a line must have, prepared for comparing.
struct Literal {
    bytes: Box<[u8]>,
    /// The first bytes.
    head: Block,
    /// The mask of the bytes in `head` that belong to the text.
    head_mask: u32,
}

impl TemplateCache {
    /// The most templates that are kept. A line that fits none is compared with each of them.
    const CAPACITY: usize = 4;

    /// Writes the first line's object over `record` and returns the line's length, if the line is complete and fits a
    /// known template.
    #[inline(always)]
    pub fn read(&mut self, text: &[u8], fields: Option<&[Text]>, record: &mut Value) -> Option<usize> {
        if self.is_narrowed != fields.is_some() {
            *self = Self { is_narrowed: fields.is_some(), ..Self::default() };
        }
        for template in &self.known {
            if let Some(len) = template.read(text, record) {
                return Some(len);
            }
        }
        None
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
            fields_in_line.push(TemplateField { prefix: Literal::new(prefix), is_wanted });
            if is_wanted {
                keys.push(key);
            }
            previous_end = start + value.get().len();
        }
        Some(Self { fields_in_line, keys, end: Literal::new(&line[previous_end..]) })
    }

    fn prefixes(&self) -> impl Iterator<Item = &[u8]> {
        self.fields_in_line.iter().map(|field| &*field.prefix.bytes)
    }

    /// Like [`TemplateCache::read`], for this template alone.
    #[inline(always)]
    fn read(&self, text: &[u8], record: &mut Value) -> Option<usize> {
        let mut slots = record.reuse_as_object(&self.keys).iter_mut();
        let mut rest = text;
        for TemplateField { prefix, is_wanted } in &self.fields_in_line {
            rest = prefix.strip_from(rest)?;
            rest = if *is_wanted { read_value(rest, &mut slots.next()?.1) } else { skip_value(rest) }?;
        }
        rest = self.end.strip_from(rest)?;
        matches!(rest, [b'\n' | b'\r', ..]).then(|| text.len() - rest.len())
    }
}

impl Literal {
    fn new(text: &str) -> Self {
        let bytes = text.as_bytes();
        Self {
            bytes: bytes.into(),
            head: Block::new(&padded(bytes)),
            head_mask: (1 << bytes.len().min(Block::LEN)) - 1,
        }
    }

    /// Returns the text after this literal, if it starts with that.
    #[inline(always)]
    fn strip_from<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        match text.first_chunk() {
            Some(start) if self.bytes.len() <= Block::LEN => {
                let is_same = Block::new(start).same_as(self.head) & self.head_mask == self.head_mask;
                is_same.then(|| &text[self.bytes.len()..])
            }
            _ => text.strip_prefix(&*self.bytes),
        }
    }
}

/// Reads the JSON value at the start of the text into `value`, and returns the text after it.
#[inline(always)]
fn read_value<'a>(text: &'a [u8], value: &mut Value) -> Option<&'a [u8]> {
    if let Some((string, rest)) = plain_string(text) {
        value.set_string(AsciiStr::from_ascii(string).ok()?.as_str());
        Some(rest)
    } else if let Some((number, rest)) = integer(text) {
        value.set(number.into());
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
    if let Some((truth, rest)) = keyword(text) {
        value.set(truth.into());
        return Some(rest);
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
    if let Some(rest) = skip_decimal(text).or_else(|| Some(keyword(text)?.1)) {
        return Some(rest);
    }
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

/// Splits off a quoted string of printable ASCII without escapes. It may give up near the end of the text.
#[inline(always)]
fn plain_string(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let text = text.strip_prefix(b"\"")?;
    for (index, block) in text.as_chunks().0.iter().enumerate() {
        let block = Block::new(block);
        let special = block.any_of([b'"', b'\\']) | block.control_or_not_ascii();
        if special != 0 {
            let (string, rest) = text.split_at(index * Block::LEN + special.trailing_zeros() as usize);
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

/// Returns the text after a number without an exponent, if a `,` or a `}` follows that.
#[inline]
fn skip_decimal(text: &[u8]) -> Option<&[u8]> {
    let count_digits = |text: &[u8]| text.iter().position(|byte| !byte.is_ascii_digit()).filter(|&count| count > 0);
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    // A leading zero must be the only digit before the point.
    let mut rest = unsigned.strip_prefix(b"0").or_else(|| Some(&unsigned[count_digits(unsigned)?..]))?;
    if let Some(fraction) = rest.strip_prefix(b".") {
        rest = &fraction[count_digits(fraction)?..];
    }
    matches!(rest, [b',' | b'}', ..]).then_some(rest)
}

/// Splits off `true`, `false` or `null`, which is `None`.
#[inline]
fn keyword(text: &[u8]) -> Option<(Option<bool>, &[u8])> {
    match text.first()? {
        b't' => Some((Some(true), text.strip_prefix(b"true")?)),
        b'f' => Some((Some(false), text.strip_prefix(b"false")?)),
        _ => Some((None, text.strip_prefix(b"null")?)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_learnt_template_reads_only_complete_lines_with_the_same_keys() {
        let mut cache = TemplateCache::default();
        let line = b"{\"a\":25,\"b\":[true]}\n";
        let record = &mut Value::Null;
        assert!(cache.read(line, None, record).is_none());
        cache.learn(r#"{"a":1,"b":"x"}"#, None);
        let len = cache.read(line, None, record).unwrap();
        assert_eq!((record.to_string().as_str(), len), (r#"{"a":25,"b":[true]}"#, line.len() - 1));
        assert!(cache.read(&line[..len], None, record).is_none());
        assert!(cache.read(b"{\"b\":1,\"a\":2}\n", None, record).is_none());
    }
}
