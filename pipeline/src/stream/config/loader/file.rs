//! Loads a whole workflow file, and its edges, dead letters, lifecycles and peer settings.

use std::collections::BTreeSet;
use std::path::Path;

use super::context::Loader;
use crate::BuildError;
use crate::stream::builder::Workflow;
use crate::stream::config::document::{ConfigNode, WorkflowDocument};
use crate::stream::config::keys;
use crate::stream::config::registry::{Registry, unknown};
use crate::stream::graph::TaskRole;
use crate::stream::model::limits::{TASKS, WINDOWS};
use crate::stream::model::{PeerConfig, encode};

impl Workflow {
    /// Reads a workflow file, whose names are looked up in `registry`. The file is JSON if its extension or its first
    /// character says so, and otherwise TOML.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read or has mistakes. The error lists all the mistakes, each with its line.
    pub fn load(path: impl AsRef<Path>, registry: &Registry) -> Result<Self, BuildError> {
        let path = path.as_ref();
        let document = WorkflowDocument::read(path).map_err(BuildError::of_workflow)?;
        for (key, what, limit) in [("catalog", "tasks", TASKS), ("windows", "windows", WINDOWS)] {
            if document.root().get(key).items().count() > limit {
                return Err(BuildError::of_workflow(vec![
                    document.root().mistake(format!("it is over the limit of {limit} {what}")),
                ]));
            }
        }
        let (path, registry) = (path.to_owned(), registry.clone());
        let flow = Self::from_factory(move || Self::from_document(&document, &path, &registry));
        flow.check().map(|_| flow)
    }

    /// Builds one partition's workflow, and records the mistakes in its graph.
    fn from_document(document: &WorkflowDocument, path: &Path, registry: &Registry) -> Self {
        let root = document.root();
        let flow =
            Self::new(root.get("name").text().unwrap_or(&path.file_stem().unwrap_or_default().to_string_lossy()));
        {
            let graph = &mut flow.lock().graph;
            graph.location = root.location();
            graph.source = Some(path.into());
            graph.config = peer_config(root.get("peer-config"));
            keys::check_file(root, &mut graph.mistakes);
        }
        let folder = path.parent().unwrap_or(Path::new(""));
        let mut loader = Loader { flow, registry, folder, tasks: Vec::new(), field_use: Vec::new() };
        let catalog: Vec<_> = root.get("catalog").items().filter(|task| task.get("name").text().is_some()).collect();
        for &task in &catalog {
            loader.add_task(task);
        }
        for edge in root.get("workflow").items() {
            loader.add_edge(edge);
        }
        loader.add_dead_letters(root.get("dead-letter"));
        for condition in root.get("flow-conditions").items() {
            loader.add_condition(condition);
        }
        loader.add_windows(root.get("windows"), root.get("triggers"));
        loader.add_lifecycles(root.get("lifecycles"));
        for (index, &task) in catalog.iter().enumerate() {
            loader.finish_join(task, index);
        }
        for (index, task) in catalog.into_iter().enumerate() {
            loader.add_plugin(task, index);
        }
        loader.flow
    }
}

/// Reads the table `peer-config`, with the default for each missing key.
fn peer_config(table: ConfigNode<'_>) -> PeerConfig {
    let default = PeerConfig::default();
    let capacity = |key, default| table.get(key).integer().filter(|&capacity| capacity > 0).unwrap_or(default);
    PeerConfig {
        inbox_capacity: capacity("inbox-capacity", default.inbox_capacity),
        outbox_capacity: capacity("outbox-capacity", default.outbox_capacity),
        retry_start_interval: table.get("retry-start-interval").duration().unwrap_or(default.retry_start_interval),
        join_failure_back_off: table.get("join-failure-back-off").duration().unwrap_or(default.join_failure_back_off),
    }
}

impl Loader<'_> {
    /// Links the two tasks that a `[from, to]` pair names.
    fn add_edge(&mut self, edge: ConfigNode<'_>) {
        let ends: Vec<_> = edge.items().map(|end| self.find_task(end)).collect();
        if let [Some(from), Some(to)] = ends[..] {
            self.tasks[from].link_to(&self.tasks[to]);
        } else {
            for end in ends {
                self.allow_missing_links(end);
            }
        }
    }

    /// Sends rejected segments, as JSON, to the task that `dead-letter` names.
    fn add_dead_letters(&mut self, name: ConfigNode<'_>) {
        let Some(task) = self.find_task(name) else { return };
        if self.flow.lock().graph.tasks[task].role != TaskRole::Output {
            self.report(name, "`dead-letter` has to name an output task");
        }
        self.flow
            .dead_letters()
            .converted(|rejected, _| encode(&rejected).unwrap_or_default())
            .link_to(&self.tasks[task]);
    }

    /// Gives each lifecycle in the file to the task that it names, or to all tasks.
    fn add_lifecycles(&mut self, entries: ConfigNode<'_>) {
        let mut names = BTreeSet::new();
        for entry in entries.items() {
            if entry.get("name").text().is_some_and(|name| !names.insert(name)) {
                self.report(entry.get("name"), "another lifecycle has this name");
            }
            let tasks: Vec<usize> = match entry.get("task").text() {
                Some("all") => (0..self.tasks.len()).collect(),
                _ => self.find_task(entry.get("task")).into_iter().collect(),
            };
            let calls = entry.get("calls");
            let Some(name) = calls.text() else { continue };
            let known = &self.registry.lifecycles;
            let Some(lifecycle) = known.get(name) else {
                self.report(calls, unknown("lifecycle", name, known.keys().map(String::as_str)));
                continue;
            };
            for task in tasks {
                self.flow.lock().graph.tasks[task].policy.lifecycles.push(lifecycle.clone());
            }
        }
    }
}
