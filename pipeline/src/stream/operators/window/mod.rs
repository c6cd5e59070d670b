//! Windows, which aggregate a task's outputs into extents, and the triggers that fire those extents.
//!
//! A user describes a [`Window`] and its [`Trigger`]s in [`definition`], and chooses an [`Aggregation`], whose built-in
//! arithmetic is in [`amount`] and [`reduction`]. At run time, the [`set`] of a task's windows finds each output's
//! group, and hands the output to every [`operator`]. An operator owns the clock and the edges of one window, and
//! drives its [`state`] machine, which returns [`Firing`]s. That machine hands the adding of most segments to the
//! [`shard_threads`], if the run has several threads.
//!
//! Terms:
//! - A *segment* is one value that flows through a workflow. Its *origin* names the input segment that it came of, and
//!   its *group* is the key that its task is grouped by.
//! - An *extent* is a window's aggregate of one range of keys, for one group. A *firing* is the value that a trigger
//!   sends for an extent.
//! - A window's *watermark* is the greatest key that its inputs have reached. A key beyond the *horizon* is too far
//!   ahead of the wall clock to move it.
//! - A window's *sources* are the sets of inputs that advance its watermark together. An input's *writers* are the runs
//!   of other workflows that write to it.
//! - A *frontier* is the position in input order before which everything has been sent. A frontier of 0 says nothing.
//! - A *mark* is a control message that travels in order with the segments. An *outlet* sends both along edges.
//! - A *shard* is the part of a window's groups that one thread adds to. An *operand* is what an aggregation needs of a
//!   segment, such as its amount.
//! - A *peer* is one concurrent instance of a task's function.

pub mod aggregation;
mod amount;
mod definition;
mod operator;
mod reduction;
mod set;
mod shard_threads;
mod state;

pub use aggregation::Aggregation;
pub(crate) use aggregation::count;
pub use amount::Amount;
pub(crate) use definition::{Computation, TriggerKind, WindowKind, WindowSpec};
pub use definition::{Firing, Punctuation, Trigger, Window};
pub(crate) use operator::WindowParts;
pub(crate) use set::{Grouping, TaskWindows, WindowSetup};
pub(crate) use shard_threads::ShardThreads;
