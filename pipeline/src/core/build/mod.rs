//! From a builder to a checked plan.

mod assemble;
mod builder;
mod checks;
mod duplicates;
mod handoff;
mod mistake;
mod roster;
mod wiring;

pub use builder::{Builder, Group};
pub use mistake::{BuildError, Mistake, Problem};
