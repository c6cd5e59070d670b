//! A workflow as a Mermaid flowchart, and for the dashboard.

use super::graph::{Cargo, Graph, Link, Outline, Role};
use crate::core::observe::escaped;
use crate::stream::monitor::{Arrow, Diagram};
use crate::stream::route::To;

impl Outline {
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
                _ if self.undertakers.iter().any(|&(undertaker, _)| undertaker == index) => "dead letters",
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
            (Cargo::Firings { window, trigger }, _) => {
                (self.tasks[from].windows[window].triggers[trigger].to_string(), false)
            }
            (_, Some(route)) if route.is_for_errors => ("on error".into(), true),
            (_, Some(_)) => ("on condition".into(), false),
            (_, None) => (String::new(), false),
        };
        Arrow { from, to, label, is_for_errors }
    }

    pub fn mermaid(&self) -> String {
        let label = |lines: Vec<String>| Vec::from_iter(lines.iter().map(|line| escaped(line))).join("<br>");
        let mut lines = vec!["flowchart LR".to_owned()];
        for (index, task) in self.tasks.iter().enumerate() {
            let (open, close) = match task.role {
                Role::Input => ("[/", "/]"),
                Role::Function => ("[", "]"),
                Role::Output => ("[(", ")]"),
            };
            lines.push(format!(
                "  t{index}{open}\"{}\"{close}",
                label([task.name.clone()].into_iter().chain(task.details()).collect())
            ));
            for (number, window) in task.windows.iter().enumerate() {
                let label = label(vec![window.id.to_string(), window.to_string()]);
                lines.push(format!("  t{index} --- w{index}_{number}{{{{\"{label}\"}}}}"));
            }
        }
        for link @ Link { from, to, cargo } in &self.links {
            let Arrow { label, is_for_errors, .. } = self.arrow(link);
            lines.push(match cargo {
                Cargo::Firings { window, .. } => format!("  w{from}_{window} -->|\"{}\"| t{to}", escaped(&label)),
                _ if is_for_errors => format!("  t{from} -.->|{label}| t{to}"),
                _ if label.is_empty() => format!("  t{from} --> t{to}"),
                _ => format!("  t{from} -->|{label}| t{to}"),
            });
        }
        lines.extend(self.undertakers.iter().map(|(task, _)| format!("  rejected((rejected)) -.-> t{task}")));
        lines.join("\n")
    }
}
