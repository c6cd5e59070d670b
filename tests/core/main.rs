//! The core, through its public API.

mod api;
mod arguments;
mod attributes;
mod background;
mod batch_property;
mod batches;
#[cfg(feature = "integrations")]
mod cache;
mod closing;
mod errors;
mod fan_out;
mod groups;
mod ingest;
mod inheritance;
#[cfg(feature = "integrations")]
mod integrations;
mod late_effects;
mod lineage;
mod load;
mod nesting;
mod objects;
mod observing;
mod policies;
mod resilience;
mod running;
mod signatures;
mod steering;
mod support;
mod switches;
mod testing;
mod typed;
mod undo;
mod wiring;
mod wrappers;
