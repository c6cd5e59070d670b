//! The decoders of JSON lines, and of JSON whose values may span lines.

use std::mem;

use super::buffer::{ReadBuffer, too_large};
use super::decoder::{Decoded, RecordDecoder};
use super::error::{broken, has_nuls, invalid, utf8};
use super::template::TemplateCache;
use crate::records::advice::{Advice, Setting, advice};
use crate::records::limits::{NESTING, RECORD_BYTES};
use crate::records::{Text, Value};

/// Returns the advice for text that is JSON, but not one value on each line.
fn try_json_format() -> Advice {
    advice!["; for a JSON array or values that span lines, give ", Setting::Format, " json"]
}

/// Decodes one JSON value from each line.
#[derive(Default)]
pub(super) struct JsonLinesDecoder {
    /// How much of the pending text is known to have no line break.
    scanned: usize,
    /// Whether the pending text is the rest of a line that was too long.
    is_discarding: bool,
    templates: TemplateCache,
}

impl RecordDecoder for JsonLinesDecoder {
    fn decode(&mut self, buffer: &mut ReadBuffer, fields: Option<&[Text]>, record: &mut Value) -> Decoded {
        if self.scanned == 0 && !self.is_discarding {
            buffer.skip_line_breaks();
            if let Some(len) = self.templates.read(buffer.pending(), fields, record) {
                buffer.take_in_line(len);
                return Ok(Some(buffer.line));
            }
        }
        self.parse_line(buffer, fields, record)
    }

    #[cfg(feature = "stream")]
    fn fork(&self) -> Option<Box<dyn RecordDecoder>> {
        Some(Box::new(Self::default()))
    }

    #[cfg(feature = "stream")]
    fn is_independent(&self) -> bool {
        self.scanned == 0 && !self.is_discarding
    }
}

impl JsonLinesDecoder {
    /// Reads a line that fits no known template, with the full parser. It skips blank lines.
    #[inline(never)]
    fn parse_line(&mut self, buffer: &mut ReadBuffer, fields: Option<&[Text]>, record: &mut Value) -> Decoded {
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
                let was_discarding = mem::replace(&mut self.is_discarding, end.is_none());
                if !was_discarding {
                    return Err(invalid(line, "", advice![too_large(""), try_json_format()]));
                }
                if self.is_discarding {
                    return Ok(None);
                }
                continue;
            }
            if len == 0 || end.is_none() && !buffer.is_at_end {
                self.scanned = len;
                return Ok(None);
            }
            self.scanned = 0;
            // Where files were joined, the byte-order mark comes again.
            let json = utf8(buffer.take_in_line(len), line)?.trim_start_matches('\u{feff}');
            match Value::parse(json, fields) {
                Ok(value) => {
                    self.templates.learn(json, fields);
                    *record = value;
                    return Ok(Some(line));
                }
                Err(_) if json.trim().is_empty() => {}
                Err(error) => return Err(invalid(line, json, unreadable_line(json, &error))),
            }
        }
    }
}

/// Says why a line is not JSON, and which format the file may have instead.
fn unreadable_line(json: &str, error: &serde_json::Error) -> Advice {
    if json.contains('\0') {
        return has_nuls();
    }
    let problem = format!("{} at column {} of `{}`", syntax_problem(json, error), error.column(), excerpt(json));
    let trimmed = json.trim();
    let has_bracket = trimmed.starts_with(['[', '{']);
    if has_bracket && (error.is_eof() || trimmed.ends_with(',')) {
        advice![problem, try_json_format()]
    } else if !has_bracket && trimmed.contains([',', ';', '\t']) {
        advice![problem, "; for a table, give ", Setting::Format, " csv"]
    } else {
        problem.into()
    }
}

