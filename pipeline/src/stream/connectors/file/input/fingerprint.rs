//! Recognises a file by the bytes that were read from it.

use std::io::{self, Read};

use flate2::Crc;
use serde::{Deserialize, Serialize};

/// The checksums of a file's first bytes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct FileFingerprint {
    pub len: u64,
    checksum: u32,
    /// The checksums of ever longer prefixes. They rule out another file early, and recognise a copy that ends early.
    prefixes: Vec<u32>,
}

/// How a file compares with a [`FileFingerprint`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum FingerprintMatch {
    /// The file starts with all of those bytes.
    Same,
    /// The file ends before those bytes do, and agrees with them as far as the prefixes tell.
    Shorter,
    Different,
}

impl FileFingerprint {
    /// Compares a file's start with the fingerprint, and reads the file only as far as it takes to tell.
    pub fn compare(&self, file: impl Read) -> io::Result<FingerprintMatch> {
        let mut file = file.take(self.len);
        let mut hasher = FingerprintHasher::default();
        let mut buffer = vec![0; 64 << 10];
        loop {
            let len = file.read(&mut buffer)?;
            hasher.update(&buffer[..len]);
            if self.prefixes.iter().zip(&hasher.prefixes).any(|(expected, found)| expected != found) {
                return Ok(FingerprintMatch::Different);
            }
            if hasher.len == self.len {
                return Ok(if hasher.crc.sum() == self.checksum {
                    FingerprintMatch::Same
                } else {
                    FingerprintMatch::Different
                });
            }
            if len == 0 {
                return Ok(if hasher.prefixes.is_empty() {
                    FingerprintMatch::Different
                } else {
                    FingerprintMatch::Shorter
                });
            }
        }
    }
}

/// Makes the [`FileFingerprint`] of the bytes that it is given.
pub(super) struct FingerprintHasher {
    len: u64,
    crc: Crc,
    prefixes: Vec<u32>,
    /// The length of the next prefix. Each is a quarter longer than the one before.
    next_prefix: u64,
}

impl Default for FingerprintHasher {
    fn default() -> Self {
        Self { len: 0, crc: Crc::new(), prefixes: Vec::new(), next_prefix: 8 }
    }
}

impl FingerprintHasher {
    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn update(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let (part, rest) = bytes.split_at((self.next_prefix - self.len).min(bytes.len() as u64) as usize);
            self.crc.update(part);
            self.len += part.len() as u64;
            if self.len == self.next_prefix {
                self.prefixes.push(self.crc.sum());
                self.next_prefix += self.next_prefix / 4;
            }
            bytes = rest;
        }
    }

    pub fn fingerprint(&self) -> FileFingerprint {
        FileFingerprint { len: self.len, checksum: self.crc.sum(), prefixes: self.prefixes.clone() }
    }
}

impl io::Write for FingerprintHasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
