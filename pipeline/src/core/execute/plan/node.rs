//! One component in its pipeline, with everything that `build()` resolved for it.

use super::binding::Binding;
use super::spec::ComponentSpec;
use crate::core::execute::batch::Batcher;
use crate::core::execute::call::WrapperEntry;
use crate::core::execute::sinks::InOrderQueue;
use crate::core::signature::Source;

/// A component in its pipeline.
pub(crate) struct PlanNode {
    pub spec: ComponentSpec,
    pub position: usize,
    /// The component sees the results of the steps before this position. That is its own, except that an undo sees up
    /// to and including its step.
    pub sees_before: usize,
    /// The kind of object that the component runs for. This and `column` are copied from the layout, because each call
    /// needs them.
    pub kind: Option<usize>,
    pub column: usize,
    /// Where each parameter's argument is found.
    pub bindings: Vec<Binding>,
    /// The wrappers that stand around each call, innermost first. Those around a whole batch are the batcher's.
    pub wrappers: Vec<WrapperEntry>,
    pub batcher: Option<Box<Batcher>>,
    pub dispatch: Dispatch,
    /// The innermost arm of a switch that encloses the component.
    pub arm: Option<ArmTest>,
    /// The number of the component's `concurrently` group.
    pub group: Option<usize>,
    /// The steps of its group that must end before it starts, counted from the group's first.
    pub waits_for: Vec<usize>,
    /// Whether any step of its group has an evaluator or a handler that can read the run.
    pub group_reads_run: bool,
    /// For how many objects the component may be called at a time.
    pub side_by_side: usize,
    pub pinned: bool,
    /// The position of the sink that undoes this step.
    pub undo: Option<usize>,
    /// The position of the step that this sink undoes.
    pub undoes: Option<usize>,
    /// Whether the step has an undo, or is a nested pipeline with one inside.
    pub can_be_undone: bool,
    /// Whether the component is in an arm or has conditions.
    pub is_conditional: bool,
    /// Whether the function is sync, and a call of it has nothing to wait for.
    pub runs_inline: bool,
    /// Whether the function is async, and nothing stands between it and its caller.
    pub is_bare_async: bool,
    /// Whether the component is called even for a row that a strategy has deactivated.
    pub runs_when_deactivated: bool,
    /// Whether a success leaves nothing to do but record the status.
    pub needs_only_status: bool,
    /// Whether the function's value can go straight into its slot, as no evaluator, other task or wrapper that reads it
    /// is in between.
    pub stores_directly: bool,
}

/// How a component in an arm finds out whether that arm was chosen.
pub(crate) struct ArmTest {
    /// The column in which the switch stores the number of the arm that it chose.
    pub column: usize,
    pub is_chosen_per_object: bool,
    /// The number of this arm.
    pub index: usize,
}

/// Where a component's calls run. Only a sink can be in the background.
pub(crate) enum Dispatch {
    Foreground,
    Background,
    /// The sink runs in the background, one call at a time.
    InOrder(InOrderQueue),
}

impl PlanNode {
    #[inline]
    pub fn is_background(&self) -> bool {
        !matches!(self.dispatch, Dispatch::Foreground)
    }

    /// Returns whether the component is a sync function that runs on a blocking thread.
    pub fn blocks(&self) -> bool {
        self.spec.options.blocking || self.is_background() && !self.spec.signature.is_async
    }

    /// Returns whether each call is counted as in flight by the thread or batch that serves it.
    pub fn counts_own_calls(&self) -> bool {
        self.blocks() || self.batcher.is_some()
    }

    /// Returns whether the step can stop the run or discard an object, and so change which later calls are made.
    pub fn affects_control_flow(&self) -> bool {
        self.spec.options.evaluator.is_some() || self.spec.options.discard_on_error
    }

    pub fn has_reading_wrapper(&self) -> bool {
        self.spec.options.wrappers.iter().any(|entry| entry.wrapper.reads_results())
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
        earlier.affects_control_flow() || self.reads_results_of(earlier)
    }

    /// Returns whether this component's function, conditions, keys or wrappers may look at the results of `earlier`.
    pub fn reads_results_of(&self, earlier: &PlanNode) -> bool {
        self.has_reading_wrapper()
            || self.spec.reads().any(|parameter| match parameter.search() {
                Some((_, key)) => earlier.spec.signature.products.iter().any(|product| key.matches(product)),
                None => parameter.source == Source::Run { reads_results: true },
            })
    }

    /// Returns whether a call is nothing but the component's function, with no option that needs a run.
    #[cfg(feature = "stream")]
    pub fn is_bare(&self) -> bool {
        let options = &self.spec.options;
        !self.blocks()
            && !self.batcher.as_ref().is_some_and(|batcher| batcher.has_keys())
            && options.evaluator.is_none()
            && !options.discard_on_error
            && self.spec.returns.parts.is_none()
            && options.wrappers.is_empty()
            && options.handlers.is_empty()
            && !self.is_conditional
            && !self.is_background()
            && !self.can_be_undone
    }

    /// Returns whether the component's function or one of its handlers is given a way to the run's tag.
    #[cfg(feature = "stream")]
    pub fn can_read_tags(&self) -> bool {
        !self.spec.options.handlers.is_empty()
            || self.spec.reads().any(|parameter| matches!(parameter.source, Source::Run { .. }))
    }

    /// Returns whether the component is called exactly once in each run, inline, and cannot change which others are.
    pub fn is_immediate(&self) -> bool {
        self.runs_inline && self.kind.is_none() && !self.is_conditional && !self.affects_control_flow()
    }
}
