//! JSON lines, and JSON whose values may span lines.

use std::mem;

use super::buffer::{Buffer, too_large};
use super::error::{HAS_NULS, RecordError, broken, invalid, utf8};
use super::shape::Shapes;
use super::{Decoder, Record};
use crate::records::limits::{NESTING, RECORD_BYTES};
use crate::records::{Text, Value};

const NOT_LINES: &str = "; for a JSON array or values that span lines, give --format json";

#[derive(Default)]
pub(super) struct Lines {
    /// How much of the pending text is known to have no line break.
    scanned: usize,
    /// Whether the pending text is the rest of a line that was too long.
    is_discarding: bool,
    shapes: Shapes,
}

impl Decoder for Lines {
    fn decode(&mut self, buffer: &mut Buffer, fields: Option<&[Text]>) -> Result<Option<Record>, RecordError> {
        if self.scanned == 0 && !self.is_discarding {
            buffer.skip_line_breaks();
            if let Some((object, len)) = self.shapes.read(buffer.pending(), fields) {
                buffer.take_in_line(len);
                return Ok(Some(Record { value: object.into(), line: buffer.line }));
            }
        }
        self.parse_line(buffer, fields)
    }
}

impl Lines {
    #[inline(never)]
    fn parse_line(&mut self, buffer: &mut Buffer, fields: Option<&[Text]>) -> Result<Option<Record>, RecordError> {
        loop {
            if !self.is_discarding {
                buffer.skip_line_breaks();
            }
            let (line, pending) = (buffer.line, buffer.pending());
            let end = memchr::memchr2(b'\n', b'\r', &pending[self.scanned..]).map(|end| self.scanned + end);
            let len = end.unwrap_or(pending.len());
            if self.is_discarding || len > RECORD_BYTES {
                buffer.take_in_line(len);
                self.scanned = 0;
                match mem::replace(&mut self.is_discarding, end.is_none()) {
                    false => return Err(invalid(line, "", too_large(NOT_LINES))),
                    true if end.is_none() => return Ok(None),
                    true => continue,
                }
            }
            if len == 0 || end.is_none() && !buffer.is_last {
                self.scanned = len;
                return Ok(None);
            }
            self.scanned = 0;
            // Where files were joined, the byte-order mark comes again.
            let json = utf8(buffer.take_in_line(len), line)?.trim_start_matches('\u{feff}');
            match Value::parse(json, fields) {
                Ok(value) => {
                    self.shapes.learn(json, fields);
                    return Ok(Some(Record { value, line }));
                }
                Err(_) if json.trim().is_empty() => {}
                Err(error) => return Err(invalid(line, json, unreadable_line(json, &error))),
            }
        }
    }
}

fn unreadable_line(json: &str, error: &serde_json::Error) -> String {
    let hint = match json.trim() {
        json if json.contains('\0') => return HAS_NULS.into(),
        json if json.starts_with(['[', '{']) && (error.is_eof() || json.ends_with(',')) => NOT_LINES,
        json if !json.starts_with(['[', '{']) && json.contains([',', ';', '\t']) => "; for a table, give --format csv",
        _ => "",
    };
    format!("{} at column {} of `{}`{hint}", reason(error), error.column(), start_of(json))
}

fn start_of(json: &str) -> String {
    let mut start = String::from_iter(json.chars().take(40).map(|c| if c.is_control() { ' ' } else { c }));
    start.extend(json.chars().nth(40).map(|_| '…'));
    start
}

fn reason(error: &serde_json::Error) -> String {
    match error.to_string().split(" at line").next().unwrap_or_default() {
        "recursion limit exceeded" => format!("the record nests deeper than the limit of {NESTING}"),
        reason => format!("not valid JSON: {reason}"),
    }
}

/// An array of records, or a sequence of them.
#[derive(Default)]
pub(super) struct Document {
    place: Place,
    scan: Scan,
    count: u64,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum Place {
    #[default]
    Start,
    InSequence,
    BeforeElement,
    AfterElement,
    AfterArray,
}

impl Decoder for Document {
    fn decode(&mut self, buffer: &mut Buffer, fields: Option<&[Text]>) -> Result<Option<Record>, RecordError> {
        loop {
            buffer.skip_while(|byte| byte.is_ascii_whitespace());
            let fail = |reason| Err(broken(buffer.line, reason));
            self.place = match (self.place, buffer.pending().first()) {
                (Place::BeforeElement | Place::AfterElement, None) if buffer.is_last => {
                    return fail("the array is not closed, so the file may be cut short");
                }
                (_, None) => return Ok(None),
                (_, Some(0)) => return fail(HAS_NULS),
                (Place::Start, Some(b'[')) | (Place::AfterElement, Some(b',')) => Place::BeforeElement,
                (Place::BeforeElement | Place::AfterElement, Some(b']')) => Place::AfterArray,
                (Place::AfterElement, _) => return fail("expected `,` or `]` after a record"),
                (Place::AfterArray, _) => return fail("text follows the array; for JSON lines, give --format jsonl"),
                (_, Some(b',' | b']' | b'}')) => return fail("expected a record"),
                _ => return self.value(buffer, fields),
            };
            buffer.take_in_line(1);
        }
    }
}

impl Document {
    fn value(&mut self, buffer: &mut Buffer, fields: Option<&[Text]>) -> Result<Option<Record>, RecordError> {
        let end = self.scan.end(buffer.pending());
        buffer.check_size(end, "")?;
        let Some(len) = end.or(buffer.is_last.then_some(buffer.pending().len())) else { return Ok(None) };
        self.scan = Scan::default();
        self.count += 1;
        self.place = if self.place == Place::BeforeElement { Place::AfterElement } else { Place::InSequence };
        let line = buffer.line;
        let json = utf8(buffer.take(len), line)?;
        let value = Value::parse(json, fields).map_err(|error| {
            let reason = format!("{} in record {}, `{}`", reason(&error), self.count, start_of(json));
            let reason = if json.contains('\0') { HAS_NULS.into() } else { reason };
            let line = line + error.line().saturating_sub(1) as u64;
            // A value that never closed may have swallowed any number of others.
            if end.is_some() { invalid(line, json, reason) } else { broken(line, reason) }
        })?;
        Ok(Some(Record { value, line }))
    }
}

/// Finds where a value ends, and goes on from where it was when more text has come.
#[derive(Default)]
struct Scan {
    at: usize,
    depth: usize,
    is_in_string: bool,
}

impl Scan {
    fn end(&mut self, bytes: &[u8]) -> Option<usize> {
        while let Some(&byte) = bytes.get(self.at) {
            self.at += 1;
            match (self.is_in_string, byte) {
                (true, b'\\') => self.at += 1,
                (true, b'"') if self.depth == 0 => return Some(self.at),
                (_, b'"') => self.is_in_string ^= true,
                (true, _) => {
                    self.at += memchr::memchr2(b'"', b'\\', &bytes[self.at..]).unwrap_or(bytes.len() - self.at)
                }
                (_, b'[' | b'{') => self.depth += 1,
                (_, b']' | b'}' | b',' | b' ' | b'\t' | b'\r' | b'\n') if self.depth == 0 => return Some(self.at - 1),
                (_, b']' | b'}') if self.depth == 1 => return Some(self.at),
                (_, b']' | b'}') => self.depth -= 1,
                _ => {}
            }
        }
        None
    }
}
