//! A built pipeline: all that a run needs, resolved.

use std::ops::Range;
use std::sync::{Arc, OnceLock, RwLock, Weak};
use std::time::Duration;

use super::index::Indexer;
use super::{Ownership, PipelineOwner, Shutdown};
use crate::core::argument::Binding;
use crate::core::component::ComponentSpec;
use crate::core::results::{AnyValue, Frame, Layout};
use crate::core::sinks::{Background, Turns};
use crate::{Context, Error, Family, Location, Observer, Output, Product, Quantity, RunError, Source, Tags, Type};

pub(crate) struct Plan {
    pub layout: Arc<Layout>,
    pub location: Location,
    /// By position.
    pub nodes: Vec<Node>,
    /// All that comes before the sinks.
    pub stages: Vec<Stage>,
    pub first_sink: usize,
    /// Whether all sinks are plain and sync, so that a caller has no chance to leave between them.
    pub sinks_are_immediate: bool,
    /// Whether a run is nothing but such calls, steps included.
    pub is_immediate: bool,
    /// Whether anything can go on after `run` has returned.
    pub can_outlast_run: bool,
    pub indexers: Vec<Indexer>,
    pub states: Vec<(Type, Arc<AnyValue>)>,
    pub hooks: Hooks,
    pub deadline: Option<Duration>,
    pub background: Background,
    pub shutdown: Shutdown,
    pub inner_pipelines: Vec<Ownership>,
    #[cfg_attr(not(feature = "jobs"), allow(dead_code))]
    pub has_handed_off_sinks: bool,
}

pub(crate) enum Stage {
    /// Components that are [plain](Node::is_plain), by position.
    Plain(Range<usize>),
    Sequence(Range<usize>),
    Index,
    Group(Range<usize>),
}

/// A component in its pipeline.
pub(crate) struct Node {
    pub spec: ComponentSpec,
    pub position: usize,
    /// Copies of its place's, which each call needs.
    pub kind: Option<usize>,
    pub cell: usize,
    pub bindings: Vec<Binding>,
    pub dispatch: Dispatch,
    pub group: Option<usize>,
    /// The steps of its group that must end before it starts, counted from the group's first.
    pub waits_for: Vec<usize>,
    pub side_by_side: usize,
    pub pinned: bool,
    /// Whether nothing stands between the function's value and its slot.
    pub stores_directly: bool,
}

pub(crate) enum Dispatch {
    Foreground,
    Background,
    InOrder(Turns),
}

type Resolver<T> = Box<dyn Fn(&Frame, &Context) -> Option<T> + Send + Sync>;
type OutputHook = Box<dyn Fn(&mut Output) + Send + Sync>;
type RunHandler = Box<dyn Fn(&RunError) -> Result<(), Error> + Send + Sync>;

/// The user's callbacks for a run as a whole.
#[derive(Default)]
pub(crate) struct Hooks {
    pub author: Option<Resolver<String>>,
    pub tags: Vec<Resolver<Tags>>,
    pub observers: Vec<Arc<dyn Observer>>,
    /// Those that came after `build()`. Without any, a run only looks whether this is set.
    pub guests: OnceLock<RwLock<Vec<Weak<dyn Observer>>>>,
    pub on_output: Vec<OutputHook>,
    pub recoveries: Vec<Recovery>,
}

pub(crate) enum Recovery {
    Handler(RunHandler),
    Pipeline(PipelineOwner<RunError>),
}

impl Plan {
    #[inline]
    pub fn sinks(&self) -> &[Node] {
        &self.nodes[self.first_sink..]
    }

    /// Whether dropping a run ends it. Sinks would go on, and sync steps never give the chance.
    pub fn can_be_cut_short(&self) -> bool {
        let inner = |node: &Node| node.spec.inner().map(|inner| inner.plan().can_be_cut_short());
        self.sinks().is_empty()
            && self.nodes.iter().all(|node| inner(node) != Some(false))
            && self.nodes.iter().any(|node| node.spec.signature.is_async || node.blocks())
    }

    /// Whether the only work that can outlast a dropped run is one call of an async sink in the foreground.
    #[cfg(feature = "stream")]
    pub fn detaches_only_one_async_sink(&self) -> bool {
        let [sink] = self.sinks() else { return false };
        sink.kind.is_none()
            && !sink.is_background()
            && !self.has_handed_off_sinks
            && self.deadline.is_none()
            && self.inner_pipelines.is_empty()
            && !self.nodes.iter().any(Node::blocks)
    }

    /// What a pipeline that has this one as a step gets from it.
    pub fn products(&self) -> Vec<Product> {
        let steps = self.layout.places.iter().filter(|place| place.family == Family::Step);
        let own = steps.flat_map(|place| {
            place.products.iter().map(|product| {
                let quantity = if place.kind.is_some() { Quantity::Many } else { product.quantity };
                Product { quantity, ..product.clone() }
            })
        });
        self.hooks.recovery_pipelines().flat_map(|recovery| recovery.plan().products()).chain(own).collect()
    }

    /// Whether it may look at the results of a pipeline around it.
    pub fn reads_inherited(&self) -> bool {
        !self.hooks.recoveries.is_empty()
            || !self.hooks.on_output.is_empty()
            || self.nodes.iter().any(|node| {
                let inherits = |source| matches!(source, Source::Latest(_) | Source::Run { reads_results: true });
                node.sees_run_on_error()
                    || node.has_reading_wrapper()
                    || node.evaluates_with_run()
                    || node.spec.reads().any(|parameter| inherits(parameter.source))
            })
    }
}

impl Hooks {
    pub fn recovery_pipelines(&self) -> impl Iterator<Item = &PipelineOwner<RunError>> {
        self.recoveries.iter().filter_map(|recovery| match recovery {
            Recovery::Pipeline(pipeline) => Some(pipeline),
            Recovery::Handler(_) => None,
        })
    }
}

impl Node {
    /// Whether a call is just its function: once per run, always, on this thread, with no wrapper or evaluator.
    pub fn is_plain(&self) -> bool {
        self.stores_directly && self.kind.is_none() && self.spec.options.conditions.is_empty()
    }

    pub fn is_background(&self) -> bool {
        !matches!(self.dispatch, Dispatch::Foreground)
    }

    /// Whether it is a sync function that runs on a blocking thread.
    pub fn blocks(&self) -> bool {
        self.spec.options.blocking || self.is_background() && !self.spec.signature.is_async
    }

    /// Whether it can change what later steps run for.
    pub fn steers(&self) -> bool {
        self.spec.options.evaluator.is_some() || self.spec.options.discard_on_error
    }

    pub fn has_reading_wrapper(&self) -> bool {
        self.spec.options.wrappers.iter().any(|wrapper| wrapper.reads_results())
    }

    pub fn evaluates_with_run(&self) -> bool {
        self.spec.options.evaluator.as_ref().is_some_and(|evaluator| evaluator.sees_run)
    }

    pub fn sees_run_on_error(&self) -> bool {
        self.spec.options.handlers.iter().any(|handler| handler.sees_run)
    }
}
