//! How far an input is behind its source.

use std::sync::Mutex;

use crate::core::lock;

/// The lag of one input, which its plugin writes and the monitor reads.
#[derive(Debug, Default)]
pub(crate) struct Lag(Mutex<LagOffsets>);

#[derive(Debug, Default)]
struct LagOffsets {
    /// How many records the source has had, if that is known.
    end: Option<u64>,
    /// How many of those the input is past.
    position: u64,
}

impl Lag {
    /// Returns how many records have not been read, if that is known.
    pub fn get(&self) -> Option<u64> {
        let offsets = lock(&self.0);
        Some(offsets.end?.saturating_sub(offsets.position))
    }

    pub fn set_end(&self, end: Option<u64>) {
        lock(&self.0).end = end;
    }

    pub fn set_position(&self, position: u64) {
        lock(&self.0).position = position;
    }
}
