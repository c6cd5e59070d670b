//! The core: annotated components, and the pipeline that runs them once per call.
//!
//! The attributes turn a function into a component. A `Builder` checks how the components fit together and produces a
//! `Plan`. Each run executes that plan, stores what the steps return in a `Frame`, and hands the frame to the caller as
//! an `Output`.
//!
//! The folders form layers. Each imports only from those above it in this table.
//!
//! | Folder | Holds |
//! |---|---|
//! | [`base`] | `Type`, `Location` and small helper functions |
//! | [`signature`] | What a component takes and returns |
//! | [`lineage`] | The tags and uids of runs and calls |
//! | [`results`] | What a run produces: its results, output and errors |
//! | [`execute`] | The plan, and running it: calls, steps, sinks and shutdown |
//! | [`component`] | The typed API of components, and the support for the attributes |
//! | [`wrappers`] | Retry, timeout, circuit breaker and limits |
//! | [`observe`] | Descriptions, flowcharts and metrics |
//! | [`build`] | The builder and its checks |
//! | [`testing`] | `Trial`, which runs one component in a user's test |

pub mod base;
pub mod build;
pub mod component;
pub mod execute;
pub mod lineage;
pub mod observe;
pub mod results;
pub mod signature;
pub mod testing;
pub mod wrappers;

// The other parts of the crate reach the core's private items through the names below.
// They are grouped by the features that use them. `stream` implies `query`.
#[cfg(feature = "query")]
pub(crate) use self::base::{LONGEST_MILLIS, misspelt, nearest};
#[cfg(feature = "admin")]
pub(crate) use self::observe::metric_names;
#[cfg(feature = "__queue")]
pub use self::results::Snooze;
#[cfg(feature = "stream")]
pub(crate) use self::{
    base::{AnyValue, later},
    component::Declaration,
    component::direct::{BatchedCall, DirectArguments, DirectCall, SingleCall},
    execute::{ComponentSpec, ErasedPipeline, PlanNode, Run, UndoHandle},
    observe::mermaid,
    results::RunFailure,
};
#[cfg(any(feature = "__queue", feature = "query"))]
pub(crate) use self::{
    base::{join_with_commas, lock, millis},
    signature::{family, shape},
};
#[cfg(feature = "__queue")]
pub(crate) use self::{
    base::{random, truncate},
    component::argument::fetch,
    execute::{
        AsyncBody, Handoff, HandoffArguments, HandoffBinding, Invocation, InvokeAsync, Ownership, inline_or_box,
        runtime,
    },
    results::{JobAttempt, JobScope},
    wrappers::Growth,
};
#[cfg(any(feature = "__queue", feature = "stream"))]
pub(crate) use self::{
    base::{report, warn},
    component::argument::types,
    execute::{InputAccessor, PipelineOwner, Plan},
    results::{Frame, TaskTracker, catch, catch_async},
    wrappers::{RetryPolicy, RetryScope},
};
