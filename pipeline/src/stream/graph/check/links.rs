//! Checks what leads to a task and what follows it: its links and its flow conditions.

use std::collections::BTreeSet;

use crate::core::misspelt;
use crate::stream::graph::spec::Graph;
use crate::stream::graph::task::TaskRole;
use crate::stream::model::limits::BRANCHES;
use crate::stream::operators::{Route, RouteTarget};

/// Finds the first problem with the links into and out of a task.
pub fn link_problem(graph: &Graph, index: usize) -> Option<String> {
    let task = &graph.tasks[index];
    let successors: Vec<_> = graph.successors(index).collect();
    let has_predecessor = graph.links_to(index).next().is_some() || graph.dead_letter_tasks.contains(&index);
    let takes_only_errors = |&successor: &usize| {
        let mut routes = task.routes_naming(&graph.tasks[successor].name).peekable();
        routes.peek().is_some() && routes.all(|route| route.is_for_errors)
    };
    let sends_outputs = !successors.iter().all(takes_only_errors);
    let needs_no_successor = task.role == TaskRole::Output
        || task.has_effects
        || !task.windows.is_empty()
        || (task.may_lack_links && !graph.mistakes.is_empty());

    if graph.downstream(graph.links_from(index).map(|link| link.to))[index] {
        Some("it is in a cycle".into())
    } else if task.role == TaskRole::Input && has_predecessor {
        Some("an input cannot take segments from another task".into())
    } else if task.role != TaskRole::Input && !has_predecessor && !task.may_lack_links {
        Some("nothing leads to it".into())
    } else if task.role == TaskRole::Output && sends_outputs {
        Some("an output can have a successor only for its errors".into())
    } else if !needs_no_successor && !sends_outputs {
        Some("nothing takes its outputs; to drop them, use the discard output".into())
    } else if successors.len() > BRANCHES {
        Some(format!("it is over the limit of {BRANCHES} successors"))
    } else if successors.iter().collect::<BTreeSet<_>>().len() < successors.len() {
        Some("it leads to the same task twice".into())
    } else {
        None
    }
}

/// Finds the first problem with a flow condition, which follows the `earlier` ones of its task.
pub fn route_problem(graph: &Graph, task: usize, route: &Route, earlier: &[Route]) -> Option<String> {
    // The conditions for errors are tested apart from those for outputs, so each kind has an order of its own.
    let same_kind: Vec<_> = earlier.iter().filter(|other| other.is_for_errors == route.is_for_errors).collect();
    let problem = match &route.to {
        _ if earlier.len() == BRANCHES => return Some(format!("the task is over the limit of {BRANCHES} of them")),
        RouteTarget::All | RouteTarget::None if !route.short_circuits => "one to `all` or `none` must short-circuit",
        _ if route.is_for_errors && !route.short_circuits => "one for errors must short-circuit",
        RouteTarget::All | RouteTarget::Tasks(_) if route.replays => "one that retries must go to `none`",
        RouteTarget::All if !same_kind.is_empty() => "one to `all` must come first",
        RouteTarget::None if same_kind.iter().any(|other| other.to != RouteTarget::All) => {
            "one to `none` must come first, or straight after `all`"
        }
        _ if route.short_circuits && same_kind.iter().any(|other| !other.short_circuits) => {
            "those that short-circuit must come before the others"
        }
        RouteTarget::Tasks(names) if names.is_empty() => {
            "it names no task; to drop what it matches, send that to `none`"
        }
        RouteTarget::Tasks(names) => return unknown_successors(graph, task, names),
        RouteTarget::All | RouteTarget::None => return None,
    };
    Some(problem.into())
}

/// Reports those of the names that are no direct successors of the task.
fn unknown_successors(graph: &Graph, task: usize, names: &[String]) -> Option<String> {
    let successors: Vec<_> = graph.successors(task).map(|next| graph.tasks[next].name.as_str()).collect();
    let mut problems = Vec::new();
    for name in names.iter().filter(|name| !successors.contains(&name.as_str())) {
        let hint = misspelt(name, successors.iter().copied()).map(|meant| format!("; did you mean `{meant}`?"));
        problems.push(format!("`{name}` is not a direct successor{}", hint.unwrap_or_default()));
    }
    (!problems.is_empty()).then(|| problems.join(", and "))
}