/// Returns the start of the text on one line, for an error message.
fn excerpt(json: &str) -> String {
    const MAX_CHARS: usize = 40;
    let mut start: String = json.chars().take(MAX_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect();
    if json.chars().nth(MAX_CHARS).is_some() {
        start.push('…');
    }
    start
}

/// Says what is wrong with the JSON, without saying where.
fn syntax_problem(json: &str, error: &serde_json::Error) -> String {
    // `serde_json` has no error code for its recursion limit, so the brackets that are open at the error are counted.
    let line_start: usize = json.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
    let mut scanner = ValueScanner::default();
    scanner.find_end(json.as_bytes()[..json.len().min(line_start + error.column())].trim_ascii_start());
    if scanner.depth > NESTING {
        return format!("the record nests deeper than the limit of {NESTING}");
    }
    // serde_json gives its message only together with the position, which our callers word themselves.
    let message = error.to_string();
    let position = format!(" at line {} column {}", error.line(), error.column());
    format!("not valid JSON: {}", message.strip_suffix(&position).unwrap_or(&message))
}

/// Decodes the elements of one JSON array, or else JSON values that follow one another.
#[derive(Default)]
pub(super) struct JsonDocumentDecoder {
    position: DocumentPosition,
    scanner: ValueScanner,
    /// How many records have been reached, so that an error can say which is at fault.
    count: u64,
}

/// Where the decoder is in the document.
#[derive(Default, Clone, Copy, PartialEq)]
enum DocumentPosition {
    #[default]
    Start,
    /// Between values that are not in an array.
    InSequence,
    BeforeElement,
    AfterElement,
    AfterArray,
}

impl RecordDecoder for JsonDocumentDecoder {
    fn decode(&mut self, buffer: &mut ReadBuffer, fields: Option<&[Text]>, record: &mut Value) -> Decoded {
        loop {
            buffer.skip_while(|byte| byte.is_ascii_whitespace());
            let fail = |reason: &str| Err(broken(buffer.line, reason));
            self.position = match (self.position, buffer.pending().first()) {
                (DocumentPosition::BeforeElement | DocumentPosition::AfterElement, None) if buffer.is_at_end => {
                    return fail("the array is not closed, so the file may be cut short");
                }
                (_, None) => return Ok(None),
                (_, Some(0)) => return Err(broken(buffer.line, has_nuls())),
                (DocumentPosition::Start, Some(b'[')) | (DocumentPosition::AfterElement, Some(b',')) => {
                    DocumentPosition::BeforeElement
                }
                (DocumentPosition::BeforeElement | DocumentPosition::AfterElement, Some(b']')) => {
                    DocumentPosition::AfterArray
                }
                (DocumentPosition::AfterElement, _) => return fail("expected `,` or `]` after a record"),
                (DocumentPosition::AfterArray, _) => {
                    let reason = advice!["text follows the array; for JSON lines, give ", Setting::Format, " jsonl"];
                    return Err(broken(buffer.line, reason));
                }
                (_, Some(b',' | b']' | b'}')) => return fail("expected a record"),
                _ => return self.read_value(buffer, fields, record),
            };
            buffer.take_in_line(1);
        }
    }
}

impl JsonDocumentDecoder {
    /// Reads the value at the start of the buffer, if all of it is there.
    fn read_value(&mut self, buffer: &mut ReadBuffer, fields: Option<&[Text]>, record: &mut Value) -> Decoded {
        let end = self.scanner.find_end(buffer.pending());
        buffer.check_size(end, "")?;
        let Some(len) = end.or(buffer.is_at_end.then_some(buffer.pending().len())) else { return Ok(None) };
        self.scanner = ValueScanner::default();
        self.count += 1;
        self.position = if self.position == DocumentPosition::BeforeElement {
            DocumentPosition::AfterElement
        } else {
            DocumentPosition::InSequence
        };
        let line = buffer.line;
        let json = utf8(buffer.take(len), line)?;
        *record = Value::parse(json, fields).map_err(|error| {
            let reason = if json.contains('\0') {
                has_nuls()
            } else {
                format!("{} in record {}, `{}`", syntax_problem(json, &error), self.count, excerpt(json)).into()
            };
            let line = line + error.line().saturating_sub(1) as u64;
            // A value that never closed may have swallowed any number of others.
            if end.is_some() { invalid(line, json, reason) } else { broken(line, reason) }
        })?;
        Ok(Some(line))
    }
}

/// Finds where a JSON value ends, without parsing it. When more text has come, it goes on from where it was.
#[derive(Default)]
struct ValueScanner {
    offset: usize,
    /// How many brackets are open.
    depth: usize,
    is_in_string: bool,
}

impl ValueScanner {
    /// Returns the length of the value that the bytes start with, if they hold all of it.
    fn find_end(&mut self, bytes: &[u8]) -> Option<usize> {
        while let Some(&byte) = bytes.get(self.offset) {
            self.offset += 1;
            match (self.is_in_string, byte) {
                (true, b'\\') => self.offset += 1,
                (true, b'"') if self.depth == 0 => return Some(self.offset),
                (_, b'"') => self.is_in_string = !self.is_in_string,
                (true, _) => {
                    self.offset +=
                        memchr::memchr2(b'"', b'\\', &bytes[self.offset..]).unwrap_or(bytes.len() - self.offset)
                }
                (_, b'[' | b'{') => self.depth += 1,
                (_, b']' | b'}' | b',' | b' ' | b'\t' | b'\r' | b'\n') if self.depth == 0 => {
                    return Some(self.offset - 1);
                }
                (_, b']' | b'}') if self.depth == 1 => return Some(self.offset),
                (_, b']' | b'}') => self.depth -= 1,
                _ => {}
            }
        }
        None
    }
}
