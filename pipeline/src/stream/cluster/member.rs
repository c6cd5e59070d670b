//! One process among those that share a workflow: it keeps its lease, and runs its share of the partitions.

use std::collections::BTreeSet;
use std::future::{pending, ready};
use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{Either, select};
use tokio::sync::watch;
use tokio::time::timeout;

use super::balance::Limits;
use super::lease::{MemberLease, Standing};
use super::membership::{Membership, View};
use super::partition_set::{Opened, PartitionSet};
use crate::store::StoreError;
use crate::store::redis::Address;
use crate::stream::graph::{Graph, WorkflowShape};
use crate::stream::model::{FluxPolicy, StreamError};
use crate::stream::observe::{Ending, Partition};
use crate::stream::runtime::WorkflowParts;

/// How long a process that stops waits for Redis to take note of that.
const LEAVING: Duration = Duration::from_secs(2);

struct Member {
    fleet: PartitionSet,
    roster: Membership,
    partitions: u32,
    limits: Limits,
    /// A task that cannot bear the loss of a process, and how many had been lost before this one joined.
    fragile: Option<(String, u64)>,
    founder: String,
    lapses: u64,
    /// How many members had been lost at the last renewal.
    lost: u64,
    completed: BTreeSet<u32>,
}

pub(crate) async fn take_part(
    workflow: WorkflowParts,
    address: Address,
    partitions: u32,
    stop: impl Future<Output = ()>,
) -> Result<Ending, StreamError> {
    let graph = &workflow.graph;
    let (fleet, roster) =
        (PartitionSet::of(&workflow, partitions)?, Membership::new(address, &graph.name, graph.lease));
    let lease = MemberLease {
        roster: roster.sibling().await,
        shape: agreement(graph, partitions),
        monitor: fleet.monitor.clone(),
    };
    let mut stop = pin!(stop);
    let first = match select(pin!(lease.join(&roster)), &mut stop).await {
        Either::Left((joined, _)) => joined?.ok_or_else(other_shape)?,
        Either::Right(_) => {
            // Redis may have admitted it just now.
            drop(timeout(LEAVING, roster.leave()).await);
            return Ok(Ending::Interrupted);
        }
    };
    let limits = limits(graph);
    if first.is_waiting(limits) {
        fleet.monitor.warn(format!("it waits until {} processes have joined, as the input's peers ask", limits.least));
    }
    let fragile =
        graph.tasks.iter().find(|task| task.flux == Some(FluxPolicy::Kill)).map(|task| (task.name.clone(), first.lost));
    let mut member = Member {
        fleet,
        roster,
        partitions,
        limits,
        fragile,
        founder: first.founder.clone(),
        lapses: 0,
        lost: first.lost,
        completed: BTreeSet::new(),
    };

    let (renewer, mut standing) = lease.start_renewing(first);
    let served = member.serve(&mut standing, stop).await;
    let stopped = member.fleet.run_until(ready(())).await;
    drop(renewer);
    drop(timeout(LEAVING, standing.wait_for(|_| false).map(drop)).await);
    Ok(served?.max(stopped?))
}

/// Returns what all processes of a workflow have to agree on. That includes which state they discard, since a partition
/// that went back and forth between them would otherwise lose that state each time.
fn agreement(graph: &Graph, partitions: u32) -> String {
    let plugins = Vec::from_iter(graph.tasks.iter().filter_map(|task| Some(&task.plugin.as_ref()?.description)));
    serde_json::json!([WorkflowShape::of(graph, partitions), plugins, graph.discards]).to_string()
}

/// Across processes, an input's peers are the processes.
fn limits(graph: &Graph) -> Limits {
    let inputs = || graph.inputs().map(|(_, input)| input);
    let (least, most) =
        (inputs().filter_map(|input| input.min_peers).max(), inputs().filter_map(|input| input.max_peers).min());
    Limits { least: least.unwrap_or(1), most: most.unwrap_or(usize::MAX) }
}

fn other_shape() -> StreamError {
    let problem = "other processes are running a workflow of this name with other inputs, outputs or windows, or with \
                   another `--discard-state`; stop them first, or give this one another `name` and outputs of its own";
    StreamError::State(problem.into())
}

