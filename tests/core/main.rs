//! The core, through its public API.

mod api;
mod arguments;
mod attributes;
mod background;
mod closing;
mod errors;
mod groups;
mod inheritance;
#[cfg(feature = "integrations")]
mod integrations;
mod lineage;
mod load;
mod nesting;
mod objects;
mod observing;
mod resilience;
mod running;
mod steering;
mod support;
mod testing;
mod wiring;
mod wrappers;
