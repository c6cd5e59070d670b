//! The initializer, the indexers and the steps of a run, in order.

use std::{mem, slice};

use tokio::sync::SetOnce;

use super::Run;
use super::group::run_group;
use super::ordered::run_ordered;
use crate::core::execute::call::{Call, CallClock, CallSeries, EarlyEnd};
use crate::core::execute::plan::{PlanNode, PlanStage};
use crate::core::results::{Ending, ResultObjects, RunFailure, catch};

/// Runs every stage of the plan, and returns how the steps ended.
pub(super) async fn run_steps(run: &Run, clock: &mut CallClock) -> Result<Ending, Box<RunFailure>> {
    let plan = run.plan();
    let root = run.output.frame().root();
    let mut stages = plan.stages.iter();
    while let Some(stage) = stages.next() {
        let stage_clock = mem::replace(clock, CallClock::until(clock.deadline));
        let result = match stage {
            PlanStage::Series(positions) => {
                let mut series = CallSeries::new(run, root, &plan.nodes[positions.clone()], stage_clock);
                let result = series.run().await;
                *clock = series.clock;
                result
            }
            &PlanStage::PerObject(position) => Box::pin(run_step(run, &plan.nodes[position], &[])).await,
            PlanStage::Group(positions) => run_group(run, &plan.nodes[positions.clone()]).await,
            PlanStage::Index | PlanStage::ForEach { .. } => run.pick_objects(stage).map_err(EarlyEnd::Failed),
        };
        match result {
            Ok(()) | Err(EarlyEnd::Stop) => {}
            Err(EarlyEnd::Abort) => {
                // The sinks still run, and may take the objects of a later `for_each`.
                stages.try_for_each(|stage| run.pick_objects(stage))?;
                return Ok(Ending::Aborted);
            }
            Err(EarlyEnd::Exit) => return Ok(Ending::Exited),
            Err(EarlyEnd::Failed(failure)) => return Err(failure),
        }
    }
    Ok(if root.is_live_at(usize::MAX) { Ending::Completed } else { Ending::Stopped })
}

impl Run {
    /// Gives the frame the objects that a stage picks, if it picks any.
    pub fn pick_objects(&self, stage: &PlanStage) -> Result<(), Box<RunFailure>> {
        let frame = self.output.frame();
        match *stage {
            PlanStage::Index => {
                for (kind, &ty) in frame.layout.object_types.iter().enumerate() {
                    let indexers = self.plan().indexers.iter().filter(|indexer| indexer.object == ty);
                    let objects: Vec<_> = catch(|| Ok(indexers.filter_map(|indexer| (indexer.pick)(frame)).collect()))
                        .map_err(RunFailure::of_run)?;
                    #[cfg(feature = "__queue")]
                    let objects = match self.resumer() {
                        Some(resumer) => resumer.objects(self, kind, objects).map_err(RunFailure::of_run)?,
                        None => objects,
                    };
                    if !objects.is_empty() {
                        frame.set_objects(kind, objects);
                    }
                }
            }
            PlanStage::ForEach { kind, before } => {
                let objects = ResultObjects::find(frame, frame.layout.object_types[kind].id, before);
                frame.set_objects(kind, vec![Box::new(objects)]);
            }
            _ => {}
        }
        Ok(())
    }
}

/// Calls one step: once, or for each live object. `earlier` is as in [`Call::earlier`].
pub(super) async fn run_step(run: &Run, node: &PlanNode, earlier: &[SetOnce<()>]) -> Result<(), EarlyEnd> {
    if !node.pinned && !run.output.frame().root().is_live_at(node.position) {
        return Ok(());
    }
    let call_for = |index| async move {
        let row = run.output.frame().row(node.kind, index);
        let mut series = CallSeries::new(run, row, slice::from_ref(node), CallClock::until(run.deadline));
        series.earlier = earlier;
        if node.runs_inline && !run.is_resumable() { series.run_inline() } else { series.run().await }
    };
    let retract_later = |(last, early_end): (usize, EarlyEnd)| {
        run.calls(node).skip(last + 1).for_each(Call::retract);
        if let EarlyEnd::Stop = early_end { Ok(()) } else { Err(early_end) }
    };
    #[cfg(feature = "__queue")]
    if let Some(resumer) = run.resumer() {
        let held = super::held_failure::HeldFailure::default();
        let call_for = |index| held.task(index, call_for(index));
        let calls = Box::pin(held.finish(resumer, run_ordered(run.row_count(node), node.side_by_side, call_for)));
        return calls.await.or_else(retract_later);
    }
    run_ordered(run.row_count(node), node.side_by_side, call_for).await.or_else(retract_later)
}

impl Call<'_> {
    /// Retracts a call that would not have been made in written order.
    pub(crate) fn retract(self) {
        self.row.retract(self.node.position, self.node.column);
    }
}
