//! Holds the text that has been read but not yet decoded, and counts its lines.

use std::io::{self, Read};

use super::error::{DecodeError, broken};
use crate::records::limits::RECORD_BYTES;

/// How many bytes one read asks for.
const READ_BYTES: usize = 64 << 10;

/// A window on the input. The bytes from `start` to `end` are pending: they have been read, and no decoder has taken
/// them.
pub(super) struct ReadBuffer {
    bytes: Vec<u8>,
    start: usize,
    end: usize,
    /// The line on which the pending text starts.
    pub line: u64,
    /// Whether the pending text is all that is left.
    pub is_at_end: bool,
    /// Whether the last byte taken was a CR, so that an LF which follows it ends no further line.
    is_after_cr: bool,
}

impl ReadBuffer {
    pub fn new() -> Self {
        Self { bytes: Vec::new(), start: 0, end: 0, line: 1, is_at_end: false, is_after_cr: false }
    }

    /// Makes a buffer that holds this text, which need not be the end of its input.
    #[cfg(feature = "stream")]
    pub fn of(bytes: Vec<u8>) -> Self {
        Self { end: bytes.len(), bytes, ..Self::new() }
    }

    /// Returns all the text that the buffer was [made of](Self::of), whether it has been taken or not.
    #[cfg(feature = "stream")]
    pub fn whole(&self) -> &[u8] {
        &self.bytes
    }

    /// Undoes [`Self::take_in_line`] for this text.
    #[cfg(feature = "stream")]
    pub fn put_back(&mut self, mut text: Vec<u8>) {
        text.extend_from_slice(self.pending());
        (self.start, self.end) = (0, text.len());
        self.bytes = text;
    }

    /// Returns the text that has not been taken.
    #[inline]
    pub fn pending(&self) -> &[u8] {
        &self.bytes[self.start..self.end]
    }

    /// Adds text after the pending text, and returns a buffer that is no longer needed. If no text is pending, nothing
    /// is copied.
    #[cfg(feature = "stream")]
    pub fn append(&mut self, mut text: Vec<u8>) -> Vec<u8> {
        if self.pending().is_empty() {
            std::mem::swap(&mut self.bytes, &mut text);
        } else {
            self.bytes.truncate(self.end);
            self.bytes.drain(..self.start);
            self.bytes.extend_from_slice(&text);
        }
        (self.start, self.end) = (0, self.bytes.len());
        text
    }

    /// Reads from the source once, and returns whether that gave any bytes.
    pub fn fill(&mut self, source: &mut dyn Read) -> io::Result<bool> {
        if self.start > 0 {
            self.bytes.copy_within(self.start..self.end, 0);
            self.end -= self.start;
            self.start = 0;
        }
        self.bytes.resize(self.bytes.len().max(self.end + READ_BYTES), 0);
        loop {
            match source.read(&mut self.bytes[self.end..self.end + READ_BYTES]) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
                Ok(len) => {
                    self.end += len;
                    return Ok(len > 0);
                }
            }
        }
    }

    /// Takes bytes that hold no line break.
    #[inline]
    pub fn take_in_line(&mut self, len: usize) -> &[u8] {
        self.is_after_cr &= len == 0;
        self.start += len;
        &self.bytes[self.start - len..self.start]
    }

    /// Takes any bytes. A line ends with LF, CR or both.
    pub fn take(&mut self, len: usize) -> &[u8] {
        self.line = self.line_at(len);
        self.is_after_cr = self.follows_cr(len);
        self.start += len;
        &self.bytes[self.start - len..self.start]
    }

    /// Returns the line of this offset in the pending text.
    pub fn line_at(&self, offset: usize) -> u64 {
        let before = &self.pending()[..offset];
        let ends_line = |&at: &usize| before[at] == b'\r' || !self.follows_cr(at);
        self.line + memchr::memchr2_iter(b'\n', b'\r', before).filter(ends_line).count() as u64
    }

    /// Returns whether the byte before this offset in the pending text is a CR.
    fn follows_cr(&self, offset: usize) -> bool {
        offset.checked_sub(1).map_or(self.is_after_cr, |before| self.pending()[before] == b'\r')
    }

    /// Takes bytes for as long as `skips` returns true.
    #[inline]
    pub fn skip_while(&mut self, skips: impl Fn(u8) -> bool) {
        while let Some(&byte) = self.pending().first()
            && skips(byte)
        {
            self.line += u64::from(byte == b'\r' || byte == b'\n' && !self.is_after_cr);
            self.is_after_cr = byte == b'\r';
            self.start += 1;
        }
    }

    #[inline]
    pub fn skip_line_breaks(&mut self) {
        self.skip_while(|byte| matches!(byte, b'\n' | b'\r'));
    }

    /// Fails if the first pending record is over the size limit. If its `len` is not known yet, all pending text
    /// counts.
    #[inline]
    pub fn check_size(&self, len: Option<usize>, hint: &str) -> Result<(), DecodeError> {
        match len.unwrap_or(self.pending().len()) {
            ..=RECORD_BYTES => Ok(()),
            _ => Err(broken(self.line, too_large(hint))),
        }
    }
}

/// Words the reason for refusing a record that is over the size limit. The hint is appended to it.
pub(super) fn too_large(hint: &str) -> String {
    format!("the record is over the limit of {} MiB{hint}", RECORD_BYTES >> 20)
}
