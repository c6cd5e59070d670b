//! Reads a few records at a time, so that the query can fetch the memory for all of them at once.

use crate::query::Message;
use crate::records::{Reader, RecordError};

/// How many records are read before the first of them is pushed into the query.
pub(super) const BLOCK_RECORDS: usize = 32;

/// Where an input starts among the numbers of messages, so that an error can name its file and line.
#[derive(Clone, Default)]
pub(super) struct FileStart {
    /// The number before that of the file's first line.
    pub offset: u64,
    pub name: String,
}

/// Reads records that are ready into the block's messages, and numbers them. Returns how many there were, and the error
/// that followed them, if one did.
#[inline(never)]
pub(super) fn read_block(reader: &mut Reader, file: &FileStart, block: &mut [Message]) -> (usize, Option<RecordError>) {
    for (count, message) in block.iter_mut().enumerate() {
        match reader.read_ready(&mut message.value) {
            Some(Ok(line)) => message.number = Some(file.offset + line),
            Some(Err(error)) => return (count, Some(error)),
            None => return (count, None),
        }
    }
    (block.len(), None)
}
