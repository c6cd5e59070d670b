//! Takes back the steps that finished in a run that has failed or lost its caller.
//!
//! A call that succeeds and can be undone marks its cell. Undoing goes through those marks from the last position to
//! the first, and calls the step's undo, which is a sink of the plan that runs at no other time.
//!
//! An undo gets what its own call returned, even if an evaluator has skipped that, and never another step's result in
//! its place.
//!
//! Undoing first waits for the [late answers](super::late), so that their effects are taken back too.

use std::mem;
use std::sync::Mutex;

use futures_util::future::BoxFuture;

use super::Run;
use super::ordered::run_ordered;
use crate::core::base::{AnyValue, lock};
use crate::core::execute::call::{Call, CallSeries};
use crate::core::execute::plan::{Binding, Evaluator, PlanNode};
use crate::core::execute::sinks::{detach_undo, record_failure};
use crate::core::results::{
    Error, FailedUndo, ObjectScope, ResultKey, ResultView, SearchRange, SharedFrame, Status, catch,
};
use crate::core::signature::{Outcome, Quantity, Strategy};

impl<'a> Call<'a> {
    /// Lets the evaluator see the outcome of a call that can be undone, and stores the outcome. The call has had its
    /// effect, so its undo gets the whole value even if the evaluator skips it or panics.
    pub(crate) fn evaluate_and_keep_for_undo(
        &self,
        evaluator: &Evaluator,
        mut outcome: Outcome,
    ) -> Result<Strategy, Error> {
        let mut skipped = Vec::new();
        let nested_frame = outcome.get::<SharedFrame>().cloned();
        let strategy = catch(|| Ok((evaluator.evaluate)(&mut outcome, self, Some(&mut skipped))));
        // The shape of a nested pipeline has no items, so its evaluator drops the frame instead of passing it on.
        if let Some(frame) = nested_frame.filter(|_| outcome.is_empty()) {
            skipped.push((0, Box::new(frame)));
        }
        self.cell().keep_skipped(skipped);
        self.store(outcome).and(strategy)
    }

    /// Returns the matching results of the call that this one undoes, oldest first. It returns `None` unless this is
    /// the undo of a step that can make such results.
    #[inline]
    pub(crate) fn undone_results(&self, key: ResultKey<'_>) -> Option<Vec<&'a AnyValue>> {
        let step = self.node.undoes?;
        self.run.call(&self.run.plan().nodes[step], self.row.index).returned_results(key)
    }

    /// Returns the matching results that this call returned, or `None` if its step makes no such results.
    #[cold]
    fn returned_results(&self, key: ResultKey<'_>) -> Option<Vec<&'a AnyValue>> {
        let product = self.layout().products.iter().find(|product| key.matches(product))?;
        if let Some(frame) = self.nested_frame() {
            let view = ResultView { scope: ObjectScope::LiveObjects, ..ResultView::WHOLE };
            let ancestry = &self.run.output.results.ancestry;
            return Some(view.all(frame, ancestry, SearchRange::Current, key, |entry| Some(entry.value)));
        }
        let mut results = self.cell().returned_items();
        results.retain(|&result| result.type_id() == product.ty.id);
        Some(results)
    }

    /// Returns the frame of the run that this call made, if the step is a nested pipeline.
    fn nested_frame(&self) -> Option<&'a SharedFrame> {
        self.cell().returned_items().pop()?.downcast_ref()
    }
}

impl Run {
    /// Undoes the steps that finished, and returns the undos that failed. The work goes on if the future is dropped.
    pub(super) async fn undo(&self) -> Vec<FailedUndo> {
        if !self.has_work_to_undo() {
            return Vec::new();
        }
        // A caller whose deadline has passed does not wait for calls that could not be cancelled.
        if self.has_late_answers() && self.is_overdue() {
            self.undo_in_background();
            return Vec::new();
        }
        let mut undoing = DetachOnDrop { run: self, rest: None };
        let failures = undoing.rest.insert(self.start_undo()).await;
        undoing.rest = None;
        failures
    }

    /// Undoes the steps that finished on the sink executor, for a run that has lost its caller.
    pub(super) fn undo_in_background(&self) {
        if self.has_work_to_undo() {
            detach_undo(self, self.start_undo());
        }
    }

    /// Returns a future that owns all that it needs to undo the steps. The run's deadline does not apply to it.
    pub(in crate::core::execute) fn start_undo(&self) -> BoxFuture<'static, Vec<FailedUndo>> {
        let mut run = self.share();
        run.deadline = None;
        Box::pin(async move { run.undo_steps().await })
    }

