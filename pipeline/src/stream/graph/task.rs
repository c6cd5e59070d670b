//! The settings of one task.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::joins::{JoinKind, JoinSpec};
use crate::stream::connectors::{About, DEFAULT_IDLE_TIMEOUT, PartitionCount, Partitioning};
use crate::stream::model::{Delivery, FluxPolicy};
use crate::stream::operators::{DynLifecycle, Gathering, Route, RouteTarget, WindowSpec};
use crate::{Context, Error, Location};

/// Whether a task reads segments, transforms them or writes them.
#[derive(Clone, Copy, PartialEq)]
pub enum TaskRole {
    Input,
    Function,
    Output,
}

/// All of a task that does not depend on the types of its segments. A setting that the user has not made is `None`.
pub struct TaskSpec {
    pub name: String,
    /// Where the user added the task.
    pub location: Location,
    pub role: TaskRole,
    pub plugin: Option<About>,
    /// The name of the task's function, or the text of its query.
    pub function: Option<String>,
    /// Whether the function is there for its effects, so that the task needs no successor.
    pub has_effects: bool,
    pub is_bulk: bool,
    /// Whether a mistake that is already known may be why the task lacks a link, so that this is not reported too.
    pub may_lack_links: bool,
    pub min_peers: Option<usize>,
    pub max_peers: Option<usize>,
    pub batch_size: Option<usize>,
    pub batch_timeout: Option<Duration>,
    /// How the task's batched component wants its segments gathered. The task's own batch settings take precedence.
    pub gathering: Option<Gathering>,
    pub delivery: Option<Delivery>,
    pub idle_timeout: Duration,
    pub flux: Option<FluxPolicy>,
    pub policy: PeerPolicy,
    pub requeues: Option<u32>,
    /// A description of the key that the task is grouped by.
    pub group: Option<String>,
    /// The fields of that key, if a workflow file names them.
    pub group_fields: Option<Vec<String>>,
    /// A description of the id by which the task's windows skip repeats.
    pub uniqueness: Option<String>,
    pub uniqueness_ttl: Option<Duration>,
    pub join: Option<JoinSpec>,
    pub join_ttl: Option<Duration>,
    /// The number of partitions, once an input that has to be asked for it has answered.
    pub counted_partitions: Option<u32>,
    pub routes: Vec<Route>,
    pub windows: Vec<WindowSpec>,
}

/// How many peers a task needs to start, and how many it takes.
#[derive(Clone, Copy)]
pub struct PeerRange {
    pub min: usize,
    pub max: usize,
}

type RestartTest = Arc<dyn Fn(&Error) -> bool + Send + Sync>;
type TickFn = Arc<dyn Fn(Context) -> BoxFuture<'static, Result<(), Error>> + Send + Sync>;

/// What a task's peers call besides its function.
#[derive(Clone, Default)]
pub struct PeerPolicy {
    pub lifecycles: Vec<Arc<dyn DynLifecycle>>,
    /// Decides whether a peer that has failed with an error may start again.
    pub restarts_if: Option<RestartTest>,
    pub tick: Option<Ticker>,
}

/// A function that each peer calls after each pause.
#[derive(Clone)]
pub struct Ticker {
    pub pause: Duration,
    pub call: TickFn,
}

impl TaskSpec {
    /// Creates a task without settings.
    #[track_caller]
    pub fn new(name: &str, role: TaskRole) -> Self {
        Self {
            name: name.into(),
            location: Location::caller(),
            role,
            plugin: None,
            function: None,
            has_effects: false,
            is_bulk: false,
            may_lack_links: false,
            min_peers: None,
            max_peers: None,
            batch_size: None,
            batch_timeout: None,
            gathering: None,
            delivery: None,
            idle_timeout: DEFAULT_IDLE_TIMEOUT,
            flux: None,
            policy: PeerPolicy::default(),
            requeues: None,
            group: None,
            group_fields: None,
            uniqueness: None,
            uniqueness_ttl: None,
            join: None,
            join_ttl: None,
            counted_partitions: None,
            routes: Vec::new(),
            windows: Vec::new(),
        }
    }

    /// Returns the peers that the task runs with. A task with windows and no grouping has only one.
    pub fn peers(&self) -> PeerRange {
        if self.group.is_none() && !self.windows.is_empty() {
            return PeerRange { min: 1, max: 1 };
        }
        let min = self.min_peers.unwrap_or(1);
        PeerRange { min, max: self.max_peers.unwrap_or(min) }
    }

    /// Returns how the task's input is divided, if it is.
    pub fn partitioning(&self) -> Option<&Partitioning> {
        self.plugin.as_ref()?.partitioning.as_ref()
    }

    /// Returns the number of an input's partitions, or `None` if the input has yet to be asked.
    pub fn partitions(&self) -> Option<u32> {
        match self.partitioning().map(|partitioning| &partitioning.count) {
            None => Some(1),
            Some(&PartitionCount::Known(count)) => Some(count),
            Some(PartitionCount::Asked(_)) => self.counted_partitions,
        }
    }

    pub fn has_pair_join(&self) -> bool {
        self.join.as_ref().is_some_and(|join| matches!(join.kind, JoinKind::Pair))
    }

    /// Whether the task holds state for each of its groups, in a window or a pair join. The other joins have keys of
    /// their own.
    pub fn has_groups_in_state(&self) -> bool {
        !self.windows.is_empty() || self.has_pair_join()
    }

    /// Whether the task waits for its batches to fill.
    pub fn waits_to_fill(&self) -> bool {
        self.gathering.is_some() || self.is_bulk || self.batch_size.is_some() || self.batch_timeout.is_some()
    }

    /// Whether the task is an input that has all its segments ready.
    pub fn is_stored_input(&self) -> bool {
        self.role == TaskRole::Input && self.plugin.as_ref().is_some_and(|about| about.is_stored)
    }

    /// Returns the task's flow conditions that name this successor.
    pub fn routes_naming(&self, successor: &str) -> impl Iterator<Item = &Route> {
        let names_it = move |route: &&Route| match &route.to {
            RouteTarget::Tasks(names) => names.iter().any(|name| name == successor),
            RouteTarget::All | RouteTarget::None => false,
        };
        self.routes.iter().filter(names_it)
    }
}
