//! Workflow files, in TOML or JSON. They build the same [`Workflow`](crate::stream::Workflow) that Rust code does, with
//! JSON values as its segments.
//!
//! [`document`] parses a file into values that know their lines. [`tables`] declares the keys of a file, from which the
//! [`schema()`] is generated, and [`keys`] checks the file against that schema. The [`loader`] then calls the builder
//! for each table. It looks up names in the [`Registry`], which holds the [`function`]s, the aggregations and the
//! plugins, of which some are [`builtin`]. A plugin reads its own keys through [`Settings`].

mod aggregation;
mod builtin;
mod document;
mod fields;
mod function;
mod keys;
mod loader;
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
