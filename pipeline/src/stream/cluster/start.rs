//! Runs a workflow: finds out how many runs it needs, and where their state is.

use std::future::pending;
use std::pin::pin;
use std::sync::OnceLock;
use std::time::Duration;

use futures_util::future::{Either, select};
use tokio::sync::watch;

use super::partition_set::{Opened, PartitionSet, process_name};
use crate::store::Address;
use crate::stream::checkpoint;
use crate::stream::connectors::Count;
use crate::stream::graph::{check, check_to_run};
use crate::stream::model::StreamError;
use crate::stream::observe::{Ending, Partition, Summary};
use crate::stream::runtime::{PartitionContext, WorkflowParts, run_partition};

const RECOUNT_INTERVAL: Duration = Duration::from_secs(30);

/// Checks a workflow and runs all its partitions, until its inputs are drained or `stop` ends.
pub(crate) async fn run_workflow(
    workflow: WorkflowParts,
    stop: impl Future<Output = ()>,
) -> Result<Summary, StreamError> {
    let monitor = workflow.monitor.clone();
    // A Redis address is left out, as it may hold a password.
    let file = workflow.graph.store.clone().filter(|store| Address::is_file(store));
    let ending = workflow.run_then_close(|workflow| count_and_run(workflow, stop)).await;
    monitor.end(ending.map_err(|error| match (error, file) {
        (StreamError::State(problem), Some(file)) => StreamError::State(format!("{}: {problem}", file.display())),
        (error, _) => error,
    }))
}

/// Asks the inputs how many partitions they have, and runs those. The run fails if an input gains partitions.
async fn count_and_run(mut workflow: WorkflowParts, stop: impl Future<Output = ()>) -> Result<Ending, StreamError> {
    check_to_run(&workflow.graph)?;
    let (mut stop, mut asked) = (pin!(stop), Vec::new());
    let input_to_drain = workflow.graph.input_to_drain();
    for task in &mut workflow.graph.tasks {
        let Some(Count::Asked(ask)) = task.partitioning().map(|partitioning| partitioning.count.clone()) else {
            continue;
        };
        let Either::Left((count, _)) = select(ask(), &mut stop).await else {
            return input_to_drain.map_or(Ok(Ending::Interrupted), |input| Err(StreamError::Undrained { input }));
        };
        let count = count.map_err(|error| StreamError::Failed { task: task.name.clone(), at: None, error })?;
        task.counted_partitions = Some(count);
        asked.push((task.name.clone(), ask, count));
    }
    check(&workflow.graph)?;

    // New partitions would have no reader.
    let outgrown = OnceLock::new();
    let recounting = async {
        while outgrown.get().is_none() {
            if asked.is_empty() {
                pending().await
            } else {
                tokio::time::sleep(RECOUNT_INTERVAL).await
            }
            for (task, ask, count) in &asked {
                if let Some(now) = ask().await.ok().filter(|now| now > count) {
                    let error =
                        format!("it had {count} partition(s) and now has {now}; start the workflow again").into();
                    let _ = outgrown.set(StreamError::Failed { task: task.clone(), at: None, error });
                }
            }
        }
    };
    let ending = run_all(workflow, async { _ = select(stop, pin!(recounting)).await }).await?;
    outgrown.into_inner().map_or(Ok(ending), Err)
}

/// Opens the store, and runs the partitions that fall to this process.
async fn run_all(mut workflow: WorkflowParts, stop: impl Future<Output = ()>) -> Result<Ending, StreamError> {
    let partitions = workflow.graph.inputs().find_map(|(_, input)| input.partitions()).unwrap_or(1);
    let mut states = match workflow.graph.store.take().map(Address::parse).transpose()? {
        #[cfg(feature = "redis")]
        Some(Address::Redis(address)) => {
            return super::member::take_part(workflow, *address, partitions, stop).await;
        }
        Some(Address::Sqlite(path)) => checkpoint::open_file(path, partitions).await?.into_iter(),
        None => Vec::new().into_iter(),
    };
    if workflow.graph.inputs().any(|(_, input)| input.partitioning().is_some()) {
        let own = |number| Partition { number, owner: Some(process_name()), is_own: true, lag: None };
        workflow.monitor.note_owners((0..partitions).map(own).collect());
    }
    if partitions == 1 {
        let (state, is_paused) = (states.next(), watch::Sender::new(false));
        let seat = PartitionContext { partition: 0, partitions, is_shared: false, state, peers: Vec::new(), is_paused };
        return run_partition(workflow, seat, stop).await;
    }
    let mut fleet = PartitionSet::of(&workflow, partitions)?;
    (0..partitions).for_each(|partition| fleet.start(partition, std::future::ready(Ok(Opened::State(states.next())))));
    fleet.run_until(stop).await
}
