//! Runs a workflow: finds out how many runs it needs, and where their state is.

use std::future::{pending, ready};
use std::pin::pin;
use std::time::Duration;

use tokio::sync::watch;

use super::partition_set::{OpenedState, PartitionSet, process_name};
use crate::store::Address;
use crate::stream::checkpoint;
use crate::stream::connectors::{CountPartitions, PartitionCount};
use crate::stream::graph::{check, check_to_run};
use crate::stream::model::StreamError;
use crate::stream::observe::{Ending, Partition, Summary};
use crate::stream::runtime::{PartitionContext, WorkflowParts, run_partition};

/// How often the inputs are asked whether they have gained partitions.
const RECOUNT_INTERVAL: Duration = Duration::from_secs(30);

/// An input whose source was asked how many partitions it has.
struct CountedInput {
    task: String,
    ask: CountPartitions,
    count: u32,
}

/// Checks a workflow and runs all its partitions, until its inputs are drained or `stop` ends.
pub(crate) async fn run_workflow(
    workflow: WorkflowParts,
    stop: impl Future<Output = ()>,
) -> Result<Summary, StreamError> {
    let run = workflow.monitor.guard_run();
    // A Redis address is left out, as it may hold a password.
    let file = workflow.graph.store.clone().filter(|store| Address::is_file(store));
    let ending = workflow.run_then_close(|workflow| count_and_run(workflow, stop)).await;
    run.end(ending.map_err(|error| match (error, file) {
        (StreamError::State(problem), Some(file)) => StreamError::State(format!("{}: {problem}", file.display())),
        (error, _) => error,
    }))
}

/// Asks the inputs how many partitions they have, and runs those. The run fails if an input gains partitions.
async fn count_and_run(mut workflow: WorkflowParts, stop: impl Future<Output = ()>) -> Result<Ending, StreamError> {
    check_to_run(&workflow.graph)?;
    let mut stop = pin!(stop);
    let mut counted = Vec::new();
    let input_to_drain = workflow.graph.input_to_drain();
    for task in &mut workflow.graph.tasks {
        let Some(PartitionCount::Asked(ask)) = task.partitioning().map(|partitioning| partitioning.count.clone())
        else {
            continue;
        };
        let count = tokio::select! {
            biased;
            count = ask() => count,
            () = &mut stop => return match input_to_drain {
                Some(input) => Err(StreamError::Undrained { input }),
                None => Ok(Ending::Interrupted),
            },
        };
        let count = count.map_err(|error| StreamError::Failed { task: task.name.clone(), at: None, error })?;
        task.counted_partitions = Some(count);
        counted.push(CountedInput { task: task.name.clone(), ask, count });
    }
    check(&workflow.graph)?;

    let mut growth_error = None;
    let stop_or_growth = async {
        tokio::select! {
            biased;
            () = stop => {}
            error = until_partitions_are_added(&counted) => growth_error = Some(error),
        }
    };
    let ending = run_all(workflow, stop_or_growth).await?;
    growth_error.map_or(Ok(ending), Err)
}

/// Keeps counting the inputs' partitions. Returns an error once an input has more, since no run would read those.
async fn until_partitions_are_added(inputs: &[CountedInput]) -> StreamError {
    if inputs.is_empty() {
        return pending().await;
    }
    loop {
        tokio::time::sleep(RECOUNT_INTERVAL).await;
        for CountedInput { task, ask, count } in inputs {
            if let Ok(now) = ask().await
                && now > *count
            {
                let error = format!("it had {count} partition(s) and now has {now}; start the workflow again").into();
                return StreamError::Failed { task: task.clone(), at: None, error };
            }
        }
    }
}

/// Opens the store, and runs the partitions that fall to this process.
async fn run_all(mut workflow: WorkflowParts, stop: impl Future<Output = ()>) -> Result<Ending, StreamError> {
    let partitions = workflow.graph.inputs().find_map(|(_, input)| input.partitions()).unwrap_or(1);
    let mut states = match workflow.graph.store.take().map(Address::parse).transpose()? {
        #[cfg(feature = "redis")]
        Some(Address::Redis(address)) => {
            return super::member::run_as_member(workflow, *address, partitions, stop).await;
        }
        #[cfg(feature = "postgres")]
        Some(Address::Postgres(_)) => {
            let problem = "PostgreSQL keeps only jobs; keep a workflow's state in a file, or on `redis://`";
            return Err(crate::store::StoreError::Address(problem.into()).into());
        }
        Some(Address::Sqlite(path)) => checkpoint::open_file(path, partitions).await?.into_iter(),
        None => Vec::new().into_iter(),
    };
    if workflow.graph.inputs().any(|(_, input)| input.partitioning().is_some()) {
        let own = |number| Partition { number, owner: Some(process_name()), is_own: true, lag: None };
        workflow.monitor.note_owners((0..partitions).map(own).collect());
    }
    if partitions == 1 {
        let state = states.next();
        let is_paused = watch::Sender::new(false);
        let context =
            PartitionContext { partition: 0, partitions, is_shared: false, state, peers: Vec::new(), is_paused };
        return run_partition(workflow, context, stop).await;
    }
    let mut runs = PartitionSet::of(&workflow, partitions)?;
    for partition in 0..partitions {
        runs.start(partition, ready(Ok(OpenedState::State(states.next()))));
    }
    runs.run_until(stop).await
}
