//! Runs one of the processes that share a workflow. The process keeps its lease, and runs its share of the partitions.

use std::collections::BTreeSet;
use std::future::ready;
use std::mem;
use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::watch;
use tokio::time::timeout;

use super::balance::MemberLimits;
use super::lease::{LeaseStatus, MemberLease};
use super::membership::{ClusterView, Membership};
use super::partition_set::{OpenedState, PartitionSet, process_name};
use super::redis_checkpoints::RedisCheckpointStore;
use super::redis_state::StateClient;
use crate::store::StoreError;
use crate::store::redis::RedisAddress;
use crate::stream::graph::{Graph, WorkflowShape};
use crate::stream::model::{FluxPolicy, StreamError};
use crate::stream::observe::{Ending, Partition};
use crate::stream::runtime::WorkflowParts;

/// How long a process that stops waits for Redis to take note of that.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(2);

/// Starts and stops this process's partitions as the members change.
struct MemberLoop {
    runs: PartitionSet,
    membership: Membership,
    partitions: u32,
    limits: MemberLimits,
    /// A task whose flux policy is `kill`, so that the run fails if a process is lost.
    kill_policy_task: Option<String>,
    /// How many members had been lost before this one joined.
    lost_before_joining: u64,
    /// The id of the state that this process joined. Another id means that Redis has lost that state.
    state_id: String,
    /// How many ends of this process's lease have been acted on.
    expirations: u64,
    /// How many members had been lost at the last renewal.
    lost_members: u64,
    /// The partitions that this process has run to their end.
    completed: BTreeSet<u32>,
}

/// Joins the workflow's members, runs a share of the partitions until all are complete or `stop` ends, and leaves.
pub(super) async fn run_as_member(
    workflow: WorkflowParts,
    address: RedisAddress,
    partitions: u32,
    stop: impl Future<Output = ()>,
) -> Result<Ending, StreamError> {
    let graph = &workflow.graph;
    let runs = PartitionSet::of(&workflow, partitions)?;
    let membership = Membership { client: StateClient::new(address, &graph.name, &process_name()), lease: graph.lease };
    let lease = MemberLease {
        membership: membership.with_own_connection().await,
        shape: agreed_shape(graph, partitions),
        monitor: runs.monitor.clone(),
    };
    let mut stop = pin!(stop);
    let first_view = tokio::select! {
        biased;
        joined = lease.join(&membership) => joined?.ok_or_else(shape_mismatch)?,
        () = &mut stop => {
            // Redis may have admitted the process just now.
            drop(timeout(LEAVE_TIMEOUT, membership.leave()).await);
            return Ok(Ending::Interrupted);
        }
    };
    let limits = limits(graph);
    if first_view.is_waiting(limits) {
        runs.monitor
            .warn(format!("this process waits until {} processes have joined, as the input's peers ask", limits.min));
    }
    let kill_policy_task = graph.tasks.iter().find(|task| task.flux == Some(FluxPolicy::Kill));
    let mut member = MemberLoop {
        runs,
        membership,
        partitions,
        limits,
        kill_policy_task: kill_policy_task.map(|task| task.name.clone()),
        lost_before_joining: first_view.lost_members,
        state_id: first_view.state_id.clone(),
        expirations: 0,
        lost_members: first_view.lost_members,
        completed: BTreeSet::new(),
    };

    let (renewer, mut status) = lease.start_renewing(first_view);
    let served = member.serve(&mut status, stop).await;
    let stopped = member.runs.run_until(ready(())).await;
    drop(renewer);
    // The channel closes once the renewer has left the workflow.
    drop(timeout(LEAVE_TIMEOUT, status.wait_for(|_| false).map(drop)).await);
    Ok(served?.max(stopped?))
}

/// Returns what all processes of a workflow have to agree on. That includes which state they discard, since a partition
/// that went back and forth between them would otherwise lose that state each time.
fn agreed_shape(graph: &Graph, partitions: u32) -> String {
    let plugins: Vec<_> = graph.tasks.iter().filter_map(|task| Some(&task.plugin.as_ref()?.description)).collect();
    serde_json::json!([WorkflowShape::of(graph, partitions), plugins, graph.discards]).to_string()
}

/// Reads the limits on members from the inputs, since across processes an input's peers are the processes.
fn limits(graph: &Graph) -> MemberLimits {
    let min = graph.inputs().filter_map(|(_, input)| input.min_peers).max();
    let max = graph.inputs().filter_map(|(_, input)| input.max_peers).min();
    MemberLimits { min: min.unwrap_or(1), max: max.unwrap_or(usize::MAX) }
}

fn shape_mismatch() -> StreamError {
    let problem = "other processes are running a workflow of this name with other inputs, outputs or windows, or with \
                   other state to discard; stop them first, or give this one another `name` and outputs of its own";
    StreamError::State(problem.into())
}

