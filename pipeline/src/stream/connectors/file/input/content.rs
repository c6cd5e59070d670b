//! Reads the bytes of a followed or rotated file, and notices when the file is truncated.

use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use flate2::read::MultiGzDecoder;

use super::listing::{Compression, ListedFile};
use crate::records::file;
use crate::stream::connectors::file::identity::FileId;

/// This many bytes at the start of a file, and before the position, are kept to check that the file still has them.
pub(super) const SAMPLE_BYTES: usize = 4 << 10;

/// An open file, without the compression that rotation has added.
pub(super) struct FileContent {
    pub id: FileId,
    file: File,
    gzip: Option<MultiGzDecoder<File>>,
    /// Where the bytes start in the file.
    start: u64,
    /// How many bytes have been read.
    position: u64,
    /// The first bytes of a plain file, as they were when it was opened.
    head: Vec<u8>,
    /// The bytes just before the position.
    tail: Vec<u8>,
}

impl FileContent {
    /// Opens a listed file, positioned after any NUL bytes that a truncation has left at its start.
    pub fn open(entry: &ListedFile) -> io::Result<Self> {
        if entry.compression == Compression::Unsupported {
            return Err(io::Error::other("of compressed files, only gzip can be read"));
        }
        let file = file::open(&entry.path)?;
        let id = FileId::of(&file.metadata()?);
        let mut content = Self { id, file, gzip: None, start: 0, position: 0, head: Vec::new(), tail: Vec::new() };
        if entry.compression == Compression::Gzip {
            content.start = leading_nul_bytes(MultiGzDecoder::new(&content.file))?;
            content.start_gzip()?;
        } else {
            content.start = leading_nul_bytes(&content.file)?;
            content.head = read_at(&content.file, content.start, SAMPLE_BYTES)?;
        }
        Ok(content)
    }

    /// Starts to decompress the file from its beginning.
    fn start_gzip(&mut self) -> io::Result<()> {
        self.file.rewind()?;
        let decoder = self.gzip.insert(MultiGzDecoder::new(self.file.try_clone()?));
        io::copy(&mut decoder.take(self.start), &mut io::sink()).map(drop)
    }

    pub fn rewind(&mut self) -> io::Result<()> {
        self.position = 0;
        self.tail.clear();
        if self.is_compressed() { self.start_gzip() } else { Ok(()) }
    }

    /// Returns whether the file has more than so many bytes. It may move the position.
    pub fn is_longer_than(&mut self, len: u64) -> io::Result<bool> {
        if !self.is_compressed() {
            return Ok(self.metadata()?.len() > self.start + len);
        }
        if self.position > len {
            return Ok(true);
        }
        self.skip_to(len + 1)
    }

    pub fn metadata(&self) -> io::Result<Metadata> {
        self.file.metadata()
    }

    pub fn is_compressed(&self) -> bool {
        self.gzip.is_some()
    }

    /// Returns whether a plain file had no bytes when it was opened.
    pub fn was_empty(&self) -> bool {
        self.head.is_empty()
    }

    /// Returns whether the last byte that was read is in the middle of a line.
    pub fn is_in_line(&self) -> bool {
        self.tail.last().is_some_and(|byte| !b"\r\n".contains(byte))
    }

    /// Returns whether the file still has what was read. Asked after a read, it tells whether that read can be trusted.
    pub fn is_intact(&self) -> io::Result<bool> {
        if self.is_compressed() {
            return Ok(true);
        }
        let tail_start = self.start + self.position - self.tail.len() as u64;
        Ok(read_at(&self.file, tail_start, self.tail.len())? == self.tail
            && read_at(&self.file, self.start, self.head.len())? == self.head)
    }

    /// Moves forward to this position. Returns false if the file ends before it.
    pub fn skip_to(&mut self, position: u64) -> io::Result<bool> {
        if !self.is_compressed() {
            self.position = position.saturating_sub(SAMPLE_BYTES as u64);
            self.tail.clear();
        }
        let rest = position - self.position;
        Ok(io::copy(&mut self.take(rest), &mut io::sink())? == rest)
    }
}

impl Read for FileContent {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = match &mut self.gzip {
            Some(decoder) => decoder.read(buffer)?,
            None => {
                self.file.seek(SeekFrom::Start(self.start + self.position))?;
                self.file.read(buffer)?
            }
        };
        self.position += len as u64;
        // The earlier tail stays until the next read, so that `is_intact` also checks the bytes before this read.
        self.tail.drain(..self.tail.len().saturating_sub(SAMPLE_BYTES));
        self.tail.extend_from_slice(&buffer[..len]);
        Ok(len)
    }
}

/// Reads up to `len` bytes at an offset.
fn read_at(mut file: &File, offset: u64, len: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(len);
    file.seek(SeekFrom::Start(offset))?;
    file.take(len as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Counts the NUL bytes at the start. A writer that keeps its offset leaves them in a file that was truncated.
fn leading_nul_bytes(file: impl Read) -> io::Result<u64> {
    let mut file = BufReader::new(file);
    let mut len = 0;
    loop {
        let zeros = file.fill_buf()?.iter().take_while(|&&byte| byte == 0).count();
        if zeros == 0 {
            // A single NUL is half a character of UTF-16.
            return Ok(if len > 1 { len } else { 0 });
        }
        file.consume(zeros);
        len += zeros as u64;
    }
}
