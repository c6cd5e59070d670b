//! Creates what the tasks of a run share, and hands each task its part of that.

use std::any::Any;
use std::collections::BTreeSet;
use std::sync::{Arc, Once};

use tokio::sync::{Mutex, Semaphore, watch};

use super::topology::Topology;
use crate::records::Value;
use crate::stream::checkpoint::{CheckpointReader, CheckpointStore, Outbox};
use crate::stream::connectors::{About, Assignment, InputActivity, Placement};
use crate::stream::graph::{Graph, JoinKind, ReadOrder, TaskSpec, pair_sides};
use crate::stream::model::{Rejected, Segment};
use crate::stream::observe::Monitor;
use crate::stream::operators::{Edge, JoinSide, MergeSetup, Outlet, Port, Schedule};
use crate::stream::runtime::acks::{AckTracker, PacingJoin, PendingInput};
use crate::stream::runtime::context::{InputInfo, SharedRunState};
use crate::stream::runtime::pool::WorkerPool;
use crate::stream::runtime::scheduler::default_threads;
use crate::stream::runtime::sources::{IdleInputs, InputProgress, Sequencer, SharedSequencer};
use crate::stream::runtime::task::{GroupKeyFn, PartitionKeyCheck};

/// With more inputs than this, none parses its records ahead of time, which would take a few MiB for each.
const MAX_PARALLEL_INPUTS: usize = 8;

/// Makes one more edge into a task.
pub type NewEdge<T> = Box<dyn Fn() -> Edge<T> + Send + Sync>;

/// One run's place among the runs of its workflow.
pub struct PartitionContext {
    /// The partition that the run is for, from 0.
    pub partition: u32,
    pub partitions: u32,
    /// Whether other runs write to the same outputs, or may do so in this one's place.
    pub is_shared: bool,
    /// The store with its last checkpoint, if the workflow has checkpoints.
    pub state: Option<(Box<dyn CheckpointStore>, CheckpointReader)>,
    /// For each task, a permit for each peer, which the runs of one process share. It is empty for a process's only run.
    pub peers: Vec<Arc<Semaphore>>,
    /// Whether the inputs have to wait, because the process may have lost the partition.
    pub is_paused: watch::Sender<bool>,
}

/// Where a run starts.
pub struct StartingPoint<'a> {
    /// The position of the first segment.
    pub position: u64,
    /// The progress of each input.
    pub progress: Vec<InputProgress>,
    pub store: Option<&'a dyn CheckpointStore>,
    /// Whether the position and the progress come from a checkpoint.
    pub is_resumed: bool,
}

/// The shared parts of a run, while its tasks are being prepared.
pub struct RunLauncher<'a> {
    pub graph: &'a Graph,
    pub topology: Topology<'a>,
    pub partition: &'a PartitionContext,
    pub start: StartingPoint<'a>,
    pub shared: Arc<SharedRunState>,
    /// The sequencer, which gets the inputs' edges when the tasks start.
    pub sequencer: SharedSequencer,
    /// The pool of each task.
    pub pools: Vec<Arc<WorkerPool>>,
    /// The pool of each input.
    pub input_pools: Arc<[Arc<WorkerPool>]>,
    /// The most segments in one message. Two messages can wait on an edge.
    pub message_size: usize,
    /// The tasks whose interval joins tell the inputs how far they have come.
    pub pacing_tasks: Vec<usize>,
    /// The schedule of each task that has several edges.
    schedules: Vec<Option<Arc<Schedule>>>,
    dead_letter_edges: &'a [NewEdge<Rejected>],
}

