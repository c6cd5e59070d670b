//! Shows what a pipeline is and does.
//!
//! `describe` turns a plan into a [`Description`], and `flowchart` draws that through the [`mermaid`] writer, which
//! streams use too. `metrics` is an [`Observer`](crate::Observer) that reports runs and calls to the `metrics`
//! recorder, under the names that `metric_names` also gives the dashboard. The spans of a run are opened in `execute`.

mod describe;
mod flowchart;
pub(crate) mod mermaid;
#[cfg(any(feature = "admin", feature = "metrics"))]
pub(crate) mod metric_names;
#[cfg(feature = "metrics")]
mod metrics;

pub use describe::{ArmReference, ComponentDescription, Description, Flow, Origin};
#[cfg(feature = "metrics")]
pub(crate) use metrics::MetricsObserver;
