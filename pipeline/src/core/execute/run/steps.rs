//! The initializer, the indexers and the steps of a run, in order.

use futures_util::future::BoxFuture;
use tokio::sync::SetOnce;

use super::Run;
use super::ordered::run_ordered;
use crate::core::execute::call::Call;
use crate::core::execute::plan::{ComponentBody, PlanNode, PlanStage};
use crate::core::results::{CallRow, Ending, Error, RunFailure, catch, catch_async};
use crate::core::signature::Strategy;

/// The reason why the remaining calls of a step or a run are not made.
enum EarlyEnd {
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

/// Runs every stage of the plan, and returns how the steps ended.
pub(crate) async fn run_steps(run: &Run) -> Result<Ending, Box<RunFailure>> {
    let plan = run.plan();
    let root = &run.output.frame().root;
    for stage in &plan.stages {
        let result = match stage {
            PlanStage::Plain(positions) if run.is_unsupervised() && root.is_live_at(positions.start) => {
                run_plain(run, &plan.nodes[positions.clone()]).await.map_err(EarlyEnd::Failed)
            }
            stage => run_stage(run, stage).await,
        };
        match result {
            Ok(()) | Err(EarlyEnd::Stop) => {}
            Err(EarlyEnd::Abort) => return Ok(Ending::Aborted),
            Err(EarlyEnd::Exit) => return Ok(Ending::Exited),
            Err(EarlyEnd::Failed(failure)) => return Err(failure),
        }
    }
    Ok(if root.is_live_at(usize::MAX) { Ending::Completed } else { Ending::Stopped })
}

/// Does what [`run_sequence`] does, for steps that are just their function. This loop sets the cost of a step.
async fn run_plain(run: &Run, mut nodes: &[PlanNode]) -> Result<(), Box<RunFailure>> {
    let row = &run.output.frame().root;
    while let [node, rest @ ..] = nodes {
        let ComponentBody::Async(body) = &node.spec.body else {
            nodes = run.call_while_sync(nodes)?;
            continue;
        };
        let call = Call { run, node, row, index: 0, earlier: &[] };
        let result = catch_async(body.invoke(&call)).await;
        call.complete(result).map_err(|error| RunFailure::of(&call, error))?;
        nodes = rest;
    }
    Ok(())
}

/// Runs any stage on the general path. The future is boxed, to keep that of [`run_steps`] small.
fn run_stage<'a>(run: &'a Run, stage: &PlanStage) -> BoxFuture<'a, Result<(), EarlyEnd>> {
    let nodes = &run.plan().nodes;
    match stage {
        PlanStage::Plain(positions) | PlanStage::Sequence(positions) => {
            Box::pin(run_sequence(run, &nodes[positions.clone()]))
        }
        PlanStage::Group(positions) => Box::pin(run_group(run, &nodes[positions.clone()])),
        PlanStage::Index => Box::pin(async { pick_objects(run).map_err(|error| RunFailure::of_run(error).into()) }),
    }
}

/// Calls the steps one after another.
async fn run_sequence(run: &Run, nodes: &[PlanNode]) -> Result<(), EarlyEnd> {
    for node in nodes {
        run_step(run, node, &[]).await?;
    }
    Ok(())
}

/// Calls the indexers, and gives each object a row in the frame.
fn pick_objects(run: &Run) -> Result<(), Error> {
    let frame = run.output.frame();
    let rows = catch(|| {
        let mut rows_by_kind = Vec::with_capacity(frame.layout.object_types.len());
        for (kind, &ty) in frame.layout.object_types.iter().enumerate() {
            let components: Vec<_> =
                frame.layout.components.iter().filter(|component| component.kind == Some(kind)).collect();
            let indexers = run.plan().indexers.iter().filter(|indexer| indexer.object == ty);
            let objects = indexers.flat_map(|indexer| (indexer.pick)(frame));
            let rows = objects
                .enumerate()
                .map(|(index, object)| CallRow::new(components.iter().copied(), index, Some(object)));
            rows_by_kind.push(rows.collect());
        }
        Ok(rows_by_kind)
    })?;
    frame.objects.get_or_init(|| rows);
    Ok(())
}

/// Overlaps the steps of a group. If one ends the run, the calls of the steps after it are undone.
async fn run_group(run: &Run, nodes: &[PlanNode]) -> Result<(), EarlyEnd> {
    let ended: &Vec<_> = &nodes.iter().map(|_| SetOnce::new()).collect();
    let member = |index: usize| async move {
        for &earlier in &nodes[index].waits_for {
            ended[earlier].wait().await;
        }
        run_step(run, &nodes[index], &ended[..index]).await?;
        let _ = ended[index].set(());
        Ok(())
    };
    run_ordered(nodes.len(), nodes.len(), member).await.map_err(|(last, early_end)| {
        nodes[last + 1..].iter().flat_map(|node| run.calls(node)).for_each(undo_call);
        early_end
    })
}

/// Calls one step: once, or for each live object.
async fn run_step(run: &Run, node: &PlanNode, earlier: &[SetOnce<()>]) -> Result<(), EarlyEnd> {
    if !node.pinned && !run.output.frame().root.is_live_at(node.position) {
        return Ok(());
    }
    let call_for = |index| async move {
        let call = Call { earlier, ..run.call(node, index) };
        if !node.pinned && !call.row.is_live_at(node.position) {
            return Ok(());
        }
        run.check_deadline()?;
        apply_strategy(&call, call.execute().await)
    };
    match run_ordered(run.row_count(node), node.side_by_side, call_for).await {
        Ok(()) => Ok(()),
        Err((last, early_end)) => {
            run.calls(node).skip(last + 1).for_each(undo_call);
            if let EarlyEnd::Stop = early_end { Ok(()) } else { Err(early_end) }
        }
    }
}

/// Acts on a call's strategy or error.
fn apply_strategy(call: &Call<'_>, result: Result<Strategy, Error>) -> Result<(), EarlyEnd> {
    match result {
        Ok(Strategy::Continue | Strategy::Skip) => {}
        Ok(Strategy::Discard) => call.row.deactivate(call.node.position),
        Ok(Strategy::Stop) => {
            call.frame().root.deactivate(call.node.position);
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

/// Undoes a call that would not have been made in written order.
pub(crate) fn undo_call(call: Call<'_>) {
    call.row.undo_call(call.node.position, call.node.cell);
}
