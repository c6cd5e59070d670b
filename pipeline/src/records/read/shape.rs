//! A shortcut through JSON lines. Most have the same keys in the same order as an earlier one, so the text between their
//! values needs only to be compared. That is several times as fast as parsing it.
//!
//! It never says what is wrong with a line. It gives up, and `serde_json` reads the line.

use std::collections::BTreeMap;

use ascii::AsciiStr;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::records::limits::NESTING;
use crate::records::value::is_same;
use crate::records::{Object, Text, Value};

/// The shapes of some earlier lines.
#[derive(Default)]
pub(super) struct Shapes {
    known: Vec<Shape>,
    misses: u64,
    is_narrowed: bool,
}

struct Shape {
    members: Vec<Member>,
    /// The keys of the members that are wanted.
    keys: Vec<Text>,
    /// What follows the last value.
    end: Box<[u8]>,
}

struct Member {
    /// What comes before its value, such as `,"time":`.
    lead: Box<[u8]>,
    is_wanted: bool,
}

impl Shapes {
    const KEPT: usize = 4;

    /// The first line's object and length, if the line is complete and has a known shape.
    #[inline]
    pub fn read(&mut self, text: &[u8], fields: Option<&[Text]>) -> Option<(Object, usize)> {
        if self.is_narrowed != fields.is_some() {
            *self = Self { is_narrowed: fields.is_some(), ..Self::default() };
        }
        self.known.iter().find_map(|shape| shape.read(text))
    }

    /// Notes a valid line that `read` missed. Learning takes time, so it grows rarer.
    pub fn learn(&mut self, line: &str, fields: Option<&[Text]>) {
        self.misses += 1;
        if self.misses <= 8 || self.misses.is_multiple_of(64) {
            let Some(shape) = Shape::of(line, fields) else { return };
            let leads = |shape: &Shape| Vec::from_iter(shape.members.iter().map(|member| member.lead.clone()));
            self.known.retain(|known| leads(known) != leads(&shape));
            self.known.truncate(Self::KEPT - 1);
            self.known.insert(0, shape);
        }
    }
}

impl Shape {
    fn of(line: &str, fields: Option<&[Text]>) -> Option<Self> {
        let mut values = Vec::from_iter(serde_json::from_str::<BTreeMap<Text, &RawValue>>(line).ok()?);
        values.sort_by_key(|(_, value)| value.get().as_ptr());
        let (mut members, mut keys, mut at) = (Vec::new(), Vec::new(), 0);
        for (key, value) in values {
            let start = value.get().as_ptr().addr() - line.as_ptr().addr();
            // More quotes may be those of a repeated key.
            let lead = Some(&line[at..start]).filter(|lead| lead.matches('"').count() == 2)?;
            let is_wanted = fields.is_none_or(|fields| fields.contains(&key));
            members.push(Member { lead: lead.as_bytes().into(), is_wanted });
            keys.extend(is_wanted.then_some(key));
            at = start + value.get().len();
        }
        Some(Self { members, keys, end: line.as_bytes()[at..].into() })
    }

    #[inline]
    fn read(&self, text: &[u8]) -> Option<(Object, usize)> {
        // Values are built in their places, because moving one that was just written stalls the processor.
        let mut entries = Vec::with_capacity(self.keys.len());
        for key in &self.keys {
            entries.push((key.clone(), Value::Null));
        }
        let (mut places, mut rest) = (entries.iter_mut(), text);
        for Member { lead, is_wanted } in &self.members {
            rest = after(lead, rest)?;
            rest = if *is_wanted { read_value(rest, &mut places.next()?.1) } else { skip_value(rest) }?;
        }
        rest = after(&self.end, rest)?;
        matches!(rest, [b'\n' | b'\r', ..]).then(|| (Object::from_distinct(entries), text.len() - rest.len()))
    }
}

#[inline(always)]
fn after<'a>(prefix: &[u8], text: &'a [u8]) -> Option<&'a [u8]> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    is_same(start, prefix).then_some(rest)
}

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
    after_value(text, len).filter(|_| depth(value) < NESTING)
}

#[inline(always)]
fn skip_value(text: &[u8]) -> Option<&[u8]> {
    let simple = plain_string(text).map(|(_, rest)| rest).or_else(|| Some(integer(text)?.1));
    simple.or_else(|| skip_other(text))
}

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

/// A string of printable ASCII without escapes. It looks at eight bytes at a time.
#[inline(always)]
fn plain_string(text: &[u8]) -> Option<(&[u8], &[u8])> {
    const ONES: u64 = u64::MAX / 255;
    let text = text.strip_prefix(b"\"")?;
    for (index, &word) in text.as_chunks().0.iter().enumerate() {
        let word = u64::from_le_bytes(word);
        // Subtracting sets a byte's high bit if it is too small, and cannot disturb the bytes before it.
        let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit));
        let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        let special = (equal(b'"') | equal(b'\\') | below(word, b' ') | word) & (ONES << 7);
        if special != 0 {
            let (string, rest) = text.split_at(index * 8 + special.trailing_zeros() as usize / 8);
            return Some((string, rest.strip_prefix(b"\"")?));
        }
    }
    None
}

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

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(elements) => 1 + elements.iter().map(depth).max().unwrap_or(0),
        Value::Object(object) => 1 + object.iter().map(|(_, value)| depth(value)).max().unwrap_or(0),
        _ => 0,
    }
}
