//! What can go wrong in reading.

use std::io;

/// Why there is no next record. The messages leave the file's name to the caller.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RecordError {
    /// This record cannot be read, and the next may be.
    #[error("line {line}: {reason}")]
    #[expect(missing_docs)]
    Invalid {
        line: u64,
        reason: String,
        /// As it was written, unless it is over the limit.
        text: String,
    },
    /// Nothing from here on can be read.
    #[error("line {line}: {reason}")]
    #[expect(missing_docs)]
    Broken { line: u64, reason: String },
    /// No encoding has this label.
    #[error("{0:?} is not an encoding; try windows-1252, shift_jis or utf-16le")]
    UnknownEncoding(String),
    /// The source failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl RecordError {
    pub(super) fn into_broken(self) -> Self {
        match self {
            Self::Invalid { line, reason, .. } => Self::Broken { line, reason },
            other => other,
        }
    }
}

pub(super) fn invalid(line: u64, text: &str, reason: impl Into<String>) -> RecordError {
    RecordError::Invalid { line, reason: reason.into(), text: text.into() }
}

pub(super) fn broken(line: u64, reason: impl Into<String>) -> RecordError {
    RecordError::Broken { line, reason: reason.into() }
}

pub(super) const NOT_UTF8: &str =
    "the text is not UTF-8; save it as UTF-8, or name its encoding, as in --encoding windows-1252";
pub(super) const HAS_NULS: &str = "the text has NUL bytes; if it is UTF-16, say so with --encoding utf-16le";

#[inline]
pub(super) fn utf8(bytes: &[u8], line: u64) -> Result<&str, RecordError> {
    str::from_utf8(bytes).map_err(|_| invalid(line, &String::from_utf8_lossy(bytes), NOT_UTF8))
}
