//! What a run produces, and the ways to read it.
//!
//! A run writes its values into a [`Frame`] (`storage`). Readers go through [`Results`], which searches (`search`) that
//! frame and the frames of the runs that it inherits from (`ancestry`). The caller gets an [`Output`], which adds the
//! run's [`Context`], a report on each call, and a [`TaskTracker`] for the work that is still going on. A failed run
//! gives a [`RunError`] instead (`error`).
//!
//! The files here import each other, because the data is recursive. A `RunError` holds an `Output`, an `Output` holds
//! the `Error` of each call, and an `Error` can be the `RunError` of a nested pipeline. Likewise an `Output` holds a
//! `Context`, and a `Context` can inherit from an `Output`.

mod ancestry;
mod context;
mod error;
mod output;
mod reader;
mod report;
mod result_objects;
mod search;
mod storage;
mod tracker;

pub use context::{Context, ContextValue};
#[cfg(feature = "__queue")]
pub use error::Snooze;
pub use error::{Error, FailedUndo, Fault, RetryAfter, RunError};
pub(crate) use error::{RunFailure, catch, catch_async};
pub use output::{Ending, Output, TakeError};
pub use reader::{All, Results};
pub use report::{CallReport, ObjectReport};
pub(crate) use result_objects::ResultObjects;
pub use search::Entry;
pub(crate) use search::{ObjectScope, ResultView};
#[cfg(feature = "__queue")]
pub(crate) use storage::JobAttempt;
pub use storage::Status;
pub(crate) use storage::{
    ArmId, CallCell, CallRow, ComponentLayout, CoverageGap, Frame, JobScope, Layout, NewSlots, ObjectSet, ResultKey,
    SearchRange, SharedFrame, SwitchLayout, new_slots,
};
pub use tracker::SinkOutcome;
pub(crate) use tracker::{PendingTask, TaskTracker, WorkKind};
