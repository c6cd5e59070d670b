//! Finds out how many runs a workflow needs, and where their state is.

use std::pin::pin;
use std::sync::OnceLock;
use std::time::Duration;

use futures_util::future::select;

use super::fleet::Fleet;
use super::{Count, Seat, process_name};
use crate::store::Address;
use crate::stream::build::Graph;
use crate::stream::state::Store;
use crate::stream::{Ending, Partition, StreamError};

const RECOUNT_INTERVAL: Duration = Duration::from_secs(30);

impl Graph {
    pub(in crate::stream) async fn start(mut self, stop: impl Future<Output = ()>) -> Result<Ending, StreamError> {
        self.check()?;
        let (mut stop, mut asked) = (pin!(stop), Vec::new());
        for task in &mut self.tasks {
            let Some(Count::Asked(ask)) = task.partitioning().map(|partitioning| partitioning.count.clone()) else {
                continue;
            };
            let futures_util::future::Either::Left((count, _)) = select(ask(), &mut stop).await else {
                return Ok(Ending::Interrupted);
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
                    std::future::pending().await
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
                return crate::stream::redis::take_part(self, *address, partitions, stop).await;
            }
            Some(Address::Sqlite(path)) => Store::open_file(path, partitions).await?.into_iter(),
            None => Vec::new().into_iter(),
        };
        if self.inputs().any(|(_, input)| input.partitioning().is_some()) {
            let own = |number| Partition { number, owner: Some(process_name()), is_own: true, lag: None };
            self.monitor.note_owners((0..partitions).map(own).collect());
        }
        if partitions == 1 {
            return self
                .run(Seat { partition: 0, partitions, is_shared: false, state: states.next(), peers: Vec::new() }, stop)
                .await;
        }
        let mut fleet = Fleet::of(&self, partitions)?;
        (0..partitions).for_each(|partition| fleet.start(partition, std::future::ready(Ok(states.next()))));
        fleet.run_until(stop).await
    }
}
