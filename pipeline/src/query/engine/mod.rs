//! Runs a compiled query. Nothing here waits, or reads the system's clock for a message that has a time.
//!
//! An [`Evaluation`] puts messages in time order (`reorder`), and turns each message and timer into an `event`. The
//! event passes along an [`OperatorChain`] with a `batch` of values, which each step replaces with its own results.
//! What is left at the end are the answers. A step with state is a [`ChainStage`]: [`PeriodicStage`] runs an
//! [`Aggregate`], [`StreamingStage`] runs an [`Operator`], and [`ForkStage`] and [`GroupByStage`] run chains of their
//! own. A message is only lent to the chain, and enters the batch no sooner than it must. Thus most of a record stays
//! with the reader, which uses its memory for the next one.
//!
//! - The *clock* is the query's own time, which the messages and `Evaluation::advance` move. A *timer* fires when the
//!   clock reaches the time at which a stage is *due*.
//! - The *delay* is how long a message is held so that older ones can overtake it. A message behind the clock is
//!   *late*.
//! - A *period* is the span of time for which an aggregate gives one result. That result carries the period's *start*
//!   time along the chain, and the answer is stamped with it. Other values have no start.
//! - A stage's *state* is `Due` (it needs a timer), `Holding` (it only keeps data) or `Fresh` (it keeps nothing).
//!   States are ordered by urgency, so the minimum of several is the most urgent.
//! - A stage is *exhausted* if it drops all further input, as a `limit` does. The evaluation then ends early.
//! - A *branch* is the copy of a chain that `group-by` runs for one key, or *group*.
//! - A *topic* is the name that a message was sent under. A `Moment` is the current topic and the clock's time.
//! - An operator returns `Unfit` for a value that it cannot use. Unless the value is null, it is reported as *invalid*.

mod batch;
mod branches;
mod chain;
mod collect;
mod evaluation;
mod event;
mod fork;
mod groups;
mod ordering;
mod periodic;
mod reorder;
mod settings;
mod stage;
mod steps;
mod streaming;
mod traits;

pub(super) use chain::OperatorChain;
pub(super) use collect::Collect;
pub use evaluation::Evaluation;
pub(super) use fork::ForkStage;
pub(super) use groups::GroupByStage;
pub(super) use ordering::LimitStage;
pub(super) use periodic::{PeriodState, PeriodicStage};
pub(super) use settings::{EvaluationSettings, PeriodSettings};
pub(super) use stage::ChainStage;
pub(super) use steps::ChainStep;
pub(super) use streaming::StreamingStage;
pub use traits::{Aggregate, Operator};
