//! An output's records, in portions that one request can append to a stream.

use serde::{Deserialize, Serialize};

use super::{OVERHEAD_BYTES, REQUEST_BYTES};
use crate::stream::checkpoint::PendingWrite;

/// Consecutive records for one stream: about [`REQUEST_BYTES`] of them, or a single one that is larger.
#[derive(Serialize, Deserialize)]
pub(crate) struct Entries {
    pub key: String,
    origin: String,
    epoch: String,
    /// The number of the record before the first.
    before: u64,
    records: Vec<String>,
}

/// How much a record counts towards the size of a request.
pub(crate) fn weight_of(record: &str) -> usize {
    record.len() + OVERHEAD_BYTES
}

impl Entries {
    pub fn of(parcel: &PendingWrite) -> impl Iterator<Item = Self> {
        let (mut rest, mut next) = (parcel.records.iter().peekable(), parcel.before);
        std::iter::from_fn(move || {
            let first = rest.next()?;
            let (mut records, mut weight) = (vec![first.clone()], weight_of(first));
            while let Some(record) = rest.next_if(|record| weight + weight_of(record) <= REQUEST_BYTES) {
                weight += weight_of(record);
                records.push(record.clone());
            }
            let before = next;
            next += records.len() as u64;
            let PendingWrite { key, origin, epoch, .. } = parcel;
            Some(Self { key: key.clone(), origin: origin.clone(), epoch: epoch.clone(), before, records })
        })
    }

    /// Packs the records as the function `append` in `append.lua` takes them.
    pub fn packed(&self) -> Vec<u8> {
        rmp_serde::to_vec(&(&self.origin, &self.epoch, self.before, &self.records))
            .expect("entries hold only numbers and text")
    }

    /// Encodes the entries as a block of a checkpoint.
    pub fn to_block(&self) -> Vec<u8> {
        rmp_serde::to_vec(self).expect("entries hold only numbers and text")
    }
}
