//! The state machine of one window. It reads no clock and never waits.
//!
//! [`WindowState`] holds the [`extents`] of each group. [`insert`] admits a segment, adds it to the extents that the
//! window's [`rules`] give for its key, and advances the watermark. The [`due_queue`] then yields the extents that
//! the watermark has reached, and [`fire`] runs the triggers on them and buffers the firings for the caller. [`saved`]
//! writes all this to a checkpoint.
//!
//! Terms:
//! - A *segment* is one value that enters the window. Its *key* is the number or time that places it, and its *group*
//!   is what its task is grouped by. A *slot* is a group's index in the table of groups.
//! - An *extent* is the aggregate of one range of keys, for one group. Its *id* is its upper bound, or a session's
//!   lower bound. Fixed and sliding extents form a *grid*.
//! - A *firing* is the value that a trigger sends for an extent. Its *origin* is its place in input order.
//! - An extent has a *dirty bit* for each trigger, which is set if that trigger has not fired it since it last changed.
//! - The *watermark* is the greatest key that the inputs have reached. A key beyond the *horizon* is too far ahead of
//!   the wall clock to move it.
//! - An extent *closes* when the watermark passes its end. A segment that comes after that and the trigger's delay is
//!   *late*. The extent *expires*, or is *freed*, when the allowed lateness has passed too.
//! - An extent is *ready* once it waits for the triggers to be run on it.
//! - A window *fires singly* if it has one trigger, and that does not fire all of a group's extents at once. Its
//!   extents then fire one by one in the order in which they fall due, and not group by group.
//! - *Version 1* is the first released format of the saved state, which can still be read.

mod batch;
mod due_queue;
mod extents;
mod fire;
mod insert;
mod rules;
mod saved;
#[cfg(test)]
mod tests;
mod window_state;

pub(super) use batch::GroupedBatch;
pub(super) use fire::MAX_BUFFERED_FIRINGS;
pub(super) use window_state::{FiringCause, WindowState};
