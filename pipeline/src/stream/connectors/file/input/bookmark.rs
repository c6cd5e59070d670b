//! What a file input saves in a checkpoint.
//!
//! A resumed run reads its current file from the start, and skips the records that the bookmark counts. Seeking to an
//! offset instead would not work in a gzip file, and would miss a table's header.

use std::io::{self, Read};

use flate2::CrcReader;
use serde::{Deserialize, Serialize};

use super::fingerprint::FileFingerprint;
use crate::records::RecordLayout;
use crate::stream::connectors::file::identity::FileId;

/// A file input's position. A file that is read once has `records` and `text`, as has every bookmark of version 1. A
/// followed file has `files`.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct InputBookmark {
    pub records: u64,
    /// The length and checksum of the text that the records were in, and of some text after them.
    pub text: (u64, u32),
    /// The last few files that have had the followed name, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<FileBookmark>,
    /// The options under which the records were counted. Version 1 did not save them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layout: Option<RecordLayout>,
}

impl InputBookmark {
    pub fn has_records(&self) -> bool {
        self.records > 0 || self.files.iter().any(|file| file.records > 0)
    }

    /// Returns whether this decoded text starts with the text that was read.
    pub fn is_start_of(&self, text: impl Read) -> bool {
        let mut text = CrcReader::new(text.take(self.text.0));
        io::copy(&mut text, &mut io::sink()).is_ok_and(|len| (len, text.crc().sum()) == self.text)
    }
}

/// How far one file has been read.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct FileBookmark {
    pub records: u64,
    /// The checksum of its first record, which tells an edited file from a new one.
    pub first_record: Option<u32>,
    #[serde(rename = "trace")]
    pub marker: FileMarker,
}

/// Identifies a file and how much of it was read, so that it can be found again after a rotation. Times are those of
/// the file system, in microseconds since 1970.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct FileMarker {
    /// The fingerprint of what has been read. It is empty for the place at which a fresh run starts.
    pub fingerprint: FileFingerprint,
    pub id: Option<FileId>,
    /// The last file that was read under the followed name. If that file still has the name, then it is rotated by
    /// being copied and truncated.
    pub followed_id: Option<FileId>,
    /// The rotated files that came before this file were last modified by this time.
    pub since: u64,
    /// The latest modification of this file, or of one before it, that has been seen.
    pub modified: u64,
    /// Whether all its records have been taken, and a later file has taken its place.
    pub is_finished: bool,
}
