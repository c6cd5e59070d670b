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
pub(crate) use self::base::{LONGEST_MILLIS, nearest};
#[cfg(feature = "admin")]
pub(crate) use self::observe::metric_names;
#[cfg(feature = "__queue")]
pub use self::results::Snooze;
#[cfg(feature = "stream")]
pub(crate) use self::{
    base::later,
    component::Declaration,
    component::direct::{BatchedCall, DirectArguments, DirectCall, Item, SegmentOrigin, SingleCall, SyncOutputs},
    execute::{ErasedPipeline, UndoHandle},
    observe::mermaid,
};
#[cfg(any(feature = "__queue", feature = "stream"))]
pub(crate) use self::{
    base::{AnyValue, report, warn},
    component::argument::types,
    execute::{ComponentSpec, InputAccessor, PipelineOwner, Plan, PlanNode, Run},
    results::{Frame, RunFailure, TaskTracker, catch, catch_async},
    wrappers::{RetryPolicy, RetryScope},
};
#[cfg(any(feature = "__queue", feature = "query"))]
pub(crate) use self::{
    base::{join_with_commas, lock, millis, misspelt},
    signature::{family, shape},
};
#[cfg(feature = "__queue")]
pub(crate) use self::{
    base::{random, truncate},
    component::{argument::fetch, via},
    execute::{
        AsyncBody, BlockingThread, ComponentBody, ComponentOrigin, Handoff, HandoffArguments, HandoffBinding,
        Invocation, InvokeAsync, Ownership, PlanStage, Recovery, Resumer, Returns, WorkState, inline_or_box,
        run_ordered, runtime,
    },
    results::{JobAttempt, JobScope, ObjectSet, SharedFrame},
    signature::Spreading,
    wrappers::Growth,
};