impl Member {
    async fn serve(
        &mut self,
        standing: &mut watch::Receiver<Standing>,
        stop: impl Future<Output = ()>,
    ) -> Result<Ending, StreamError> {
        let mut stop = pin!(stop);
        while self.completed.len() < self.partitions as usize {
            let round = async {
                let now = standing.borrow_and_update().clone();
                self.adjust(now).await?;
                let ended = async { if let Some(ended) = self.fleet.next().await { ended } else { pending().await } };
                let ended = match select(pin!(ended), pin!(standing.changed())).await {
                    Either::Left((ended, _)) => ended,
                    Either::Right((changed, _)) => {
                        return changed.map_err(|_| StreamError::State("its lease cannot be renewed".into()));
                    }
                };
                match ended {
                    (partition, Ok(Ending::Completed | Ending::AlreadyCompleted)) => {
                        _ = self.completed.insert(partition)
                    }
                    (partition, ended) => ended.map(|_| self.fleet.monitor.remove_partition(partition))?,
                }
                Ok(())
            };
            match select(&mut stop, pin!(round)).await {
                Either::Left(_) => return Ok(Ending::Stopped),
                Either::Right((result, _)) => result?,
            }
        }
        Ok(Ending::Completed)
    }

    async fn adjust(
        &mut self,
        Standing { view, lapses, is_in_doubt, is_refused }: Standing,
    ) -> Result<(), StreamError> {
        if view.as_ref().is_some_and(|view| view.founder != self.founder) {
            return Err(StreamError::State("it has vanished from Redis; a new run would start from nothing".into()));
        }
        if is_refused {
            return Err(other_shape());
        }
        if std::mem::replace(&mut self.lapses, lapses) != lapses {
            self.fleet
                .monitor
                .alert("this process's lease has ended, so its partitions start again from their checkpoints".into());
            self.fleet.stop(|_| true);
        }
        // Others may have the partitions by now, and then all that is read here would be written twice.
        self.fleet.pause_inputs(is_in_doubt);
        let Some(view) = view else { return Ok(()) };
        if std::mem::replace(&mut self.lost, view.lost) < view.lost {
            self.fleet.monitor.alert("a process has lost its lease, so its partitions are shared out again".into());
        }
        if let Some((task, _)) = self.fragile.take_if(|(_, lost)| view.lost > *lost) {
            return Err(StreamError::Failed {
                task,
                at: None,
                error: "a process was lost, and its flux policy is `kill`".into(),
            });
        }
        if !view.is_waiting(self.limits) {
            self.limits.least = 1;
        }
        self.show(&view);
        let running = BTreeSet::from_iter(self.fleet.running());
        let due = view.due_to(&self.roster.member, self.partitions, self.limits, &running, &self.completed);
        self.fleet.stop(|partition| !due.contains(&partition));
        for partition in (0..self.partitions).filter(|partition| !running.contains(partition)) {
            let changed = match due.contains(&partition) {
                true => self.take_on(partition).await,
                false if view.owners.get(&partition) == Some(&self.roster.member) => {
                    self.roster.release(partition).await
                }
                false => Ok(()),
            };
            match changed {
                // The renewer logs the outage, and the next view brings another try.
                Err(StoreError::Unavailable { .. }) => break,
                changed => changed?,
            }
        }
        Ok(())
    }

    async fn take_on(&mut self, partition: u32) -> Result<(), StoreError> {
        if let Some(mut claim) = self.roster.claim(partition).await? {
            self.fleet.start(partition, async move {
                Ok(match claim.restore().await? {
                    Some(restored) => Opened::State(Some((Box::new(claim), restored))),
                    None => Opened::Lost,
                })
            });
        }
        Ok(())
    }

    fn show(&self, View { owners, lags, .. }: &View) {
        let partition = |number| Partition {
            number,
            owner: owners.get(&number).and_then(|owner| Some(owner.rsplit_once('/')?.0.into())),
            is_own: owners.get(&number) == Some(&self.roster.member),
            lag: lags.get(&number).filter(|_| owners.contains_key(&number)).and_then(|lag| lag.parse().ok()),
        };
        self.fleet.monitor.note_owners((0..self.partitions).map(partition).collect());
    }
}
