//! The kinds of join, and the predecessors that are a join's sides.

use super::spec::{EdgeKind, Graph, TaskLink};
use crate::core::join_with_commas;
use crate::stream::model::{Distance, Point};
use crate::stream::operators::{JoinSide, JoinSides, JoinSpan, TriggerKind};

const DEAD_LETTERS: &str = "the dead letters";

/// All of a join that does not depend on the types of its segments.
pub struct JoinSpec {
    pub kind: JoinKind,
    /// What the join's saved state depends on, in words that follow "join by".
    pub description: String,
    /// The key fields of each side, if a workflow file names them and the join is no pair join.
    pub key_fields: Option<[Vec<String>; 2]>,
}

#[derive(Clone, Copy)]
pub enum JoinKind {
    /// Each segment is merged with one partner.
    Pair,
    /// Each segment of the first side is merged with the newest record of the second.
    Lookup,
    /// Each segment is merged with all of the other side that are near it in time.
    Interval(JoinSpan),
}

impl JoinSpec {
    pub fn pair(key: String) -> Self {
        Self { kind: JoinKind::Pair, description: key, key_fields: None }
    }

    /// Describes a lookup join or an interval join, given the descriptions of its key and of its second side.
    pub fn two_sided(kind: JoinKind, key: &str, second_side: &str) -> Self {
        let description = match kind {
            JoinKind::Interval(span) => format!("{key}, with {second_side} {span}"),
            JoinKind::Pair | JoinKind::Lookup => format!("{key}, looked up in {second_side}"),
        };
        Self { kind, description, key_fields: None }
    }
}

/// Gives each watermark trigger that has no delay the one that covers the disorder of the interval joins before it.
pub fn set_delays_after_joins(graph: &mut Graph) {
    for task in 0..graph.tasks.len() {
        if graph.tasks[task].windows.is_empty() {
            continue;
        }
        let is_upstream = graph.upstream_along(task, |link| link.kind == EdgeKind::Outputs && !graph.is_lookup(link));
        let mut spans = Vec::new();
        for earlier in (0..graph.tasks.len()).filter(|&earlier| is_upstream[earlier]) {
            if let Some(JoinKind::Interval(span)) = graph.join_kind(earlier) {
                spans.push(span);
            }
        }
        for window in &mut graph.tasks[task].windows {
            let Some(size) = window.kind.size() else { continue };
            // A join by plain numbers says nothing about the order of times, and the other way round.
            let is_by_time = size.is_duration || window.has_times;
            let alike = spans.iter().filter(|span| span.is_by_time() == is_by_time);
            let disorder = alike.fold(Point::ZERO, |total, span| total + span.disorder());
            for trigger in &mut window.triggers {
                if disorder > Point::ZERO && matches!(trigger.on, TriggerKind::Watermark | TriggerKind::Percentile(_)) {
                    trigger.delay.get_or_insert(Distance::like(size, disorder));
                }
            }
        }
    }
}

/// Names the predecessors on the second side of a lookup join or an interval join.
pub fn second_side_names(graph: &Graph, task: usize) -> String {
    let links = graph.links_to(task).filter(|link| link.side == JoinSide::Second);
    let mut names: Vec<_> = links.filter_map(|link| source_name(graph, link)).collect();
    names.sort();
    join_with_commas(names)
}

/// Returns the sides of a pair join that has two predecessors, and the side of each edge into it.
pub fn pair_sides(graph: &Graph, task: usize) -> Option<(JoinSides, Vec<JoinSide>)> {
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
    let mut sources: Vec<_> = graph.links_to(task).filter_map(|link| source_name(graph, link)).collect();
    if graph.dead_letter_tasks.contains(&task) {
        sources.push(DEAD_LETTERS.into());
    }
    sources
}

/// Names the task or trigger that a link leaves. Returns `None` for a link of dead letters.
fn source_name(graph: &Graph, link: &TaskLink) -> Option<String> {
    let from = &graph.tasks[link.from];
    match link.kind {
        EdgeKind::Outputs => Some(from.name.clone()),
        EdgeKind::Firings { window, trigger } => {
            Some(format!("trigger {} of window `{}`", trigger + 1, from.windows[window].id))
        }
        EdgeKind::Rejects => None,
    }
}
