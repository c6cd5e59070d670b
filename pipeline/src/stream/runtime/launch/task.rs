//! A task's typed parts, and how they become its runner and its reader.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::launcher::RunLauncher;
use crate::Error;
use crate::core::lock;
use crate::stream::checkpoint::CheckpointReader;
use crate::stream::connectors::{Assignment, DynInput, DynOutput};
use crate::stream::graph::{TaskRole, TaskSpec, pair_sides};
use crate::stream::model::Segment;
use crate::stream::operators::{
    Condition, Deduplicator, Inbox, Inlet, Join, Port, Router, SegmentCall, ShardThreads, StartJoinStage, TaskFunction,
    TaskWindows, WindowSetup, WindowSpec,
};
use crate::stream::runtime::pool::WorkerPool;
use crate::stream::runtime::rerun::RerunSlot;
use crate::stream::runtime::sources::{InputEdges, InputReader, PendingCopies, SourceOutput};
use crate::stream::runtime::supervisor::RunFutures;
use crate::stream::runtime::task::{BatchRules, Batcher, GroupKeyFn, Intake, OrdinalCounter, OutputWriter, TaskRunner};
use crate::stream::runtime::worker::{GroupHasher, TaskWorker};

/// The default size of a batch, for each peer.
const DEFAULT_BATCH_SIZE: usize = 1000;
const DEFAULT_BATCH_TIMEOUT: Duration = Duration::from_secs(1);

