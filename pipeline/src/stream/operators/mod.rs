//! What tasks do with segments: functions, routes, joins, deduplication and windows.

mod batch_output;
mod deduplication;
mod edge;
pub(crate) mod function;
mod join;
mod lifecycle;
mod route;
mod window;

pub(crate) use batch_output::BatchOutput;
pub(crate) use deduplication::{Ids, SeenIds};
pub(crate) use edge::{Barrier, Edge, Inbox, Inlet, Mark, Message, Outlet, Port, Side, Sides};
pub(crate) use function::{Applied, Call, DetachedWork, Function, Runnable, States, cloned, flat_map, never};
pub(crate) use join::{Join, Pairs};
pub use lifecycle::Lifecycle;
pub(crate) use lifecycle::{DynLifecycle, Hook};
pub(crate) use route::{Condition, Edit, Routed, Router, Test, To, Verdict};
pub use route::{Failing, Route, Routing};
pub use window::{Aggregation, Amount, Firing, Punctuation, Trigger, Window, aggregation};
pub(crate) use window::{
    Computation, Grouping, Kind, On, Source, Unstarted, WindowSpec, Windows, average, conj, count, max, min, sum,
};
