//! A workflow as a Mermaid flowchart, and for the dashboard.

use super::spec::{EdgeKind, Graph, Link, Role, TaskSpec};
use crate::core::mermaid::{Direction, Flowchart, LinkStyle, NodeShape};
use crate::stream::observe::{Arrow, Diagram};
use crate::stream::operators::To;

impl TaskSpec {
    fn details(&self) -> impl Iterator<Item = String> {
        let details = [
            self.plugin.as_ref().map(|about| about.description.clone()),
            self.join.as_ref().map(|key| format!("join by {key}")),
            self.function.clone().filter(|function| *function != self.name),
            self.group.as_ref().filter(|_| self.join.is_none()).map(|key| format!("grouped by {key}")),
            Some(self.peers()[1]).filter(|&peers| peers > 1).map(|peers| format!("{peers} peers")),
        ];
        details.into_iter().flatten()
    }
}

impl Graph {
    pub fn diagram(&self) -> Diagram {
        let tasks = self.tasks.iter().enumerate().map(|(index, task)| {
            let role = match task.role {
                _ if self.dead_letter_tasks.iter().any(|&(undertaker, _)| undertaker == index) => "dead letters",
                Role::Input => "input",
                Role::Function => "function",
                Role::Output => "output",
            };
            (role, task.details().chain(task.windows.iter().map(|window| format!("window {}", window.id))).collect())
        });
        Diagram { tasks: tasks.collect(), links: self.links.iter().map(|link| self.arrow(link)).collect() }
    }

    fn arrow(&self, &Link { from, to, cargo }: &Link) -> Arrow {
        let names_it = |to_whom: &To| matches!(to_whom, To::Tasks(names) if names.contains(&self.tasks[to].name));
        let (label, is_for_errors) = match (cargo, self.tasks[from].routes.iter().find(|route| names_it(&route.to))) {
            (EdgeKind::Firings { window, trigger }, _) => {
                (self.tasks[from].windows[window].triggers[trigger].to_string(), false)
            }
            (_, Some(route)) if route.is_for_errors => ("on error".into(), true),
            (_, Some(_)) => ("on condition".into(), false),
            (_, None) => (String::new(), false),
        };
        Arrow { from, to, label, is_for_errors }
    }

    /// Draws the workflow as a Mermaid flowchart.
    pub fn mermaid(&self) -> String {
        let mut chart = Flowchart::new(Direction::LeftToRight);
        for (index, task) in self.tasks.iter().enumerate() {
            let shape = match task.role {
                Role::Input => NodeShape::Parallelogram,
                Role::Function => NodeShape::Rectangle,
                Role::Output => NodeShape::Cylinder,
            };
            let task_id = format!("t{index}");
            let mut label = vec![task.name.clone()];
            label.extend(task.details());
            chart.node(&task_id, shape, &label);
            for (number, window) in task.windows.iter().enumerate() {
                let window_id = format!("w{index}_{number}");
                chart.node(&window_id, NodeShape::Hexagon, &[window.id.to_string(), window.to_string()]);
                chart.link(&task_id, &window_id, LinkStyle::Line, "");
            }
        }
        for link in &self.links {
            let arrow = self.arrow(link);
            let from = match link.cargo {
                EdgeKind::Firings { window, .. } => format!("w{}_{window}", link.from),
                _ => format!("t{}", link.from),
            };
            let style = if arrow.is_for_errors { LinkStyle::DottedArrow } else { LinkStyle::Arrow };
            chart.link(&from, &format!("t{}", link.to), style, &arrow.label);
        }
        if !self.dead_letter_tasks.is_empty() {
            chart.node("rejected", NodeShape::Circle, &["rejected"]);
        }
        for (task, _) in &self.dead_letter_tasks {
            chart.link("rejected", &format!("t{task}"), LinkStyle::DottedArrow, "");
        }
        chart.finish()
    }
}
