//! The steps from a checked workflow to a supervised run.

use std::mem;
use std::pin::pin;

use futures_util::future::maybe_done;
use tokio::time::timeout;

use super::launcher::{PartitionContext, RunLauncher, StartingPoint};
use super::task::PreparedTask;
use super::workflow::WorkflowParts;
use crate::Error;
use crate::stream::checkpoint::CheckpointReader;
use crate::stream::graph::{Graph, TaskSpec, set_delays_after_joins};
use crate::stream::model::StreamError;
use crate::stream::observe::{Counts, Ending, Monitor};
use crate::stream::runtime::resume::{Manifest, SavedState};
use crate::stream::runtime::sources::InputProgress;
use crate::stream::runtime::supervisor::{Checkpointer, RunFutures, STOP_GRACE, Supervisor};

/// Runs one partition of a workflow that has been checked, until its inputs are drained or `stop` ends.
pub async fn run_partition(
    workflow: WorkflowParts,
    mut partition: PartitionContext,
    stop: impl Future<Output = ()>,
) -> Result<Ending, StreamError> {
    workflow.start_monitor();
    let WorkflowParts { mut graph, task_parts, dead_letter_edges, monitor, .. } = workflow;
    set_delays_after_joins(&mut graph);
    let (mut store, restored) = partition.state.take().unzip();
    let restored = restored.unwrap_or_default();
    let is_resumed = !restored.is_empty();
    let SavedState { manifest, mut restored, undelivered } =
        SavedState::load(&graph, partition.partitions, restored, store.as_mut(), &monitor).await?;
    let progress = restore_progress(&graph, &manifest, &monitor);
    let is_complete = progress.iter().all(|progress| progress.is_drained);
    restore_counts(&graph, &mut restored, &monitor)?;

    graph.add_dead_letter_links();
    for window in graph.tasks.iter_mut().flat_map(|task| &mut task.windows) {
        window.monitor = monitor.clone();
    }
    let start = StartingPoint { position: manifest.position, progress, store: store.as_deref(), is_resumed };
    let launcher = RunLauncher::new(&graph, &dead_letter_edges, &monitor, &partition, start);
    let mut tasks: Vec<_> =
        task_parts.into_iter().enumerate().filter_map(|(task, parts)| parts.prepare(task, &launcher)).collect();
    let RunLauncher { shared, sequencer, pools, .. } = launcher;

    for (index, input) in graph.inputs() {
        tasks[index].open_input().await.map_err(|error| task_failure(input, error))?;
    }
    if is_complete && undelivered.is_empty() {
        return Ok(Ending::AlreadyCompleted);
    }

    // The supervisor awaits `stop` again, even if it has ended here.
    let mut stop = pin!(maybe_done(stop));
    {
        let mut opening = pin!(async {
            restore_tasks(&graph, &mut tasks, &mut restored).await?;
            shared.outbox.deliver(&undelivered).await
        });
        tokio::select! {
            biased;
            opened = &mut opening => opened?,
            () = &mut stop => {
                // The run was stopped while its outputs were opening. It can end at once, unless an input holds
                // segments that would be lost. In that case the opening gets time to finish, so that those can be
                // written.
                let Some(input) = graph.input_to_drain() else { return Ok(Ending::Interrupted) };
                timeout(STOP_GRACE, opening).await.map_err(|_| StreamError::Undrained { input })??;
            }
        }
    }

    let mut futures = RunFutures::default();
    let input_edges = tasks.into_iter().filter_map(|task| task.start(&mut futures)).collect();
    sequencer.lock().await.outputs = input_edges;
    let checkpoints_first = is_resumed || (store.is_some() && needs_initial_checkpoint(&graph));
    let checkpointer = Checkpointer {
        shared: shared.clone(),
        sequencer: sequencer.clone(),
        tasks: pools.len(),
        store,
        manifest,
        last_saved: None,
        discarded_parts: mem::take(&mut restored.discarded),
    };
    drop(restored);
    Supervisor { shared, sequencer, pools, checkpointer, checkpoints_first }.run(futures, stop).await
}

/// Returns the saved progress of each input, and shows it on the monitor.
fn restore_progress(graph: &Graph, manifest: &Manifest, monitor: &Monitor) -> Vec<InputProgress> {
    let mut all = Vec::new();
    for (task, input) in graph.inputs() {
        let progress = manifest.progress.get(&input.name).cloned().unwrap_or_default();
        monitor.note_read(task, progress.read, progress.unreadable);
        all.push(progress);
    }
    all
}

/// Adds the saved counts and the last rejection of each task to the monitor.
fn restore_counts(graph: &Graph, restored: &mut CheckpointReader, monitor: &Monitor) -> Result<(), StreamError> {
    for (index, task) in graph.tasks.iter().enumerate() {
        restored.owner.clone_from(&task.name);
        if let Some(saved) = restored.value::<Counts>("counts").map_err(|error| task_failure(task, error))? {
            monitor.with_counts(index, |counts| counts.add(&saved));
        }
        if let Some(saved) = restored.value("rejection").map_err(|error| task_failure(task, error))? {
            monitor.restore_rejection(&task.name, saved);
        }
    }
    Ok(())
}

/// Restores the state of each task, and opens the outputs.
async fn restore_tasks(
    graph: &Graph,
    tasks: &mut [Box<dyn PreparedTask>],
    restored: &mut CheckpointReader,
) -> Result<(), StreamError> {
    for (spec, task) in graph.tasks.iter().zip(tasks) {
        restored.owner.clone_from(&spec.name);
        task.restore(restored).await.map_err(|error| task_failure(spec, error))?;
    }
    Ok(())
}

/// Whether an output needs its bookmark saved before it gets a segment. One that follows a consumed input does: it is
/// appended to, so a crash must find where this run began to write.
fn needs_initial_checkpoint(graph: &Graph) -> bool {
    graph
        .tasks
        .iter()
        .filter_map(|task| task.plugin.as_ref())
        .any(|about| about.needs_initial_checkpoint || about.is_consumed)
}

fn task_failure(task: &TaskSpec, error: Error) -> StreamError {
    StreamError::Failed { task: task.name.clone(), at: None, error }
}
