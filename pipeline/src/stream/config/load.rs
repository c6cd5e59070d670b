//! Builds the workflow that a file describes. It goes on past each mistake, to find them all.

use std::collections::BTreeSet;
use std::path::Path;

use super::adapt::Json;
use super::document::{Document, Node};
use super::keys;
use super::needs::Reads;
use super::registry::{Registry, unknown};
use crate::BuildError;
use crate::records::Value;
use crate::stream::builder::{Task, Workflow};
use crate::stream::graph::{Graph, TaskRole};
use crate::stream::model::limits::{TASKS, WINDOWS};
use crate::stream::model::{PeerConfig, encode};

pub(super) type JsonTask = Task<Value, Value, Value>;

pub(super) struct Loader<'a> {
    pub flow: Workflow,
    pub registry: &'a Registry,
    pub folder: &'a Path,
    /// These two by the task's index.
    pub tasks: Vec<JsonTask>,
    pub reads: Vec<Reads>,
}

impl Workflow {
    /// Reads a workflow file, and reports all its mistakes with their lines. It is JSON if its name or its first character
    /// says so, and otherwise TOML.
    pub fn load(path: impl AsRef<Path>, registry: &Registry) -> Result<Self, BuildError> {
        let path = path.as_ref();
        let document = Document::read(path).map_err(BuildError::of_workflow)?;
        for (key, what, limit) in [("catalog", "tasks", TASKS), ("windows", "windows", WINDOWS)] {
            if document.root().get(key).items().count() > limit {
                return Err(BuildError::of_workflow(vec![
                    document.root().mistake(format!("it is over the limit of {limit} {what}")),
                ]));
            }
        }
        let (path, registry) = (path.to_owned(), registry.clone());
        let flow = Self::from_factory(move || Self::described(&document, &path, &registry));
        flow.check().map(|_| flow)
    }

    fn described(document: &Document, path: &Path, registry: &Registry) -> Self {
        let root = document.root();
        let flow =
            Self::new(root.get("name").text().unwrap_or(&path.file_stem().unwrap_or_default().to_string_lossy()));
        {
            let graph = &mut flow.lock().graph;
            (graph.location, graph.source, graph.config) =
                (root.location(), Some(path.into()), peer_config(root.get("peer-config")));
            keys::check(root, keys::FILE, false, &mut graph.mistakes);
        }
        let folder = path.parent().unwrap_or(Path::new(""));
        let mut loader = Loader { flow, registry, folder, tasks: Vec::new(), reads: Vec::new() };
        let catalog = Vec::from_iter(root.get("catalog").items().filter(|task| task.get("name").text().is_some()));
        catalog.iter().for_each(|&task| loader.task(task));
        root.get("workflow").items().for_each(|edge| loader.edge(edge));
        loader.dead_letters(root.get("dead-letter"));
        root.get("flow-conditions").items().for_each(|condition| loader.condition(condition));
        loader.windows(root.get("windows"), root.get("triggers"));
        loader.lifecycles(root.get("lifecycles"));
        catalog.into_iter().zip(0..loader.tasks.len()).for_each(|(task, index)| loader.plugin(task, index));
        loader.flow
    }
}

fn peer_config(table: Node<'_>) -> PeerConfig {
    let default = PeerConfig::default();
    let capacity = |key, default| table.get(key).whole().filter(|&capacity| capacity > 0).unwrap_or(default);
    PeerConfig {
        inbox_capacity: capacity("inbox-capacity", default.inbox_capacity),
        outbox_capacity: capacity("outbox-capacity", default.outbox_capacity),
        retry_start_interval: table.get("retry-start-interval").duration().unwrap_or(default.retry_start_interval),
        join_failure_back_off: table.get("join-failure-back-off").duration().unwrap_or(default.join_failure_back_off),
    }
}

/// Returns how many names to search for a hint. That is slow, and nobody reads past a hundred mistakes.
pub(super) fn hint_candidates(graph: &Graph) -> usize {
    if graph.mistakes.len() < 100 { usize::MAX } else { 0 }
}

impl Loader<'_> {
    pub fn note(&self, node: Node<'_>, problem: impl Into<String>) {
        self.flow.lock().graph.mistakes.push(node.mistake(problem));
    }

    pub fn or_note<T>(&self, node: Node<'_>, result: Result<T, impl ToString>) -> Option<T> {
        result.map_err(|problem| self.note(node, problem.to_string())).ok()
    }

    pub fn index_of(&self, name: &str) -> Option<usize> {
        self.flow.lock().graph.tasks.iter().position(|task| task.name == name)
    }

    /// The task that the node names.
    pub fn find(&self, node: Node<'_>) -> Option<usize> {
        let name = node.text()?;
        let problem = || {
            let graph = &self.flow.lock().graph;
            unknown("task", name, graph.tasks.iter().map(|task| task.name.as_str()).take(hint_candidates(graph)))
        };
        self.or_note(node, self.index_of(name).ok_or_else(problem))
    }

    /// A mistake that has been noted may be why the task lacks a link.
    pub fn excuse(&self, task: Option<usize>) {
        task.inspect(|&task| self.flow.lock().graph.tasks[task].may_lack_links = true);
    }

    pub fn function(&self, node: Node<'_>, name: &str) -> Option<Json> {
        let function = self.or_note(node, self.registry.function(name))?;
        self.flow.lock().pipelines.push(function.inner.clone());
        Some(function)
    }

    /// A function that is asked something in the middle of a task's work.
    pub fn decider(&self, node: Node<'_>, name: &str) -> Option<Json> {
        let function = self.function(node, name)?;
        let fit = if function.has_results && !function.is_async() {
            Ok(function)
        } else {
            Err(format!("`{name}` has to be a step with a result, and not async"))
        };
        self.or_note(node, fit)
    }

    fn edge(&mut self, edge: Node<'_>) {
        match Vec::from_iter(edge.items().map(|end| self.find(end)))[..] {
            [Some(from), Some(to)] => self.tasks[from].link_to(&self.tasks[to]),
            ref ends => ends.iter().for_each(|&end| self.excuse(end)),
        }
    }

    fn dead_letters(&mut self, name: Node<'_>) {
        let Some(task) = self.find(name) else { return };
        if self.flow.lock().graph.tasks[task].role != TaskRole::Output {
            self.note(name, "`dead-letter` has to name an output task");
        }
        self.flow.dead_letters().converted(|rejected| encode(&rejected).unwrap_or_default()).link_to(&self.tasks[task]);
    }

    fn lifecycles(&mut self, entries: Node<'_>) {
        let mut names = BTreeSet::new();
        for entry in entries.items() {
            if entry.get("name").text().is_some_and(|name| !names.insert(name)) {
                self.note(entry.get("name"), "another lifecycle has this name");
            }
            let tasks = match entry.get("task").text() {
                Some("all") => Vec::from_iter(0..self.tasks.len()),
                _ => Vec::from_iter(self.find(entry.get("task"))),
            };
            let (calls, known) = (entry.get("calls"), &self.registry.lifecycles);
            let Some(name) = calls.text() else { continue };
            let lifecycle = known.get(name).ok_or_else(|| unknown("lifecycle", name, known.keys().map(String::as_str)));
            let lifecycle = self.or_note(calls, lifecycle);
            tasks
                .into_iter()
                .for_each(|task| self.flow.lock().graph.tasks[task].policy.lifecycles.extend(lifecycle.cloned()));
        }
    }
}
