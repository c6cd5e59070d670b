//! Finds the predecessors of a join, which are its sides.

use crate::core::listed;
use crate::stream::graph::spec::{EdgeKind, Graph};
use crate::stream::operators::{Side, Sides};

const DEAD_LETTERS: &str = "the dead letters";

impl Graph {
    pub(crate) fn mistake_in_join(&self, task: usize) -> Option<String> {
        self.tasks[task].join.as_ref()?;
        let predecessors = distinct(self.edge_sources(task));
        (predecessors.len() > 2).then(|| {
            format!(
                "a join has one predecessor or two, and this one has {} ({}); lead those of one side through a task of \
                 their own",
                predecessors.len(),
                listed(&predecessors)
            )
        })
    }

    /// Gives the sides of a join that has two predecessors, and the side of each edge into it.
    pub(crate) fn sides_of(&self, task: usize) -> Option<(Sides, Vec<Side>)> {
        self.tasks[task].join.as_ref()?;
        let sources = self.edge_sources(task);
        let names: Sides = distinct(sources.clone()).try_into().ok()?;
        let edges = sources.iter().map(|source| if *source == names[0] { Side::First } else { Side::Second }).collect();
        Some((names, edges))
    }

    /// Names the source of each edge into the task, in the order in which the edges are made. The dead letters come
    /// last and are named once, though they have many edges. These names are saved in checkpoints.
    fn edge_sources(&self, task: usize) -> Vec<String> {
        let mut sources = Vec::new();
        for link in self.links_to(task) {
            let from = &self.tasks[link.from];
            match link.cargo {
                EdgeKind::Outputs => sources.push(from.name.clone()),
                EdgeKind::Firings { window, trigger } => {
                    sources.push(format!("trigger {} of window `{}`", trigger + 1, from.windows[window].id));
                }
                EdgeKind::Rejects => {}
            }
        }
        if self.dead_letter_tasks.iter().any(|(undertaker, _)| *undertaker == task) {
            sources.push(DEAD_LETTERS.into());
        }
        sources
    }
}

fn distinct(names: Vec<String>) -> Vec<String> {
    let mut distinct = Vec::new();
    for name in names {
        if !distinct.contains(&name) {
            distinct.push(name);
        }
    }
    distinct
}
