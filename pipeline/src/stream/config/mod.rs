//! Workflow files, in TOML or JSON. They build the same [`Workflow`](crate::stream::Workflow) that Rust code does, with
//! JSON values as its segments.
//!
//! [`document`] parses a file into values that know their lines. [`tables`] declares the keys of a file, from which the
//! [`schema()`] is generated, and [`keys`] checks the file against that schema. The [`loader`] then calls the builder
//! for each table. It looks up names in the [`Registry`], which holds the [`function`]s, the aggregations and the
//! plugins, of which some are [`builtin`]. A plugin reads its own keys through [`Settings`].
//!
//! Terms:
//! - A *segment* is one value that flows through a workflow. A *dead letter* is a segment that a task has rejected,
//!   with the reason.
//! - A *peer* is one concurrent instance of a task's function. A *flux policy* says what a grouped task does when it
//!   loses a peer.
//! - An *extent* is a window's aggregate of one range of keys, for one group. A *firing* is the value that a trigger
//!   sends for an extent. A window's *watermark* is the greatest key that its inputs have reached.
//! - A *mistake* is a fault in the definition of a workflow, with the line that it is on.
//! - A *cell* is a value from a table such as a CSV file, which keeps the text that it was written as.
//! - *Version 1* is the first released format of the saved state, which can still be read.

mod aggregation;
mod builtin;
mod document;
mod fields;
mod function;
mod group;
mod keys;
mod loader;
mod members;
mod projection;
mod registry;
mod schema;
mod settings;
mod tables;

pub use aggregation::AggregationArguments;
pub use function::{FromSegment, JsonArguments};
#[doc(hidden)]
pub use function::{FunctionEntry, JsonCompatible, JsonProbe, NotJsonCompatible};
pub use registry::Registry;
pub use schema::schema;
pub use settings::Settings;
