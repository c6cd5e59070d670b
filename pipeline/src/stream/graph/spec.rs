//! A workflow without its types.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use crate::core::ErasedPipeline;
use crate::stream::builder::Workflow;
use crate::stream::connectors::{About, DEFAULT_IDLE_TIMEOUT};
use crate::stream::model::{Delivery, FluxPolicy, PeerConfig, Rejected};
use crate::stream::observe::Monitor;
use crate::stream::operators::{Edge, Route, States, WindowSpec};
use crate::stream::runtime::{Launch, Policy};
use crate::{Location, Mistake};

pub struct Graph {
    pub name: String,
    pub location: Location,
    pub tasks: Vec<TaskSpec>,
    pub drafts: Vec<Box<dyn Launch>>,
    pub links: Vec<Link>,
    /// The tasks that take dead letters, each with a way to make an edge into it.
    pub dead_letter_tasks: Vec<(usize, NewEdge<Rejected>)>,
    /// Those that were plain when it was built.
    pub mistakes: Vec<Mistake>,
    /// What is valid, and probably not meant.
    pub doubts: Vec<String>,
    pub states: States,
    pub pipelines: Vec<ErasedPipeline>,
    pub config: PeerConfig,
    pub store: Option<PathBuf>,
    /// The names whose saved state the user lets a run drop.
    pub discards: BTreeSet<String>,
    /// The file that it was loaded from.
    pub source: Option<PathBuf>,
    pub monitor: Monitor,
    pub blueprint: Option<Blueprint>,
    pub lease: Duration,
}

/// Builds the workflow once more.
pub type Blueprint = Arc<dyn Fn() -> Workflow + Send + Sync>;

pub type NewEdge<T> = Box<dyn Fn() -> Edge<T> + Send + Sync>;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Input,
    Function,
    Output,
}

