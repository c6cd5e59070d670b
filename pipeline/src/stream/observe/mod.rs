//! What a run reports about itself, while it goes on and when it has ended.
//!
//! Tasks add their [`Counts`] to the run's [`Monitor`] after each batch, and plugins add warnings and their [`Lag`]. The
//! user, the command line and the dashboard take a [`Summary`] from it at any time.

mod diagram;
mod lag;
mod monitor;
mod summary;

pub(crate) use diagram::{Arrow, Diagram};
pub(crate) use lag::Lag;
pub use monitor::Monitor;
pub use summary::{Counts, Ending, Partition, Summary};
