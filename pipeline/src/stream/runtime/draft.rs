//! A task's typed parts, and how they become its runner.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::batcher::Batcher;
use super::feed::{Copies, Edges, Feed, Progress, SourceOutput};
use super::launch::Launching;
use super::replay::{RerunSlot, Upstream};
use super::supervisor::Jobs;
use super::task::{GroupOf, Runner};
use super::worker::{Hasher, Worker};
use crate::Error;
use crate::core::lock;
use crate::stream::checkpoint::Restored;
use crate::stream::connectors::{DynInput, DynOutput};
use crate::stream::graph::Role;
use crate::stream::model::{Origin, Segment};
use crate::stream::operators::{
    Call, Condition, Function, Ids, Inbox, Inlet, Join, Port, Router, Source, WindowSpec, Windows,
};

/// Given the outlines, the ids, the sources of the task, and the size of a parcel.
pub type StartWindows<I, O> =
    Box<dyn FnOnce(&[WindowSpec], Option<Box<dyn Ids<O>>>, &[Source], usize) -> Option<Box<dyn Windows<I, O>>> + Send>;

pub struct Draft<I, O> {
    pub function: Function<I, O>,
    pub bulk: Option<Call<Vec<I>, ()>>,
    pub conditions: Vec<Condition<I, O>>,
    pub hasher: Option<Hasher<I>>,
    pub group: Option<GroupOf<I>>,
    pub join: Option<Box<dyn Join<I>>>,
    pub ids: Option<Box<dyn Ids<O>>>,
    pub windows: Option<StartWindows<I, O>>,
    pub input: Option<Box<dyn DynInput<I>>>,
    pub output: Option<Box<dyn DynOutput<O>>>,
    pub inlet: Arc<Inlet<I>>,
    pub upstream: Upstream<I>,
    inbox: Inbox<I>,
    pub port: Port<O>,
    pub rerun: RerunSlot<O>,
}

impl<I: Segment, O: Segment> Draft<I, O> {
    pub fn new((inlet, inbox): (Inlet<I>, Inbox<I>), function: Function<I, O>) -> Self {
        let (bulk, conditions, hasher, join, ids, windows, input, output, upstream, port, rerun) = Default::default();
        Self {
            function,
            bulk,
            conditions,
            hasher,
            group: None,
            join,
            ids,
            windows,
            input,
            output,
            inlet: inlet.into(),
            upstream,
            inbox,
            port,
            rerun,
        }
    }
}

