//! What a run needs to know of the paths through its graph.

use std::collections::BTreeSet;

use crate::stream::graph::{EdgeKind, Graph};
use crate::stream::operators::InputGroup;

/// Which inputs lead to which tasks. Inputs are numbered as in [`Graph::inputs`].
pub struct Topology<'a> {
    graph: &'a Graph,
    /// For each input and each task, whether a path leads from the input to the task.
    reaches: Vec<Vec<bool>>,
    /// For each task, whether it takes part in replays that start at an input. See [`replayed_tasks`].
    pub is_replayed: Vec<bool>,
}

impl<'a> Topology<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        let reaches = graph.inputs().map(|(task, _)| graph.downstream([task])).collect();
        Self { graph, reaches, is_replayed: replayed_tasks(graph) }
    }

    /// Returns the inputs that lead to the task.
    pub fn inputs_of(&self, task: usize) -> Vec<usize> {
        (0..self.reaches.len()).filter(|&input| self.reaches[input][task]).collect()
    }

    /// Returns the inputs whose own segments reach the task, and not only firings.
    pub fn direct_inputs_of(&self, task: usize) -> Vec<usize> {
        let is_upstream = self.graph.upstream_of_segments(task);
        let inputs = self.graph.inputs().enumerate();
        inputs.filter(|(_, (input_task, _))| is_upstream[*input_task]).map(|(input, _)| input).collect()
    }

    /// Returns the sets of inputs for which the task's windows each track one watermark. Most inputs are a set of their
    /// own. Inputs that reach the task only through the firings of an earlier window form one set, since that window
    /// has already merged them.
    pub fn sources_of(&self, task: usize) -> Vec<InputGroup> {
        let mut sources: Vec<_> = self.inputs_of(task).into_iter().map(|input| vec![input]).collect();
        let is_upstream = self.graph.upstream([task]);
        let direct = self.direct_inputs_of(task);
        for link in self.graph.links.iter().filter(|link| link.is_firings() && is_upstream[link.to]) {
            let is_behind_window = |&input: &usize| self.reaches[input][link.from] && !direct.contains(&input);
            let merged: Vec<_> =
                sources.extract_if(.., |source| source.iter().any(is_behind_window)).flatten().collect();
            if !merged.is_empty() {
                sources.push(merged);
            }
        }
        sources
    }

    /// Finds the sets of several inputs that lead to one task's windows.
    pub fn inputs_that_share_windows(&self) -> BTreeSet<Vec<usize>> {
        let windowed = self.graph.tasks.iter().enumerate().filter(|(_, task)| !task.windows.is_empty());
        windowed.map(|(task, _)| self.inputs_of(task)).filter(|inputs| inputs.len() > 1).collect()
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
