//! The runs of one process, one for each partition that it has.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use tokio::sync::{Semaphore, oneshot, watch};
use tokio::task::JoinSet;

use crate::stream::checkpoint::{CheckpointReader, CheckpointStore};
use crate::stream::graph::check;
use crate::stream::model::{PeerConfig, StreamError};
use crate::stream::observe::{Ending, Monitor};
use crate::stream::runtime::{PartitionContext, WorkflowFactory, WorkflowParts, run_partition};
use crate::{BuildError, Mistake};

/// What came of opening a partition's state.
pub(crate) enum OpenedState {
    /// The store with its last checkpoint, if the workflow has checkpoints.
    State(Option<(Box<dyn CheckpointStore>, CheckpointReader)>),
    /// Another process has taken the partition meanwhile.
    #[cfg(feature = "redis")]
    Lost,
}

/// Starts, stops and awaits the runs of this process's partitions.
pub(crate) struct PartitionSet {
    pub monitor: Monitor,
    factory: WorkflowFactory,
    config: PeerConfig,
    discards: BTreeSet<String>,
    partitions: u32,
    /// For each task, the permits for its peers, which all partitions share.
    peers: Vec<Arc<Semaphore>>,
    is_paused: watch::Sender<bool>,
    tasks: JoinSet<(u32, Result<Ending, StreamError>)>,
    /// A sender for each run that has not ended. Dropping the sender stops the run.
    stops: BTreeMap<u32, Option<oneshot::Sender<()>>>,
}

impl PartitionSet {
    /// Creates an empty set. Fails if the workflow cannot be built again for each partition.
    pub fn of(workflow: &WorkflowParts, partitions: u32) -> Result<Self, StreamError> {
        let problem = "a partition may come back to this process, so build the workflow with `Workflow::partitioned`";
        let graph = &workflow.graph;
        let factory =
            workflow.factory().ok_or(BuildError::of_workflow(vec![Mistake::in_workflow(graph.location, problem)]))?;
        workflow.start_monitor();
        Ok(Self {
            monitor: workflow.monitor.clone(),
            factory,
            config: graph.config,
            discards: graph.discards.clone(),
            partitions,
            peers: graph.tasks.iter().map(|task| Arc::new(Semaphore::new(task.peers().max))).collect(),
            is_paused: watch::Sender::new(false),
            tasks: JoinSet::new(),
            stops: BTreeMap::new(),
        })
    }

    /// Builds the workflow for a partition, and runs it on a task of its own once `state` has been opened.
    pub fn start(
        &mut self,
        partition: u32,
        state: impl Future<Output = Result<OpenedState, StreamError>> + Send + 'static,
    ) {
        let (stop, mut stopped) = oneshot::channel();
        let mut workflow = (self.factory)();
        workflow.graph.config = self.config;
        workflow.graph.discards = self.discards.clone();
        workflow.monitor = self.monitor.add_partition(partition);
        workflow.set_factory(self.factory.clone());
        let partitions = self.partitions;
        let peers = self.peers.clone();
        let is_paused = self.is_paused.clone();
        let run = async move {
            let graph = &workflow.graph;
            check(graph)?;
            if graph.tasks.len() != peers.len() {
                let problem = "it has other tasks each time that it is built";
                return Err(BuildError::of_workflow(vec![Mistake::in_workflow(graph.location, problem)]).into());
            }
            let opened = tokio::select! {
                biased;
                opened = state => opened?,
                _ = &mut stopped => return Ok(Ending::Interrupted),
            };
            #[cfg_attr(not(feature = "redis"), allow(clippy::infallible_destructuring_match))]
            let state = match opened {
                OpenedState::State(state) => state,
                #[cfg(feature = "redis")]
                OpenedState::Lost => return Ok(Ending::Interrupted),
            };
            let context = PartitionContext { partition, partitions, is_shared: true, state, peers, is_paused };
            workflow.run_then_close(|workflow| run_partition(workflow, context, async { drop(stopped.await) })).await
        };
        self.tasks.spawn(async move { (partition, run.await) });
        self.stops.insert(partition, Some(stop));
    }

    /// Lists the partitions whose runs have not ended, including those that are stopping.
    #[cfg(feature = "redis")]
    pub fn running(&self) -> impl Iterator<Item = u32> {
        self.stops.keys().copied()
    }

    /// Keeps the inputs of all runs from reading, or lets them go on.
    #[cfg(feature = "redis")]
    pub fn pause_inputs(&self, is_paused: bool) {
        self.is_paused.send_if_modified(|was_paused| std::mem::replace(was_paused, is_paused) != is_paused);
    }

    /// Tells the runs of the chosen partitions to stop, without waiting for them.
    pub fn stop(&mut self, is_chosen: impl Fn(u32) -> bool) {
        for (&partition, stop) in &mut self.stops {
            if is_chosen(partition) {
                *stop = None;
            }
        }
    }

    /// Waits for the next run to end, and returns its partition and result. Returns `None` if there are no runs.
    pub async fn next(&mut self) -> Option<(u32, Result<Ending, StreamError>)> {
        let ended = self.tasks.join_next().await?.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
        self.stops.remove(&ended.0);
        Some(ended)
    }

    /// Waits for all runs. They are all stopped when `stop` ends or one of them fails.
    pub async fn run_until(&mut self, stop: impl Future<Output = ()>) -> Result<Ending, StreamError> {
        let mut stop = pin!(stop.fuse());
        let mut result = Ok(Ending::AlreadyCompleted);
        loop {
            let ended = tokio::select! {
                biased;
                ended = self.next() => ended,
                () = &mut stop => {
                    self.stop(|_| true);
                    continue;
                }
            };
            match ended {
                None => return result,
                Some((_, Ok(ending))) => result = result.map(|so_far| ending.max(so_far)),
                Some((_, Err(error))) => {
                    self.stop(|_| true);
                    result = result.and(Err(error));
                }
            }
        }
    }
}

/// Returns the name by which the dashboard shows this process.
pub(crate) fn process_name() -> String {
    format!("{}:{}", gethostname::gethostname().display(), std::process::id())
}
