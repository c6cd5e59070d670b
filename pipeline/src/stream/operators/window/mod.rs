//! Windows, their triggers and their aggregations.

mod agenda;
pub mod aggregation;
mod amount;
mod definition;
mod extents;
mod fire;
mod machine;
mod progress;
mod reduction;
mod rules;
mod saved;
mod stage;
mod watch;

pub use aggregation::Aggregation;
pub(crate) use aggregation::{average, conj, count, max, min, sum};
pub use amount::Amount;
pub(crate) use definition::{Computation, Kind, On, WindowSpec};
pub use definition::{Firing, Punctuation, Trigger, Window};
pub(crate) use progress::Source;
pub(crate) use stage::{Grouping, Windows};
pub(crate) use watch::Unstarted;
