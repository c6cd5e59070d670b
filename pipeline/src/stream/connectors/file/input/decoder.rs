//! Turns the bytes of a file that is still growing into text, without ever waiting for more.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::{Arc, Mutex};

use crate::core::lock;
use crate::records::{Options, Reader};

/// Undoes gzip and the text's encoding, as a [`Reader`] does.
pub(super) struct TextDecoder {
    options: Options,
    queue: ByteQueue,
    text: Box<dyn Read + Send>,
    /// A copy of all bytes so far, from which decoding can start again. It is `None` once any text has been decoded.
    start: Option<Vec<u8>>,
}

impl TextDecoder {
    pub fn new(options: Options) -> Self {
        Self { options, queue: ByteQueue::default(), text: Box::new(io::empty()), start: Some(Vec::new()) }
    }

    /// Takes the file's next bytes, and returns the text that can now be decoded. An empty slice means the end of the
    /// file.
    pub fn decode(&mut self, bytes: &[u8]) -> io::Result<Vec<u8>> {
        // The decoder first reads the file's opening bytes to detect their encoding from a byte-order mark. If too few
        // have arrived, that read fails with `WouldBlock`, and cannot be resumed. So until some text has come out, each
        // call builds a new decoder and gives it all the bytes so far.
        if let Some(start) = &mut self.start {
            self.queue = ByteQueue::default();
            lock(&self.queue.0).bytes.extend(start.iter());
            start.extend_from_slice(bytes);
            let mut reader = Reader::new(self.queue.clone(), self.options.clone()).map_err(io::Error::other)?;
            self.text = Box::new(reader.take_text());
        }
        let mut queued = lock(&self.queue.0);
        queued.bytes.extend(bytes);
        queued.is_closed = bytes.is_empty();
        drop(queued);

        let mut text = Vec::with_capacity(bytes.len());
        match self.text.read_to_end(&mut text) {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
            _ if !text.is_empty() => self.start = None,
            _ => {}
        }
        Ok(text)
    }
}

/// A reader of the bytes that have been queued. It fails with `WouldBlock` while it is empty and not closed.
#[derive(Clone, Default)]
struct ByteQueue(Arc<Mutex<QueuedBytes>>);

#[derive(Default)]
struct QueuedBytes {
    bytes: VecDeque<u8>,
    is_closed: bool,
}

impl Read for ByteQueue {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut queued = lock(&self.0);
        if queued.bytes.is_empty() && !queued.is_closed {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        queued.bytes.read(buffer)
    }
}
