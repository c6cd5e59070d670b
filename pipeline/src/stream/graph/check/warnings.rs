//! Finds what is no mistake, and yet may not be wanted.

use super::joins::read_order_warnings;
use crate::stream::graph::spec::{Graph, TaskLink};
use crate::stream::operators::RouteTarget;

const FIRING_FIELDS: [&str; 6] = ["window", "group", "lower", "upper", "value", "late"];

/// Returns the graph's warnings, which a run reports when it starts.
pub fn warnings(graph: &Graph) -> Vec<String> {
    let mut warnings = graph.warnings.clone();
    add_growing_windows(graph, &mut warnings);
    warnings.extend(read_order_warnings(graph));
    for task in 0..graph.tasks.len() {
        add_task_warnings(graph, task, &mut warnings);
    }
    warnings
}

/// Warns of each input file that does not exist. A run reports these itself, and they may be there by then.
pub fn missing_files(graph: &Graph) -> impl Iterator<Item = String> {
    let paths = graph.inputs().filter_map(|(_, input)| input.plugin.as_ref()?.path.as_ref());
    paths.filter(|path| !path.exists()).map(|path| format!("{} does not exist", path.display()))
}

/// Warns of each window that frees nothing, and follows an input that never ends.
fn add_growing_windows(graph: &Graph, warnings: &mut Vec<String>) {
    let endless = graph.inputs().filter(|(_, input)| input.plugin.as_ref().is_some_and(|about| !about.is_stored));
    let follows_endless = graph.downstream(endless.map(|(index, _)| index));
    for (task, is_endless) in graph.tasks.iter().zip(follows_endless) {
        for window in task.windows.iter().filter(|window| is_endless && window.only_grows()) {
            warnings.push(format!(
                "window `{}` keeps every extent of an endless input; give it an allowed lateness, or a discarding \
                 trigger",
                window.id
            ));
        }
    }
}

/// Warns of successors that the task's flow conditions leave out, and of a grouping or uniqueness that has no effect.
fn add_task_warnings(graph: &Graph, index: usize, warnings: &mut Vec<String>) {
    let task = &graph.tasks[index];
    let name = &task.name;
    let routes_outputs = task.routes.iter().any(|route| !route.is_for_errors && !route.replays);
    if routes_outputs && task.routes.iter().all(|route| route.to != RouteTarget::All) {
        for next in graph.successors(index).map(|next| &graph.tasks[next].name) {
            if task.routes_naming(next).next().is_none() {
                warnings.push(format!("no flow condition of `{name}` names `{next}`, so that gets nothing from it"));
            }
        }
    }
    let takes_only_firings = graph.links_to(index).map(TaskLink::is_firings).reduce(|a, b| a && b) == Some(true);
    for field in task.group_fields.iter().flatten().filter(|_| takes_only_firings && task.join.is_none()) {
        if !FIRING_FIELDS.contains(&field.split('.').next().unwrap_or_default()) {
            warnings.push(format!(
                "task `{name}` is grouped by {field:?}, which no firing has, so all are in the group null; the group is \
                 read before the task's query or function runs, so try \"value.{field}\" or \"group\""
            ));
        }
    }
    if task.uniqueness.is_some() && task.windows.is_empty() {
        warnings.push(format!("task `{name}` has no window, so its uniqueness drops nothing"));
    }
}