    /// Reports undos that failed with no caller to tell, so that `close` fails.
    pub(in crate::core::execute) fn record_failed_undos(&self, failures: Vec<FailedUndo>) {
        for FailedUndo { tag, error, .. } in failures {
            record_failure(self, tag, error);
        }
    }

    fn has_work_to_undo(&self) -> bool {
        let undoable = self.plan().steps().iter().filter(|node| node.can_be_undone);
        self.has_late_answers()
            || undoable.flat_map(|node| self.calls(node)).any(|call| call.cell().is_marked_for_undo())
    }

    async fn undo_steps(&self) -> Vec<FailedUndo> {
        self.collect_late_answers().await;
        let failures = Mutex::new(Vec::new());
        let plan = self.plan();
        for step in plan.steps().iter().rev().filter(|node| node.can_be_undone) {
            let marked: Vec<_> = self.calls(step).rev().filter(|call| call.cell().take_undo_mark()).collect();
            let undo = step.undo.map(|position| &plan.nodes[position]);
            let undo_call = |number: usize| {
                let (call, failures) = (marked[number], &failures);
                async move {
                    let failed = call.undo(undo).await;
                    lock(failures).extend(failed);
                    Ok::<(), ()>(())
                }
            };
            let _ = run_ordered(marked.len(), undo.map_or(1, |undo| undo.side_by_side), undo_call).await;
        }
        mem::take(&mut lock(&failures))
    }
}

impl Call<'_> {
    /// Undoes this call of a step: through its `undo`, and then through those inside it if it is a nested pipeline.
    async fn undo(&self, undo: Option<&PlanNode>) -> Vec<FailedUndo> {
        let mut failures = Vec::new();
        if let Some(undo) = undo {
            let undo = self.run.call(undo, self.row.index);
            if let Err(error) = self.call_undo(&undo).await {
                let (tag, object_index) = (undo.tag().clone(), undo.object_index());
                failures.push(FailedUndo { tag, object_index, error });
            }
        }
        if let Some(nested) = self.resume_nested_run() {
            failures.extend(nested.start_undo().await);
        }
        failures
    }

    /// Makes the call `undo`, which takes back this one. In a job, this call first gives up its uid, so that no later
    /// attempt relies on an effect that is being undone. The undo is skipped if the attempt has lost the job.
    async fn call_undo(&self, undo: &Call<'_>) -> Result<(), Error> {
        if self.lacks_result_for(undo.node) {
            undo.cell().set_status(Status::Skipped);
            return Ok(());
        }
        let job = self.frame().job_scope();
        if let Some(job) = job {
            // Tags are made on first use, and these two must keep the uids of this attempt.
            let _ = (self.tag(), undo.tag());
            if !job.begin_undo(self.id(), self.row.index).await? {
                undo.cell().set_status(Status::Skipped);
                return Ok(());
            }
        }
        let result = CallSeries::of(*undo).run().await.map(drop).map_err(|end| end.into_failure().error);
        match job {
            Some(job) if result.is_err() || !undo.cell().has_succeeded() => {
                let rolled_back = job.abort_undo(self.id(), self.row.index).await;
                result.and(rolled_back)
            }
            _ => result,
        }
    }

    /// Returns whether `undo` requires a result that this call was free to leave out, and did leave out.
    pub(crate) fn lacks_result_for(&self, undo: &PlanNode) -> bool {
        if !self.node.spec.may_return_none() && !self.layout().nested {
            return false;
        }
        undo.spec.signature.parameters.iter().zip(&undo.bindings).any(|(parameter, binding)| {
            let is_required = matches!(binding, Binding::Undone) && parameter.quantity == Quantity::One;
            let results = parameter.search().and_then(|(_, key)| self.returned_results(key));
            is_required && results.is_none_or(|results| results.is_empty())
        })
    }

    /// Returns a handle on the run that this call of a nested pipeline made, if that run can be undone.
    fn resume_nested_run(&self) -> Option<Run> {
        let frame = self.nested_frame()?;
        let pipeline = self.node.spec.nested_pipeline()?.maker_of(frame)?;
        let context = self.run.nested_context(self.results());
        pipeline
            .plan()
            .can_undo
            .then(|| pipeline.start_within(frame.clone(), context, self.run, Some(self.node.position)))
    }
}

/// Passes the rest of an undo to the executor if the caller drops the run.
struct DetachOnDrop<'a> {
    run: &'a Run,
    rest: Option<BoxFuture<'static, Vec<FailedUndo>>>,
}

impl Drop for DetachOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(rest) = self.rest.take() {
            detach_undo(self.run, rest);
        }
    }
}
