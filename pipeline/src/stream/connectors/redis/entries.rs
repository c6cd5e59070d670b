//! Cuts an output's records into chunks that one request can append to a stream.

use serde::{Deserialize, Serialize};

use super::protocol::{OVERHEAD_BYTES, REQUEST_BYTES};
use crate::stream::checkpoint::PendingWrite;

/// Consecutive records for one stream: about [`REQUEST_BYTES`] of them, or a single one that is larger.
#[derive(Serialize, Deserialize)]
pub(crate) struct EntryChunk {
    /// The Redis key of the stream.
    pub key: String,
    /// The name of the writer, which is the run and task that wrote the records.
    origin: String,
    /// The series in which the records are numbered. A run that starts afresh begins a new series.
    epoch: String,
    /// The number of the record before the first.
    before: u64,
    records: Vec<String>,
}

/// Returns how much a record counts towards the size of a request.
pub(crate) fn request_bytes_of(record: &str) -> usize {
    record.len() + OVERHEAD_BYTES
}

impl EntryChunk {
    /// Cuts a write into chunks, in order.
    pub fn of(write: &PendingWrite) -> impl Iterator<Item = Self> {
        let mut rest = write.records.iter().peekable();
        let mut next = write.previous_number;
        std::iter::from_fn(move || {
            let first = rest.next()?;
            let mut records = vec![first.clone()];
            let mut weight = request_bytes_of(first);
            while let Some(record) = rest.next_if(|record| weight + request_bytes_of(record) <= REQUEST_BYTES) {
                weight += request_bytes_of(record);
                records.push(record.clone());
            }
            let before = next;
            next += records.len() as u64;
            Some(Self {
                key: write.destination.clone(),
                origin: write.writer.clone(),
                epoch: write.epoch.clone(),
                before,
                records,
            })
        })
    }

    /// Packs the records as the function `append` in `common.lua` takes them.
    pub fn packed(&self) -> Vec<u8> {
        rmp_serde::to_vec(&(&self.origin, &self.epoch, self.before, &self.records))
            .expect("entries hold only numbers and text")
    }

    /// Encodes the entries as a block of a checkpoint.
    pub fn to_block(&self) -> Vec<u8> {
        rmp_serde::to_vec(self).expect("entries hold only numbers and text")
    }
}
