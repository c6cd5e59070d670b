//! What can follow a task.

use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;

use super::task::Task;
use crate::core::family::{IsSink, IsStep};
use crate::core::shape::Shape;
use crate::core::types::Accepts;
use crate::core::{ComponentSpec, InputAccessor, lock};
use crate::stream::connectors::OutputPlugin;
use crate::stream::graph::{EdgeKind, Graph, Link, NewEdge, Role, TaskSpec};
use crate::stream::model::{Item, Key, Rejected, Segment};
use crate::stream::operators::{Call, Function, Pairs, Port, Runnable, cloned, flat_map};
use crate::stream::runtime::RerunSlot;
use crate::{IntoComponent, Location, Mistake, Pipeline};

/// Joins a source to the task of this index, into which it can make edges.
type Tap<T> = Arc<dyn Fn(&mut Graph, usize, NewEdge<T>) + Send + Sync>;

/// A task's outputs, a trigger's firings or the dead letters. Each task that is added to them gets them all.
///
/// Closures run on the runtime's threads, so they must not block.
pub struct Segments<T> {
    pub(crate) graph: Arc<Mutex<Graph>>,
    taps: Vec<Tap<T>>,
    reruns: Vec<RerunSlot<T>>,
}

impl<T> Clone for Segments<T> {
    fn clone(&self) -> Self {
        Self { graph: self.graph.clone(), taps: self.taps.clone(), reruns: self.reruns.clone() }
    }
}

impl Segments<Rejected> {
    pub(crate) fn dead_letters(graph: &Arc<Mutex<Graph>>) -> Self {
        Self {
            graph: graph.clone(),
            taps: vec![Arc::new(|graph, task, edge| graph.dead_letter_tasks.push((task, edge)))],
            reruns: Vec::new(),
        }
    }
}

impl<T: Segment> Segments<T> {
    /// A task that passes them on, to carry a grouping, windows or flow conditions.
    #[track_caller]
    pub fn task(&self, name: &str) -> Task<T> {
        self.then(TaskSpec::new(name, Role::Function), Function::IDENTITY)
    }

    /// A task that makes one output of each.
    #[track_caller]
    pub fn map<O: Segment>(&self, name: &str, map: impl Fn(T) -> O + Send + Sync + 'static) -> Task<T, O> {
        self.then(TaskSpec::new(name, Role::Function), Function::map(map))
    }

    /// A task that passes on those for which the test holds.
    #[track_caller]
    pub fn filter(&self, name: &str, test: impl Fn(&T) -> bool + Send + Sync + 'static) -> Task<T> {
        self.then(TaskSpec::new(name, Role::Function), Function::filter(test))
    }

    /// A task that makes any number of outputs of each, as an `Option` or a `Vec`.
    #[track_caller]
    pub fn flat_map<S: IntoIterator<Item: Segment>>(
        &self,
        name: &str,
        map: impl Fn(T) -> S + Send + Sync + 'static,
    ) -> Task<T, S::Item> {
        let apply = move |batch, _| {
            flat_map(batch, |Item { origin, value }, outputs| {
                outputs.extend(map(value).into_iter().map(|value| Item { origin, value }));
                Ok(())
            })
        };
        self.then(TaskSpec::new(name, Role::Function), Function::plain(apply))
    }

    /// A task that calls the step with each as its `#[input]`, and has its results as outputs. It is named by the step's id.
    #[track_caller]
    pub fn step<M, C>(&self, step: C) -> Task<T, <C::Shape as Shape>::Item>
    where
        C: IntoComponent<M, Family: IsStep, Arguments: Accepts<T>, Shape: Shape<Item: Segment>>,
    {
        let (outline, call) = self.component(step.into_component().spec, C::Arguments::lenses, Role::Function);
        self.then(outline, Function::Call(call))
    }

    /// An output task that calls the sink with each as its `#[input]`. It is named by the sink's id.
    #[track_caller]
    pub fn sink<M, C: IntoComponent<M, Family: IsSink, Arguments: Accepts<T>>>(&self, sink: C) -> Task<T, ()> {
        let (outline, call) = self.component(sink.into_component().spec, C::Arguments::lenses, Role::Output);
        self.then(outline, Function::Call(call))
    }

    /// A task that calls the step or sink with each batch, as `#[input] &[T]`, and passes the segments on unchanged.
    #[track_caller]
    pub fn bulk<M, C: IntoComponent<M, Arguments: Accepts<Vec<T>>>>(&self, component: C) -> Task<T> {
        let (outline, call) = self.component(component.into_component().spec, C::Arguments::lenses, Role::Function);
        self.then(TaskSpec { is_bulk: true, ..outline }, Function::IDENTITY).change(|_, draft| draft.bulk = Some(call))
    }

    /// A task that runs the pipeline on each, and has its last step's results as outputs. With `()` for those, it is an
    /// output. It is named as the pipeline is.
    #[track_caller]
    pub fn pipeline<O: Segment>(&self, pipeline: Pipeline<T>) -> Task<T, O> {
        let role = if cloned::<O>().is_some() { Role::Function } else { Role::Output };
        let outline = TaskSpec::new(pipeline.name(), role);
        let (outline, call) = self.running(outline, Runnable::new(pipeline).giving::<O>());
        self.then(outline, Function::Call(call))
    }

