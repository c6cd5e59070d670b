//! The initializer, the indexers and the steps of a run, in order.

use tokio::sync::SetOnce;

use super::Run;
use super::group::run_group;
use super::ordered::run_ordered;
use crate::core::execute::call::{BlockingThread, Call, CallStart, ClockReading};
use crate::core::execute::plan::{PlanNode, PlanStage};
use crate::core::results::{Ending, Error, ResultObjects, RunFailure, catch};
use crate::core::signature::Strategy;

/// The reason why the remaining calls of a step or a run are not made.
pub(super) enum EarlyEnd {
    /// Ends only the current step, since pinned steps still run.
    Stop,
    Abort,
    Exit,
    Failed(Box<RunFailure>),
}

impl From<Box<RunFailure>> for EarlyEnd {
    fn from(failure: Box<RunFailure>) -> Self {
        Self::Failed(failure)
    }
}

/// Runs every stage of the plan, and returns how the steps ended. This loop sets the cost of a step.
pub(super) async fn run_steps(run: &Run, clock: &mut ClockReading) -> Result<Ending, Box<RunFailure>> {
    let plan = run.plan();
    let root = run.output.frame().root();
    let mut stages = plan.stages.iter();
    while let Some(stage) = stages.next() {
        let result = match *stage {
            PlanStage::Once(position) => {
                let call = Call { run, node: &plan.nodes[position], row: root, earlier: &[] };
                if !call.is_due() {
                    continue;
                }
                run.check_deadline(clock)?;
                let result = match call.start(clock) {
                    CallStart::Ended(result) => result,
                    CallStart::MustWait(error) => call.finish(error, &BlockingThread::default(), clock).await,
                };
                if let Ok(Strategy::Continue) = result {
                    continue;
                }
                apply_strategy(&call, result)
            }
            PlanStage::PerObject(position) => {
                clock.expire();
                Box::pin(run_step(run, &plan.nodes[position], &[])).await
            }
            PlanStage::Group(ref positions) => {
                clock.expire();
                run_group(run, &plan.nodes[positions.clone()]).await
            }
            PlanStage::Index | PlanStage::ForEach { .. } => {
                clock.expire();
                pick_objects(run, stage).map_err(EarlyEnd::Failed)
            }
        };
        match result {
            Ok(()) | Err(EarlyEnd::Stop) => {}
            Err(EarlyEnd::Abort) => {
                // The sinks still run, and may take the objects of a later `for_each`.
                stages.try_for_each(|stage| pick_objects(run, stage))?;
                return Ok(Ending::Aborted);
            }
            Err(EarlyEnd::Exit) => return Ok(Ending::Exited),
            Err(EarlyEnd::Failed(failure)) => return Err(failure),
        }
    }
    Ok(if root.is_live_at(usize::MAX) { Ending::Completed } else { Ending::Stopped })
}

/// Gives the frame the objects that a stage picks, if it picks any.
fn pick_objects(run: &Run, stage: &PlanStage) -> Result<(), Box<RunFailure>> {
    let frame = run.output.frame();
    match *stage {
        PlanStage::Index => {
            for (kind, &ty) in frame.layout.object_types.iter().enumerate() {
                let indexers = run.plan().indexers.iter().filter(|indexer| indexer.object == ty);
                let objects: Vec<_> = catch(|| Ok(indexers.filter_map(|indexer| (indexer.pick)(frame)).collect()))
                    .map_err(RunFailure::of_run)?;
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

/// Calls one step: once, or for each live object. `earlier` is as in [`Call::earlier`].
pub(super) async fn run_step(run: &Run, node: &PlanNode, earlier: &[SetOnce<()>]) -> Result<(), EarlyEnd> {
    if !node.pinned && !run.output.frame().root().is_live_at(node.position) {
        return Ok(());
    }
    let call_for = |index| async move {
        let call = Call { earlier, ..run.call(node, index) };
        if !call.is_due() {
            return Ok(());
        }
        let clock = &mut ClockReading::default();
        run.check_deadline(clock)?;
        let result = match call.start(clock) {
            CallStart::Ended(result) => result,
            CallStart::MustWait(error) => call.finish(error, &BlockingThread::default(), clock).await,
        };
        apply_strategy(&call, result)
    };
    match run_ordered(run.row_count(node), node.side_by_side, call_for).await {
        Ok(()) => Ok(()),
        Err((last, early_end)) => {
            run.calls(node).skip(last + 1).for_each(Call::retract);
            if let EarlyEnd::Stop = early_end { Ok(()) } else { Err(early_end) }
        }
    }
}

/// Acts on a call's strategy or error.
#[inline]
fn apply_strategy(call: &Call<'_>, result: Result<Strategy, Error>) -> Result<(), EarlyEnd> {
    match result {
        Ok(Strategy::Continue | Strategy::Skip) => {}
        Ok(Strategy::Discard) => call.row.deactivate(call.node.position),
        Ok(Strategy::Stop) => {
            call.frame().root().deactivate(call.node.position);
            if !call.node.pinned {
                return Err(EarlyEnd::Stop);
            }
        }
        Ok(Strategy::Abort) => return Err(EarlyEnd::Abort),
        Ok(Strategy::Exit) => return Err(EarlyEnd::Exit),
        Err(error) => return Err(RunFailure::of(call, error).into()),
    }
    Ok(())
}

impl Call<'_> {
    /// Returns whether a step's call is to be made: its row is live, or the step is pinned.
    #[inline]
    fn is_due(&self) -> bool {
        self.row.is_live_at(self.node.position) || self.node.pinned
    }

    /// Retracts a call that would not have been made in written order.
    pub(super) fn retract(self) {
        self.row.retract(self.node.position, self.node.column);
    }
}
