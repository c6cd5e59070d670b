//! Runs a compiled query. Nothing here waits, or reads the system's clock for a message that has a time.
//!
//! An [`Evaluation`] puts messages in time order (`reorder`), and turns each message and timer into an `event`. The event
//! passes along an [`OperatorChain`] with a `batch` of values, which each step replaces with its own results. What is
//! left at the end are the answers. A step with state is a [`ChainStage`]: [`PeriodicStage`] runs an [`Aggregate`],
//! [`StreamingStage`] runs an [`Operator`], and [`ForkStage`] and [`GroupByStage`] run chains of their own.

mod batch;
mod chain;
mod collect;
mod evaluation;
mod event;
mod fork;
mod groups;
mod periodic;
mod reorder;
mod stage;
mod streaming;
mod traits;

pub(super) use chain::{ChainStep, OperatorChain};
pub(super) use collect::Collect;
pub use evaluation::Evaluation;
pub(super) use evaluation::EvaluationSettings;
pub(super) use fork::ForkStage;
pub(super) use groups::GroupByStage;
pub(super) use periodic::PeriodicStage;
pub(super) use stage::ChainStage;
pub(super) use streaming::StreamingStage;
pub use traits::{Aggregate, Operator};
