//! A workflow's tasks, links and settings, and the paths between its tasks.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use super::joins::JoinKind;
use super::task::{TaskRole, TaskSpec};
use crate::stream::connectors::About;
use crate::stream::model::PeerConfig;
use crate::stream::operators::JoinSide;
use crate::{Location, Mistake};

/// The specification of a workflow. A task is known by its index in `tasks`.
pub struct Graph {
    pub name: String,
    /// Where the user created the workflow.
    pub location: Location,
    pub tasks: Vec<TaskSpec>,
    pub links: Vec<TaskLink>,
    /// The tasks that take the dead letters.
    pub dead_letter_tasks: Vec<usize>,
    /// The mistakes that were found while the workflow was built.
    pub mistakes: Vec<Mistake>,
    /// What was found while the workflow was built that is valid, but probably not meant.
    pub warnings: Vec<String>,
    pub config: PeerConfig,
    /// How many threads the runs of one process may keep busy, if the user has said so.
    pub threads: Option<usize>,
    /// The file or URL at which checkpoints are kept.
    pub store: Option<PathBuf>,
    /// The names whose saved state the user lets a run drop.
    pub discards: BTreeSet<String>,
    /// The file that the workflow was loaded from.
    pub source: Option<PathBuf>,
    /// Whether the workflow can be built again, as it must be for each of several partitions.
    pub can_be_rebuilt: bool,
    /// How long after this process dies its partitions go to others.
    pub lease: Duration,
}

/// An edge between two tasks.
#[derive(Clone, Copy, PartialEq)]
pub struct TaskLink {
    pub from: usize,
    pub to: usize,
    pub kind: EdgeKind,
    /// The side of a lookup join or an interval join that the edge leads to. For any other task it is the first.
    pub side: JoinSide,
}

/// What travels along an edge.
#[derive(Clone, Copy, PartialEq)]
pub enum EdgeKind {
    Outputs,
    /// The firings of a trigger, by the indexes of the window in its task and of the trigger in its window.
    Firings {
        window: usize,
        trigger: usize,
    },
    /// Dead letters. These links are added only when a run is launched.
    Rejects,
}

impl TaskLink {
    pub fn new(from: usize, to: usize, kind: EdgeKind) -> Self {
        Self { from, to, kind, side: JoinSide::First }
    }

    pub fn is_firings(&self) -> bool {
        matches!(self.kind, EdgeKind::Firings { .. })
    }
}

impl Graph {
    /// Creates a graph without tasks.
    #[track_caller]
    pub fn new(name: String) -> Self {
        Self {
            name,
            location: Location::caller(),
            tasks: Vec::new(),
            links: Vec::new(),
            dead_letter_tasks: Vec::new(),
            mistakes: Vec::new(),
            warnings: Vec::new(),
            config: PeerConfig::default(),
            threads: None,
            store: None,
            discards: BTreeSet::new(),
            source: None,
            can_be_rebuilt: false,
            lease: crate::store::lease::DEFAULT,
        }
    }

    /// Records a mistake, which the check will report.
    pub fn add_mistake(&mut self, location: Location, problem: impl Into<String>) {
        self.mistakes.push(Mistake::in_workflow(location, problem.into()));
    }

    pub fn links_from(&self, task: usize) -> impl Iterator<Item = &TaskLink> {
        self.links.iter().filter(move |link| link.from == task)
    }

    pub fn links_to(&self, task: usize) -> impl Iterator<Item = &TaskLink> {
        self.links.iter().filter(move |link| link.to == task)
    }

    /// Returns the tasks that get the task's outputs.
    pub fn successors(&self, task: usize) -> impl Iterator<Item = usize> {
        self.links_from(task).filter(|link| link.kind == EdgeKind::Outputs).map(|link| link.to)
    }

    /// Returns for each task whether it is one of `tasks`, or a path leads to it from one of them.
    pub fn downstream(&self, tasks: impl IntoIterator<Item = usize>) -> Vec<bool> {
        reachable(self.tasks.len(), tasks, self.links.iter().map(|link| (link.from, link.to)))
    }

    /// Returns for each task whether it is one of `tasks`, or a path leads from it to one of them.
    pub fn upstream(&self, tasks: impl IntoIterator<Item = usize>) -> Vec<bool> {
        reachable(self.tasks.len(), tasks, self.links.iter().map(|link| (link.to, link.from)))
    }

    /// Like [`Self::upstream`], but follows only the links that pass the test.
    pub fn upstream_along(&self, task: usize, follows: impl Fn(&TaskLink) -> bool) -> Vec<bool> {
        let links = self.links.iter().filter(|link| follows(link));
        reachable(self.tasks.len(), [task], links.map(|link| (link.to, link.from)))
    }

    pub fn join_kind(&self, task: usize) -> Option<JoinKind> {
        self.tasks[task].join.as_ref().map(|join| join.kind)
    }

    /// Whether a link brings the records of a lookup join. No output of the join is derived from those alone.
    pub fn is_lookup(&self, link: &TaskLink) -> bool {
        link.side == JoinSide::Second && matches!(self.join_kind(link.to), Some(JoinKind::Lookup))
    }

    /// Returns the numbers of the inputs whose tasks are marked, given a mark for each task.
    pub fn inputs_among(&self, is_marked: &[bool]) -> Vec<usize> {
        self.inputs().enumerate().filter(|(_, (task, _))| is_marked[*task]).map(|(input, _)| input).collect()
    }

    /// Returns the input tasks with their task indexes. The origin of a segment holds its input's place in this list.
    pub fn inputs(&self) -> impl Iterator<Item = (usize, &TaskSpec)> {
        self.tasks.iter().enumerate().filter(|(_, task)| task.role == TaskRole::Input)
    }

    /// Returns the name of an input whose waiting segments are lost unless a run that stops reads them.
    pub fn input_to_drain(&self) -> Option<String> {
        let mut inputs = self.inputs().map(|(_, input)| input);
        inputs.find(|input| input.plugin.as_ref().is_some_and(About::needs_draining)).map(|input| input.name.clone())
    }

    /// Returns for each task whether it can send dead letters. The tasks that handle dead letters cannot.
    pub fn has_dead_letters(&self) -> Vec<bool> {
        let handles_them = self.downstream(self.dead_letter_tasks.iter().copied());
        handles_them.into_iter().map(|handles| !handles && !self.dead_letter_tasks.is_empty()).collect()
    }

    /// Links each task that can send dead letters to each task that takes them.
    pub fn add_dead_letter_links(&mut self) {
        for (from, has_dead_letters) in self.has_dead_letters().into_iter().enumerate() {
            if has_dead_letters {
                let links = self.dead_letter_tasks.iter().map(|&to| TaskLink::new(from, to, EdgeKind::Rejects));
                self.links.extend(links);
            }
        }
    }
}

/// Returns for each of so many nodes whether a search from `starts` along the directed `steps` finds it.
pub(super) fn reachable(
    nodes: usize,
    starts: impl IntoIterator<Item = usize>,
    steps: impl Iterator<Item = (usize, usize)>,
) -> Vec<bool> {
    let mut neighbours = vec![Vec::new(); nodes];
    for (from, to) in steps {
        neighbours[from].push(to);
    }
    let mut is_reached = vec![false; nodes];
    let mut stack: Vec<_> = starts.into_iter().collect();
    while let Some(node) = stack.pop() {
        is_reached[node] = true;
        // This empties the node's list, so a cycle is followed only once.
        stack.append(&mut neighbours[node]);
    }
    is_reached
}
