//! The state machine of one window. It reads no clock and never waits.
//!
//! [`WindowState`] holds the [`extents`] of each group. [`insert`] admits a segment, adds it to the extents that the
//! window's [`rules`] give for its key, and advances the [`watermark`]. The [`due_queue`] then yields the extents that
//! the watermark has reached, and [`fire`] runs the triggers on them and buffers the firings for the caller. [`saved`]
//! writes all this to a checkpoint.

mod batch;
mod due_queue;
mod extents;
mod fire;
mod insert;
mod rules;
mod saved;
#[cfg(test)]
mod tests;
mod watermark;
mod window_state;

pub(super) use batch::GroupedBatch;
pub(super) use fire::MAX_BUFFERED_FIRINGS;
pub(crate) use watermark::InputGroup;
pub(super) use window_state::{FiringCause, WindowState};
