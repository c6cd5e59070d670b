//! Runs a built pipeline, and closes it.
//!
//! A [`Pipeline`] (`pipeline`) holds a [`Plan`] (`plan`) and starts a `Run` (`run`) for each input. The run goes
//! through the steps and then the sinks (`sinks`). It makes a [`Call`] (`call`) for each component, which passes
//! through the component's conditions and wrappers to its function, and stores the returned value in the run's frame.
//! The calls of a batched component meet in `batch`.
//!
//! The six folders here import each other, and that cycle is essential. A plan holds functions that take a `Call`, and
//! a `Call` borrows the run and its plan, so that fetching an argument costs no lookup. A pipeline also runs components
//! and can be one. The cycle ends at this folder, which is why the traits that a run calls, [`Wrapper`] and
//! [`Observer`], are defined here, while their implementations are in `wrappers` and `observe`.

mod batch;
mod call;
mod pipeline;
mod plan;
mod run;
mod sinks;

pub(crate) use batch::{BatchOptions, Batcher};
#[cfg(feature = "__queue")]
pub(crate) use call::runtime;
pub(crate) use call::{AfterFailure, BlockingThread, KeyFn, WrapperEntry};
pub use call::{Call, CircuitState, KeyFunction, Next, Wrapper, WrapperProfile};
#[cfg(feature = "__queue")]
pub(crate) use pipeline::Ownership;
pub use pipeline::{CloseError, ErasedPipeline, FailedSink, Pipeline, Runs, Unfinished, Untyped};
pub(crate) use pipeline::{PipelineOwner, Shutdown};
#[cfg(feature = "__queue")]
pub(crate) use plan::Resumability;
pub(crate) use plan::{
    ArmTest, Binding, CallCondition, ComponentOptions, ComponentOrigin, ComponentSpec, Dispatch, ErrorHandler,
    Evaluator, Handoff, HandoffArguments, HandoffBinding, Hooks, Indexer, Plan, PlanNode, PlanStage, Recovery,
};
pub use plan::{
    AsyncBody, ComponentBody, InputAccessor, Invocation, Invoke, InvokeAsync, InvokeBatch, Returns, SyncBody,
    inline_or_box,
};
#[cfg(feature = "stream")]
pub(crate) use plan::{DirectBody, InlineFuture};
pub(crate) use run::Run;
#[cfg(feature = "stream")]
pub(crate) use run::UndoHandle;
pub use run::{Completion, Observer, RunObserver, Tags};
#[cfg(feature = "__queue")]
pub(crate) use run::{Resumer, WorkState, run_ordered};
pub(crate) use sinks::{BackgroundSinks, InOrderQueue, LazyExecutor};
pub use sinks::{SinkExecutor, SinkTask};
