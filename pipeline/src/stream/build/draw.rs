//! A workflow as a Mermaid flowchart.

use super::graph::{Cargo, Graph, Link, Role};
use crate::core::observe::escaped;
use crate::stream::route::To;

impl Graph {
    pub fn mermaid(&self) -> String {
        let label = |lines: Vec<String>| Vec::from_iter(lines.iter().map(|line| escaped(line))).join("<br>");
        let mut lines = vec!["flowchart LR".to_owned()];
        for (index, task) in self.tasks.iter().enumerate() {
            let details = [
                Some(task.name.clone()),
                task.plugin.as_ref().map(|about| about.description.clone()),
                task.join.as_ref().map(|key| format!("join by {key}")),
                task.function.clone().filter(|function| *function != task.name),
                task.group.as_ref().filter(|_| task.join.is_none()).map(|key| format!("grouped by {key}")),
                Some(task.peers()[1]).filter(|&peers| peers > 1).map(|peers| format!("{peers} peers")),
            ];
            let (open, close) = match task.role {
                Role::Input => ("[/", "/]"),
                Role::Function => ("[", "]"),
                Role::Output => ("[(", ")]"),
            };
            lines.push(format!("  t{index}{open}\"{}\"{close}", label(details.into_iter().flatten().collect())));
            for (number, window) in task.windows.iter().enumerate() {
                let label = label(vec![window.id.to_string(), window.to_string()]);
                lines.push(format!("  t{index} --- w{index}_{number}{{{{\"{label}\"}}}}"));
            }
        }
        for &Link { from, to, cargo } in &self.links {
            let names_it = |to_whom: &To| matches!(to_whom, To::Tasks(names) if names.contains(&self.tasks[to].name));
            lines.push(match (cargo, self.tasks[from].routes.iter().find(|route| names_it(&route.to))) {
                (Cargo::Firings { window, trigger }, _) => {
                    let trigger = self.tasks[from].windows[window].triggers[trigger].to_string();
                    format!("  w{from}_{window} -->|\"{}\"| t{to}", escaped(&trigger))
                }
                (_, Some(route)) if route.is_for_errors => format!("  t{from} -.->|on error| t{to}"),
                (_, Some(_)) => format!("  t{from} -->|on condition| t{to}"),
                (_, None) => format!("  t{from} --> t{to}"),
            });
        }
        lines.extend(self.undertakers.iter().map(|(task, _)| format!("  rejected((rejected)) -.-> t{task}")));
        lines.join("\n")
    }
}
