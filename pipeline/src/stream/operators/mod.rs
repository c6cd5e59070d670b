//! What a task does with its segments, apart from the scheduling, which is the runtime's job.
//!
//! Segments reach a task along [`Edge`]s, and its [`Inbox`] merges them into input order. An optional [`Join`] pairs
//! them, and the [`TaskFunction`] turns each batch into a [`BatchOutput`]. The [`Router`] decides which successors get
//! each output. The task's [`TaskWindows`] then take the outputs that its [`Deduplicator`] has not seen, and
//! [`Outlet`]s send the outputs and the firings on. [`Lifecycle`] hooks run around this work. Joins, ids and windows
//! hold state, which they save under the names in [`part_names`].
//!
//! Terms:
//! - A *segment* is one value that flows through a workflow. A *dead letter* is a segment that a task has rejected,
//!   with the reason.
//! - A *position* numbers an input segment in one sequence for the whole run. A segment's *origin* is the position and
//!   the input of the input segment that it came of.
//! - An edge's *frontier* is the position before which everything has been sent along it.
//! - A *mark* is a control message that travels in order with the segments. A *barrier* is the mark at which each task
//!   reports, and saves its state for a checkpoint.
//! - A *peer* is one concurrent instance of a task's function. A *replay* processes a pending input segment again,
//!   after a failure or because a flow condition asks for it.
//! - A *flow condition*, or *route*, chooses which successors of a task get an output.
//! - An *extent* is a window's aggregate of one range of keys, for one group. A *firing* is the value that a trigger
//!   sends for an extent. A window's *watermark* is the greatest key that its inputs have reached.

pub(crate) mod affinity;
mod batch_output;
mod deduplication;
mod edge;
mod function;
mod inbox;
mod join;
mod lifecycle;
mod merger;
pub(crate) mod part_names;
mod route;
mod schedule;
mod watermark;
mod window;

pub(crate) use batch_output::BatchOutput;
pub(crate) use deduplication::{Deduplicator, SeenIds};
pub(crate) use edge::{Barrier, Edge, EdgeMessage, JoinSide, JoinSides, Mark, Outlet, Port};
pub use function::TaskOutput;
pub(crate) use function::{
    AppliedBatch, CallOutcome, CallTimeouts, CallsInTurn, ComponentFunction, DetachedWork, FailedCall, Gathering,
    ResultSource, SegmentCall, StartedCall, States, TaskFunction, TaskPipeline, await_with_timeout,
    bulk_results_problem, flat_map, retain,
};
pub(crate) use inbox::{Inbox, Inlet, MergeSetup};
pub use join::{IntervalJoin, LookupJoin};
pub(crate) use join::{
    Join, JoinSetup, JoinSpan, JoinStage, KeyFn, PairJoin, RefusedSegment, SideInputs, SideRules, Sided,
    StartJoinStage, TimeFn, Unmatched,
};
pub use lifecycle::Lifecycle;
pub(crate) use lifecycle::{DynLifecycle, Hook};
pub(crate) use route::{Condition, ConditionTest, OutputEdit, RouteDecision, RouteTarget, Routed, Router};
pub use route::{Failing, Route, Routing};
pub(crate) use schedule::{Announcement, Schedule};
pub use window::{Aggregation, Amount, Firing, Punctuation, Trigger, Window, aggregation};
pub(crate) use window::{
    Computation, Grouping, ShardThreads, TaskWindows, TriggerKind, WindowKind, WindowParts, WindowSetup, WindowSpec,
    count,
};
