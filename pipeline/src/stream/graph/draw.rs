//! Draws a workflow, as a Mermaid flowchart and for the dashboard.

use super::spec::{EdgeKind, Graph, TaskLink};
use super::task::{TaskRole, TaskSpec};
use crate::core::mermaid::{Direction, Flowchart, LinkStyle, NodeShape};
use crate::stream::observe::{Arrow, Diagram};
use crate::stream::operators::JoinSide;

/// Describes the workflow for the dashboard.
pub fn diagram(graph: &Graph) -> Diagram {
    let mut tasks = Vec::new();
    for (index, task) in graph.tasks.iter().enumerate() {
        let role = match task.role {
            _ if graph.dead_letter_tasks.contains(&index) => "dead letters",
            TaskRole::Input => "input",
            TaskRole::Function => "function",
            TaskRole::Output => "output",
        };
        let mut lines = details(task);
        lines.extend(task.windows.iter().map(|window| format!("window {}", window.id)));
        tasks.push((role, lines));
    }
    Diagram { tasks, links: graph.links.iter().map(|link| arrow(graph, link)).collect() }
}

/// Draws the workflow as a Mermaid flowchart.
pub fn mermaid(graph: &Graph) -> String {
    let mut chart = Flowchart::new(Direction::LeftToRight);
    for (index, task) in graph.tasks.iter().enumerate() {
        let shape = match task.role {
            TaskRole::Input => NodeShape::Parallelogram,
            TaskRole::Function => NodeShape::Rectangle,
            TaskRole::Output => NodeShape::Cylinder,
        };
        let task_id = format!("t{index}");
        let mut label = vec![task.name.clone()];
        label.extend(details(task));
        chart.node(&task_id, shape, &label);
        for (number, window) in task.windows.iter().enumerate() {
            let window_id = format!("w{index}_{number}");
            chart.node(&window_id, NodeShape::Hexagon, &[window.id.to_string(), window.to_string()]);
            chart.link(&task_id, &window_id, LinkStyle::Line, "");
        }
    }
    for link in &graph.links {
        let arrow = arrow(graph, link);
        let from = match link.kind {
            EdgeKind::Firings { window, .. } => format!("w{}_{window}", link.from),
            _ => format!("t{}", link.from),
        };
        let style = if arrow.is_for_errors { LinkStyle::DottedArrow } else { LinkStyle::Arrow };
        chart.link(&from, &format!("t{}", link.to), style, &arrow.label);
    }
    if !graph.dead_letter_tasks.is_empty() {
        chart.node("rejected", NodeShape::Circle, &["rejected"]);
    }
    for task in &graph.dead_letter_tasks {
        chart.link("rejected", &format!("t{task}"), LinkStyle::DottedArrow, "");
    }
    chart.finish()
}

/// Returns the lines that are shown under a task's name.
fn details(task: &TaskSpec) -> Vec<String> {
    let peers = task.peers().max;
    let lines = [
        task.plugin.as_ref().map(|about| about.description.clone()),
        task.join.as_ref().map(|join| format!("join by {}", join.description)),
        task.function.clone().filter(|function| *function != task.name),
        task.group.as_ref().filter(|_| !task.has_pair_join()).map(|key| format!("grouped by {key}")),
        (peers > 1).then(|| format!("{peers} peers")),
    ];
    lines.into_iter().flatten().collect()
}

/// Labels a link with its trigger, or with the kind of the first flow condition that names its target. A link to
/// the second side of a join says so.
fn arrow(graph: &Graph, link: &TaskLink) -> Arrow {
    let &TaskLink { from, to, kind, side } = link;
    let source = &graph.tasks[from];
    let (label, is_for_errors) = match (kind, source.routes_naming(&graph.tasks[to].name).next()) {
        (EdgeKind::Firings { window, trigger }, _) => (source.windows[window].triggers[trigger].to_string(), false),
        (_, Some(route)) if route.is_for_errors => ("on error".into(), true),
        (_, Some(_)) => ("on condition".into(), false),
        (_, None) => (String::new(), false),
    };
    let label = match side {
        JoinSide::First => label,
        JoinSide::Second => {
            let role = if graph.is_lookup(link) { "lookup" } else { "with" };
            if label.is_empty() { role.into() } else { format!("{role}, {label}") }
        }
    };
    Arrow { from, to, label, is_for_errors }
}
