//! A task's settings.

use std::hash::BuildHasher;
use std::ops::Deref;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::segments::Segments;
use crate::core::lock;
use crate::stream::graph::{EdgeKind, TaskRole, TaskSpec, Ticker};
use crate::stream::model::{Delivery, FluxPolicy, Key, Segment, encode};
use crate::stream::operators::{
    Condition, ConditionTest, Failing, Grouping, Lifecycle, OutputEdit, Route, Routing, SeenIds, TaskFunction,
};
use crate::stream::runtime::{TaskParts, WorkflowParts};
use crate::{Context, Error, Mistake};

/// A handle on a task that takes `I`s, gives `O`s and is grouped by a `K`.
///
/// Its methods change the task's settings. It dereferences to the task's outputs, to which successors are added.
pub struct Task<I, O = I, K = ()> {
    outputs: Segments<O>,
    pub(super) index: usize,
    /// The task's typed parts, until the workflow is run.
    parts: Arc<Mutex<Option<TaskParts<I, O>>>>,
    /// The task's grouping and windows. This is `None` once a clone of the handle has been grouped by another key.
    pub(super) grouping: Arc<Mutex<Option<Grouping<I, O, K>>>>,
}

impl<I, O, K> Clone for Task<I, O, K> {
    fn clone(&self) -> Self {
        Self {
            outputs: self.outputs.clone(),
            index: self.index,
            parts: self.parts.clone(),
            grouping: self.grouping.clone(),
        }
    }
}

impl<I, O, K> Deref for Task<I, O, K> {
    type Target = Segments<O>;

    fn deref(&self) -> &Segments<O> {
        &self.outputs
    }
}

impl<I: Segment, O: Segment> Task<I, O> {
    /// Adds a task without links to the workflow.
    pub(super) fn new(workflow: &Arc<Mutex<WorkflowParts>>, spec: TaskSpec, function: TaskFunction<I, O>) -> Self {
        let mut locked = lock(workflow);
        let index = locked.graph.tasks.len();
        let queue_length = Arc::new(AtomicU64::new(0));
        let parts = TaskParts::new(index, queue_length.clone(), function);
        let outputs =
            Segments::from_port(workflow, index, EdgeKind::Outputs, parts.port.clone(), Some(parts.rerun.clone()));
        let parts = Arc::new(Mutex::new(Some(parts)));
        locked.graph.tasks.push(spec);
        locked.task_parts.push(Box::new(parts.clone()));
        locked.queue_lengths.push(queue_length);
        drop(locked);
        Self { outputs, index, parts, grouping: Arc::default() }.with_grouping(Grouping::by(Arc::new(|_: &I| Ok(()))))
    }

    /// Groups the task's incoming segments by a key. Each group gets one peer, and extents of its own in each window.
    /// To group by what the task's function makes, group a [task](Segments::task) after it.
    pub fn group_by<K: Key>(self, key: impl Fn(&I) -> K + Send + Sync + 'static) -> Task<I, O, K> {
        self.try_group_by("a key".into(), move |segment| Ok(key(segment)))
    }

    /// Like [`Self::group_by`], for a key that can fail. `label` describes the key in drawings and checkpoints.
    pub(crate) fn try_group_by<K: Key>(
        self,
        label: String,
        key: impl Fn(&I) -> Result<K, Error> + Send + Sync + 'static,
    ) -> Task<I, O, K> {
        let key = Arc::new(key);
        let key_for_json = key.clone();
        let key_for_hash = key.clone();
        let hasher = foldhash::quality::RandomState::default();
        let task = self.change_checked(|spec, parts| {
            let is_too_late = spec.group.is_some() || !spec.windows.is_empty();
            spec.group = Some(label);
            parts.group = Some(Arc::new(move |segment| encode(&key_for_json(segment).ok()?).ok()));
            parts.hasher = Some(Arc::new(move |segment| key_for_hash(segment).map(|key| hasher.hash_one(key))));
            is_too_late.then_some("it is grouped after it has a window or a grouping")
        });
        task.with_grouping(Grouping::by(key))
    }

