//! A segment with its place in the input.

use std::sync::Arc;

use super::limits::INPUTS;
use crate::Error;

/// Identifies an input segment by its position among the segments of all inputs, and by its input's index. Both are
/// packed into one number, which sorts by position.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SegmentOrigin(pub u64);

impl SegmentOrigin {
    #[inline]
    pub fn new(position: u64, input: usize) -> Self {
        Self(position * INPUTS as u64 + input as u64)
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

/// A segment, with the input segment that it came of.
#[derive(Clone)]
pub struct Item<T> {
    pub origin: SegmentOrigin,
    pub value: T,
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
