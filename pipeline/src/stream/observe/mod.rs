//! What a run reports about itself, while it goes on and when it has ended.
//!
//! Tasks add their [`Counts`] to the run's [`Monitor`] after each batch, and plugins add warnings and their [`Lag`]. The
//! user, the command line and the dashboard take a [`Summary`] from it at any time.
//!
//! Terms:
//! - A *segment* is one value that flows through a workflow. A *dead letter* is a segment that a task has rejected,
//!   with the reason.
//! - A *run* executes the workflow for one *partition*, which is one share of its inputs.
//! - A *peer* is one concurrent instance of a task's function. A *replay* processes a pending input segment again,
//!   after a failure or because a flow condition asks for it.
//! - An *extent* is a window's aggregate of one range of keys, for one group. A *firing* is the value that a trigger
//!   sends for an extent.
//! - A window's *watermark* is the greatest key that its inputs have reached. A segment is *late* if the watermark had
//!   already passed its extent.

mod diagram;
mod lag;
mod monitor;
mod summary;

pub(crate) use diagram::{Arrow, Diagram};
pub(crate) use lag::Lag;
pub use monitor::Monitor;
pub use summary::{Counts, Ending, Partition, Summary};
