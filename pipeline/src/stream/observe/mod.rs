//! What a run reports about itself, while it goes on and when it has ended.

mod monitor;
mod summary;

pub use monitor::Monitor;
pub(crate) use monitor::{Arrow, Diagram};
pub use summary::{Counts, Ending, Partition, Summary};
