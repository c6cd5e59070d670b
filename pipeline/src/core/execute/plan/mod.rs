//! A built pipeline: everything that a run needs, resolved in advance.
//!
//! `build()` produces a [`Plan`], which all runs share. It has one [`PlanNode`] for each component. A node holds the
//! component's [`ComponentSpec`] (its signature, its function and its options, all with their types erased) and a
//! [`Binding`] for each argument. [`PlanStage`]s group the nodes by the way they are run, and [`Hooks`] holds the
//! callbacks for the run as a whole.
//!
//! A *position* is a node's index, and a *kind* is the index of a type of object. A call is *inline* if it runs a sync
//! function on the caller's thread with nothing to wait for.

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
pub use self::body::{AsyncBody, ComponentBody, Invocation, Invoke, InvokeAsync, InvokeBatch, SyncBody, inline_or_box};
#[cfg(feature = "stream")]
pub(crate) use self::body::{DirectBody, InlineFuture};
pub(crate) use self::handoff::{Handoff, HandoffArguments, HandoffBinding};
pub(crate) use self::hooks::{Hooks, Recovery};
pub(crate) use self::indexer::Indexer;
pub(crate) use self::node::{ArmTest, Dispatch, PlanNode};
pub(crate) use self::options::{CallCondition, ComponentOptions, ErrorHandler, Evaluator};
pub use self::spec::Returns;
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
    /// The components, by position: the initializer, the steps, the sinks and then the undos.
    pub nodes: Vec<PlanNode>,
    /// The work that comes before the sinks, in order.
    pub stages: Vec<PlanStage>,
    /// The positions of the sinks, without the undos.
    pub sink_positions: Range<usize>,
    /// Whether all sinks are [immediate](PlanNode::is_immediate), so that a caller has no chance to leave between them.
    pub sinks_are_immediate: bool,
    /// Whether a run consists only of immediate calls, with nothing before or between them.
    pub is_immediate: bool,
    /// Whether the user's code can read the tags of such a run.
    #[cfg(feature = "stream")]
    pub shows_tags: bool,
    /// Whether anything can go on after `run` has returned.
    #[cfg_attr(not(any(feature = "__queue", feature = "stream")), allow(dead_code))]
    pub can_outlast_run: bool,
    /// Whether that can happen even while the caller stays, so that each run needs a tracker from its start.
    pub needs_tracker: bool,
    /// Whether a run with a deadline needs one too, because it can end before the batch of one of its calls.
    pub needs_tracker_for_deadline: bool,
    /// Whether any step can be undone.
    pub can_undo: bool,
    pub indexers: Vec<Indexer>,
    /// The values for `#[state]`.
    pub states: Vec<Arc<AnyValue>>,
    pub hooks: Hooks,
    pub deadline: Option<Duration>,
    pub background: BackgroundSinks,
    pub shutdown: Shutdown,
    /// The claims on the nested and recovery pipelines, which are released when this pipeline closes.
    pub inner_pipelines: Vec<Ownership>,
    #[cfg_attr(not(feature = "__queue"), allow(dead_code))]
    pub has_handed_off_sinks: bool,
    #[cfg(feature = "__queue")]
    pub resumability: Resumability,
}

/// Whether a pipeline's runs can be resumed, and what it declares for that.
#[cfg(feature = "__queue")]
#[derive(Default)]
pub(crate) struct Resumability {
    pub is_resumable: bool,
    /// The ids of former components, whose checkpoints a run ignores.
    pub removed_ids: Vec<String>,
    /// The mistakes that keep this pipeline from being part of a resumable one.
    pub obstacles: Vec<String>,
}

/// A part of a run that is carried out in one way.
pub(crate) enum PlanStage {
    /// The components at these positions, which run once each, one after another.
    Series(Range<usize>),
    /// The step at this position, which runs for each object.
    PerObject(usize),
    /// The steps of one `concurrently` group.
    Group(Range<usize>),
    /// The point at which the indexers pick the run's objects.
    Index,
    /// The point at which the results of the steps before a position become the objects of a kind.
    ForEach { kind: usize, before: usize },
}

impl Plan {
    /// Returns the initializer and the steps.
    pub fn steps(&self) -> &[PlanNode] {
        &self.nodes[..self.sink_positions.start]
    }

    #[inline]
    pub fn sinks(&self) -> &[PlanNode] {
        &self.nodes[self.sink_positions.clone()]
    }

    /// Returns whether a run that has succeeded may have made calls that an outer run has to undo.
    pub fn leaves_work_to_undo(&self) -> bool {
        self.can_undo || self.hooks.recovery_pipelines().any(|recovery| recovery.plan().leaves_work_to_undo())
    }

    /// Returns the plans of the nested and recovery pipelines.
    pub fn inner_plans(&self) -> impl Iterator<Item = &Plan> {
        self.inner_pipelines.iter().map(|inner| &*inner.shared.plan)
    }

    /// Closes every open batch now, also those of nested and recovery pipelines.
    pub fn flush_batches(&self) {
        for batcher in self.nodes.iter().filter_map(|node| node.batcher.as_ref()) {
            batcher.flush();
        }
        self.inner_plans().for_each(Self::flush_batches);
    }

    /// Returns whether any component is batched, here or in a nested or recovery pipeline.
    #[cfg(feature = "stream")]
    pub fn has_batches(&self) -> bool {
        self.nodes.iter().any(|node| node.batcher.is_some()) || self.inner_plans().any(Self::has_batches)
    }

    /// Returns whether dropping a run ends it. That is not so if it has sinks, which would go on, or only sync steps,
    /// which never yield.
    pub fn can_be_cut_short(&self) -> bool {
        let inner = |node: &PlanNode| node.spec.nested_pipeline().map(|inner| inner.plan().can_be_cut_short());
        self.sinks().is_empty()
            && self.nodes.iter().all(|node| inner(node) != Some(false))
            && self.nodes.iter().any(|node| node.spec.signature.is_async || node.counts_own_calls())
    }

    /// Returns whether the only work that can outlast a dropped run is one call of an async sink in the foreground.
    #[cfg(feature = "stream")]
    pub fn detaches_only_one_async_sink(&self) -> bool {
        let [sink] = self.sinks() else { return false };
        sink.kind.is_none()
            && !sink.is_background()
            && !self.has_handed_off_sinks
            && !self.can_undo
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

    /// Checks that some step can make a result of that type, here or in a nested or recovery pipeline.
    #[cfg(any(feature = "__queue", feature = "stream"))]
    pub fn check_can_make(&self, wanted: crate::Type) -> Result<(), String> {
        let mut made = Vec::new();
        for product in self.products() {
            if !made.contains(&product.ty) {
                made.push(product.ty);
            }
        }
        if wanted == crate::Type::of::<()>() || made.contains(&wanted) {
            return Ok(());
        }
        let alternative = if made.is_empty() {
            "leave `returning` out".to_owned()
        } else {
            let names = made.iter().map(|ty| format!("`{ty:#}`"));
            format!("name a type that its steps make: {}", crate::core::base::join_with_commas(names))
        };
        Err(format!(
            "pipeline `{}` has `.returning::<{wanted}>()`, but no step makes a `{wanted:#}`; add a step that returns one, \
             or {alternative}",
            self.layout.name
        ))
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
