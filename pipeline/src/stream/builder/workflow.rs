//! A workflow's own settings, and its inputs.

use std::any::Any;
use std::mem;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use super::segments::Segments;
use super::task::Task;
use crate::core::lock;
use crate::stream::connectors::InputPlugin;
use crate::stream::graph::{self, TaskRole, TaskSpec};
use crate::stream::model::{PeerConfig, Rejected, Segment};
use crate::stream::observe::Monitor;
use crate::stream::operators::TaskFunction;
use crate::stream::runtime::WorkflowParts;
use crate::{BuildError, Location, Type};

/// A graph of tasks, from inputs to outputs.
///
/// Add an [input](Self::input), and then what follows it. Mistakes are collected, and reported together by
/// [`check`](Self::check) or [`run`](Self::run).
#[must_use = "a workflow does nothing until it is run"]
pub struct Workflow {
    parts: Arc<Mutex<WorkflowParts>>,
}

impl Workflow {
    /// Creates a workflow without tasks.
    #[track_caller]
    pub fn new(name: impl Into<String>) -> Self {
        Self { parts: Arc::new(Mutex::new(WorkflowParts::new(name.into()))) }
    }

    /// Creates a workflow whose inputs may have several partitions, and that may keep its state in Redis. Each partition
    /// is a run of its own, so `build` is called for each, and has to add the same tasks every time.
    #[track_caller]
    pub fn partitioned(name: impl Into<String>, build: impl Fn(&Self) + Send + Sync + 'static) -> Self {
        let name = name.into();
        let location = Location::caller();
        Self::from_factory(move || {
            let flow = Self::new(&name);
            flow.lock().graph.location = location;
            build(&flow);
            flow
        })
    }

    /// Builds a workflow with `factory`, which is called again for each partition.
    pub(crate) fn from_factory(factory: impl Fn() -> Self + Send + Sync + 'static) -> Self {
        let flow = factory();
        flow.lock().set_factory(Arc::new(move || factory().into_parts()));
        flow
    }

    /// Takes out all that has been added. Handles on the workflow's tasks do nothing after this.
    pub(super) fn into_parts(self) -> WorkflowParts {
        mem::replace(&mut *self.lock(), WorkflowParts::new(String::new()))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, WorkflowParts> {
        lock(&self.parts)
    }

    /// Returns the name that the workflow was created with.
    pub fn name(&self) -> String {
        self.lock().graph.name.clone()
    }

    /// Provides a value for the `#[state]` arguments of the steps and sinks that are added after this call.
    pub fn state<T: Any + Send + Sync>(self, value: T) -> Self {
        self.add_state(value);
        self
    }

    /// Like [`state`](Self::state), but takes a reference, as the closure of [`partitioned`](Self::partitioned) has.
    pub fn add_state<T: Any + Send + Sync>(&self, value: T) {
        self.lock().states.push((Type::of::<T>(), Arc::new(value)));
    }

    /// Saves checkpoints in this SQLite file, and resumes from the last one in it. With a `redis://` URL, all processes that
    /// run a workflow of this name share its partitions. By default a workflow has no checkpoints.
    pub fn checkpoints(self, path: impl Into<PathBuf>) -> Self {
        self.lock().graph.store = Some(path.into());
        self
    }

    /// Lets a run drop the saved state of this name: a window's extents, a task's join or ids, or the position of an
    /// input or output. An input is then read from its start, and an output file is appended to.
    ///
    /// If some state of that name does not fit the workflow any more, only that state is dropped. State that fits is
    /// dropped at the first start with this setting, and kept at later ones, so the setting can stay in a service. A start
    /// without the setting makes it usable again.
    pub fn discard_state(self, name: impl Into<String>) -> Self {
        self.lock().graph.discards.insert(name.into());
        self
    }

    /// Sets how long after this process dies its partitions go to others, for a workflow with its state in Redis. The
    /// default is 30 seconds, and the least is 100 ms.
    pub fn lease(self, lease: Duration) -> Self {
        self.lock().graph.lease = lease;
        self
    }

    /// Sets the queues' capacities and the peers' pauses. [`PeerConfig`] gives the defaults.
    pub fn peer_config(self, config: PeerConfig) -> Self {
        self.lock().graph.config = config;
        self
    }

    /// Sets among how many threads a busy workflow divides its tasks and the parsing of its files. The results are the
    /// same for any number, and a state can be resumed with another. Zero counts as one.
    ///
    /// The default is the number of the tokio runtime's worker threads, but no more than the machine has cores.
    pub fn threads(self, count: usize) -> Self {
        self.lock().graph.threads = Some(count.max(1));
        self
    }

    /// Adds a task that reads from the plugin.
    #[track_caller]
    pub fn input<P: InputPlugin>(&self, name: &str, plugin: P) -> Task<P::Segment> {
        let spec = TaskSpec { plugin: Some(plugin.about()), ..TaskSpec::new(name, TaskRole::Input) };
        self.add_task(spec, TaskFunction::IDENTITY).change(|_, parts| parts.input = Some(Box::new(plugin)))
    }

    /// Adds a task that has no links yet.
    pub(crate) fn add_task<I: Segment, O: Segment>(&self, spec: TaskSpec, function: TaskFunction<I, O>) -> Task<I, O> {
        Task::new(&self.parts, spec, function)
    }

    /// Returns the segments that any task rejects. Unless some task takes these, the first one fails the run.
    pub fn dead_letters(&self) -> Segments<Rejected> {
        Segments::dead_letters(&self.parts)
    }

    /// Checks the workflow, and returns its warnings. This reads and writes nothing.
    ///
    /// # Errors
    ///
    /// Returns every mistake that the workflow has.
    pub fn check(&self) -> Result<Vec<String>, BuildError> {
        let graph = &self.lock().graph;
        graph::check(graph)?;
        let mut warnings = graph::warnings(graph);
        warnings.extend(graph::missing_files(graph));
        Ok(warnings)
    }

    /// Draws the workflow as a Mermaid flowchart.
    pub fn mermaid(&self) -> String {
        graph::mermaid(&self.lock().graph)
    }

    /// Returns a view of the workflow's counts, which can be read while it runs and after it has failed.
    pub fn monitor(&self) -> Monitor {
        self.lock().monitor.clone()
    }
}
