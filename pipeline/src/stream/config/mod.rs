//! Workflow files, in TOML or JSON. They build the same [`Workflow`](crate::stream::Workflow) that Rust code does, with JSON values
//! as its segments.

mod adapt;
mod conditions;
mod document;
mod fields;
#[cfg(feature = "kafka")]
mod kafka;
mod keys;
mod load;
mod needs;
mod plugins;
#[cfg(feature = "redis")]
mod redis;
mod registry;
mod schema;
mod tasks;
mod windows;

pub use adapt::{FromSegment, JsonArguments};
#[doc(hidden)]
pub use adapt::{Offer, Offered, Unsuited, ViaJson};
pub use plugins::Settings;
pub use registry::Registry;
pub use schema::schema;
pub use windows::AggregationArguments;
