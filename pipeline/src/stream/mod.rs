//! Streams: the same steps and sinks over endless input, with routing, windows and checkpoints.
//!
//! ```
//! use pipeline::stream::{Trigger, Window, Workflow, aggregation::sum, plugin};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), pipeline::Error> {
//! type Sale = (char, u64, u32); // shop, minute, amount
//! let (sender, mut totals) = tokio::sync::mpsc::channel(10);
//!
//! let flow = Workflow::new("sales");
//! flow.input("sales", plugin::from_iter([('a', 1, 5), ('b', 2, 1), ('a', 4, 2)]))
//!     .group_by(|sale: &Sale| sale.0)
//!     .window(Window::fixed("hourly", |sale: &Sale| sale.1, 60), sum(|sale: &Sale| sale.2))
//!     .trigger(Trigger::watermark().discarding())
//!     .output("totals", plugin::to_channel(sender));
//! flow.run().await?;
//!
//! let first = totals.recv().await.unwrap();
//! assert_eq!((first.group, first.value), ('a', 7));
//! # Ok(())
//! # }
//! ```
//!
//! Start at [`Workflow`], then [`Segments`] for what can follow a task, and [`Task`] for its settings.
//! [`Workflow::load`] reads a workflow file.

// The folders are layers, and each imports only those before it in this order: model, observe, checkpoint, connectors,
// operators, graph, runtime, cluster, builder, config. A workflow file (config) or Rust code calls the builder, which
// fills a graph. The cluster layer checks that graph and starts a run for each partition. In a run, the runtime moves
// segments from the input connectors through the operators to the output connectors.
mod builder;
mod checkpoint;
mod cluster;
mod config;
mod connectors;
mod graph;
mod model;
mod observe;
mod operators;
mod runtime;

pub use builder::{Running, Segments, Task, Windowed, Workflow};
pub use config::Registry;
pub use model::{
    Delivery, Distance, FluxPolicy, Key, PeerConfig, Point, Provenance, Rejected, Segment, StreamError, WindowKey,
    limits,
};
pub use observe::{Counts, Ending, Monitor, Partition, Summary};
pub use operators::{
    Aggregation, Amount, Failing, Firing, Lifecycle, Punctuation, Route, Routing, TaskOutput, Trigger, Window,
    aggregation,
};
pub use operators::{IntervalJoin, LookupJoin};

/// Where a workflow's segments come from and go to. Implement [`InputPlugin`](plugin::InputPlugin) or
/// [`OutputPlugin`](plugin::OutputPlugin) for a source or destination of your own.
pub mod plugin {
    pub use super::connectors::*;
}

/// Workflow files, in TOML or JSON. They build the same [`Workflow`] that Rust code does.
pub mod file {
    pub use super::config::*;
}