/// Starts a task's windows, given their specifications and the ids that they skip.
pub type StartWindows<I, O> = Box<
    dyn FnOnce(&[WindowSpec], Option<Box<dyn Deduplicator<O>>>, &WindowSetup<'_>) -> Option<Box<dyn TaskWindows<I, O>>>
        + Send,
>;

/// The parts of a task that depend on the types of its segments. The rest is in its [`TaskSpec`].
pub struct TaskParts<I, O> {
    pub function: TaskFunction<I, O>,
    pub bulk: Option<SegmentCall<Vec<I>, ()>>,
    pub conditions: Vec<Condition<I, O>>,
    /// Chooses the peer of each segment of a grouped task.
    pub hasher: Option<GroupHasher<I>>,
    /// Reads the key by which a segment's partition is checked.
    pub group: Option<GroupKeyFn<I>>,
    pub join: Option<Box<dyn Join<I>>>,
    /// Starts the task's lookup join or interval join.
    pub join_stage: Option<StartJoinStage<I>>,
    pub ids: Option<Box<dyn Deduplicator<O>>>,
    pub windows: Option<StartWindows<I, O>>,
    pub input: Option<Box<dyn DynInput<I>>>,
    pub output: Option<Box<dyn DynOutput<O>>>,
    /// Makes the edges into the task.
    pub inlet: Arc<Inlet<I>>,
    inbox: Inbox<I>,
    /// Collects the edges that take the task's outputs.
    pub port: Port<O>,
    /// Lets replays run the task's predecessors again.
    pub upstream: Vec<RerunSlot<I>>,
    /// Lets replays of the task's successors run it again.
    pub rerun: RerunSlot<O>,
}

/// [`TaskParts`] without their types.
pub trait PrepareTask: Send {
    /// Takes the parts, and assembles the task at this index. Returns `None` if they have been taken before.
    fn prepare(&self, task: usize, launcher: &RunLauncher<'_>) -> Option<Box<dyn PreparedTask>>;
}

/// A task that is assembled, and has not read or written anything yet.
pub trait PreparedTask: Send {
    /// Opens the task's input plugin, if it has one.
    fn open_input(&mut self) -> BoxFuture<'_, Result<(), Error>>;

    /// Restores the task's state, and opens its output plugin, if it has one.
    fn restore<'a>(&'a mut self, restored: &'a mut CheckpointReader) -> BoxFuture<'a, Result<(), Error>>;

    /// Adds the task's futures. For an input, this returns the edges that leave its plugin.
    fn start(self: Box<Self>, futures: &mut RunFutures) -> Option<Box<dyn SourceOutput>>;
}

/// The typed form of a [`PreparedTask`].
struct AssembledTask<I, O> {
    runner: TaskRunner<I, O>,
    input: Option<(InputReader<I>, InputEdges<I>)>,
    /// The futures that add to the shards of the task's windows.
    shards: Vec<BoxFuture<'static, ()>>,
}

impl<I: Segment, O: Segment> TaskParts<I, O> {
    /// Creates the parts of the task at this index. `queue_length` will count the segments that wait for it.
    pub fn new(task: usize, queue_length: Arc<AtomicU64>, function: TaskFunction<I, O>) -> Self {
        let (inlet, inbox) = Inlet::new(task, queue_length);
        Self {
            function,
            bulk: None,
            conditions: Vec::new(),
            hasher: None,
            group: None,
            join: None,
            join_stage: None,
            ids: None,
            windows: None,
            input: None,
            output: None,
            inlet: Arc::new(inlet),
            inbox,
            port: Port::default(),
            upstream: Vec::new(),
            rerun: RerunSlot::default(),
        }
    }

    /// Builds the runner of the task at this index, and its reader if it is an input.
    fn assemble(mut self, task: usize, launcher: &RunLauncher<'_>) -> AssembledTask<I, O> {
        let RunLauncher { graph, topology, start, .. } = launcher;
        let spec = &graph.tasks[task];
        let pool = &launcher.pools[task];
        let is_replayed = topology.is_replayed[task];
        let is_sink = spec.role == TaskRole::Output && self.output.is_none();

        let assignment = launcher.assignment(task);
        if let Some(plugin) = &mut self.output {
            plugin.assign(&assignment);
        }
        let input = self.take_input(task, launcher, &assignment);
        self.configure_state(task, launcher);

        let outputs = self.port.open(launcher.message_size);
        let targets = outputs.edges.iter().map(|edge| (edge.target, graph.tasks[edge.target].name.as_str()));
        let worker = Arc::new(TaskWorker {
            function: self.function,
            bulk: self.bulk,
            router: Router::new(self.conditions, targets.collect()),
            requeues: spec.requeues,
            hasher: self.hasher,
            upstream: if is_replayed { self.upstream } else { Vec::new() },
            pool: pool.clone(),
            input_pools: launcher.input_pools.clone(),
            nanos_per_segment: AtomicU64::new(u64::MAX),
            rejected: Mutex::default(),
            passes_segment_ids: is_sink && (assignment.is_shared || assignment.has_checkpoints()),
            assignment,
            peer_permits: launcher.partition.peers.get(task).cloned(),
        });
        self.rerun.get_or_init(|| worker.clone());

        let inputs = topology.trace(task, None);
        let mut shards = Vec::new();
        let windows = match self.windows {
            Some(start_windows) if !spec.windows.is_empty() => {
                let (shard_threads, futures) = ShardThreads::new(launcher.shared.threads).unzip();
                shards.extend(futures.into_iter().flatten().map(FutureExt::boxed));
                let setup =
                    WindowSetup { sources: &inputs.sources, message_size: launcher.message_size, shard_threads };
                start_windows(&spec.windows, self.ids, &setup)
            }
            _ => None,
        };
        let keeps_earlier_output = self.output.is_some() && topology.has_input_read_once(task);
        let mut live_inputs = topology.inputs_of(task);
        live_inputs.retain(|&input| !start.progress[input].is_drained);
        let intake = if let Some(start_join) = self.join_stage {
            Intake::Join(start_join(self.inbox, launcher.join_setup(task)))
        } else {
            if let Some(setup) = launcher.merge_setup(task) {
                self.inbox.merge_edges(setup);
            }
            if windows.is_some() {
                self.inbox.note_state();
            }
            Intake::Inbox(self.inbox)
        };
        let runner = TaskRunner {
            worker,
            batcher: Batcher::new(intake, batch_rules(spec, pool), start.position),
            placement: launcher.placement_check(task, self.group),
            join: self.join,
            windows,
            writer: OutputWriter { plugin: self.output, is_sink, keeps_earlier_output, ids_assigned: 0 },
            outputs,
            rejects: launcher.dead_letter_outlet(task),
            live_inputs,
            direct_inputs: inputs.direct,
            keeps_peers_after_completion: is_replayed || spec.role == TaskRole::Input,
            frontier: start.position,
            ordinals: OrdinalCounter::default(),
        };
        AssembledTask { runner, input, shards }
    }

    /// Builds the reader of the task's input plugin, with its edge into the task. Returns `None` for any other task.
    fn take_input(
        &mut self,
        task: usize,
        launcher: &RunLauncher<'_>,
        assignment: &Assignment,
    ) -> Option<(InputReader<I>, InputEdges<I>)> {
        let mut plugin = self.input.take()?;
        plugin.assign(assignment);
        launcher.shared.monitor.watch_lag(assignment.lag.clone());
        let input = *launcher.topology.inputs_of(task).first()?;
        let copies = launcher.topology.is_replayed[task].then(|| Arc::new(PendingCopies::new()));
        if let Some(copies) = &copies {
            self.upstream.push(copies.clone().rerun_slot());
        }
        let port = Port::default();
        port.add(self.inlet.edge());
        let edges =
            InputEdges { segments: port.open(launcher.message_size), rejects: launcher.dead_letter_outlet(task) };
        let reader = InputReader {
            input,
            plugin,
            progress: launcher.start.progress[input].clone(),
            copies,
            pool: launcher.pools[task].clone(),
            sequencer: launcher.sequencer.clone(),
        };
        Some((reader, edges))
    }

    /// Gives the join and the ids the settings that may have been made after they were created.
    fn configure_state(&mut self, task: usize, launcher: &RunLauncher<'_>) {
        let spec = &launcher.graph.tasks[task];
        if let Some(join) = &mut self.join {
            join.set_ttl(spec.join_ttl);
            if let Some((sides, _)) = pair_sides(launcher.graph, task) {
                join.set_sides(sides);
            }
        }
        if let Some(ids) = &mut self.ids {
            ids.set_ttl(spec.uniqueness_ttl);
        }
    }
}

/// Works out when a task's batches end. They time out only if the task waits to fill them, or has hooks.
fn batch_rules(spec: &TaskSpec, pool: &WorkerPool) -> BatchRules {
    if let Some(gathering) = spec.gathering {
        let own_size = if gathering.gathers_many { gathering.size.max(DEFAULT_BATCH_SIZE) } else { gathering.size };
        return BatchRules {
            size: spec.batch_size.unwrap_or(own_size).saturating_mul(pool.size()),
            timeout: Some(spec.batch_timeout.unwrap_or(gathering.timeout)),
            waits_to_fill: true,
            opens_with_segment: true,
        };
    }
    let waits_to_fill = spec.waits_to_fill();
    let default_timeout = (waits_to_fill || pool.has_hooks()).then_some(DEFAULT_BATCH_TIMEOUT);
    BatchRules {
        size: spec.batch_size.unwrap_or(DEFAULT_BATCH_SIZE).saturating_mul(pool.size()),
        timeout: spec.batch_timeout.or(default_timeout),
        waits_to_fill,
        opens_with_segment: false,
    }
}

impl<I: Segment, O: Segment> PrepareTask for Arc<Mutex<Option<TaskParts<I, O>>>> {
    fn prepare(&self, task: usize, launcher: &RunLauncher<'_>) -> Option<Box<dyn PreparedTask>> {
        let parts = lock(self).take()?;
        Some(Box::new(parts.assemble(task, launcher)))
    }
}

impl<I: Segment, O: Segment> PreparedTask for AssembledTask<I, O> {
    fn open_input(&mut self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async {
            match &mut self.input {
                Some((reader, _)) => reader.open().await,
                None => Ok(()),
            }
        })
    }

    fn restore<'a>(&'a mut self, restored: &'a mut CheckpointReader) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(self.runner.restore(restored))
    }

    fn start(self: Box<Self>, futures: &mut RunFutures) -> Option<Box<dyn SourceOutput>> {
        let task = self.runner.worker.pool.task;
        futures.runners.push((task, Box::pin(self.runner.run())));
        futures.runners.extend(self.shards.into_iter().map(|shard| (task, shard.map(Ok).boxed())));
        let (reader, edges) = self.input?;
        let started = reader.start();
        futures.readers.push((task, started.reading));
        futures.acknowledgers.push((task, started.acknowledging));
        Some(Box::new(edges))
    }
}