impl<'a> RunLauncher<'a> {
    /// Creates the shared parts. The graph must already have its links for dead letters.
    pub fn new(
        graph: &'a Graph,
        dead_letter_edges: &'a [NewEdge<Rejected>],
        monitor: &Monitor,
        partition: &'a PartitionContext,
        start: StartingPoint<'a>,
    ) -> Self {
        let topology = Topology::new(graph);
        let message_size = graph.config.inbox_capacity.midpoint(graph.config.outbox_capacity);
        let mut waits_for = ReadOrder::of(graph).waits_for;
        for lookups in &mut waits_for {
            lookups.retain(|&lookup| !start.progress[lookup].is_drained);
        }
        let mut inputs: Vec<_> = graph.inputs().map(|(_, input)| input_info(input, partition)).collect();
        mark_lookups_needed_at_stop(&mut inputs, &waits_for);
        let mut pending_inputs = Vec::new();
        for (index, ((_, input), waits_for)) in graph.inputs().zip(waits_for).enumerate() {
            pending_inputs.push(PendingInput {
                max_pending: input.delivery.unwrap_or_default().max_pending.saturating_mul(input.peers().max),
                max_chunk: message_size,
                is_stored: input.is_stored_input(),
                is_drained: start.progress[index].is_drained,
                read: start.progress[index].read,
                tasks: topology.tasks_after(index),
                waits_for,
                ..PendingInput::default()
            });
        }
        let idle = IdleInputs::new(topology.inputs_that_share_watermarks(), |input| pending_inputs[input].is_stored);
        let pacing_joins = topology.pacing_joins();
        let pacing_tasks = pacing_joins.iter().map(PacingJoin::task).collect();
        let schedules: Vec<_> = (0..graph.tasks.len()).map(|task| topology.schedule_of(task).map(Arc::new)).collect();
        let most_peers = graph.tasks.iter().map(|task| task.peers().max).max().unwrap_or(1);
        let shared = Arc::new(SharedRunState {
            config: graph.config,
            threads: graph.threads.unwrap_or_else(default_threads).div_ceil(partition.partitions as usize),
            inputs,
            has_dead_letters: graph.has_dead_letters(),
            is_resumed: start.is_resumed,
            acks: AckTracker::new(pending_inputs, pacing_joins, graph.tasks.len(), most_peers),
            stopping: Arc::default(),
            is_paused: partition.is_paused.clone(),
            outbox: Arc::new(Outbox::new(start.store.is_some(), start.store.and_then(CheckpointStore::scope))),
            monitor: monitor.clone(),
            spare_records: Arc::default(),
        });
        let sequencer = Arc::new(Mutex::new(Sequencer {
            position: start.position,
            progress: start.progress.clone(),
            outputs: Vec::new(),
            on_saved: start.store.map(|_| Vec::new()),
            idle,
            schedules: schedules.iter().flatten().cloned().collect(),
        }));
        let new_pool = |(index, task)| Arc::new(WorkerPool::new(index, task, shared.clone()));
        let pools: Vec<_> = graph.tasks.iter().enumerate().map(new_pool).collect();
        let input_pools = graph.inputs().map(|(task, _)| pools[task].clone()).collect();
        Self {
            graph,
            topology,
            partition,
            start,
            shared,
            sequencer,
            pools,
            input_pools,
            message_size,
            pacing_tasks,
            schedules,
            dead_letter_edges,
        }
    }

    /// Says how the task's inbox merges its edges. Returns `None` if the task has only one.
    pub fn merge_setup(&self, task: usize) -> Option<MergeSetup> {
        let schedule = self.schedules[task].clone()?;
        let side_of_edge = match self.graph.join_kind(task) {
            Some(JoinKind::Pair) => pair_sides(self.graph, task).map_or(Vec::new(), |(_, sides)| sides),
            Some(JoinKind::Lookup | JoinKind::Interval(_)) => self.graph.links_to(task).map(|link| link.side).collect(),
            None => Vec::new(),
        };
        Some(MergeSetup { schedule, position: self.start.position, side_of_edge })
    }

    /// Returns on how many threads an input parses its records. Where tasks hold state they have about as much work as
    /// the parsing, which fills two threads without moving records from one core to the other.
    fn parsing_threads(&self) -> usize {
        let has_state = self.graph.tasks.iter().any(|task| !task.windows.is_empty() || task.join.is_some());
        let SharedRunState { threads, inputs, .. } = &*self.shared;
        if inputs.len() > MAX_PARALLEL_INPUTS || has_state && *threads <= 2 { 1 } else { *threads }
    }

