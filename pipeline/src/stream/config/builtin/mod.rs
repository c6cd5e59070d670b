//! The plugins and aggregations that every [`Registry`] starts with.
//!
//! Each file registers factories, which read the keys of a task or a window and create a connector or an aggregation.
//! They use the same methods of the registry as a user's own plugins do.
//!
//! Terms:
//! - A *segment* is one value that flows through a workflow.
//! - An *amount* is the number that an aggregation reads from a segment's field.
//! - An *audience* says whose names for settings an error message uses, here those of a workflow file.
//! - A *projection* is the set of fields that the workflow reads of an input's records.

mod aggregations;
mod files;
#[cfg(feature = "kafka")]
mod kafka;
#[cfg(feature = "redis")]
mod redis;

use super::registry::Registry;

impl Default for Registry {
    /// Returns a registry with the program's annotated functions, and the built-in plugins and aggregations.
    fn default() -> Self {
        let registry = files::add_plugins(Self::empty());
        #[cfg(feature = "redis")]
        let registry = redis::add_plugins(registry);
        #[cfg(feature = "kafka")]
        let registry = kafka::add_plugins(registry);
        aggregations::add_aggregations(registry)
    }
}
