//! Parses a stored file of JSON lines in chunks, on several threads.
//!
//! The decoder cuts whole lines off the buffer, and offers each such *chunk* to rayon's threads. It returns the records
//! in the order of the file. While the oldest chunk is not finished, the caller's thread parses chunks too, so the work
//! is shared out evenly, and is done even if rayon's threads are all busy.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::vec;

use super::buffer::ReadBuffer;
use super::decoder::{Record, RecordDecoder};
use super::error::DecodeError;
use super::json::JsonLinesDecoder;
use crate::core::lock;
use crate::records::Text;

/// The most bytes in a chunk. A longer line is parsed on the caller's thread.
const CHUNK_BYTES: usize = 64 << 10;
/// The start of a file is parsed on the caller's thread, so that a small file starts no thread.
const SEQUENTIAL_LINES: u64 = 4096;
/// With more threads than this, the caller's thread could not take the records as fast as they are made.
const MAX_THREADS: usize = 8;
/// How many chunks are cut off ahead of time for each thread.
const CHUNKS_PER_THREAD: usize = 4;

/// Returns how many cores the process may use.
pub(crate) fn available_cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Decodes JSON lines ahead of the caller. It asks for more text before it returns the records that it has, so its
/// source must never be slow to give text.
pub(super) struct ParallelLinesDecoder {
    sequential: JsonLinesDecoder,
    most_chunks: usize,
    /// The chunks whose records come next, oldest first.
    chunks: VecDeque<Arc<Mutex<Chunk>>>,
    /// The rest of the records of the last chunk, whose lines are counted from the start of that chunk.
    records: vec::IntoIter<Result<Record, DecodeError>>,
    /// How many lines of the file come before that chunk.
    lines_before: u64,
}

/// Some whole lines, and then their records. A thread holds the chunk's lock while it parses.
struct Chunk {
    /// The text is `None` once it has been parsed.
    text: Option<Vec<u8>>,
    fields: Option<Vec<Text>>,
    records: Vec<Result<Record, DecodeError>>,
    line_breaks: u64,
}

impl Chunk {
    /// Parses the text, and returns false if that has been done before.
    fn parse(&mut self) -> bool {
        let Some(text) = self.text.take() else { return false };
        let mut buffer = ReadBuffer::of_whole(text);
        let mut decoder = JsonLinesDecoder::default();
        while let Some(record) = decoder.decode(&mut buffer, self.fields.as_deref()).transpose() {
            self.records.push(record);
        }
        self.line_breaks = buffer.line - 1;
        true
    }
}

/// Parses a chunk unless another thread has or is doing so, and returns whether it has.
fn try_parse(chunk: &Mutex<Chunk>) -> bool {
    chunk.try_lock().is_ok_and(|mut chunk| chunk.parse())
}

impl ParallelLinesDecoder {
    pub fn new(threads: usize) -> Self {
        Self {
            sequential: JsonLinesDecoder::default(),
            most_chunks: threads.min(MAX_THREADS) * CHUNKS_PER_THREAD,
            chunks: VecDeque::new(),
            records: Vec::new().into_iter(),
            lines_before: 0,
        }
    }

    /// Cuts chunks off the buffer, and returns whether more text would give another chunk that is wanted.
    fn cut_chunks(&mut self, buffer: &mut ReadBuffer, fields: Option<&[Text]>) -> bool {
        if self.chunks.is_empty() {
            // A chunk must not start between the two bytes of a line break.
            buffer.skip_line_breaks();
        }
        while self.chunks.len() < self.most_chunks {
            let Some(text) = buffer.pending().get(..CHUNK_BYTES) else { return !buffer.is_at_end };
            let Some(last_break) = memchr::memrchr(b'\n', text) else { return false };
            let text = Some(buffer.take_in_line(last_break + 1).to_vec());
            let records = Vec::with_capacity(CHUNK_BYTES / 128);
            let chunk = Arc::new(Mutex::new(Chunk { text, fields: fields.map(Vec::from), records, line_breaks: 0 }));
            let offered = Arc::downgrade(&chunk);
            rayon_core::spawn_fifo(move || {
                if let Some(chunk) = offered.upgrade() {
                    try_parse(&chunk);
                }
            });
            self.chunks.push_back(chunk);
        }
        false
    }

    /// Returns the next record once those of the last chunk have all been taken.
    #[inline(never)]
    fn next_chunk(&mut self, buffer: &mut ReadBuffer, fields: Option<&[Text]>) -> Result<Option<Record>, DecodeError> {
        loop {
            if buffer.line < SEQUENTIAL_LINES || self.sequential.is_within_line() {
                return self.sequential.decode(buffer, fields);
            }
            if self.cut_chunks(buffer, fields) {
                return Ok(None);
            }
            let Some(oldest) = self.chunks.pop_front() else { return self.sequential.decode(buffer, fields) };
            // The other threads take the oldest chunks, so this one helps with the newest.
            let mut others = self.chunks.iter().rev();
            while oldest.try_lock().is_err() && others.any(|chunk| try_parse(chunk)) {}

            let mut oldest = lock(&oldest);
            oldest.parse();
            self.lines_before = buffer.line - 1;
            buffer.line += oldest.line_breaks;
            self.records = std::mem::take(&mut oldest.records).into_iter();
            if self.records.len() > 0 {
                return self.decode(buffer, fields);
            }
        }
    }
}

impl RecordDecoder for ParallelLinesDecoder {
    fn decode(&mut self, buffer: &mut ReadBuffer, fields: Option<&[Text]>) -> Result<Option<Record>, DecodeError> {
        match self.records.next() {
            Some(Ok(Record { value, line })) => Ok(Some(Record { value, line: self.lines_before + line })),
            Some(Err(error)) => Err(error.after_lines(self.lines_before)),
            None => self.next_chunk(buffer, fields),
        }
    }
}
