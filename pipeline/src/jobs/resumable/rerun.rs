//! Decides which finished calls are made again, because a later call needs results that were not saved.

use super::recorder::RunRecorder;
use crate::core::{Plan, PlanNode};
use crate::jobs::model::{Checkpoint, SavedResults, StepStatus};
use crate::{Call, Family, Source, Type};

/// Which calls the run is about to make.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    /// The run calls its unfinished steps and sinks.
    Forward,
    /// The run calls its undos.
    Undo,
}

impl RunRecorder {
    /// Returns whether a finished call has to be made again for its results. A nested pipeline always is, since it may
    /// have new steps, and the calls inside it are then restored.
    pub(super) fn is_made_again(&self, call: &Call<'_>, finished: &Checkpoint, phase: Phase) -> bool {
        if call.layout().nested {
            return finished.status == StepStatus::Done;
        }
        lacks_results(call.node, finished) && self.are_results_needed(call, phase)
    }

    /// Returns the types of the results that this run may take from the nested pipeline that the call runs.
    pub(super) fn wanted_from_nested(&self, call: &Call<'_>) -> Vec<Type> {
        let has_reruns = call.node.spec.nested_pipeline().is_some_and(|nested| has_reruns(nested.plan()));
        let has_failed = self.journal.failure_of(&self.key).is_some() || self.journal.final_failure().is_some();
        let is_needed = |phase| self.are_results_needed(call, phase);
        if has_reruns && (is_needed(Phase::Forward) || (has_failed && is_needed(Phase::Undo))) {
            return call.node.spec.signature.products.iter().map(|product| product.ty).collect();
        }
        Vec::new()
    }

    /// Returns whether anything that is still to happen may take the call's results.
    fn are_results_needed(&self, call: &Call<'_>, phase: Phase) -> bool {
        let plan = call.run.plan();
        let hooks_read_results = !plan.hooks.on_output.is_empty() || !plan.hooks.recoveries.is_empty();
        let mut readers: Vec<&PlanNode> = Vec::new();
        let is_needed = |node: &PlanNode, readers: &[&PlanNode]| {
            hooks_read_results
                || node.spec.signature.products.iter().any(|product| self.wanted.contains(&product.ty))
                || readers.iter().any(|reader| takes_results_of(reader, node))
        };
        // Going backwards, a step is known to be made again before the steps that it reads come up.
        for node in plan.nodes[call.node.position + 1..].iter().rev() {
            let is_called = |saved: Option<&Checkpoint>| match saved {
                _ if node.undoes.is_some() => {
                    let awaits_undo = |step: &Checkpoint| step.has_effect() && !step.is_undone();
                    phase == Phase::Undo && saved.is_some_and(awaits_undo)
                }
                Some(saved) if saved.status.is_finished() => match node.spec.nested_pipeline() {
                    Some(_) => saved.status != StepStatus::Skipped,
                    None => lacks_results(node, saved) && is_needed(node, &readers),
                },
                _ => phase == Phase::Forward || node.spec.nested_pipeline().is_some(),
            };
            if self.is_any_call(call, node, is_called) {
                readers.push(node);
            }
        }
        is_needed(call.node, &readers)
    }

    /// Tests the checkpoints of the calls of `node` that can see the results of `producer`. For an undo, those are the
    /// checkpoints of its step. If the calls are not known yet, any of them may pass.
    fn is_any_call(&self, producer: &Call<'_>, node: &PlanNode, test: impl Fn(Option<&Checkpoint>) -> bool) -> bool {
        let run = producer.run;
        let node = node.undoes.map_or(node, |step| &run.plan().nodes[step]);
        let passes = |call: Call<'_>| test(self.journal.checkpoint(&self.key_of(&call)).as_deref());
        match (node.kind, producer.node.kind) {
            (None, _) => passes(run.call(node, 0)),
            (kind, own_kind) if kind == own_kind => passes(run.call(node, producer.row.index)),
            (kind, None) if run.output.frame().table(kind).is_some() => run.calls(node).any(passes),
            _ => true,
        }
    }
}

/// Returns whether the call had results that cannot be restored.
fn lacks_results(node: &PlanNode, finished: &Checkpoint) -> bool {
    let is_rerun = node.spec.options.resume.is_rerun;
    let has_unsaved_for_undo = is_rerun && finished.status == StepStatus::Done && finished.returned.is_some();
    matches!(finished.results, SavedResults::Unsaved)
        || has_unsaved_for_undo
        || (is_rerun && !finished.results.items().is_empty())
}

fn has_reruns(plan: &Plan) -> bool {
    plan.steps().iter().any(|node| node.spec.options.resume.is_rerun) || plan.inner_plans().any(has_reruns)
}

/// Returns whether `reader` may look at what `producer` returns.
fn takes_results_of(reader: &PlanNode, producer: &PlanNode) -> bool {
    let is_initializer = producer.spec.signature.family == Family::Initializer;
    let sees_producer = producer.position < reader.sees_before;
    sees_producer
        && (reader.reads_results_of(producer)
            || reader.reads_run_on_error()
            || reader.evaluates_with_run()
            || (is_initializer && reader.spec.reads().any(|parameter| parameter.source == Source::Payload)))
}
