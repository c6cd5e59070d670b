use std::any::Any;
use std::future::pending;
use std::mem;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use super::graph::{Graph, Outline, Role};
use super::{Segments, Task};
use crate::core::lock;
use crate::core::run::Inner;
use crate::stream::function::Function;
use crate::stream::plugin::InputPlugin;
use crate::stream::{Mistakes, Monitor, PeerConfig, Rejected, StreamError, Summary};
use crate::{Type, stream};

/// A graph of tasks, from inputs to outputs.
///
/// Add an [input](Self::input), and then what follows it. Mistakes are collected, and reported together by
/// [`check`](Self::check) or [`run`](Self::run).
#[must_use = "a workflow does nothing until it is run"]
pub struct Workflow {
    pub(super) graph: Arc<Mutex<Graph>>,
}

impl Workflow {
    /// One of that name, without tasks.
    #[track_caller]
    pub fn new(name: impl Into<String>) -> Self {
        Self { graph: Arc::new(Mutex::new(Graph::new(name.into()))) }
    }

    pub(in crate::stream) fn lock(&self) -> MutexGuard<'_, Graph> {
        lock(&self.graph)
    }

    /// The name that it was made with.
    pub fn name(&self) -> String {
        self.lock().name.clone()
    }

    /// A value for the `#[state]` arguments of the steps and sinks that are added after it.
    pub fn state<T: Any + Send + Sync>(self, value: T) -> Self {
        self.lock().states.push((Type::of::<T>(), Arc::new(value)));
        self
    }

    /// Saves checkpoints in this SQLite file, and resumes from the last one in it.
    pub fn checkpoints(self, path: impl Into<PathBuf>) -> Self {
        self.lock().store = Some(path.into());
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
        let outline = Outline { plugin: Some(plugin.about()), ..Outline::new(name, Role::Input) };
        let task = self.add(outline, Function::IDENTITY);
        task.change(|_, draft| draft.input = Some(Box::new(plugin)))
    }

    pub(in crate::stream) fn add<I: stream::Segment, O: stream::Segment>(
        &self,
        outline: Outline,
        function: Function<I, O>,
    ) -> Task<I, O> {
        Task::new(&self.graph, outline, function)
    }

    /// All that any task rejects. Unless something takes these, the first one fails the run.
    pub fn dead_letters(&self) -> Segments<Rejected> {
        Segments::dead_letters(&self.graph)
    }

    /// Finds every mistake, or else gives any warnings. It reads and writes nothing.
    pub fn check(&self) -> Result<Vec<String>, Mistakes> {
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

    /// Runs until the inputs are drained and all is written. Dropping the future is like a crash.
    pub async fn run(self) -> Result<Summary, StreamError> {
        self.run_until(pending::<()>()).await
    }

    /// Likewise, or until `stop` ends. Then it reads no more, deals with what it has read, takes a checkpoint, and fires
    /// nothing early.
    pub async fn run_until(self, stop: impl Future) -> Result<Summary, StreamError> {
        let mut graph = mem::replace(&mut *self.lock(), Graph::new(String::new()));
        let (monitor, pipelines) = (graph.monitor.clone(), Vec::from_iter(graph.pipelines.drain(..).map(Inner::claim)));
        let mut ending = graph.run(async { drop(stop.await) }).await;
        for pipeline in pipelines {
            let closed = pipeline.close().await;
            ending = ending.and_then(|ending| Ok(closed.map(|()| ending)?));
        }
        monitor.end(ending)
    }
}