    /// Builds what the task's plugin is told of its run.
    pub fn assignment(&self, task: usize) -> Assignment {
        let spec = &self.graph.tasks[task];
        let activity = match self.graph.inputs().position(|(input_task, _)| input_task == task) {
            Some(input) => self.shared.inputs[input].activity.clone(),
            None => Arc::new(InputActivity::new(None, spec.idle_timeout)),
        };
        Assignment {
            workflow: self.graph.name.clone(),
            task: spec.name.clone(),
            partition: self.partition.partition,
            partitions: self.partition.partitions,
            is_shared: self.partition.is_shared,
            inputs: self.shared.inputs.len(),
            parsing_threads: self.parsing_threads(),
            spare_records: self.shared.spare_records.clone(),
            outbox: self.shared.outbox.clone(),
            monitor: self.shared.monitor.clone(),
            lacks_keys: Arc::new(Once::new()),
            lag: Arc::default(),
            activity,
            stopping: self.shared.stopping.clone(),
            segments_written: Arc::default(),
            has_dead_letters: self.shared.has_dead_letters[task],
            left_out: Arc::default(),
        }
    }

    /// Builds the check that a task's segments are in the right partition. Only a task that keeps state by group, after
    /// an input with several hashed partitions, has one. `group_key` reads the task's own grouping.
    pub fn placement_check<I: Segment>(
        &self,
        task: usize,
        group_key: Option<GroupKeyFn<I>>,
    ) -> Option<PartitionKeyCheck<I>> {
        let spec = &self.graph.tasks[task];
        let &PartitionContext { partition, partitions, .. } = self.partition;
        if partitions <= 1 || !spec.has_groups_in_state() {
            return None;
        }
        // The result of a lookup join or an interval join is in the partition of its first side.
        let is_placing = self.graph.upstream_along(task, |link| link.side == JoinSide::First);
        let hashed_field = self.graph.inputs_among(&is_placing).into_iter().find_map(|input| {
            match &self.graph.tasks[self.input_pools[input].task].partitioning()?.placement {
                Placement::Hashed(field) => Some(field.clone()),
                _ => None,
            }
        })?;
        let key: GroupKeyFn<I> = match hashed_field {
            // In a workflow file, segments are JSON records, so the check reads the field by which the input is
            // partitioned. Firings do not have that field.
            Some(field) if spec.group_fields.is_some() => {
                let is_direct =
                    self.graph.upstream_along(task, |link| link.side == JoinSide::First && !link.is_firings());
                if self.graph.inputs_among(&is_direct).is_empty() {
                    return None;
                }
                Arc::new(move |segment| Some((segment as &dyn Any).downcast_ref::<Value>()?.at(&field).clone()))
            }
            _ => group_key?,
        };
        Some(PartitionKeyCheck { key, partition, partitions })
    }

    /// Makes new edges from the task to the dead-letter tasks, if it may use those.
    pub fn dead_letter_outlet(&self, task: usize) -> Outlet<Rejected> {
        let port = Port::default();
        if self.shared.has_dead_letters[task] {
            for new_edge in self.dead_letter_edges {
                port.add(new_edge());
            }
        }
        port.open(self.message_size)
    }
}

/// Collects what the rest of the run needs to know of an input task.
fn input_info(input: &TaskSpec, partition: &PartitionContext) -> InputInfo {
    let about = input.plugin.as_ref();
    let label = match about.and_then(|about| about.path.as_ref()) {
        Some(path) => path.display().to_string(),
        None if partition.partitions > 1 => format!("partition {} of {}", partition.partition, input.name),
        None => input.name.clone(),
    };
    InputInfo {
        name: input.name.clone(),
        label,
        delivery: input.delivery.unwrap_or_default(),
        activity: Arc::new(InputActivity::new(about, input.idle_timeout)),
        needs_draining: about.is_some_and(About::needs_draining),
        is_loaded_before_stop: false,
        end: u64::MAX.into(),
    }
}

/// Marks the lookup inputs that an input which a stop has to drain waits for, directly or through others.
fn mark_lookups_needed_at_stop(inputs: &mut [InputInfo], waits_for: &[BTreeSet<usize>]) {
    let mut waiting: Vec<_> = (0..inputs.len()).filter(|&input| inputs[input].needs_draining).collect();
    while let Some(input) = waiting.pop() {
        for &lookup in &waits_for[input] {
            if !inputs[lookup].is_loaded_before_stop {
                inputs[lookup].is_loaded_before_stop = true;
                waiting.push(lookup);
            }
        }
    }
}
