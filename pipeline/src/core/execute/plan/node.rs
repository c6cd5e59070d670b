//! One component in its pipeline, with everything that `build()` resolved for it.

use super::binding::Binding;
use super::spec::ComponentSpec;
use crate::core::execute::sinks::InOrderQueue;
use crate::core::signature::Source;

/// A component in its pipeline.
pub(crate) struct PlanNode {
    pub spec: ComponentSpec,
    pub position: usize,
    /// The kind of object that the component runs for. This and `cell` are copied from the layout, because each call
    /// needs them.
    pub kind: Option<usize>,
    pub cell: usize,
    /// Where each parameter's argument is found.
    pub bindings: Vec<Binding>,
    pub dispatch: Dispatch,
    /// The number of the component's `concurrently` group.
    pub group: Option<usize>,
    /// The steps of its group that must end before it starts, counted from the group's first.
    pub waits_for: Vec<usize>,
    /// For how many objects the component may be called at a time.
    pub side_by_side: usize,
    pub pinned: bool,
    /// Whether the function's value can go straight into its slot, as no wrapper, evaluator or other thread is in
    /// between.
    pub stores_directly: bool,
}

/// Where a component's calls run. Only a sink can be in the background.
pub(crate) enum Dispatch {
    Foreground,
    Background,
    /// The sink runs in the background, one call at a time.
    InOrder(InOrderQueue),
}

impl PlanNode {
    /// Returns whether a call is just its function: once per run, always, on this thread, with no wrapper or evaluator.
    pub fn is_plain(&self) -> bool {
        self.stores_directly && self.kind.is_none() && self.spec.options.conditions.is_empty()
    }

    pub fn is_background(&self) -> bool {
        !matches!(self.dispatch, Dispatch::Foreground)
    }

    /// Returns whether the component is a sync function that runs on a blocking thread.
    pub fn blocks(&self) -> bool {
        self.spec.options.blocking || self.is_background() && !self.spec.signature.is_async
    }

    /// Returns whether the step can stop the run or discard an object, and so change which later calls are made.
    pub fn affects_control_flow(&self) -> bool {
        self.spec.options.evaluator.is_some() || self.spec.options.discard_on_error
    }

    pub fn has_reading_wrapper(&self) -> bool {
        self.spec.options.wrappers.iter().any(|wrapper| wrapper.reads_results())
    }

    /// Returns whether the step's evaluator can read the run.
    pub fn evaluates_with_run(&self) -> bool {
        self.spec.options.evaluator.as_ref().is_some_and(|evaluator| evaluator.reads_run)
    }

    /// Returns whether any of the component's error handlers can read the run.
    pub fn reads_run_on_error(&self) -> bool {
        self.spec.options.handlers.iter().any(|handler| handler.reads_run)
    }

    /// Returns whether this step must wait for `earlier`, a step of the same group.
    pub fn depends_on(&self, earlier: &PlanNode) -> bool {
        earlier.affects_control_flow()
            || self.has_reading_wrapper()
            || self.spec.reads().any(|parameter| match parameter.search() {
                Some((_, key)) => earlier.spec.signature.products.iter().any(|product| key.matches(product)),
                None => parameter.source == Source::Run { reads_results: true },
            })
    }

    /// Returns whether a call is a plain sync function, and so never has to wait.
    pub fn is_immediate(&self) -> bool {
        self.is_plain() && !self.spec.signature.is_async
    }
}