    /// Replaces the task's grouping, and returns a handle with the new type of key.
    fn with_grouping<K: Key>(self, grouping: Grouping<I, O, K>) -> Task<I, O, K> {
        // Clones of this handle have the old key type, and can tell by this that they are out of date.
        lock(&self.grouping).take();
        let grouping = Arc::new(Mutex::new(Some(grouping)));
        let task = Task { outputs: self.outputs, index: self.index, parts: self.parts, grouping: grouping.clone() };
        task.change(|_, parts| {
            parts.windows =
                Some(Box::new(move |specs, ids, setup| Some(lock(&grouping).take()?.start(specs, ids, setup))));
        })
    }
}

impl<I: Segment, O: Segment, K: Key> Task<I, O, K> {
    /// Changes the task's specification and typed parts. This does nothing once the workflow has been run.
    pub(crate) fn change(self, change: impl FnOnce(&mut TaskSpec, &mut TaskParts<I, O>)) -> Self {
        self.change_checked(|spec, parts| {
            change(spec, parts);
            None
        })
    }

    /// Like [`Self::change`], and records any problem that `change` returns as a mistake of the task.
    fn change_checked(self, change: impl FnOnce(&mut TaskSpec, &mut TaskParts<I, O>) -> Option<&'static str>) -> Self {
        let mut workflow = lock(&self.workflow);
        let graph = &mut workflow.graph;
        if let Some(spec) = graph.tasks.get_mut(self.index)
            && let Some(parts) = &mut *lock(&self.parts)
            && let Some(problem) = change(spec, parts)
        {
            graph.mistakes.push(Mistake::in_workflow(spec.location, format!("task `{}`: {problem}", spec.name)));
        }
        drop(workflow);
        self
    }

    /// Changes only the task's specification.
    fn set(self, change: impl FnOnce(&mut TaskSpec)) -> Self {
        self.change(|spec, _| change(spec))
    }

    /// Renames the task.
    pub fn named(self, name: &str) -> Self {
        self.set(|spec| spec.name = name.into())
    }

    /// Sets how many segments the task works on at once. Its outputs keep their order. The default is one.
    pub fn peers(self, count: usize) -> Self {
        self.peers_between(count, count)
    }

    /// Has the task start once its lifecycles let `least` peers start, and take up to `most` peers.
    pub fn peers_between(self, least: usize, most: usize) -> Self {
        self.set(|spec| {
            spec.min_peers = Some(least);
            spec.max_peers = Some(most);
        })
    }

    /// Sets how many segments each peer takes at a time. The default is 1000.
    pub fn batch_size(self, size: usize) -> Self {
        self.set(|spec| spec.batch_size = Some(size))
    }

    /// Sets how long the task waits for a batch to fill. The default is a second if the task has a batch size or a bulk
    /// function. Otherwise the task takes what is there.
    pub fn batch_timeout(self, timeout: Duration) -> Self {
        self.set(|spec| spec.batch_timeout = Some(timeout))
    }

    /// Sets how long a live input has to be quiet before windows stop waiting for it. Only time counts in which its
    /// source is reachable and fully read. The default is 3 seconds, and with `Duration::MAX` windows always wait.
    ///
    /// For a Redis stream, the same time applies to each workflow that writes to it.
    pub fn idle_timeout(self, timeout: Duration) -> Self {
        self.change_checked(|spec, _| {
            spec.idle_timeout = timeout;
            let is_invalid = spec.role != TaskRole::Input || timeout.is_zero();
            is_invalid.then_some("an idle timeout is for an input, and must be positive")
        })
    }

    /// Sets an input's limits on pending segments, timeouts and replays. [`Delivery`] gives the defaults.
    pub fn delivery(self, delivery: Delivery) -> Self {
        self.set(|spec| spec.delivery = Some(delivery))
    }

    /// Puts a segment that fails at the back of the queue, at most `times` times. After that, error conditions are
    /// tried, and then the segment is rejected. By default a segment is not requeued.
    pub fn requeue(self, times: u32) -> Self {
        self.set(|spec| spec.requeues = Some(times))
    }

    /// Sends a segment that fails to the dead letters, unless an error condition takes it.
    pub fn reject_failures(self) -> Self {
        self.set(|spec| spec.requeues = spec.requeues.or(Some(0)))
    }

