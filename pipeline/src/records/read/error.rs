//! The errors of reading: the public one, and the one that decoders return.

use std::io;

use ascii::AsciiStr;

use crate::records::advice::{Advice, Audience, Setting, advice};

/// Why there is no next record. The messages leave the file's name to the caller.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RecordError {
    /// This record cannot be read, and the next may be.
    #[error("line {line}: {reason}")]
    Invalid {
        /// The line of the problem, from 1.
        line: u64,
        /// What is wrong, and which setting may help.
        reason: String,
        /// The record as it was written, or nothing if it is over the size limit.
        text: String,
    },
    /// Nothing from here on can be read.
    #[error("line {line}: {reason}")]
    Broken {
        /// The line of the problem, from 1.
        line: u64,
        /// What is wrong, and which setting may help.
        reason: String,
    },
    /// No encoding has this label.
    #[error("{0:?} is not an encoding; try windows-1252, shift_jis or utf-16le")]
    UnknownEncoding(String),
    /// The source failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A decoder's error, whose advice has not yet been worded for an audience. It is boxed to keep results small.
pub(super) struct DecodeError(Box<DecodeFailure>);

/// The content of a [`DecodeError`].
struct DecodeFailure {
    line: u64,
    reason: Advice,
    /// The text of the one record that is invalid, or `None` if nothing more can be read.
    record_text: Option<String>,
}

impl DecodeError {
    /// Turns the error of one record into one that ends the reading.
    pub fn into_broken(mut self) -> Self {
        self.0.record_text = None;
        self
    }

    /// Returns whether nothing more can be read after this error.
    #[cfg(feature = "stream")]
    pub fn ends_reading(&self) -> bool {
        self.0.record_text.is_none()
    }

    /// Corrects the line of an error in text that has so many lines before it.
    #[cfg(feature = "stream")]
    pub fn after_lines(mut self, lines: u64) -> Self {
        self.0.line += lines;
        self
    }

    /// Words the error for the audience.
    pub fn render(self, audience: Audience) -> RecordError {
        let DecodeFailure { line, reason, record_text } = *self.0;
        let reason = reason.render(audience);
        match record_text {
            Some(text) => RecordError::Invalid { line, reason, text },
            None => RecordError::Broken { line, reason },
        }
    }
}

/// Makes the error for one record, after which reading goes on.
#[cold]
pub(super) fn invalid(line: u64, text: &str, reason: impl Into<Advice>) -> DecodeError {
    DecodeError(Box::new(DecodeFailure { line, reason: reason.into(), record_text: Some(text.into()) }))
}

/// Makes an error that ends the reading.
#[cold]
pub(super) fn broken(line: u64, reason: impl Into<Advice>) -> DecodeError {
    DecodeError(Box::new(DecodeFailure { line, reason: reason.into(), record_text: None }))
}

/// Returns the reason for refusing text that has NUL bytes.
pub(super) fn has_nuls() -> Advice {
    advice!["the text has NUL bytes; if it is UTF-16, say so with ", Setting::Encoding, " utf-16le"]
}

#[cold]
fn not_utf8(bytes: &[u8], line: u64) -> DecodeError {
    let problem = "the text is not UTF-8; save it as UTF-8, or name its encoding, as in ";
    invalid(line, &String::from_utf8_lossy(bytes), advice![problem, Setting::Encoding, " windows-1252"])
}

/// Returns a record's bytes as text, or the error that makes the record on this line invalid.
#[inline]
pub(super) fn utf8(bytes: &[u8], line: u64) -> Result<&str, DecodeError> {
    // For a short text, the check for ASCII is several times as fast as the one for UTF-8.
    match AsciiStr::from_ascii(bytes) {
        Ok(ascii) => Ok(ascii.as_str()),
        Err(_) => str::from_utf8(bytes).map_err(|_| not_utf8(bytes, line)),
    }
}
