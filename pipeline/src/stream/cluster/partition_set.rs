//! The runs of one process, one for each partition that it has.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::Arc;

use futures_util::future::{Either, select};
use tokio::sync::{Semaphore, oneshot, watch};
use tokio::task::JoinSet;

use crate::stream::checkpoint::{Restored, Store};
use crate::stream::graph::check;
use crate::stream::model::{PeerConfig, StreamError};
use crate::stream::observe::{Ending, Monitor};
use crate::stream::runtime::{PartitionContext, WorkflowFactory, WorkflowParts, run_partition};
use crate::{BuildError, Mistake};

/// What came of opening a partition's state.
pub(crate) enum Opened {
    /// The store with its last checkpoint, if the workflow has checkpoints.
    State(Option<(Box<dyn Store>, Restored)>),
    /// Another process has taken the partition meanwhile.
    #[cfg(feature = "redis")]
    Lost,
}

pub(crate) struct PartitionSet {
    pub monitor: Monitor,
    factory: WorkflowFactory,
    config: PeerConfig,
    discards: BTreeSet<String>,
    partitions: u32,
    peers: Vec<Arc<Semaphore>>,
    is_paused: watch::Sender<bool>,
    runs: JoinSet<(u32, Result<Ending, StreamError>)>,
    /// Dropping a sender stops its run.
    stops: BTreeMap<u32, Option<oneshot::Sender<()>>>,
}

impl PartitionSet {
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
            runs: JoinSet::new(),
            stops: BTreeMap::new(),
        })
    }

    pub fn start(&mut self, partition: u32, state: impl Future<Output = Result<Opened, StreamError>> + Send + 'static) {
        let (stop, mut stopped) = oneshot::channel();
        let mut workflow = (self.factory)();
        workflow.graph.config = self.config;
        workflow.graph.discards = self.discards.clone();
        workflow.monitor = self.monitor.add_partition(partition);
        workflow.set_factory(self.factory.clone());
        let (partitions, peers, is_paused) = (self.partitions, self.peers.clone(), self.is_paused.clone());
        let run = async move {
            let graph = &workflow.graph;
            check(graph)?;
            if graph.tasks.len() != peers.len() {
                let problem = "it has other tasks each time that it is built";
                return Err(BuildError::of_workflow(vec![Mistake::in_workflow(graph.location, problem)]).into());
            }
            let state = match select(pin!(state), &mut stopped).await {
                Either::Left((Ok(Opened::State(state)), _)) => state,
                Either::Left((Err(error), _)) => return Err(error),
                _ => return Ok(Ending::Interrupted),
            };
            let seat = PartitionContext { partition, partitions, is_shared: true, state, peers, is_paused };
            workflow.run_then_close(|workflow| run_partition(workflow, seat, async { drop(stopped.await) })).await
        };
        self.runs.spawn(async move { (partition, run.await) });
        self.stops.insert(partition, Some(stop));
    }

    /// Those that are stopping too.
    #[cfg(feature = "redis")]
    pub fn running(&self) -> impl Iterator<Item = u32> {
        self.stops.keys().copied()
    }

    /// Keeps the inputs of all runs from reading, or lets them go on.
    #[cfg(feature = "redis")]
    pub fn pause_inputs(&self, is_paused: bool) {
        self.is_paused.send_if_modified(|was_paused| std::mem::replace(was_paused, is_paused) != is_paused);
    }

    pub fn stop(&mut self, is_chosen: impl Fn(u32) -> bool) {
        self.stops.iter_mut().filter(|(partition, _)| is_chosen(**partition)).for_each(|(_, stop)| *stop = None);
    }

    /// The next run to end. `None` if there is none.
    pub async fn next(&mut self) -> Option<(u32, Result<Ending, StreamError>)> {
        let ended = self.runs.join_next().await?.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
        self.stops.remove(&ended.0);
        Some(ended)
    }

    /// Waits for all runs. The first that fails stops the others.
    pub async fn run_until(&mut self, stop: impl Future<Output = ()>) -> Result<Ending, StreamError> {
        let (mut stop, mut result) = (pin!(futures_util::FutureExt::fuse(stop)), Ok(Ending::AlreadyCompleted));
        loop {
            let next = match select(pin!(self.next()), &mut stop).await {
                Either::Left((None, _)) => return result,
                Either::Left((Some((_, ended)), _)) => Some(ended),
                Either::Right(_) => None,
            };
            if !matches!(next, Some(Ok(_))) {
                self.stop(|_| true);
            }
            result = result.and_then(|so_far| Ok(next.transpose()?.map_or(so_far, |ending| ending.max(so_far))));
        }
    }
}

/// How the dashboard names this process.
pub(crate) fn process_name() -> String {
    format!("{}:{}", gethostname::gethostname().display(), std::process::id())
}
