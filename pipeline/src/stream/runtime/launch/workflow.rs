//! Everything that has been added to a workflow.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::launcher::NewEdge;
use super::task::PrepareTask;
use crate::core::ErasedPipeline;
use crate::stream::graph::{self, Graph};
use crate::stream::model::{Rejected, StreamError};
use crate::stream::observe::{Ending, Monitor};
use crate::stream::operators::States;

/// Builds a workflow once more, for another partition.
pub type WorkflowFactory = Arc<dyn Fn() -> WorkflowParts + Send + Sync>;

/// A workflow's graph, with the functions, plugins and channels that one run of it uses up.
pub struct WorkflowParts {
    pub graph: Graph,
    /// The typed parts of each task.
    pub task_parts: Vec<Box<dyn PrepareTask>>,
    /// For each task, how many segments wait for it.
    pub queue_lengths: Vec<Arc<AtomicU64>>,
    /// For each of the graph's dead-letter tasks, a way to make an edge into it.
    pub dead_letter_edges: Vec<NewEdge<Rejected>>,
    /// The values for the `#[state]` arguments of steps and sinks.
    pub states: States,
    /// The pipelines that the tasks call, which are closed after the run.
    pub pipelines: Vec<ErasedPipeline>,
    pub monitor: Monitor,
    factory: Option<WorkflowFactory>,
}

impl WorkflowParts {
    /// Creates a workflow without tasks.
    #[track_caller]
    pub fn new(name: String) -> Self {
        Self {
            graph: Graph::new(name),
            task_parts: Vec::new(),
            queue_lengths: Vec::new(),
            dead_letter_edges: Vec::new(),
            states: States::new(),
            pipelines: Vec::new(),
            monitor: Monitor::default(),
            factory: None,
        }
    }

    /// Records how to build the workflow again, which lets it have several partitions.
    pub fn set_factory(&mut self, factory: WorkflowFactory) {
        self.graph.can_be_rebuilt = true;
        self.factory = Some(factory);
    }

    pub fn factory(&self) -> Option<WorkflowFactory> {
        self.factory.clone()
    }

    /// Gives the monitor the tasks, the diagram and the graph's warnings.
    pub fn start_monitor(&self) {
        let names = self.graph.tasks.iter().map(|task| task.name.clone());
        self.monitor.begin(names.zip(self.queue_lengths.iter().cloned()), graph::diagram(&self.graph));
        for warning in graph::warnings(&self.graph) {
            self.monitor.warn(warning);
        }
    }

    /// Calls `run`, and then closes the workflow's pipelines, even if the run has failed. The first error is returned.
    pub async fn run_then_close<F>(mut self, run: impl FnOnce(Self) -> F) -> Result<Ending, StreamError>
    where
        F: Future<Output = Result<Ending, StreamError>>,
    {
        let pipelines: Vec<_> = mem::take(&mut self.pipelines).into_iter().map(ErasedPipeline::claim).collect();
        let mut result = run(self).await;
        for pipeline in pipelines {
            if let Err(error) = pipeline.close().await
                && result.is_ok()
            {
                result = Err(error.into());
            }
        }
        result
    }
}