pub trait Launch: Send {
    fn launch(&self, task: usize, launching: &Launching<'_>) -> Option<Box<dyn Launched>>;
}

/// A task that has touched nothing yet.
pub trait Launched: Send {
    /// If it is an input.
    fn open_input<'a>(&'a mut self, progress: &'a Progress) -> BoxFuture<'a, Result<(), Error>>;
    fn restore<'a>(&'a mut self, restored: &'a mut Restored) -> BoxFuture<'a, Result<(), Error>>;
    /// Gives the edges of its plugin, if it is an input.
    fn start(self: Box<Self>, progress: Option<&Progress>, jobs: &mut Jobs) -> Option<Box<dyn SourceOutput>>;
}

/// For each peer.
const DEFAULT_BATCH_SIZE: usize = 1000;

impl<I: Segment, O: Segment> Launch for Arc<Mutex<Option<Draft<I, O>>>> {
    fn launch(&self, task: usize, launching: &Launching<'_>) -> Option<Box<dyn Launched>> {
        let mut draft = lock(self).take()?;
        let Launching { graph, crews, shared, parcel, .. } = launching;
        let (outline, crew, inputs) = (&graph.tasks[task], &crews[task], launching.inputs_of(task));
        let is_replayed = launching.is_replayed[task];

        let assignment = launching.assignment(task);
        draft.output.iter_mut().for_each(|plugin| plugin.assign(&assignment));
        if let Some(plugin) = &mut draft.input {
            plugin.assign(&assignment);
            shared.monitor.watch_lag(assignment.lag.clone());
        }
        let is_sink = outline.role == Role::Output && draft.output.is_none();
        let feed = draft.input.zip(inputs.first()).map(|(plugin, &input)| {
            let copies = is_replayed.then(Arc::<Copies<I>>::default);
            draft.upstream.extend(copies.iter().map(|copies| copies.clone().slot()));
            let port = Port::default();
            port.add(draft.inlet.edge());
            let edges = Edges { segments: port.open(*parcel), rejects: launching.rejects_of(task) };
            (Feed { input, plugin, copies, crew: crew.clone(), shared: shared.clone() }, edges)
        });
        let outputs = draft.port.open(*parcel);
        let targets = outputs.edges.iter().map(|edge| (edge.target, graph.tasks[edge.target].name.as_str()));
        let worker = Arc::new(Worker {
            function: draft.function,
            bulk: draft.bulk,
            router: Router::new(draft.conditions, targets.collect()),
            requeues: outline.requeues,
            hasher: draft.hasher,
            upstream: if is_replayed { draft.upstream } else { Vec::new() },
            crew: crew.clone(),
            wants_sources: !outline.windows.is_empty(),
            nanos_each: u64::MAX.into(),
            rejected: Mutex::default(),
            tells_ids: is_sink && (assignment.is_shared || shared.outbox.has_checkpoints),
            assignment,
            turns: launching.seat.peers.get(task).cloned(),
        });
        draft.rerun.get_or_init(|| worker.clone());

        let waits = outline.is_bulk || outline.batch_size.is_some() || outline.batch_timeout.is_some();
        let timeout = outline.batch_timeout.or((waits || crew.has_hooks()).then_some(Duration::from_secs(1)));
        let size = outline.batch_size.unwrap_or(DEFAULT_BATCH_SIZE).saturating_mul(crew.len());
        draft.join.iter_mut().for_each(|join| join.set_ttl(outline.join_ttl));
        if let Some(join) = &mut draft.join
            && let Some((sides, of_edges)) = graph.sides_of(task)
        {
            join.set_sides(sides);
            draft.inbox.record_sides(of_edges);
        }
        draft.ids.iter_mut().for_each(|ids| ids.set_ttl(outline.uniqueness_ttl));
        let windows = draft.windows.filter(|_| !outline.windows.is_empty());
        let runner = Runner {
            worker,
            batcher: Batcher::new(draft.inbox, size, timeout, waits, launching.position),
            join: draft.join,
            windows: windows.and_then(|start| start(&outline.windows, draft.ids, &launching.sources_of(task), *parcel)),
            is_sink,
            group: launching.placing_key(task, draft.group),
            direct_inputs: launching.direct_inputs_of(task),
            keeps_earlier_output: draft.output.is_some() && graph.has_input_read_once(&inputs),
            ids_given: 0,
            plugin: draft.output,
            outputs,
            rejects: launching.rejects_of(task),
            inputs: inputs.into_iter().filter(|&input| !launching.progress[input].is_drained).collect(),
            outlasts_completion: is_replayed || outline.role == Role::Input,
            frontier: launching.position,
            last: (Origin::default(), 0),
        };
        Some(Box::new(Parts { runner, feed }))
    }
}

struct Parts<I, O> {
    runner: Runner<I, O>,
    feed: Option<(Feed<I>, Edges<I>)>,
}

impl<I: Segment, O: Segment> Launched for Parts<I, O> {
    fn open_input<'a>(&'a mut self, progress: &'a Progress) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async {
            let Some((feed, _)) = &mut self.feed else { return Ok(()) };
            let bookmark = (progress.read > 0 || !progress.bookmark.is_null()).then(|| progress.bookmark.clone());
            if let Some(bookmark) = &bookmark {
                feed.plugin.verify(bookmark).await?;
            }
            if progress.is_drained { Ok(()) } else { feed.plugin.open(bookmark).await }
        })
    }

    fn restore<'a>(&'a mut self, restored: &'a mut Restored) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(self.runner.restore(restored))
    }

    fn start(self: Box<Self>, progress: Option<&Progress>, jobs: &mut Jobs) -> Option<Box<dyn SourceOutput>> {
        let task = self.runner.worker.crew.task;
        jobs.runners.push((task, Box::pin(self.runner.run())));
        let (feed, edges) = self.feed?;
        let [reader, acknowledger] = feed.start(progress?.clone());
        jobs.readers.push((task, reader));
        jobs.acknowledgers.push((task, acknowledger));
        Some(Box::new(edges))
    }
}
