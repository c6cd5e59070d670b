//! Runs a workflow: finds out how many runs it needs, and where their state is.

use std::future::pending;
use std::pin::pin;
use std::sync::OnceLock;
use std::time::Duration;

use futures_util::future::{Either, select};
use tokio::sync::watch;

use super::partition_set::{Opened, PartitionSet, process_name};
use crate::store::Address;
use crate::stream::builder::Workflow;
use crate::stream::checkpoint;
use crate::stream::connectors::Count;
use crate::stream::graph::Graph;
use crate::stream::model::StreamError;
use crate::stream::observe::{Ending, Partition, Summary};
use crate::stream::runtime::PartitionContext;

const RECOUNT_INTERVAL: Duration = Duration::from_secs(30);

impl Workflow {
    /// Runs until the inputs are drained and all is written. Dropping the future is like a crash.
    pub async fn run(self) -> Result<Summary, StreamError> {
        self.run_until(pending::<()>()).await
    }

    /// Likewise, or until `stop` ends. Then it reads no more, deals with what it has read, takes a checkpoint, and fires
    /// nothing early.
    ///
    /// An input that cannot be read again, such as a channel, is drained first. If its segments are not written within
    /// 5 seconds, the run fails with [`StreamError::Undrained`].
    pub async fn run_until(self, stop: impl Future) -> Result<Summary, StreamError> {
        let (monitor, graph) = (self.monitor(), self.into_graph());
        // A Redis address is left out, as it may hold a password.
        let file = graph.store.clone().filter(|store| Address::is_file(store));
        let ending = graph.closing_pipelines(|graph| graph.start(async { drop(stop.await) })).await;
        monitor.end(ending.map_err(|error| match (error, file) {
            (StreamError::State(problem), Some(file)) => StreamError::State(format!("{}: {problem}", file.display())),
            (error, _) => error,
        }))
    }
}

impl Graph {
    async fn start(mut self, stop: impl Future<Output = ()>) -> Result<Ending, StreamError> {
        self.check_to_run()?;
        let (mut stop, mut asked) = (pin!(stop), Vec::new());
        let input_to_drain = self.input_to_drain();
        for task in &mut self.tasks {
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
        self.check()?;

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
        let ending = self.run_all(async { _ = select(stop, pin!(recounting)).await }).await?;
        outgrown.into_inner().map_or(Ok(ending), Err)
    }

    async fn run_all(mut self, stop: impl Future<Output = ()>) -> Result<Ending, StreamError> {
        let partitions = self.inputs().find_map(|(_, input)| input.partitions()).unwrap_or(1);
        let mut states = match self.store.take().map(Address::parse).transpose()? {
            #[cfg(feature = "redis")]
            Some(Address::Redis(address)) => {
                return super::member::take_part(self, *address, partitions, stop).await;
            }
            Some(Address::Sqlite(path)) => checkpoint::open_file(path, partitions).await?.into_iter(),
            None => Vec::new().into_iter(),
        };
        if self.inputs().any(|(_, input)| input.partitioning().is_some()) {
            let own = |number| Partition { number, owner: Some(process_name()), is_own: true, lag: None };
            self.monitor.note_owners((0..partitions).map(own).collect());
        }
        if partitions == 1 {
            let (state, is_paused) = (states.next(), watch::Sender::new(false));
            let seat =
                PartitionContext { partition: 0, partitions, is_shared: false, state, peers: Vec::new(), is_paused };
            return self.run(seat, stop).await;
        }
        let mut fleet = PartitionSet::of(&self, partitions)?;
        (0..partitions)
            .for_each(|partition| fleet.start(partition, std::future::ready(Ok(Opened::State(states.next())))));
        fleet.run_until(stop).await
    }
}
