use std::any::Any;
use std::mem;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use super::segments::Segments;
use super::task::Task;
use crate::core::{ErasedPipeline, lock};
use crate::stream::connectors::InputPlugin;
use crate::stream::graph::{Blueprint, Graph, Role, TaskSpec};
use crate::stream::model::{PeerConfig, Rejected, StreamError};
use crate::stream::observe::{Ending, Monitor};
use crate::stream::operators::Function;
use crate::{BuildError, Location, Type, stream};

/// A graph of tasks, from inputs to outputs.
///
/// Add an [input](Self::input), and then what follows it. Mistakes are collected, and reported together by
/// [`check`](Self::check) or [`run`](Self::run).
#[must_use = "a workflow does nothing until it is run"]
pub struct Workflow {
    pub(crate) graph: Arc<Mutex<Graph>>,
}

impl Workflow {
    /// One of that name, without tasks.
    #[track_caller]
    pub fn new(name: impl Into<String>) -> Self {
        Self { graph: Arc::new(Mutex::new(Graph::new(name.into()))) }
    }

    /// One whose inputs may have several partitions, and that may keep its state in Redis. Each partition is a run of its
    /// own, so `build` is called for each, and has to add the same tasks every time.
    #[track_caller]
    pub fn partitioned(name: impl Into<String>, build: impl Fn(&Self) + Send + Sync + 'static) -> Self {
        let (name, location) = (name.into(), Location::caller());
        Self::of_blueprint(Arc::new(move || {
            let flow = Self::new(&name);
            flow.lock().location = location;
            build(&flow);
            flow
        }))
    }

    pub(crate) fn of_blueprint(blueprint: Blueprint) -> Self {
        let flow = blueprint();
        flow.lock().blueprint = Some(blueprint);
        flow
    }

    pub(crate) fn into_graph(self) -> Graph {
        mem::replace(&mut *self.lock(), Graph::new(String::new()))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Graph> {
        lock(&self.graph)
    }

    /// The name that it was made with.
    pub fn name(&self) -> String {
        self.lock().name.clone()
    }

    /// A value for the `#[state]` arguments of the steps and sinks that are added after it.
    pub fn state<T: Any + Send + Sync>(self, value: T) -> Self {
        self.add_state(value);
        self
    }

    /// Likewise, within [`partitioned`](Self::partitioned).
    pub fn add_state<T: Any + Send + Sync>(&self, value: T) {
        self.lock().states.push((Type::of::<T>(), Arc::new(value)));
    }

    /// Saves checkpoints in this SQLite file, and resumes from the last one in it. With a `redis://` URL, all processes that
    /// run a workflow of this name share its partitions.
    pub fn checkpoints(self, path: impl Into<PathBuf>) -> Self {
        self.lock().store = Some(path.into());
        self
    }

    /// With its state in Redis, how long after this process dies its partitions go to others. The default is 30 seconds,
    /// and the least 100 ms.
    pub fn lease(self, lease: Duration) -> Self {
        self.lock().lease = lease;
        self
    }

    /// Sets the queues' capacities and the peers' pauses.
    pub fn peer_config(self, config: PeerConfig) -> Self {
        self.lock().config = config;
        self
    }

    /// Adds a task that reads from the plugin.
    #[track_caller]
    pub fn input<P: InputPlugin>(&self, name: &str, plugin: P) -> Task<P::Segment> {
        let outline = TaskSpec { plugin: Some(plugin.about()), ..TaskSpec::new(name, Role::Input) };
        let task = self.add(outline, Function::IDENTITY);
        task.change(|_, draft| draft.input = Some(Box::new(plugin)))
    }

    pub(crate) fn add<I: stream::Segment, O: stream::Segment>(
        &self,
        outline: TaskSpec,
        function: Function<I, O>,
    ) -> Task<I, O> {
        Task::new(&self.graph, outline, function)
    }

    /// All that any task rejects. Unless something takes these, the first one fails the run.
    pub fn dead_letters(&self) -> Segments<Rejected> {
        Segments::dead_letters(&self.graph)
    }

    /// Finds every mistake, or else gives any warnings. It reads and writes nothing.
    pub fn check(&self) -> Result<Vec<String>, BuildError> {
        let graph = self.lock();
        graph.check().map(|()| graph.warnings().into_iter().chain(graph.missing_files()).collect())
    }

    /// It as a Mermaid flowchart.
    pub fn mermaid(&self) -> String {
        self.lock().mermaid()
    }

    /// A view of its counts while it runs, and after it has failed.
    pub fn monitor(&self) -> Monitor {
        self.lock().monitor.clone()
    }
}

impl Graph {
    pub(crate) async fn closing_pipelines<F>(mut self, run: impl FnOnce(Self) -> F) -> F::Output
    where
        F: Future<Output = Result<Ending, StreamError>>,
    {
        let pipelines = Vec::from_iter(self.pipelines.drain(..).map(ErasedPipeline::claim));
        let mut ending = run(self).await;
        for pipeline in pipelines {
            let closed = pipeline.close().await;
            ending = ending.and_then(|ending| Ok(closed.map(|()| ending)?));
        }
        ending
    }
}
