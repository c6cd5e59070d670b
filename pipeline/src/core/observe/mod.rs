//! Seeing what a pipeline is and does: its description, spans, metrics and observers.

mod describe;
mod flowchart;
pub(crate) mod mermaid;
#[cfg(any(feature = "admin", feature = "metrics"))]
pub(crate) mod metric_names;
#[cfg(feature = "metrics")]
mod metrics;
mod observer;
mod watch;

pub use describe::{ComponentDescription, Description, Flow, Origin};
#[cfg(feature = "metrics")]
pub(crate) use metrics::Metrics;
pub use observer::{Completion, Observer, RunObserver, Tags};
pub(crate) use watch::Watch;
