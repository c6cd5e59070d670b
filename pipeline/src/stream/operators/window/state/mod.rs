//! The state machine of one window. It reads no clock and never waits.
//!
//! [`WindowState`] admits a segment in [`insert`], hands it to the window's store of extents, and advances the
//! watermark. The store then runs the triggers that are due, and the [`core`] buffers their firings for the caller. The
//! window's [`rules`] and its [`grid`] say which extents a key is in, and when those fire. [`saved`] writes all this to
//! a checkpoint.
//!
//! There are two stores. Most windows use [`by_extent`], which has one small table of groups for each extent. Sessions
//! and the triggers that look at all extents of one group need [`by_group`], which has the extents of each group.
//!
//! Terms:
//! - A *segment* is one value that enters the window. Its *key* is the number or time that places it, and its *group*
//!   is what its task is grouped by.
//! - An *extent* is the aggregate of one range of keys, for one group. Its *id* is its upper bound, or a session's
//!   lower bound. Fixed and sliding extents form a *grid*.
//! - A *firing* is the value that a trigger sends for an extent. Its *origin* is its place in input order.
//! - An extent is *dirty* for a trigger that has not fired it since it last changed. Its *dirty bits* say for which.
//! - The *watermark* is the greatest key that the inputs have reached. A key beyond the *horizon* is too far ahead of
//!   the wall clock to move it.
//! - An extent *closes* when the watermark passes its end. A segment that comes after that and the trigger's delay is
//!   *late*. The extent *expires*, or is *freed*, when the allowed lateness has passed too.
//! - An extent is *ready* once it waits for the triggers to be run on it.
//! - *Version 1* is the first released format of the saved state, which can still be read.

mod batch;
mod by_extent;
mod by_group;
mod core;
mod grid;
mod insert;
mod rules;
mod saved;
#[cfg(test)]
mod tests;
mod window_state;

pub(super) use batch::GroupedBatch;
pub(super) use window_state::WindowState;

pub(super) use self::core::FiringCause;
