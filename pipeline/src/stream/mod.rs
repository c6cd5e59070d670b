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

mod build;
mod edge;
mod error;
pub mod file;
mod file_identity;
mod fleet;
mod function;
mod item;
mod json;
#[cfg(feature = "kafka")]
mod kafka;
mod lifecycle;
pub mod limits;
mod made;
mod monitor;
mod outbox;
pub mod plugin;
#[cfg(feature = "redis")]
mod redis;
mod route;
mod run;
mod running;
mod settings;
mod shape;
mod start;
mod state;
mod summary;
mod window;

use std::hash::Hash;

pub use build::{Segments, Task, Windowed, Workflow};
pub use error::{Mistake, Mistakes, Place, Provenance, Rejected, StreamError};
pub use file::Registry;
pub use lifecycle::Lifecycle;
pub use monitor::Monitor;
pub use route::{Failing, Route, Routing};
pub use running::Running;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use settings::{Delivery, FluxPolicy, PeerConfig};
pub use summary::{Counts, Ending, Partition, Summary};
pub use window::{Aggregation, Amount, Distance, Firing, Point, Punctuation, Trigger, Window, WindowKey, aggregation};

/// What flows through a workflow. It is cloned where paths part, and written as JSON if it is rejected.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot flow through a workflow",
    note = "a segment is `Clone + Serialize + Send + Sync`; derive the first two"
)]
pub trait Segment: Clone + Serialize + Send + Sync + 'static {}

impl<T: Clone + Serialize + Send + Sync + 'static> Segment for T {}

/// What segments are grouped, joined or told apart by. It is saved in checkpoints.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a key in a workflow",
    note = "a key owns its data, and is `Clone + Eq + Hash + Serialize + Deserialize`"
)]
pub trait Key: Segment + Eq + Hash + DeserializeOwned {}

impl<T: Segment + Eq + Hash + DeserializeOwned> Key for T {}
