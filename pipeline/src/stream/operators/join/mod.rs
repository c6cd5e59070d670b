//! The joins, which combine a task's segments by key before its function takes them.
//!
//! The [`PairJoin`] merges two segments of one type, and uses each segment once. The runtime hands it each batch,
//! through the trait [`Join`]. Its segments wait for their partners in `waiting`.
//!
//! The [`LookupJoin`] and the [`IntervalJoin`] are *two-sided*: each side has its own type and key, and a segment can
//! be in many pairs. Users write their `definition`, and `lookup` and `interval` are their state machines. An interval
//! join keeps its `held` segments by their `ranks`, and acts on them by `timers`. A [`JoinStage`] stands between a
//! task's inbox and its batches, and drives such a machine, so the task sees only the join's results.
//!
//! Terms:
//! - A *segment* is one value that flows through a workflow. Its *position* is the place in input order of the input
//!   segment that it came of, and its *origin* is that position with the input.
//! - A segment's *side* says which of the join's predecessors it came from. The second side of a lookup join holds the
//!   records that are looked up.
//! - A *mark* is a control message that travels in order with the segments.
//! - A *watermark* is the time that all of a join's inputs have reached.
//! - The *head* of a key is its oldest waiting segment.
//! - A *part* of a checkpoint is one named piece of its state, as a list of encoded *blocks*.
//! - *Version 1* is the first released format of the saved state, which can still be read.

mod clock;
mod definition;
mod held;
mod interval;
mod lookup;
mod output;
mod pair;
mod ranks;
mod stage;
mod timers;
mod waiting;

pub(crate) use clock::SideInputs;
pub use definition::{IntervalJoin, LookupJoin};
pub(crate) use definition::{JoinSpan, KeyFn, SideRules, TimeFn, Unmatched};
pub(crate) use output::RefusedSegment;
pub(crate) use pair::{Join, PairJoin};
pub(crate) use stage::{JoinSetup, JoinStage, Sided, StartJoinStage};