    /// An output task that writes to the plugin.
    #[track_caller]
    pub fn output(&self, name: &str, plugin: impl OutputPlugin<T>) -> Task<T> {
        let outline = TaskSpec { plugin: Some(plugin.about()), ..TaskSpec::new(name, Role::Output) };
        self.then(outline, Function::IDENTITY).change(|_, draft| draft.output = Some(Box::new(plugin)))
    }

    /// A task that pairs segments with the same key, and has `merge` make one output of each pair.
    ///
    /// After `left.merge(&right)`, a pair takes one segment from each, in their order of arrival. With one predecessor,
    /// any two segments with a key are a pair. More than two predecessors are a mistake. `merge` gets the segment that
    /// came earlier first.
    ///
    /// A segment without a key is rejected, as is one whose partner has not come by the end.
    #[track_caller]
    pub fn join<K: Key>(
        &self,
        name: &str,
        key: impl Fn(&T) -> Option<K> + Send + Sync + 'static,
        merge: impl Fn(T, T) -> T + Send + 'static,
    ) -> Task<T>
    where
        T: DeserializeOwned,
    {
        let key = Arc::new(key);
        let placed = key.clone();
        let group = move |segment: &T| crate::stream::model::encode(&placed(segment)?).ok();
        let pairs =
            Pairs::new(move |segment: &T| key(segment).ok_or_else(|| "it has no key to be joined by".into()), merge);
        self.task(name).change(|outline, draft| {
            outline.join = Some("a key".into());
            (draft.join, draft.group) = (Some(Box::new(pairs) as _), Some(Arc::new(group) as _));
        })
    }

    /// These and the others together, in the order of the input segments that they came of.
    #[track_caller]
    pub fn merge(&self, others: &Self) -> Self {
        if !Arc::ptr_eq(&self.graph, &others.graph) {
            let problem = "these segments are another workflow's";
            lock(&self.graph).mistakes.push(Mistake::in_workflow(Location::caller(), problem));
            return self.clone();
        }
        Self {
            graph: self.graph.clone(),
            taps: [&self.taps[..], &others.taps].concat(),
            reruns: [&self.reruns[..], &others.reruns].concat(),
        }
    }

    #[track_caller]
    fn component<P: Segment, O: Segment>(
        &self,
        spec: Box<ComponentSpec>,
        lenses: fn(&mut Vec<InputAccessor>),
        role: Role,
    ) -> (TaskSpec, Call<P, O>) {
        let (outline, states) = (TaskSpec::new(spec.id(), role), lock(&self.graph).states.clone());
        self.running(outline, Runnable::of(spec, lenses, &states))
    }

    fn running<P: Segment, O: Segment>(
        &self,
        outline: TaskSpec,
        runnable: Result<Runnable<P>, String>,
    ) -> (TaskSpec, Call<P, O>) {
        let mut graph = lock(&self.graph);
        let has_effects = cloned::<O>().is_none() || runnable.as_ref().map_or(true, Runnable::has_sinks);
        let call = match runnable {
            Ok(runnable) => {
                graph.pipelines.push(runnable.inner());
                runnable.into_call(|segment: &P| Ok(segment.clone()), cloned())
            }
            Err(problem) => {
                graph
                    .mistakes
                    .push(Mistake::in_workflow(outline.location, format!("task `{}`: {problem}", outline.name)));
                crate::stream::operators::never()
            }
        };
        (TaskSpec { function: Some(outline.name.clone()), has_effects, ..outline }, call)
    }

    fn then<O: Segment>(&self, outline: TaskSpec, function: Function<T, O>) -> Task<T, O> {
        let task = Task::new(&self.graph, outline, function);
        self.lead_to(&task);
        task
    }

    pub(crate) fn of(
        graph: &Arc<Mutex<Graph>>,
        from: usize,
        cargo: EdgeKind,
        port: Port<T>,
        rerun: Option<RerunSlot<T>>,
    ) -> Self {
        let tap = move |graph: &mut Graph, to, edge: NewEdge<T>| {
            graph.links.push(Link { from, to, cargo });
            port.add(edge());
        };
        Self { graph: graph.clone(), taps: vec![Arc::new(tap)], reruns: Vec::from_iter(rerun) }
    }

    pub(crate) fn lead_to<O: Segment, K: Key>(&self, task: &Task<T, O, K>) {
        let mut inlet = None;
        task.clone().change(|_, draft| {
            draft.upstream.extend(self.reruns.iter().cloned());
            inlet = Some(draft.inlet.clone());
        });
        for (tap, inlet) in self.taps.iter().zip(inlet.iter().cycle().cloned()) {
            tap(&mut lock(&self.graph), inlet.task, Box::new(move || inlet.edge()));
        }
    }

    /// The same segments in another type, with no task between.
    pub(crate) fn converted<S: Segment>(&self, convert: fn(T) -> S) -> Segments<S> {
        let taps = self.taps.iter().cloned().map(|tap| -> Tap<S> {
            Arc::new(move |graph, task, edge| tap(graph, task, Box::new(move || edge().converting(convert))))
        });
        Segments { graph: self.graph.clone(), taps: taps.collect(), reruns: Vec::new() }
    }
}
