//! Windows, which aggregate a task's outputs into extents, and the triggers that fire those extents.
//!
//! A user describes a [`Window`] and its [`Trigger`]s in [`definition`], and chooses an [`Aggregation`], whose built-in
//! arithmetic is in [`amount`] and [`reduction`]. At run time, the [`set`] of a task's windows finds each output's
//! group, and hands the output to every [`operator`]. An operator owns the clock and the edges of one window, and
//! drives its [`state`] machine, which returns [`Firing`]s.

pub mod aggregation;
mod amount;
mod definition;
mod operator;
mod reduction;
mod set;
mod state;

pub use aggregation::Aggregation;
pub(crate) use aggregation::{average, conj, count, max, min, sum};
pub use amount::Amount;
pub(crate) use definition::{Computation, TriggerKind, WindowKind, WindowSpec};
pub use definition::{Firing, Punctuation, Trigger, Window};
pub(crate) use operator::WindowParts;
pub(crate) use set::{Grouping, TaskWindows};
pub(crate) use state::InputGroup;
