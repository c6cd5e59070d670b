//! Runs a query. Nothing here reads a clock for a message that has a time, or waits.

mod batch;
mod chain;
mod evaluation;
mod fork;
mod groups;
mod held;
mod kinds;
mod message;
mod periodic;
mod stream;

pub use chain::Moment;
pub(super) use chain::{Chain, Link, Machine};
pub use evaluation::Evaluation;
pub(super) use evaluation::Settings;
pub(super) use fork::Fork;
pub(super) use groups::Groups;
pub use kinds::{Aggregate, Operator, Unfit};
pub(super) use kinds::{Function, number};
pub use message::{Answer, Cause, Invalid, Message};
pub(super) use periodic::Periodic;
pub(super) use stream::Streaming;
