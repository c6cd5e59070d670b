//! A segment with its place in the input.

use std::sync::Arc;

use super::limits::INPUTS;
use crate::Error;

/// An input, and a position among the segments of all inputs.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin(pub u64);

impl Origin {
    pub fn new(position: u64, input: usize) -> Self {
        Self(position * INPUTS as u64 + input as u64)
    }

    pub fn position(self) -> u64 {
        self.0 / INPUTS as u64
    }

    pub fn input(self) -> usize {
        self.0 as usize % INPUTS
    }
}

#[derive(Clone)]
pub struct Item<T> {
    pub origin: Origin,
    pub value: T,
}

/// What windows are told of those who write to an input.
pub enum WriterUpdate {
    /// Nobody has written for the input's idle timeout, so watermarks do not wait for the input.
    Idle,
    /// The input is not idle any more.
    Active,
    Several(Arc<WriterSet>),
}

/// Those who write to an input, each in an order of its own.
#[derive(Clone, PartialEq)]
pub struct WriterSet {
    /// Whose segments follow.
    pub current: Option<usize>,
    /// For each, whether the watermark waits for it.
    pub is_awaited: Vec<bool>,
}

/// An error, with the segment that caused it if that is known.
pub type SegmentError = (Option<Origin>, Error);
