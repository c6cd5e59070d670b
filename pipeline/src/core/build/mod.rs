//! Turns a [`Builder`] into a checked plan.
//!
//! The builder, and those for groups and switches (`steps`), collect components and settings in a `PipelineConfig`.
//! `assemble` takes that through four phases:
//!
//! 1. `entries` fixes the components' order, ids and options.
//! 2. `wiring` binds each parameter to its source, and `lookups` does so for the parameters of keys and cases.
//!    `duplicates`, `option_checks` and `result` look for further mistakes, with messages from `hints`.
//! 3. `handoff` moves each durable sink to a pipeline of its own.
//! 4. `nodes` makes the nodes and stages of the plan.
//!
//! Every [`Mistake`] is collected on the way, so that one [`BuildError`] reports them all.
//!
//! A *position* is a component's index in running order. An *object* is a part of a run's data, such as an order's
//! line, for which steps run one by one, and a *kind* is the index of a type of object. A run keeps its results in a
//! table for each kind and one for itself, with a *column* for each component. A component's *path* lists the arms of
//! switches that enclose it.

mod assemble;
mod builder;
mod config;
mod duplicates;
mod entries;
mod handoff;
mod hints;
mod lookups;
mod mistake;
mod nodes;
mod option_checks;
mod result;
#[cfg(feature = "__queue")]
mod resumability;
mod steps;
mod wiring;

pub use builder::Builder;
pub use mistake::{BuildError, Mistake, Problem};
pub use steps::{Arm, Group, Switch};
