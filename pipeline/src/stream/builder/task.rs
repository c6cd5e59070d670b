//! A task's settings.

use std::hash::BuildHasher;
use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::segments::Segments;
use crate::core::lock;
use crate::stream::graph::{EdgeKind, Graph, TaskSpec};
use crate::stream::model::{Delivery, FluxPolicy, Key, Segment, encode};
use crate::stream::operators::{
    Aggregation, Condition, Edit, Failing, Firing, Function, Grouping, Inlet, Lifecycle, Port, Route, Routing, SeenIds,
    Test, Trigger, Unstarted, Window,
};
use crate::stream::runtime::Draft;
use crate::{Context, Error, Mistake};

/// A task that takes `I`s, gives `O`s and is grouped by a `K`. It dereferences to its outputs.
pub struct Task<I, O = I, K = ()> {
    outputs: Segments<O>,
    index: usize,
    draft: Arc<Mutex<Option<Draft<I, O>>>>,
    grouping: Arc<Mutex<Option<Grouping<I, O, K>>>>,
}

impl<I, O, K> Clone for Task<I, O, K> {
    fn clone(&self) -> Self {
        Self {
            outputs: self.outputs.clone(),
            index: self.index,
            draft: self.draft.clone(),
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
    pub(crate) fn new(graph: &Arc<Mutex<Graph>>, outline: TaskSpec, function: Function<I, O>) -> Self {
        let task = {
            let Graph { tasks, drafts, .. } = &mut *lock(graph);
            let (index, draft) = (tasks.len(), Draft::new(Inlet::new(tasks.len(), outline.queued.clone()), function));
            let outputs = Segments::of(graph, index, EdgeKind::Outputs, draft.port.clone(), Some(draft.rerun.clone()));
            let draft = Arc::new(Mutex::new(Some(draft)));
            tasks.push(outline);
            drafts.push(Box::new(draft.clone()));
            Self { outputs, index, draft, grouping: Arc::default() }
        };
        task.with_grouping(Grouping::by(|_| Ok(())))
    }

    /// Gives each group of its incoming segments one peer, and extents of its own in each window. To group by what
    /// its function makes, group a [task](Segments::task) after it.
    pub fn group_by<K: Key>(self, key: impl Fn(&I) -> K + Send + Sync + 'static) -> Task<I, O, K> {
        self.try_group_by("a key".into(), move |segment| Ok(key(segment)))
    }

    pub(crate) fn try_group_by<K: Key>(
        self,
        label: String,
        key: impl Fn(&I) -> Result<K, Error> + Send + Sync + 'static,
    ) -> Task<I, O, K> {
        let (key, hasher) = (Arc::new(key), foldhash::quality::RandomState::default());
        let (hashed, mut mistake) = (key.clone(), None);
        let task = self.change(|outline, draft| {
            let problem = format!("task `{}`: it is grouped after it has a window or a grouping", outline.name);
            let is_too_late = outline.group.replace(label).is_some() || !outline.windows.is_empty();
            mistake = is_too_late.then(|| Mistake::in_workflow(outline.location, problem));
            let placed = hashed.clone();
            draft.group = Some(Arc::new(move |segment| placed(segment).ok().and_then(|key| encode(&key).ok())));
            draft.hasher = Some(Arc::new(move |segment| hashed(segment).map(|key| hasher.hash_one(key))));
        });
        lock(&task.graph).mistakes.extend(mistake);
        task.with_grouping(Grouping::by(move |segment| key(segment)))
    }

    fn with_grouping<K: Key>(self, grouping: Grouping<I, O, K>) -> Task<I, O, K> {
        // Clones of this handle have the old key type, and can tell by this that they are out of date.
        lock(&self.grouping).take();
        let grouping = Arc::new(Mutex::new(Some(grouping)));
        let task = Task { outputs: self.outputs, index: self.index, draft: self.draft, grouping: grouping.clone() };
        task.change(|_, draft| {
            draft.windows = Some(Box::new(move |outlines, ids, sources, parcel| {
                Some(lock(&grouping).take()?.start(outlines, ids, sources, parcel))
            }));
        })
    }
}

impl<I: Segment, O: Segment, K: Key> Task<I, O, K> {
    /// Does nothing once the workflow has been run.
    pub(crate) fn change(self, change: impl FnOnce(&mut TaskSpec, &mut Draft<I, O>)) -> Self {
        if let (Some(outline), Some(draft)) = (lock(&self.graph).tasks.get_mut(self.index), &mut *lock(&self.draft)) {
            change(outline, draft);
        }
        self
    }

    fn set(self, change: impl FnOnce(&mut TaskSpec)) -> Self {
        self.change(|outline, _| change(outline))
    }

    /// Renames it.
    pub fn named(self, name: &str) -> Self {
        self.set(|outline| outline.name = name.into())
    }

    /// How many segments it works on at once. Its outputs keep their order. The default is one.
    pub fn peers(self, count: usize) -> Self {
        self.peers_between(count, count)
    }

    /// It starts once its lifecycles let the `least` peers start, and takes up to the `most`.
    pub fn peers_between(self, least: usize, most: usize) -> Self {
        self.set(|outline| (outline.min_peers, outline.max_peers) = (Some(least), Some(most)))
    }

    /// How many segments each peer takes at a time. The default is 1000.
    pub fn batch_size(self, size: usize) -> Self {
        self.set(|outline| outline.batch_size = Some(size))
    }

    /// How long it waits for a batch to fill. The default is a second if it has a batch size or a bulk function.
    /// Otherwise it takes what is there.
    pub fn batch_timeout(self, timeout: Duration) -> Self {
        self.set(|outline| outline.batch_timeout = Some(timeout))
    }

    /// For an input, what it allows its segments.
    pub fn delivery(self, delivery: Delivery) -> Self {
        self.set(|outline| outline.delivery = Some(delivery))
    }

    /// Puts a segment that fails at the back of the queue, at most so often. After that, error conditions are tried, and
    /// then it is rejected.
    pub fn requeue(self, times: u32) -> Self {
        self.set(|outline| outline.requeues = Some(times))
    }

    /// Sends a segment that fails to the dead letters, unless an error condition takes it.
    pub fn reject_failures(self) -> Self {
        self.set(|outline| outline.requeues = outline.requeues.or(Some(0)))
    }

    /// A peer that fails with such an error is started again, and its segment replayed. Otherwise the run fails.
    pub fn restart_if(self, test: impl Fn(&Error) -> bool + Send + Sync + 'static) -> Self {
        self.set(|outline| outline.policy.restarts_if = Some(Arc::new(test)))
    }

    /// For a grouped task, what such a restart means.
    pub fn flux_policy(self, policy: FluxPolicy) -> Self {
        self.set(|outline| outline.flux = Some(policy))
    }

    /// Adds hooks. Several are called in the order in which they are added.
    pub fn lifecycle(self, lifecycle: impl Lifecycle) -> Self {
        self.set(|outline| outline.policy.lifecycles.push(Arc::new(lifecycle)))
    }

    /// Has each peer call this with the context that it started with, after each such pause. It never overlaps the peer's
    /// function, and its error fails the peer.
    pub fn interval<F>(self, pause: Duration, tick: impl Fn(Context) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), Error>> + Send + 'static,
    {
        self.set(|outline| outline.policy.tick = Some((pause, Arc::new(move |context| Box::pin(tick(context))))))
    }

    /// Adds a flow condition. Once a task has one, an output goes only where those that match it say.
    pub fn route(self, route: Route, test: impl Fn(&Routing<'_, I, O>) -> bool + Send + Sync + 'static) -> Self {
        self.condition(route, Test::Output(Box::new(move |routing| Ok(test(routing)))), None)
    }

    /// Likewise, and changes an output that matches, for all its destinations. Windows and conditions see it unchanged.
    pub fn route_editing(
        self,
        route: Route,
        test: impl Fn(&Routing<'_, I, O>) -> bool + Send + Sync + 'static,
        edit: impl Fn(&mut O) + Send + Sync + 'static,
    ) -> Self {
        self.condition(route, Test::Output(Box::new(move |routing| Ok(test(routing)))), Some(Box::new(edit)))
    }

    /// Adds a condition for the function's errors and panics. For one that matches, it sends what `instead` gives.
    pub fn route_error<S: IntoIterator<Item = O>>(
        self,
        route: Route,
        test: impl Fn(&Failing<'_, I>) -> bool + Send + Sync + 'static,
        instead: impl Fn(&Failing<'_, I>) -> S + Send + Sync + 'static,
    ) -> Self {
        let test = Test::Error(
            Box::new(move |failing| Ok(test(failing))),
            Box::new(move |failing| Ok(Vec::from_iter(instead(failing)))),
        );
        self.condition(Route { is_for_errors: true, ..route.short_circuit() }, test, None)
    }

    pub(crate) fn condition(self, route: Route, test: Test<I, O>, edit: Option<Edit<O>>) -> Self {
        self.change(|outline, draft| {
            outline.routes.push(route.clone());
            draft.conditions.push(Condition { route, test, edit });
        })
    }

    /// Has its windows skip an output whose id they have seen. An output without an id is rejected.
    pub fn unique_by<D: Key>(self, id: impl Fn(&O) -> Option<D> + Send + 'static) -> Self {
        let ids = SeenIds::new(move |output: &O| id(output).ok_or_else(|| "it has no id".into()));
        self.change(|outline, draft| (outline.uniqueness, draft.ids) = (Some("an id".into()), Some(Box::new(ids) as _)))
    }

    /// Forgets an id after so long, by the wall clock. The default is never.
    pub fn uniqueness_ttl(self, ttl: Duration) -> Self {
        self.set(|outline| outline.uniqueness_ttl = Some(ttl))
    }

    /// For a join, rejects a segment whose partner has not come in so long, by the wall clock.
    pub fn join_ttl(self, ttl: Duration) -> Self {
        self.set(|outline| outline.join_ttl = Some(ttl))
    }

    /// Adds a window over its outputs, which still go on to its successors.
    pub fn window<A: Aggregation<O>>(&self, window: Window<O>, aggregation: A) -> Windowed<O, K, A> {
        let (mut outline, mut index) = (window.outline.clone(), 0);
        outline.can_merge = aggregation.can_merge();
        if outline.purpose.is_empty() {
            outline.purpose = aggregation.name();
        }
        let unstarted = Arc::new(Mutex::new(Some(Unstarted::new(window, aggregation))));
        let is_added = lock(&self.grouping).as_mut().map(|grouping| grouping.add(unstarted.clone())).is_some();
        if !is_added {
            let problem = format!(
                "window `{}`: its task has been grouped through a clone; add the window to what `group_by` returned, or \
                 to a task of its own",
                outline.id
            );
            lock(&self.graph).mistakes.push(Mistake::in_workflow(outline.location, problem));
        }
        self.clone().set(|task| {
            index = task.windows.len();
            task.windows.push(outline);
        });
        Windowed { graph: self.graph.clone(), task: self.index, index, unstarted }
    }
}

/// A task's window, which needs at least one trigger.
#[must_use = "a window needs a trigger"]
pub struct Windowed<T, K, A: Aggregation<T>> {
    graph: Arc<Mutex<Graph>>,
    task: usize,
    index: usize,
    unstarted: Arc<Mutex<Option<Unstarted<T, K, A>>>>,
}

impl<T: Segment, K: Key, A: Aggregation<T>> Windowed<T, K, A> {
    /// Adds a trigger, and gives its firings. Several share the window's state, and run in the order in which they are added.
    pub fn trigger(&self, trigger: Trigger<T>) -> Segments<Firing<K, A::Output>> {
        let (port, mut index) = (Port::default(), 0);
        if let (Some(task), Some(unstarted)) = (lock(&self.graph).tasks.get_mut(self.task), &mut *lock(&self.unstarted))
        {
            index = unstarted.triggers.len();
            task.windows[self.index].triggers.push(trigger.outline.clone());
            unstarted.triggers.push(trigger);
            unstarted.ports.push(port.clone());
        }
        Segments::of(&self.graph, self.task, EdgeKind::Firings { window: self.index, trigger: index }, port, None)
    }
}
