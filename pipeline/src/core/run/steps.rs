//! The initializer, the indexers and the steps of a run, in order.

use futures_util::future::BoxFuture;
use tokio::sync::SetOnce;

use super::overlap::overlap;
use super::{Failure, Node, Run, Stage};
use crate::core::component::Body;
use crate::core::error::{catch, catch_async};
use crate::core::results::Row;
use crate::{Call, Ending, Error, Strategy};

/// Why no later call is made.
enum Halt {
    /// Ends only the step in hand, since pinned ones still run.
    Stop,
    Abort,
    Exit,
    Failed(Box<Failure>),
}

impl From<Box<Failure>> for Halt {
    fn from(failure: Box<Failure>) -> Self {
        Self::Failed(failure)
    }
}

pub(super) async fn run(run: &Run) -> Result<Ending, Box<Failure>> {
    let plan = run.plan();
    let root = &run.output.frame().root;
    for stage in &plan.stages {
        let result = match stage {
            Stage::Plain(positions) if run.is_unsupervised() && root.is_live_at(positions.start) => {
                plain(run, &plan.nodes[positions.clone()]).await.map_err(Halt::Failed)
            }
            stage => in_full(run, stage).await,
        };
        match result {
            Ok(()) | Err(Halt::Stop) => {}
            Err(Halt::Abort) => return Ok(Ending::Aborted),
            Err(Halt::Exit) => return Ok(Ending::Exited),
            Err(Halt::Failed(failure)) => return Err(failure),
        }
    }
    Ok(if root.is_live_at(usize::MAX) { Ending::Completed } else { Ending::Stopped })
}

/// What [`sequence`] does, for steps that are just their function. This loop sets the cost of a step.
async fn plain(run: &Run, mut nodes: &[Node]) -> Result<(), Box<Failure>> {
    let row = &run.output.frame().root;
    while let [node, rest @ ..] = nodes {
        let Body::Async(body) = &node.spec.body else {
            nodes = run.call_while_sync(nodes)?;
            continue;
        };
        let call = Call { run, node, row, index: 0, earlier: &[] };
        let result = catch_async(body.invoke(&call)).await;
        call.conclude(result).map_err(|error| Failure::of(&call, error))?;
        nodes = rest;
    }
    Ok(())
}

fn in_full<'a>(run: &'a Run, stage: &Stage) -> BoxFuture<'a, Result<(), Halt>> {
    let nodes = &run.plan().nodes;
    match stage {
        Stage::Plain(positions) | Stage::Sequence(positions) => Box::pin(sequence(run, &nodes[positions.clone()])),
        Stage::Group(positions) => Box::pin(group(run, &nodes[positions.clone()])),
        Stage::Index => Box::pin(async { index(run).map_err(|error| Failure::of_run(error).into()) }),
    }
}

async fn sequence(run: &Run, nodes: &[Node]) -> Result<(), Halt> {
    for node in nodes {
        step(run, node, &[]).await?;
    }
    Ok(())
}

fn index(run: &Run) -> Result<(), Error> {
    let (plan, frame) = (run.plan(), run.output.frame());
    let rows_of = |(kind, &ty)| {
        let places = Vec::from_iter(frame.layout.places.iter().filter(|place| place.kind == Some(kind)));
        let indexers = plan.indexers.iter().filter(|indexer| indexer.object == ty);
        let objects = indexers.flat_map(|indexer| (indexer.pick)(frame));
        objects.enumerate().map(|(index, object)| Row::new(places.iter().copied(), index, Some(object))).collect()
    };
    let rows = catch(|| Ok(frame.layout.kinds.iter().enumerate().map(rows_of).collect()))?;
    frame.objects.get_or_init(|| rows);
    Ok(())
}

async fn group(run: &Run, nodes: &[Node]) -> Result<(), Halt> {
    let ended = &Vec::from_iter(nodes.iter().map(|_| SetOnce::new()));
    let member = |index: usize| async move {
        for &earlier in &nodes[index].waits_for {
            ended[earlier].wait().await;
        }
        step(run, &nodes[index], &ended[..index]).await?;
        let _ = ended[index].set(());
        Ok(())
    };
    overlap(nodes.len(), nodes.len(), member).await.map_err(|(halted, halt)| {
        nodes[halted + 1..].iter().flat_map(|node| run.calls(node)).for_each(retract);
        halt
    })
}

/// Calls one step: once, or for each live object.
async fn step(run: &Run, node: &Node, earlier: &[SetOnce<()>]) -> Result<(), Halt> {
    if !node.pinned && !run.output.frame().root.is_live_at(node.position) {
        return Ok(());
    }
    let call_for = |index| async move {
        let call = Call { earlier, ..run.call(node, index) };
        if !node.pinned && !call.row.is_live_at(node.position) {
            return Ok(());
        }
        run.check_deadline()?;
        steer(&call, call.perform().await)
    };
    match overlap(run.row_count(node), node.side_by_side, call_for).await {
        Ok(()) => Ok(()),
        Err((halted, halt)) => {
            run.calls(node).skip(halted + 1).for_each(retract);
            if let Halt::Stop = halt { Ok(()) } else { Err(halt) }
        }
    }
}

fn steer(call: &Call<'_>, result: Result<Strategy, Error>) -> Result<(), Halt> {
    match result {
        Ok(Strategy::Continue | Strategy::Skip) => {}
        Ok(Strategy::Discard) => call.row.retire(call.node.position),
        Ok(Strategy::Stop) => {
            call.frame().root.retire(call.node.position);
            if !call.node.pinned {
                return Err(Halt::Stop);
            }
        }
        Ok(Strategy::Abort) => return Err(Halt::Abort),
        Ok(Strategy::Exit) => return Err(Halt::Exit),
        Err(error) => return Err(Failure::of(call, error).into()),
    }
    Ok(())
}

pub(super) fn retract(call: Call<'_>) {
    call.row.retract(call.node.position, call.node.cell);
}
