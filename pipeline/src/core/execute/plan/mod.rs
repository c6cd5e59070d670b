//! A built pipeline: everything that a run needs, resolved in advance.
//!
//! `build()` produces a [`Plan`], which all runs share. It has one [`PlanNode`] for each component. A node holds the
//! component's [`ComponentSpec`] (its signature, its function and its options, all with their types erased) and a
//! [`Binding`] for each argument. [`PlanStage`]s group the nodes by the way they are run, and [`Hooks`] holds the
//! callbacks for the run as a whole.

mod binding;
mod body;
mod handoff;
mod hooks;
mod indexer;
mod node;
mod options;
mod spec;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use self::binding::Binding;
pub use self::binding::InputAccessor;
pub use self::body::{AsyncBody, ComponentBody, Invocation, Invoke, InvokeAsync, SyncBody};
pub(crate) use self::handoff::{Handoff, HandoffArguments, HandoffBinding};
pub(crate) use self::hooks::{Hooks, Recovery};
pub(crate) use self::indexer::Indexer;
pub(crate) use self::node::{Dispatch, PlanNode};
pub(crate) use self::options::{CallCondition, ComponentOptions, ErrorHandler, Evaluator};
pub(crate) use self::spec::{ComponentOrigin, ComponentSpec};
use super::pipeline::{Ownership, Shutdown};
use super::sinks::BackgroundSinks;
use crate::core::base::{AnyValue, Location};
use crate::core::results::Layout;
use crate::core::signature::{Family, Product, Quantity, Source};

/// Everything that the runs of one pipeline share.
pub(crate) struct Plan {
    pub layout: Arc<Layout>,
    pub location: Location,
    /// The components, by position: the initializer, the steps and then the sinks.
    pub nodes: Vec<PlanNode>,
    /// The work that comes before the sinks, in order.
    pub stages: Vec<PlanStage>,
    /// The position of the first sink, or the number of nodes if there is no sink.
    pub first_sink: usize,
    /// Whether all sinks are plain and sync, so that a caller has no chance to leave between them.
    pub sinks_are_immediate: bool,
    /// Whether a run consists only of plain sync calls, so that it never has to wait.
    pub is_immediate: bool,
    /// Whether anything can go on after `run` has returned.
    pub can_outlast_run: bool,
    pub indexers: Vec<Indexer>,
    /// The values for `#[state]`.
    pub states: Vec<Arc<AnyValue>>,
    pub hooks: Hooks,
    pub deadline: Option<Duration>,
    pub background: BackgroundSinks,
    pub shutdown: Shutdown,
    /// The claims on the nested and recovery pipelines, which are released when this pipeline closes.
    pub inner_pipelines: Vec<Ownership>,
    #[cfg_attr(not(feature = "jobs"), allow(dead_code))]
    pub has_handed_off_sinks: bool,
}

/// A part of a run that is carried out in one way. A range holds the positions of its components.
pub(crate) enum PlanStage {
    /// Components that are [plain](PlanNode::is_plain), and can take the fast path.
    Plain(Range<usize>),
    /// Other components, which are called one after another.
    Sequence(Range<usize>),
    /// The point at which the indexers pick the run's objects.
    Index,
    /// The steps of one `concurrently` group.
    Group(Range<usize>),
}

impl Plan {
    #[inline]
    pub fn sinks(&self) -> &[PlanNode] {
        &self.nodes[self.first_sink..]
    }

    /// Returns whether dropping a run ends it. That is not so if it has sinks, which would go on, or only sync steps,
    /// which never yield.
    pub fn can_be_cut_short(&self) -> bool {
        let inner = |node: &PlanNode| node.spec.nested_pipeline().map(|inner| inner.plan().can_be_cut_short());
        self.sinks().is_empty()
            && self.nodes.iter().all(|node| inner(node) != Some(false))
            && self.nodes.iter().any(|node| node.spec.signature.is_async || node.blocks())
    }

    /// Returns whether the only work that can outlast a dropped run is one call of an async sink in the foreground.
    #[cfg(feature = "stream")]
    pub fn detaches_only_one_async_sink(&self) -> bool {
        let [sink] = self.sinks() else { return false };
        sink.kind.is_none()
            && !sink.is_background()
            && !self.has_handed_off_sinks
            && self.deadline.is_none()
            && self.inner_pipelines.is_empty()
            && !self.nodes.iter().any(PlanNode::blocks)
    }

    /// Returns the results that an outer pipeline gets from this one as its step.
    pub fn products(&self) -> Vec<Product> {
        let steps = self.layout.components.iter().filter(|component| component.family == Family::Step);
        let own = steps.flat_map(|component| {
            component.products.iter().map(|product| {
                let quantity = if component.kind.is_some() { Quantity::Many } else { product.quantity };
                Product { quantity, ..product.clone() }
            })
        });
        self.hooks.recovery_pipelines().flat_map(|recovery| recovery.plan().products()).chain(own).collect()
    }

    /// Returns whether anything in this pipeline may look at the results of an outer pipeline.
    pub fn reads_inherited(&self) -> bool {
        !self.hooks.recoveries.is_empty()
            || !self.hooks.on_output.is_empty()
            || self.nodes.iter().any(|node| {
                let inherits = |source| matches!(source, Source::Latest(_) | Source::Run { reads_results: true });
                node.reads_run_on_error()
                    || node.has_reading_wrapper()
                    || node.evaluates_with_run()
                    || node.spec.reads().any(|parameter| inherits(parameter.source))
            })
    }
}
