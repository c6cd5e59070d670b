//! The sinks of a run: in the foreground, in the background, and after the caller has left.

mod background;
mod executor;
mod ledger;
mod sequence;

pub(crate) use background::{Background, Turns};
pub(crate) use executor::Executor;
pub use executor::{SinkExecutor, SinkTask};
pub use ledger::SinkOutcome;
pub(crate) use ledger::{Pending, TaskTracker};
pub(crate) use sequence::{have_begun, run};
