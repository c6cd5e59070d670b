//! Text that has been read and not yet taken.

use std::io::{self, Read};

use super::error::{RecordError, broken};
use crate::records::limits::RECORD_BYTES;

const CHUNK: usize = 64 << 10;

pub(super) struct Buffer {
    bytes: Vec<u8>,
    start: usize,
    end: usize,
    /// The line on which the pending text starts.
    pub line: u64,
    /// Whether the pending text is all that is left.
    pub is_last: bool,
    is_after_cr: bool,
}

impl Buffer {
    pub fn new() -> Self {
        Self { bytes: Vec::new(), start: 0, end: 0, line: 1, is_last: false, is_after_cr: false }
    }

    #[inline]
    pub fn pending(&self) -> &[u8] {
        &self.bytes[self.start..self.end]
    }

    /// Reads once, and says whether that gave anything.
    pub fn fill(&mut self, source: &mut dyn Read) -> io::Result<bool> {
        if self.start > 0 {
            self.bytes.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        self.bytes.resize(self.bytes.len().max(self.end + CHUNK), 0);
        loop {
            match source.read(&mut self.bytes[self.end..self.end + CHUNK]) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                read => return read.inspect(|read| self.end += read).map(|read| read > 0),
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

    /// The line of this place in the pending text.
    pub fn line_at(&self, place: usize) -> u64 {
        let before = &self.pending()[..place];
        let ends_line = |&at: &usize| before[at] == b'\r' || !self.follows_cr(at);
        self.line + memchr::memchr2_iter(b'\n', b'\r', before).filter(ends_line).count() as u64
    }

    fn follows_cr(&self, place: usize) -> bool {
        place.checked_sub(1).map_or(self.is_after_cr, |before| self.pending()[before] == b'\r')
    }

    #[inline]
    pub fn skip_while(&mut self, skips: impl Fn(u8) -> bool) {
        while let Some(&byte) = self.pending().first().filter(|&&byte| skips(byte)) {
            self.line += u64::from(byte == b'\r' || byte == b'\n' && !self.is_after_cr);
            self.is_after_cr = byte == b'\r';
            self.start += 1;
        }
    }

    #[inline]
    pub fn skip_line_breaks(&mut self) {
        self.skip_while(|byte| matches!(byte, b'\n' | b'\r'));
    }

    /// Checks the length that the record at the start has so far.
    #[inline]
    pub fn check_size(&self, len: Option<usize>, hint: &str) -> Result<(), RecordError> {
        match len.unwrap_or(self.pending().len()) {
            ..=RECORD_BYTES => Ok(()),
            _ => Err(broken(self.line, too_large(hint))),
        }
    }
}

pub(super) fn too_large(hint: &str) -> String {
    format!("the record is over the limit of {} MiB{hint}", RECORD_BYTES >> 20)
}
