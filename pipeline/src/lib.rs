//! Write a function once, mark it `#[step]` or `#[sink]`, and run it in a pipeline. Its signature says what it needs,
//! and the pipeline fetches that from the run's results.
//!
//! ```
//! use pipeline::prelude::*;
//!
//! struct Words(usize);
//!
//! #[step]
//! fn count(#[input] text: &str) -> Words {
//!     Words(text.split_whitespace().count())
//! }
//!
//! #[sink]
//! fn print(#[current] words: &Words) {
//!     println!("{} words", words.0);
//! }
//!
//! let pipeline = Pipeline::<String>::builder("count").step(count).sink(print).build()?;
//! let output = pipeline.run_blocking("to be or not".into())?;
//! assert_eq!(output.results().current::<Words>().unwrap().0, 4);
//! # Ok::<(), pipeline::Error>(())
//! ```
//!
//! Start at [`Builder`] for a pipeline's settings, [`IntoComponent`] for a component's, and [`Output`] for what a run
//! leaves behind.
//!
//! | Feature | Adds |
//! |---|---|
//! | `jobs`, `query`, `stream`, `admin`, `cli` | The module of that name; `query` also `records` |
//! | `redis`, `kafka` | Those stores and plugins |
//! | `metrics`, `tower` | Metrics of every run; `Service` for a pipeline |
//! | `ulid`, `ksuid`, `tsid` | Those [`UidGenerator`]s |
#![warn(missing_docs)]
// Labels each item with the feature that it needs.
#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "admin")]
pub mod admin;
#[cfg(all(feature = "jobs", feature = "stream"))]
mod bridge;
#[cfg(feature = "cli")]
pub mod cli;
mod core;
#[cfg(feature = "jobs")]
pub mod jobs;
#[cfg(feature = "query")]
pub mod query;
#[cfg(feature = "query")]
pub mod records;
#[cfg(any(feature = "jobs", feature = "stream"))]
mod signal;
#[cfg(any(feature = "jobs", feature = "stream"))]
mod store;
#[cfg(feature = "stream")]
pub mod stream;

pub use pipeline_macros::{initializer, sink, step};

#[cfg(all(feature = "jobs", feature = "stream"))]
pub use crate::bridge::JobOutput;
pub use crate::core::argument::{Call, FromRun};
pub use crate::core::build::{BuildError, Builder, Group, Mistake, Problem};
pub use crate::core::component::{
    Component, Family, IntoComponent, Location, Many, Outcome, Parameter, Product, Quantity, Signature, Source,
    Strategy, Type, components, sink_fn, sink_fn_async, step_fn, step_fn_async,
};
pub use crate::core::context::{Context, ContextValue};
pub use crate::core::error::{Error, Fault};
pub use crate::core::lineage::{ComponentTag, PipelineTag, UidGenerator};
pub use crate::core::observe::{
    Completion, ComponentDescription, Description, Flow, Observer, Origin, RunObserver, Tags,
};
pub use crate::core::results::{All, CallReport, Ending, Entry, ObjectReport, Output, Results, Status, TakeError};
pub use crate::core::run::{CloseError, FailedSink, Pipeline, RunError, Runs, Unfinished};
pub use crate::core::sinks::{SinkExecutor, SinkOutcome, SinkTask};
pub use crate::core::testing::Trial;
pub use crate::core::wrappers::{
    Backoff, CircuitBreaker, CircuitState, ConcurrencyLimit, Next, RateLimit, Retry, Timeout, Wrapper,
};
#[cfg(any(feature = "jobs", feature = "stream"))]
pub use crate::signal::stop_signal;

/// What most programs need: `use pipeline::prelude::*;`.
pub mod prelude {
    pub use crate::{
        All, Backoff, Call, CircuitBreaker, ComponentTag, ConcurrencyLimit, Context, Ending, Fault, FromRun,
        IntoComponent, Many, Next, Outcome, Output, Pipeline, PipelineTag, RateLimit, Results, Retry, RunError, Status,
        Strategy, Tags, Timeout, UidGenerator, Wrapper, initializer, sink, sink_fn, sink_fn_async, step, step_fn,
        step_fn_async,
    };
}

/// The type parameters of a [`Component`], for code that is generic over components.
pub mod types {
    pub use crate::core::argument::types as argument;
    pub use crate::core::component::{family, shape};
}

/// For generated code only.
#[doc(hidden)]
pub mod __private {

    pub use inventory;

    pub use crate::__offer as offer;
    pub use crate::core::argument::fetch::*;
    pub use crate::core::component::probe::*;
    pub use crate::core::component::{
        AsyncBody, Body, Declaration, Declare, DeclareShared, Invocation, Invoke, InvokeAsync, Registration, Returns,
        SyncBody,
    };
}

/// With the feature `stream`, it lets workflow files name an annotated function.
#[cfg(not(feature = "stream"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __offer {
    ($function:ident, $ty:ty) => {};
}
