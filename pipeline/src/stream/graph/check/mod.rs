//! Finds a workflow's mistakes, without reading or writing any segment.
//!
//! [`check`] goes through the tasks, and collects what the other files find in each: in its `settings`, its `links` and
//! flow conditions, its `joins`, the `files` of its plugin, and its `partitions`. [`warnings()`] finds what is valid,
//! but suspect.
//!
//! Terms:
//! - A *segment* is one value that flows through a workflow. A *mistake* is a fault in the definition of a workflow,
//!   with the line that it is on.
//! - A *peer* is one concurrent instance of a task's function. A *flux policy* says what a grouped task does when it
//!   loses a peer.
//! - A *flow condition*, or *route*, chooses which successors of a task get an output. One that *short-circuits* keeps
//!   later ones from being tested.
//! - An *extent* is a window's aggregate of one range of keys, for one group. A *firing* is the value that a trigger
//!   sends for an extent.
//! - An input is *stored* if it has all its segments ready, *consumed* if they are gone once they are acknowledged, and
//!   *drained* once it has ended.
//! - A *partition* is one share of an input, with a run of its own. An input's *placement* says which segments are in
//!   which partition.
//! - A task's *uniqueness* is the id by which its windows skip repeats.

mod files;
mod joins;
mod links;
mod partitions;
mod settings;
mod warnings;

use std::collections::BTreeSet;

pub use partitions::{KeyPlacement, key_placement};
pub use warnings::{missing_files, warnings};

use super::joins::JoinKind;
use super::read_order::{ReadOrder, inputs_of_side};
use super::spec::{EdgeKind, Graph};
use crate::stream::model::limits::TASKS;
use crate::stream::operators::JoinSide;
use crate::{BuildError, Mistake};

/// Reports all of the graph's mistakes together.
pub fn check(graph: &Graph) -> Result<(), BuildError> {
    let mut mistakes = graph.mistakes.clone();
    if let Some(problem) = settings::workflow_problem(graph) {
        mistakes.push(Mistake::in_workflow(graph.location, problem));
    }
    if graph.tasks.len() <= TASKS {
        let read_order = ReadOrder::of(graph);
        let mut task_names = BTreeSet::new();
        let mut window_ids = BTreeSet::new();
        for (index, task) in graph.tasks.iter().enumerate() {
            let is_repeat = !task_names.insert(&task.name);
            check_task(graph, index, is_repeat, &read_order, &mut mistakes);
            check_windows(graph, index, &mut window_ids, &mut mistakes);
        }
    }
    into_result(mistakes)
}

/// Like [`check`], but also finds the mistakes that depend on the checkpoints. A workflow file is checked before it is
/// given those, so this is called just before a run.
pub fn check_to_run(graph: &Graph) -> Result<(), BuildError> {
    check(graph)?;
    if graph.store.is_some() {
        return Ok(());
    }
    let mut mistakes = Vec::new();
    for (number, (index, input)) in graph.inputs().enumerate() {
        let Some(about) = input.plugin.as_ref().filter(|about| about.is_consumed) else { continue };
        let mut tasks = graph.downstream([index]).into_iter().enumerate();
        if tasks.any(|(task, is_reached)| is_reached && holds_segments_of(graph, task, number)) {
            let problem = format!(
                "task `{}`: {} are read only once, so a stop would lose those in a window or join; give the workflow \
                 checkpoints",
                input.name, about.description
            );
            mistakes.push(Mistake::in_workflow(input.location, problem));
        }
    }
    into_result(mistakes)
}

/// Whether a task that follows an input holds what comes of that input's segments. A lookup join holds only its
/// records.
fn holds_segments_of(graph: &Graph, task: usize, input: usize) -> bool {
    let is_in_join = match graph.join_kind(task) {
        Some(JoinKind::Lookup) => inputs_of_side(graph, task, JoinSide::Second).contains(&input),
        kind => kind.is_some(),
    };
    is_in_join || !graph.tasks[task].windows.is_empty()
}

/// Adds the mistakes of one task and its flow conditions. `is_repeat` says that an earlier task has its name.
fn check_task(graph: &Graph, index: usize, is_repeat: bool, read_order: &ReadOrder, mistakes: &mut Vec<Mistake>) {
    let task = &graph.tasks[index];
    let mut problems = Vec::new();
    if is_repeat {
        problems.push("another task has this name".into());
    }
    problems.extend(settings::task_problems(task));
    problems.extend(links::link_problem(graph, index));
    problems.extend(joins::join_problem(graph, index, read_order));
    problems.extend(files::plugin_problem(graph, index));
    problems.extend(partitions::partition_problem(graph, index));
    for problem in problems {
        mistakes.push(Mistake::in_workflow(task.location, format!("task `{}`: {problem}", task.name)));
    }
    for (position, route) in task.routes.iter().enumerate() {
        if let Some(problem) = links::route_problem(graph, index, route, &task.routes[..position]) {
            let problem = format!("a flow condition of `{}`: {problem}", task.name);
            mistakes.push(Mistake::in_workflow(route.location, problem));
        }
    }
}

/// Adds the mistakes of one task's windows. `ids` collects the ids of all windows so far.
fn check_windows(graph: &Graph, task: usize, ids: &mut BTreeSet<String>, mistakes: &mut Vec<Mistake>) {
    for (window, spec) in graph.tasks[task].windows.iter().enumerate() {
        mistakes.extend(spec.mistakes().map(|(location, problem)| Mistake::in_workflow(location, problem)));
        if !ids.insert(spec.id.to_string()) {
            let problem = format!("window `{}`: another window has this id", spec.id);
            mistakes.push(Mistake::in_workflow(spec.location, problem));
        }
        for (trigger, trigger_spec) in spec.triggers.iter().enumerate() {
            if graph.links_from(task).all(|link| link.kind != EdgeKind::Firings { window, trigger }) {
                let problem = format!("window `{}`: nothing takes this trigger's firings", spec.id);
                mistakes.push(Mistake::in_workflow(trigger_spec.location, problem));
            }
        }
    }
}

fn into_result(mistakes: Vec<Mistake>) -> Result<(), BuildError> {
    if mistakes.is_empty() { Ok(()) } else { Err(BuildError::of_workflow(mistakes)) }
}
