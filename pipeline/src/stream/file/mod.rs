//! Workflow files, in TOML or JSON. They build the same [`Workflow`](super::Workflow) that Rust code does, with JSON values
//! as its segments.

mod adapt;
mod conditions;
mod document;
mod keys;
mod load;
mod needs;
mod plugins;
mod registry;
mod schema;
mod tasks;
mod windows;

pub use adapt::{FromSegment, JsonArguments};
#[doc(hidden)]
pub use adapt::{Offer, Offered, Unsuited, ViaJson};
pub(super) use adapt::{decode, encode};
pub use plugins::Settings;
pub use registry::Registry;
pub use schema::schema;
pub use windows::AggregationArguments;
