//! From a builder to a checked plan.

mod assemble;
mod builder;
mod checks;
mod index;
mod mistake;
mod plan;
mod roster;
mod wiring;

pub use builder::{Builder, Group};
pub use mistake::{BuildError, Mistake, Problem};
pub(crate) use plan::{Dispatch, Node, Plan, Recovery, Stage};
