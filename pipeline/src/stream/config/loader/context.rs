//! The loader's state, and the lookups and reports that all its parts share.

use std::path::Path;

use crate::stream::builder::Workflow;
use crate::stream::config::aggregation::JsonTask;
use crate::stream::config::document::ConfigNode;
use crate::stream::config::function::JsonFunction;
use crate::stream::config::projection::TaskFieldUse;
use crate::stream::config::registry::{Registry, unknown};
use crate::stream::graph::Graph;

/// A workflow that is being built from a file.
pub(super) struct Loader<'a> {
    pub flow: Workflow,
    pub registry: &'a Registry,
    /// The folder of the file, against which paths are resolved.
    pub folder: &'a Path,
    /// The builder's handle on each task, by the task's index.
    pub tasks: Vec<JsonTask>,
    /// The fields that each task reads, by the task's index.
    pub field_use: Vec<TaskFieldUse>,
}

/// Returns how many names to search for a hint. That is slow, and nobody reads past a hundred mistakes.
pub(super) fn hint_candidates(graph: &Graph) -> usize {
    if graph.mistakes.len() < 100 { usize::MAX } else { 0 }
}

impl Loader<'_> {
    /// Records a mistake at the node's line.
    pub fn report(&self, node: ConfigNode<'_>, problem: impl Into<String>) {
        self.flow.lock().graph.mistakes.push(node.mistake(problem));
    }

    /// Returns the result's value, or reports its error at the node's line.
    pub fn ok_or_report<T>(&self, node: ConfigNode<'_>, result: Result<T, impl ToString>) -> Option<T> {
        result.map_err(|problem| self.report(node, problem.to_string())).ok()
    }

    /// Returns the index of the task with this name.
    pub fn index_of(&self, name: &str) -> Option<usize> {
        self.flow.lock().graph.tasks.iter().position(|task| task.name == name)
    }

    /// Returns the index of the task that the node names, or reports that there is none.
    pub fn find_task(&self, node: ConfigNode<'_>) -> Option<usize> {
        let name = node.text()?;
        let problem = || {
            let graph = &self.flow.lock().graph;
            unknown("task", name, graph.tasks.iter().map(|task| task.name.as_str()).take(hint_candidates(graph)))
        };
        self.ok_or_report(node, self.index_of(name).ok_or_else(problem))
    }

    /// Keeps the check from reporting that the task lacks an edge, since a reported mistake may be the cause.
    pub fn allow_missing_links(&self, task: Option<usize>) {
        if let Some(task) = task {
            self.flow.lock().graph.tasks[task].may_lack_links = true;
        }
    }

    /// Returns the registered function with this name, or reports why it cannot be used.
    pub fn function(&self, node: ConfigNode<'_>, name: &str) -> Option<JsonFunction> {
        let function = self.ok_or_report(node, self.registry.function(name))?;
        self.flow.lock().pipelines.push(function.inner.clone());
        Some(function)
    }

    /// Like [`Self::function`], for a step whose result is needed at once, in the middle of a task's work.
    pub fn synchronous_step(&self, node: ConfigNode<'_>, name: &str) -> Option<JsonFunction> {
        let function = self.function(node, name)?;
        if !function.has_results || function.is_async() {
            self.report(node, format!("`{name}` has to be a step with a result, and not async"));
            return None;
        }
        Some(function)
    }

    /// Of the `variant_keys`, reports each that the table lacks although it is `required`, or has although it is not.
    pub fn check_variant_keys(&self, entry: ConfigNode<'_>, what: &str, required: &[&str], variant_keys: &[&str]) {
        for key in variant_keys.iter().filter(|key| required.contains(key) != entry.has(key)) {
            self.report(
                entry.get(key),
                format!("{what} {} `{key}`", if entry.has(key) { "cannot have" } else { "needs" }),
            );
        }
    }
}
