//! Parses a stored file of JSON lines or a table in chunks, on several threads.
//!
//! [`ParallelParser`] cuts whole lines off the buffer, and offers each such *chunk* to *helpers*, which run on rayon's
//! threads. It returns the records in the order of the file. While the oldest chunk is not finished, the caller's
//! thread parses chunks too, so the work is shared out evenly, and is done even if rayon's threads are all busy.
//!
//! A chunk is parsed on the assumption that a record starts where it does. That holds if the chunk before it was
//! *complete*, which means that its last record ended with it. If a chunk is not complete, as when it ends within a
//! table's quoted cell, its text and that of all later chunks go back to the buffer, for the caller's own decoder.

use std::collections::VecDeque;
use std::mem;
use std::sync::{Arc, Mutex, Weak};

use super::buffer::ReadBuffer;
use super::decoder::{Decoded, RecordDecoder};
use super::error::DecodeError;
use crate::core::lock;
use crate::records::{Text, Value};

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

/// Parses records ahead of the caller. It asks for more text before it returns the records that it has, so its source
/// must never be slow to give text.
pub(super) struct ParallelParser {
    threads: usize,
    offers: Arc<Mutex<Offers>>,
    /// The chunks whose records come next, oldest first.
    chunks: VecDeque<Arc<Mutex<Chunk>>>,
    /// The records of the chunk that is being returned.
    current: ChunkRecords,
    /// How many lines of the file come before that chunk.
    lines_before: u64,
    /// The records of earlier chunks, whose memory later ones use again.
    spent: Vec<ChunkRecords>,
    /// No chunk is cut before this line.
    first_line: u64,
}

/// The chunks that no helper has looked at, oldest first.
#[derive(Default)]
struct Offers {
    chunks: VecDeque<Weak<Mutex<Chunk>>>,
    /// How many helpers have been started and have not ended.
    helpers: usize,
}

/// Some whole lines, and then their records. A thread holds the chunk's lock while it parses.
struct Chunk {
    text: ReadBuffer,
    /// The decoder is `None` once the text has been parsed.
    decoder: Option<Box<dyn RecordDecoder>>,
    fields: Option<Vec<Text>>,
    records: ChunkRecords,
    is_complete: bool,
}

/// The records of a chunk.
#[derive(Default)]
struct ChunkRecords {
    /// For each record that has not been taken, its line within the chunk, or why it is invalid.
    lines: VecDeque<Result<u64, DecodeError>>,
    /// The value of each record, and perhaps further values from an earlier chunk.
    values: Vec<Value>,
    taken: usize,
}

impl Chunk {
    /// Parses the text, and returns false if that has been done before.
    fn parse(&mut self) -> bool {
        let Some(mut decoder) = self.decoder.take() else { return false };
        let ChunkRecords { lines, values, taken } = &mut self.records;
        *taken = 0;
        self.is_complete = loop {
            if values.len() == lines.len() {
                values.push(Value::Null);
            }
            match decoder.decode(&mut self.text, self.fields.as_deref(), &mut values[lines.len()]) {
                Ok(Some(line)) => lines.push_back(Ok(line)),
                Ok(None) => break self.text.pending().is_empty() && decoder.is_independent(),
                Err(error) if error.ends_reading() => break false,
                Err(error) => lines.push_back(Err(error)),
            }
        };
        values.truncate(lines.len() + 1);
        true
    }
}

/// Parses a chunk unless another thread has or is doing so, and returns whether it has.
fn try_parse(chunk: &Mutex<Chunk>) -> bool {
    chunk.try_lock().is_ok_and(|mut chunk| chunk.parse())
}

/// Parses the chunks that are offered, until there are none.
fn help(offers: &Mutex<Offers>) {
    loop {
        let mut offers = lock(offers);
        let Some(offered) = offers.chunks.pop_front() else {
            offers.helpers -= 1;
            return;
        };
        drop(offers);
        if let Some(chunk) = offered.upgrade() {
            try_parse(&chunk);
        }
    }
}

impl ParallelParser {
    /// Makes a parser that uses up to this many threads, including the caller's.
    pub fn new(threads: usize) -> Self {
        Self {
            threads: threads.min(MAX_THREADS),
            offers: Arc::default(),
            chunks: VecDeque::new(),
            current: ChunkRecords::default(),
            lines_before: 0,
            spent: Vec::new(),
            first_line: SEQUENTIAL_LINES,
        }
    }

