//! Turns a [`Builder`] into a checked plan.
//!
//! The builder collects components and settings in a `PipelineConfig`, and `assemble` takes that through four phases.
//! `entries` fixes the components' order, ids and options. `wiring` binds each parameter to its source, while
//! `duplicates` and `option_checks` look for further mistakes. `handoff` moves each durable sink to a pipeline of its
//! own. Last, the nodes and stages of the plan are made. Every [`Mistake`] is collected on the way, so that one
//! [`BuildError`] reports them all.

mod assemble;
mod builder;
mod config;
mod duplicates;
mod entries;
mod handoff;
mod mistake;
mod option_checks;
mod wiring;

pub use builder::{Builder, Group};
pub use mistake::{BuildError, Mistake, Problem};