impl MemberLoop {
    /// Follows the lease status until every partition is complete or `stop` ends.
    async fn serve(
        &mut self,
        status: &mut watch::Receiver<LeaseStatus>,
        stop: impl Future<Output = ()>,
    ) -> Result<Ending, StreamError> {
        let mut stop = pin!(stop);
        while self.completed.len() < self.partitions as usize {
            tokio::select! {
                biased;
                () = &mut stop => return Ok(Ending::Stopped),
                result = self.adjust_and_wait(status) => result?,
            }
        }
        Ok(Ending::Completed)
    }

    /// Acts on the latest lease status, and then waits until a partition's run ends or the next status comes.
    async fn adjust_and_wait(&mut self, status: &mut watch::Receiver<LeaseStatus>) -> Result<(), StreamError> {
        let latest = status.borrow_and_update().clone();
        self.adjust(latest).await?;
        let (partition, ending) = tokio::select! {
            biased;
            Some(ended) = self.runs.next() => ended,
            changed = status.changed() => {
                return changed.map_err(|_| StreamError::State("its lease cannot be renewed".into()));
            }
        };
        if matches!(ending?, Ending::Completed | Ending::AlreadyCompleted) {
            self.completed.insert(partition);
        } else {
            self.runs.monitor.remove_partition(partition);
        }
        Ok(())
    }

    /// Acts on what a renewal has found: fails, pauses the inputs, or starts and stops partitions.
    async fn adjust(&mut self, status: LeaseStatus) -> Result<(), StreamError> {
        let LeaseStatus { view, expirations, is_in_doubt, is_refused } = status;
        if view.as_ref().is_some_and(|view| view.state_id != self.state_id) {
            return Err(StreamError::State("it has vanished from Redis; a new run would start from nothing".into()));
        }
        if is_refused {
            return Err(shape_mismatch());
        }
        if mem::replace(&mut self.expirations, expirations) != expirations {
            self.runs
                .monitor
                .alert("this process's lease has ended, so its partitions start again from their checkpoints".into());
            self.runs.stop(|_| true);
        }
        // Others may have the partitions by now, and then all that is read here would be written twice.
        self.runs.pause_inputs(is_in_doubt);
        let Some(view) = view else { return Ok(()) };
        if mem::replace(&mut self.lost_members, view.lost_members) < view.lost_members {
            self.runs.monitor.alert("a process has lost its lease, so its partitions are shared out again".into());
        }
        if view.lost_members > self.lost_before_joining
            && let Some(task) = self.kill_policy_task.take()
        {
            return Err(StreamError::Failed {
                task,
                at: None,
                error: "a process was lost, and its flux policy is `kill`".into(),
            });
        }
        if !view.is_waiting(self.limits) {
            self.limits.min = 1;
        }
        self.publish_owners(&view);
        self.rebalance(&view).await
    }

    /// Stops and releases the partitions beyond this member's share, and starts those that the share lacks.
    async fn rebalance(&mut self, view: &ClusterView) -> Result<(), StreamError> {
        let running: BTreeSet<_> = self.runs.running().collect();
        let assigned =
            view.assigned_to(&self.membership.client.member, self.partitions, self.limits, &running, &self.completed);
        self.runs.stop(|partition| !assigned.contains(&partition));
        for partition in (0..self.partitions).filter(|partition| !running.contains(partition)) {
            let changed = if assigned.contains(&partition) {
                self.claim_and_start(partition).await
            } else if view.owners.get(&partition) == Some(&self.membership.client.member) {
                self.membership.release(partition).await
            } else {
                Ok(())
            };
            match changed {
                // The renewer logs the outage, and the next view brings another try.
                Err(StoreError::Unavailable { .. }) => break,
                changed => changed?,
            }
        }
        Ok(())
    }

    /// Claims a partition and starts its run, unless another member has it.
    async fn claim_and_start(&mut self, partition: u32) -> Result<(), StoreError> {
        let scope = self.membership.client.scope().await?;
        if let Some(token) = self.membership.claim(partition).await? {
            let mut store = RedisCheckpointStore::new(self.membership.client.clone(), partition, token, scope);
            self.runs.start(partition, async move {
                Ok(match store.restore().await? {
                    Some(restored) => OpenedState::State(Some((Box::new(store), restored))),
                    None => OpenedState::Lost,
                })
            });
        }
        Ok(())
    }

    /// Tells the monitor the owner and the lag of each partition.
    fn publish_owners(&self, ClusterView { owners, lags, .. }: &ClusterView) {
        let partition = |number| Partition {
            number,
            owner: owners.get(&number).and_then(|owner| Some(owner.rsplit_once('/')?.0.into())),
            is_own: owners.get(&number) == Some(&self.membership.client.member),
            lag: lags.get(&number).filter(|_| owners.contains_key(&number)).and_then(|lag| lag.parse().ok()),
        };
        self.runs.monitor.note_owners((0..self.partitions).map(partition).collect());
    }
}
