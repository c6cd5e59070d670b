//! What a task does with its segments, apart from the scheduling, which is the runtime's job.
//!
//! Segments reach a task along [`Edge`]s, and its [`Inbox`] merges them into input order. An optional [`Join`] pairs
//! them, and the [`TaskFunction`] turns each batch into a [`BatchOutput`]. The [`Router`] decides which successors get
//! each output. The task's [`TaskWindows`] then take the outputs that its [`Deduplicator`] has not seen, and
//! [`Outlet`]s send the outputs and the firings on. [`Lifecycle`] hooks run around this work. Joins, ids and windows
//! hold state, which they save under the names in [`part_names`].

mod batch_output;
mod deduplication;
mod edge;
pub(crate) mod function;
mod inbox;
mod join;
mod lifecycle;
pub(crate) mod part_names;
mod route;
mod window;

pub(crate) use batch_output::BatchOutput;
pub(crate) use deduplication::{Deduplicator, SeenIds};
pub(crate) use edge::{Barrier, Edge, EdgeMessage, JoinSide, JoinSides, Mark, Outlet, Port};
pub(crate) use function::{
    AppliedBatch, DetachedWork, SegmentCall, States, TaskFunction, TaskPipeline, cloning_reader, failing_call, flat_map,
};
pub(crate) use inbox::{Inbox, Inlet};
pub(crate) use join::{Join, PairJoin};
pub use lifecycle::Lifecycle;
pub(crate) use lifecycle::{DynLifecycle, Hook};
pub(crate) use route::{Condition, ConditionTest, OutputEdit, RouteDecision, RouteTarget, Routed, Router};
pub use route::{Failing, Route, Routing};
pub use window::{Aggregation, Amount, Firing, Punctuation, Trigger, Window, aggregation};
pub(crate) use window::{
    Computation, Grouping, InputGroup, TaskWindows, TriggerKind, WindowKind, WindowParts, WindowSpec, average, conj,
    count, max, min, sum,
};