    /// Restarts a peer that fails with an error for which the test holds, and replays its segment. Any other error
    /// fails the run, as all errors do by default.
    pub fn restart_if(self, test: impl Fn(&Error) -> bool + Send + Sync + 'static) -> Self {
        self.set(|spec| spec.policy.restarts_if = Some(Arc::new(test)))
    }

    /// Sets what a grouped task does when it loses a peer that [may be restarted](Self::restart_if). The default is
    /// [`FluxPolicy::Recover`].
    pub fn flux_policy(self, policy: FluxPolicy) -> Self {
        self.set(|spec| spec.flux = Some(policy))
    }

    /// Adds hooks that each peer calls. Several lifecycles are called in the order in which they are added.
    pub fn lifecycle(self, lifecycle: impl Lifecycle) -> Self {
        self.set(|spec| spec.policy.lifecycles.push(Arc::new(lifecycle)))
    }

    /// Has each peer call `tick` after each `pause`, with the context that the peer started with. A tick never overlaps
    /// the peer's function, and its error fails the peer.
    pub fn interval<F>(self, pause: Duration, tick: impl Fn(Context) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), Error>> + Send + 'static,
    {
        let ticker = Ticker { pause, call: Arc::new(move |context| Box::pin(tick(context))) };
        self.set(|spec| spec.policy.tick = Some(ticker))
    }

    /// Adds a flow condition. Once a task has one, an output goes only where the conditions that match it say.
    pub fn route(self, route: Route, test: impl Fn(&Routing<'_, I, O>) -> bool + Send + Sync + 'static) -> Self {
        self.condition(route, ConditionTest::Output(Box::new(move |routing| Ok(test(routing)))), None)
    }

    /// Like [`route`](Self::route), and also changes an output that matches, for all its destinations.
    /// Windows and conditions see it unchanged.
    pub fn route_editing(
        self,
        route: Route,
        test: impl Fn(&Routing<'_, I, O>) -> bool + Send + Sync + 'static,
        edit: impl Fn(&mut O) + Send + Sync + 'static,
    ) -> Self {
        self.condition(route, ConditionTest::Output(Box::new(move |routing| Ok(test(routing)))), Some(Box::new(edit)))
    }

    /// Adds a condition for the function's errors and panics. For an error that matches, the task sends what `instead`
    /// gives.
    pub fn route_error<S: IntoIterator<Item = O>>(
        self,
        route: Route,
        test: impl Fn(&Failing<'_, I>) -> bool + Send + Sync + 'static,
        instead: impl Fn(&Failing<'_, I>) -> S + Send + Sync + 'static,
    ) -> Self {
        let test = ConditionTest::Error(
            Box::new(move |failing| Ok(test(failing))),
            Box::new(move |failing| Ok(instead(failing).into_iter().collect())),
        );
        self.condition(Route { is_for_errors: true, ..route.short_circuit() }, test, None)
    }

    /// Adds a flow condition of either kind.
    pub(crate) fn condition(self, route: Route, test: ConditionTest<I, O>, edit: Option<OutputEdit<O>>) -> Self {
        self.change(|spec, parts| {
            spec.routes.push(route.clone());
            parts.conditions.push(Condition { route, test, edit });
        })
    }

    /// Has the task's windows skip an output whose id they have seen. An output without an id is rejected.
    pub fn unique_by<D: Key>(self, id: impl Fn(&O) -> Option<D> + Send + 'static) -> Self {
        let ids = SeenIds::new(move |output: &O| id(output).ok_or_else(|| "it has no id".into()));
        self.change(|spec, parts| {
            spec.uniqueness = Some("an id".into());
            parts.ids = Some(Box::new(ids));
        })
    }

    /// Has [`unique_by`](Self::unique_by) forget an id after `ttl`, by the wall clock. The default is never.
    pub fn uniqueness_ttl(self, ttl: Duration) -> Self {
        self.set(|spec| spec.uniqueness_ttl = Some(ttl))
    }

    /// Has a join reject a segment whose partner has not come within `ttl`, by the wall clock. By default a segment
    /// waits until the input ends.
    pub fn join_ttl(self, ttl: Duration) -> Self {
        self.set(|spec| spec.join_ttl = Some(ttl))
    }
}
