//! Finds the predecessors of a join, which are its sides.

use super::spec::{EdgeKind, Graph};
use crate::stream::operators::{JoinSide, JoinSides};

const DEAD_LETTERS: &str = "the dead letters";

/// Returns the sides of a join that has two predecessors, and the side of each edge into it.
pub fn join_sides(graph: &Graph, task: usize) -> Option<(JoinSides, Vec<JoinSide>)> {
    let sides: JoinSides = predecessors(graph, task).try_into().ok()?;
    let side_of = |source: String| if source == sides[0] { JoinSide::First } else { JoinSide::Second };
    let edges = edge_sources(graph, task).into_iter().map(side_of).collect();
    Some((sides, edges))
}

/// Names each source of the task's segments once, in the order in which they were linked to it.
pub fn predecessors(graph: &Graph, task: usize) -> Vec<String> {
    let mut distinct = Vec::new();
    for name in edge_sources(graph, task) {
        if !distinct.contains(&name) {
            distinct.push(name);
        }
    }
    distinct
}

/// Names the source of each edge into the task, in the order in which the edges are made. The dead letters come last
/// and are named once, though they have many edges. These names are saved in checkpoints.
fn edge_sources(graph: &Graph, task: usize) -> Vec<String> {
    let mut sources = Vec::new();
    for link in graph.links_to(task) {
        let from = &graph.tasks[link.from];
        match link.kind {
            EdgeKind::Outputs => sources.push(from.name.clone()),
            EdgeKind::Firings { window, trigger } => {
                sources.push(format!("trigger {} of window `{}`", trigger + 1, from.windows[window].id));
            }
            EdgeKind::Rejects => {}
        }
    }
    if graph.dead_letter_tasks.contains(&task) {
        sources.push(DEAD_LETTERS.into());
    }
    sources
}
