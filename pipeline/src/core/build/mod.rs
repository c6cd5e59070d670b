//! From a builder to a checked plan.

mod assemble;
mod builder;
mod checks;
mod handoff;
mod index;
mod mistake;
mod plan;
mod roster;
mod wiring;

pub use builder::{Builder, Group};
#[cfg(feature = "jobs")]
pub(crate) use handoff::Engaged;
pub(crate) use handoff::{Given, Handoff};
pub use mistake::{BuildError, Mistake, Problem};
pub(crate) use plan::{Dispatch, Node, Plan, Recovery, Stage};
