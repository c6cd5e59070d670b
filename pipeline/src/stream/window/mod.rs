//! Windows, their triggers and their aggregations.

mod agenda;
pub mod aggregation;
mod amount;
mod definition;
mod extents;
mod fire;
mod machine;
mod point;
mod progress;
mod reduction;
mod rules;
mod saved;
mod stage;
mod watch;

pub use aggregation::Aggregation;
pub use amount::Amount;
pub(super) use definition::{Computation, Kind, On, WindowOutline};
pub use definition::{Firing, Punctuation, Trigger, Window};
pub use point::{Distance, Point, WindowKey};
pub(super) use progress::Source;
pub(super) use stage::{Grouping, Windows};
pub(super) use watch::Unstarted;
