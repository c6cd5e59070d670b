//! Running a pipeline, and closing it.

mod attempt;
mod blocking;
mod course;
mod error;
mod gate;
mod index;
mod inner;
mod many;
mod overlap;
mod perform;
mod pipeline;
mod plan;
mod recovery;
#[cfg(feature = "tower")]
mod service;
mod shutdown;
mod steps;

#[cfg(feature = "jobs")]
pub(crate) use attempt::JobAttempt;
pub(crate) use attempt::JobScope;
pub(crate) use blocking::{Thread, runtime};
pub(crate) use course::{Fork, Run};
pub(crate) use error::Failure;
pub use error::RunError;
pub(crate) use index::Indexer;
pub use inner::ErasedPipeline;
pub(crate) use inner::{Ownership, PipelineOwner};
pub use many::Runs;
pub use pipeline::Pipeline;
pub(crate) use plan::{Dispatch, Hooks, Node, Plan, Recovery, Stage};
pub(crate) use shutdown::Shutdown;
pub use shutdown::{CloseError, FailedSink, Unfinished};
