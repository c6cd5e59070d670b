//! What a run needs to know of the paths through its graph.

use std::collections::BTreeSet;

use crate::stream::graph::{EdgeKind, Graph, JoinKind, TaskLink, TaskRole};
use crate::stream::operators::{JoinSide, Schedule, SideInputs};
use crate::stream::runtime::acks::PacingJoin;

/// Which inputs lead to which tasks. Inputs are numbered as in [`Graph::inputs`].
pub struct Topology<'a> {
    graph: &'a Graph,
    /// For each input and each task, whether any path leads from the input to the task.
    reaches: Vec<Vec<bool>>,
    /// For each task, whether it takes part in replays that start at an input. See [`replayed_tasks`].
    pub is_replayed: Vec<bool>,
}

impl<'a> Topology<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        let reaches = graph.inputs().map(|(task, _)| graph.downstream([task])).collect();
        Self { graph, reaches, is_replayed: replayed_tasks(graph) }
    }

    /// Returns the tasks that any path leads to from the input.
    pub fn tasks_after(&self, input: usize) -> Vec<usize> {
        (0..self.graph.tasks.len()).filter(|&task| self.reaches[input][task]).collect()
    }

    /// Returns the inputs that the task's segments can come of. An input that is only looked up is not among them, so
    /// neither a watermark nor the task's completion waits for it.
    pub fn inputs_of(&self, task: usize) -> Vec<usize> {
        self.graph.inputs_among(&self.graph.upstream_along(task, |link| !self.graph.is_lookup(link)))
    }

    /// Finds the inputs that advance the watermarks of a task's windows, or that of one side of its join.
    ///
    /// Most inputs are a source of their own. Inputs that arrive only through an earlier window or interval join form
    /// one source, since that has already merged them.
    pub fn trace(&self, task: usize, side: Option<JoinSide>) -> SideInputs {
        let graph = self.graph;
        let is_own = |link: &TaskLink| link.to == task && side.is_some();
        let carries = |link: &TaskLink| if is_own(link) { Some(link.side) == side } else { !graph.is_lookup(link) };
        // This returns the task that merges what travels along a link, if there is one.
        let merging_task = |link: &TaskLink| match graph.join_kind(link.to) {
            Some(JoinKind::Interval(_)) if !is_own(link) => Some(link.to),
            _ => link.is_firings().then_some(link.from),
        };
        let is_upstream = graph.upstream_along(task, carries);
        let direct =
            graph.inputs_among(&graph.upstream_along(task, |link| carries(link) && merging_task(link).is_none()));

        let mut sources: Vec<_> = graph.inputs_among(&is_upstream).into_iter().map(|input| vec![input]).collect();
        let links = graph.links.iter().filter(|link| is_upstream[link.to] && carries(link));
        for merging in links.filter_map(merging_task).collect::<BTreeSet<_>>() {
            let is_merged = |&input: &usize| self.reaches[input][merging] && direct.binary_search(&input).is_err();
            let merged: Vec<_> = sources.extract_if(.., |source| source.iter().any(is_merged)).flatten().collect();
            if !merged.is_empty() {
                sources.push(merged);
            }
        }
        SideInputs { sources, direct }
    }

    /// Finds the sets of several inputs that lead to one task's windows or interval join.
    pub fn inputs_that_share_watermarks(&self) -> BTreeSet<Vec<usize>> {
        let has_watermark = |&task: &usize| !self.graph.tasks[task].windows.is_empty() || self.has_interval_join(task);
        let tasks = (0..self.graph.tasks.len()).filter(has_watermark);
        tasks.map(|task| self.inputs_of(task)).filter(|inputs| inputs.len() > 1).collect()
    }

    fn has_interval_join(&self, task: usize) -> bool {
        matches!(self.graph.join_kind(task), Some(JoinKind::Interval(_)))
    }

    /// Finds the interval joins that several stored inputs lead to.
    pub fn pacing_joins(&self) -> Vec<PacingJoin> {
        let graph = self.graph;
        let is_stored: Vec<_> = graph.inputs().map(|(_, input)| input.is_stored_input()).collect();
        let mut joins = Vec::new();
        for task in (0..graph.tasks.len()).filter(|&task| self.has_interval_join(task)) {
            let mut stored = self.inputs_of(task);
            stored.retain(|&input| is_stored[input]);
            if stored.len() > 1 {
                let mut earlier = graph.tasks.iter().zip(graph.upstream(graph.links_to(task).map(|link| link.from)));
                let follows_full_batches = earlier.any(|(spec, is_upstream)| is_upstream && spec.waits_to_fill());
                joins.push(PacingJoin::new(task, &stored, follows_full_batches));
            }
        }
        joins
    }

    /// Builds the schedule of a task, if it has several edges. The edges are numbered in the order of their links.
    pub fn schedule_of(&self, task: usize) -> Option<Schedule> {
        let mut links = Vec::new();
        for link in self.graph.links_to(task) {
            links.push(link);
            // An input has one edge for the dead letters of its plugin, and one for those of its task.
            if link.kind == EdgeKind::Rejects && self.graph.tasks[link.from].role == TaskRole::Input {
                links.push(link);
            }
        }
        if links.len() < 2 {
            return None;
        }
        // An input segment that leads to both sides of a lookup join is a record before it is looked up.
        let mut edges: Vec<_> = (0..links.len()).collect();
        edges.sort_by_key(|&edge| !self.graph.is_lookup(links[edge]));
        Some(Schedule::new(edges, self.reaches.len(), |edge, input| self.reaches[input][links[edge].from]))
    }

    /// Whether an input that leads to the task cannot be read again. What an output has from such an input could not be
    /// written a second time.
    pub fn has_input_read_once(&self, task: usize) -> bool {
        let inputs = self.graph.inputs().zip(&self.reaches).filter(|(_, reaches)| reaches[task]);
        let mut plugins = inputs.filter_map(|((_, input), _)| input.plugin.as_ref());
        plugins.any(|about| about.is_consumed || about.has_skipped_history || !(about.can_resume || about.is_stored))
    }
}

/// Finds the tasks that a replay may run again: each task whose flow conditions can ask for one, and all tasks before
/// it. A task that comes after a window, a join or a dead letter is left out, since those cannot be run again.
fn replayed_tasks(graph: &Graph) -> Vec<bool> {
    let tasks = &graph.tasks;
    let from_state =
        graph.links.iter().filter(|link| link.kind != EdgeKind::Outputs || !tasks[link.from].windows.is_empty());
    let joins = (0..tasks.len()).filter(|&task| tasks[task].join.is_some());
    let follows_state = graph.downstream(from_state.map(|link| link.to).chain(joins));
    let asks_for_replays = |&task: &usize| !follows_state[task] && tasks[task].routes.iter().any(|route| route.replays);
    graph.upstream((0..tasks.len()).filter(asks_for_replays))
}
