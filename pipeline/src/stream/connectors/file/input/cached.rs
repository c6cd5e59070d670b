//! Reads a stored file on the workflow's own thread, for as long as that needs no waiting.
//!
//! Linux can be asked for only those bytes that it has in memory. Reading them takes no switch between threads, and
//! leaves the text in the cache of the core that parses it. The first read that would have to wait hands the rest of
//! the file to a reading thread.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::{mem, thread};

use super::event::{FileEvent, FileEventSender, send_text};
use crate::records::{Options, Reader};

/// The most bytes that are read at once. The text then leaves room in the cache for the records and the tasks' state.
const CHUNK_BYTES: usize = 64 << 10;

/// A stored file that has no reading thread yet.
pub(super) struct CachedFile {
    file: File,
    options: Options,
    /// How many bytes have been returned.
    offset: u64,
    /// The buffer for the next chunk.
    spare: Vec<u8>,
    /// The channel of the reading thread, and how many bytes that thread reads at once.
    sender: FileEventSender,
    thread_chunk_bytes: usize,
}

impl CachedFile {
    pub fn new(file: File, options: Options, sender: FileEventSender, thread_chunk_bytes: usize) -> Self {
        Self { file, options, offset: 0, spare: Vec::new(), sender, thread_chunk_bytes }
    }

    /// Returns the next text, which ends with a line if it can. Returns `None` if a thread has to take over, because
    /// the text is not in memory, has to be unzipped or decoded, or may have ended.
    pub fn read(&mut self) -> Option<Vec<u8>> {
        let mut text = mem::take(&mut self.spare);
        text.resize(CHUNK_BYTES.min(self.thread_chunk_bytes), 0);
        let len = read_from_memory(&self.file, &mut text, self.offset).filter(|&len| len > 0)?;
        if self.offset == 0 && !self.options.needs_no_decoding(text[0]) {
            return None;
        }
        // A last line that is cut off is read again, so that the parser has nothing left over to copy.
        text.truncate(memchr::memrchr(b'\n', &text[..len]).map_or(len, |last_break| last_break + 1));
        self.offset += text.len() as u64;
        Some(text)
    }

    /// Keeps a buffer that the parser has finished with, for the next read.
    pub fn reuse(&mut self, buffer: Vec<u8>) {
        self.spare = buffer;
    }

    /// Starts the thread that reads and sends the rest of the file. If there is no rest, this sends the end itself.
    pub fn hand_over(self) {
        let Self { file, options, offset, sender, thread_chunk_bytes, .. } = self;
        if offset > 0 && file.metadata().is_ok_and(|metadata| metadata.len() == offset) {
            // Nothing has been sent yet, so the channel has room.
            return drop(sender.try_send(Ok(FileEvent::Text(0, Vec::new()))));
        }
        thread::spawn(move || match text_from(file, options, offset) {
            Ok(text) => send_text(text, true, thread_chunk_bytes, &sender),
            Err(error) => drop(sender.blocking_send(Err(error))),
        });
    }
}

/// Returns the text of a file from this offset on. Only a file that needs no decoding has an offset above 0.
fn text_from(mut file: File, options: Options, offset: u64) -> io::Result<Box<dyn Read>> {
    if offset == 0 {
        return Ok(Box::new(Reader::new(file, options).map_err(io::Error::other)?.take_text()));
    }
    file.seek(SeekFrom::Start(offset))?;
    Ok(Box::new(file))
}

/// Reads the bytes at an offset, as far as the system has them in memory. A length of 0 does not prove that the file
/// has ended, because Linux 5.9 and 5.10 can return it earlier. Any real error comes again when the thread reads.
#[cfg(target_os = "linux")]
fn read_from_memory(file: &File, buffer: &mut [u8], offset: u64) -> Option<usize> {
    rustix::io::preadv2(file, &mut [io::IoSliceMut::new(buffer)], offset, rustix::io::ReadWriteFlags::NOWAIT).ok()
}

/// Other systems have no read that is sure not to wait.
#[cfg(not(target_os = "linux"))]
fn read_from_memory(_: &File, _: &mut [u8], _: u64) -> Option<usize> {
    None
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use tokio::sync::mpsc;

    use super::*;

    /// Only the system decides which reads would have to wait, so no workflow can be made to hand over in mid-file.
    #[test]
    fn the_text_is_whole_wherever_the_thread_takes_over() {
        let text = String::from_iter((0..40).map(|line| "é".repeat(line) + "\n")) + "no line break";
        for reads in 0..60 {
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(text.as_bytes()).unwrap();
            file.rewind().unwrap();
            let (sender, mut events) = mpsc::channel(2);
            let mut cached = CachedFile::new(file, Options::default(), sender, 50);
            let mut chunks = Vec::from_iter((0..reads).map_while(|_| cached.read()));
            cached.hand_over();
            while let Some(Ok(FileEvent::Text(_, chunk))) = events.blocking_recv() {
                chunks.push(chunk);
            }
            assert_eq!(chunks.iter().position(Vec::is_empty), Some(chunks.len() - 1));
            assert_eq!(chunks.concat(), text.as_bytes());
        }
    }
}
