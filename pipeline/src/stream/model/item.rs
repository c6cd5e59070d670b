//! A segment with its place in the input.

use std::sync::Arc;

use super::limits::INPUTS;
use crate::Error;
pub(crate) use crate::core::{Item, SegmentOrigin};

/// An origin holds the segment's position among the segments of all inputs, and its input's index. Both are packed into
/// one number, which sorts by position.
impl SegmentOrigin {
    #[inline]
    pub fn new(position: u64, input: usize) -> Self {
        Self(position * INPUTS as u64 + input as u64)
    }

    /// Returns the origin that is so many positions later in the same input.
    #[inline]
    pub(crate) fn later_by(self, positions: u64) -> Self {
        Self(self.0 + positions * INPUTS as u64)
    }

    #[inline]
    pub fn position(self) -> u64 {
        self.0 / INPUTS as u64
    }

    #[inline]
    pub fn input(self) -> usize {
        self.0 as usize % INPUTS
    }
}

/// Tells windows which writers of an input their watermarks have to wait for.
pub enum WriterUpdate {
    /// Nobody has written for the input's idle timeout, so watermarks do not wait for the input.
    Idle,
    /// The input is not idle any more.
    Active,
    /// The input has several writers.
    Several(Arc<WriterSet>),
}

/// The writers of an input, each of which writes in an order of its own.
#[derive(Clone, PartialEq)]
pub struct WriterSet {
    /// The index of the writer whose segments follow.
    pub current: Option<usize>,
    /// For each writer, whether the watermark waits for it.
    pub is_awaited: Vec<bool>,
}

/// An error, with the segment that caused it if that is known.
pub type SegmentError = (Option<SegmentOrigin>, Error);