/// A task without its functions.
pub struct TaskSpec {
    pub name: String,
    pub location: Location,
    pub role: Role,
    pub plugin: Option<About>,
    pub function: Option<String>,
    /// Whether its function is there for its effects, so that it needs no successor.
    pub has_effects: bool,
    pub is_bulk: bool,
    /// Whether a mistake that is already known may be why it lacks a link.
    pub is_excused: bool,
    pub min_peers: Option<usize>,
    pub max_peers: Option<usize>,
    pub batch_size: Option<usize>,
    pub batch_timeout: Option<Duration>,
    pub delivery: Option<Delivery>,
    pub idle_timeout: Duration,
    pub flux: Option<FluxPolicy>,
    pub policy: Policy,
    pub requeues: Option<u32>,
    /// These three say by what, as far as that can be put in words.
    pub group: Option<String>,
    pub uniqueness: Option<String>,
    pub join: Option<String>,
    /// If a file names them.
    pub group_fields: Option<Vec<String>>,
    /// If its input had to be asked.
    pub counted_partitions: Option<u32>,
    pub uniqueness_ttl: Option<Duration>,
    pub join_ttl: Option<Duration>,
    pub routes: Vec<Route>,
    /// How many segments wait for it.
    pub queued: Arc<AtomicU64>,
    pub windows: Vec<WindowSpec>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Link {
    pub from: usize,
    pub to: usize,
    pub cargo: EdgeKind,
}

impl Link {
    pub fn is_firings(&self) -> bool {
        matches!(self.cargo, EdgeKind::Firings { .. })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum EdgeKind {
    Outputs,
    Firings { window: usize, trigger: usize },
    Rejects,
}

impl TaskSpec {
    #[track_caller]
    pub fn new(name: &str, role: Role) -> Self {
        let (plugin, function, has_effects, is_bulk, min_peers, max_peers, batch_size, batch_timeout) =
            Default::default();
        let (delivery, flux, policy, requeues, group, uniqueness, join, routes, windows) = Default::default();
        Self {
            name: name.into(),
            location: Location::caller(),
            role,
            is_excused: false,
            group_fields: None,
            counted_partitions: None,
            queued: Arc::default(),
            uniqueness_ttl: None,
            join_ttl: None,
            idle_timeout: DEFAULT_IDLE_TIMEOUT,
            plugin,
            function,
            has_effects,
            is_bulk,
            min_peers,
            max_peers,
            batch_size,
            batch_timeout,
            delivery,
            flux,
            policy,
            requeues,
            group,
            uniqueness,
            join,
            routes,
            windows,
        }
    }

    /// The least and the most. Windows without groups would be at odds with more than one.
    pub fn peers(&self) -> [usize; 2] {
        let least = self.min_peers.unwrap_or(1);
        if self.group.is_none() && !self.windows.is_empty() { [1, 1] } else { [least, self.max_peers.unwrap_or(least)] }
    }
}

impl Graph {
    #[track_caller]
    pub fn new(name: String) -> Self {
        let (tasks, drafts, links, dead_letter_tasks, mistakes, states, pipelines, config, store, source, monitor) =
            Default::default();
        Self {
            name,
            location: Location::caller(),
            doubts: Vec::new(),
            discards: BTreeSet::new(),
            blueprint: None,
            lease: crate::store::lease::DEFAULT,
            tasks,
            drafts,
            links,
            dead_letter_tasks,
            mistakes,
            states,
            pipelines,
            config,
            store,
            source,
            monitor,
        }
    }

    pub fn links_from(&self, task: usize) -> impl Iterator<Item = &Link> {
        self.links.iter().filter(move |link| link.from == task)
    }

    pub fn links_to(&self, task: usize) -> impl Iterator<Item = &Link> {
        self.links.iter().filter(move |link| link.to == task)
    }

    /// The tasks that get its outputs.
    pub fn successors(&self, task: usize) -> impl Iterator<Item = usize> {
        self.links_from(task).filter(|link| link.cargo == EdgeKind::Outputs).map(|link| link.to)
    }

    /// By task, whether a path from one of these leads to it. They count themselves.
    pub fn downstream(&self, from: impl IntoIterator<Item = usize>) -> Vec<bool> {
        self.reach(from, |link| Some((link.from, link.to)))
    }

    /// Likewise, whether one from it leads to them.
    pub fn upstream(&self, from: impl IntoIterator<Item = usize>) -> Vec<bool> {
        self.reach(from, |link| Some((link.to, link.from)))
    }

    /// Likewise, by a path without firings.
    pub fn upstream_of_segments(&self, task: usize) -> Vec<bool> {
        self.reach([task], |link| (!link.is_firings()).then_some((link.to, link.from)))
    }

    fn reach(&self, from: impl IntoIterator<Item = usize>, step: fn(&Link) -> Option<(usize, usize)>) -> Vec<bool> {
        let mut next = vec![Vec::new(); self.tasks.len()];
        self.links.iter().filter_map(step).for_each(|(here, there)| next[here].push(there));
        let (mut is_reached, mut open) = (vec![false; self.tasks.len()], Vec::from_iter(from));
        while let Some(task) = open.pop() {
            is_reached[task] = true;
            open.append(&mut next[task]);
        }
        is_reached
    }

    /// An input's index among these is what its segments carry.
    pub fn inputs(&self) -> impl Iterator<Item = (usize, &TaskSpec)> {
        self.tasks.iter().enumerate().filter(|(_, task)| task.role == Role::Input)
    }

    /// Finds an input whose waiting segments are lost unless a run that stops reads them.
    pub fn input_to_drain(&self) -> Option<String> {
        let mut inputs = self.inputs().map(|(_, input)| input);
        inputs.find(|input| input.plugin.as_ref().is_some_and(About::needs_draining)).map(|input| input.name.clone())
    }

    /// By task, whether it has dead letters to send to. Those that deal with them have none.
    pub fn has_dead_letters(&self) -> Vec<bool> {
        let deals_with_them = self.downstream(self.dead_letter_tasks.iter().map(|(task, _)| *task));
        deals_with_them.into_iter().map(|deals| !deals && !self.dead_letter_tasks.is_empty()).collect()
    }
}