    /// Does what the decoder's own `decode` would do.
    #[inline]
    pub fn decode(
        &mut self,
        decoder: &mut dyn RecordDecoder,
        buffer: &mut ReadBuffer,
        fields: Option<&[Text]>,
        record: &mut Value,
    ) -> Decoded {
        loop {
            if let Some(line) = self.current.lines.pop_front() {
                mem::swap(record, &mut self.current.values[self.current.taken]);
                self.current.taken += 1;
                return match line {
                    Ok(line) => Ok(Some(self.lines_before + line)),
                    Err(error) => Err(error.after_lines(self.lines_before)),
                };
            }
            if buffer.line >= self.first_line && decoder.is_independent() && self.cut_chunks(decoder, buffer, fields) {
                return Ok(None);
            }
            if self.chunks.is_empty() {
                return decoder.decode(buffer, fields, record);
            }
            self.finish_oldest(buffer);
        }
    }

    /// Returns the text of all chunks to the buffer. Their records are dropped.
    pub fn put_back(&mut self, buffer: &mut ReadBuffer) {
        let mut text = Vec::new();
        for chunk in self.chunks.drain(..) {
            text.extend_from_slice(lock(&chunk).text.whole());
        }
        buffer.put_back(text);
    }

    /// Cuts chunks off the buffer, and returns whether more text would give another chunk that is wanted.
    #[inline(never)]
    fn cut_chunks(&mut self, decoder: &dyn RecordDecoder, buffer: &mut ReadBuffer, fields: Option<&[Text]>) -> bool {
        if self.chunks.is_empty() {
            // A chunk must not start between the two bytes of a line break.
            buffer.skip_line_breaks();
        }
        while self.chunks.len() < self.threads * CHUNKS_PER_THREAD {
            let Some(text) = buffer.pending().get(..CHUNK_BYTES) else { return !buffer.is_at_end };
            let Some(last_break) = memchr::memrchr(b'\n', text) else {
                // Searching again for each record would take quadratic time in a file whose lines end with CR alone.
                self.pause(buffer);
                return false;
            };
            self.offer(Chunk {
                text: ReadBuffer::of(buffer.take_in_line(last_break + 1).to_vec()),
                decoder: decoder.fork(),
                fields: fields.map(Vec::from),
                records: ChunkRecords::default(),
                is_complete: false,
            });
        }
        false
    }

    /// Queues a chunk, and starts a helper unless there are enough.
    fn offer(&mut self, chunk: Chunk) {
        let chunk = Arc::new(Mutex::new(Chunk { records: self.spent.pop().unwrap_or_default(), ..chunk }));
        let mut offers = lock(&self.offers);
        // If rayon's threads are all busy, no helper removes the chunks that the caller has parsed.
        offers.chunks.retain(|offered| offered.strong_count() > 0);
        offers.chunks.push_back(Arc::downgrade(&chunk));
        if offers.helpers + 1 < self.threads {
            offers.helpers += 1;
            let offers = self.offers.clone();
            rayon_core::spawn_fifo(move || help(&offers));
        }
        self.chunks.push_back(chunk);
    }

    /// Waits for the oldest chunk, and makes its records the current ones if it is complete.
    #[inline(never)]
    fn finish_oldest(&mut self, buffer: &mut ReadBuffer) {
        let Some(oldest) = self.chunks.front().cloned() else { return };
        // The helpers take the oldest chunks, so this thread takes the newest.
        let mut others = self.chunks.iter().rev();
        while oldest.try_lock().is_err() && others.any(|chunk| try_parse(chunk)) {}

        let mut oldest = lock(&oldest);
        oldest.parse();
        if !oldest.is_complete {
            drop(oldest);
            self.put_back(buffer);
            return self.pause(buffer);
        }
        self.chunks.pop_front();
        self.lines_before = buffer.line - 1;
        buffer.line += oldest.text.line - 1;
        self.spent.push(mem::replace(&mut self.current, mem::take(&mut oldest.records)));
    }

    /// Cuts no chunks until twice as many lines have been read. Thus a file that does not suit chunks is tried only a
    /// few times.
    fn pause(&mut self, buffer: &ReadBuffer) {
        self.first_line = 2 * buffer.line;
    }
}
