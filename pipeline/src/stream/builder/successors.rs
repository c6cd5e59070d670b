//! The kinds of task that can be added to a stream of segments.

use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::segments::Segments;
use super::task::Task;
use crate::core::family::{IsSink, IsStep};
use crate::core::shape::{Nothing, Shape};
use crate::core::types::Accepts;
use crate::core::{ComponentSpec, lock};
use crate::stream::connectors::OutputPlugin;
use crate::stream::graph::{JoinSpec, TaskRole, TaskSpec};
use crate::stream::model::{Item, Key, Segment, encode};
use crate::stream::operators::{
    ComponentFunction, PairJoin, TaskFunction, TaskOutput, TaskPipeline, bulk_results_problem, flat_map,
};
use crate::{IntoComponent, Pipeline, Type};

impl<T: Segment> Segments<T> {
    /// Adds a task that passes the segments on, to carry a grouping, windows or flow conditions.
    #[track_caller]
    pub fn task(&self, name: &str) -> Task<T> {
        self.add_successor(TaskSpec::new(name, TaskRole::Function), TaskFunction::IDENTITY)
    }

    /// Adds a task that makes one output of each segment.
    #[track_caller]
    pub fn map<O: Segment>(&self, name: &str, map: impl Fn(T) -> O + Send + Sync + 'static) -> Task<T, O> {
        self.add_successor(TaskSpec::new(name, TaskRole::Function), TaskFunction::map(map))
    }

    /// Adds a task that passes on the segments for which the test holds.
    #[track_caller]
    pub fn filter(&self, name: &str, test: impl Fn(&T) -> bool + Send + Sync + 'static) -> Task<T> {
        self.add_successor(TaskSpec::new(name, TaskRole::Function), TaskFunction::filter(test))
    }

    /// Adds a task that makes any number of outputs of each segment, as an `Option` or a `Vec`.
    #[track_caller]
    pub fn flat_map<S: IntoIterator<Item: Segment>>(
        &self,
        name: &str,
        map: impl Fn(T) -> S + Send + Sync + 'static,
    ) -> Task<T, S::Item> {
        let apply = move |batch| {
            flat_map(batch, |Item { origin, value }, outputs| {
                outputs.extend(map(value).into_iter().map(|value| Item { origin, value }));
                Ok(())
            })
        };
        self.add_successor(TaskSpec::new(name, TaskRole::Function), TaskFunction::whole_batch(apply))
    }

    /// Adds a task that calls the step with each segment as its `#[input]`, and has its results as outputs.
    /// The task is named by the step's id. For a [batched](crate::Batch) step, the task gathers the segments.
    #[track_caller]
    pub fn step<M, C>(&self, step: C) -> Task<T, <C::Shape as Shape>::Item>
    where
        C: IntoComponent<M, Family: IsStep, Arguments: Accepts<T>, Shape: Shape<Item: Segment>>,
    {
        let (spec, function) =
            self.component_task::<T, C::Shape, C::Arguments>(step.into_component().spec, TaskRole::Function);
        self.add_successor(spec, TaskFunction::Call(function))
    }

    /// Adds an output task that calls the sink with each segment as its `#[input]`.
    /// The task is named by the sink's id.
    #[track_caller]
    pub fn sink<M, C: IntoComponent<M, Family: IsSink, Arguments: Accepts<T>>>(&self, sink: C) -> Task<T, ()> {
        let (spec, function) =
            self.component_task::<T, Nothing, C::Arguments>(sink.into_component().spec, TaskRole::Output);
        self.add_successor(spec, TaskFunction::Call(function))
    }

    /// Adds a task that calls the step or sink with each batch, as `#[input] &[T]`, and passes the segments on unchanged.
    /// A step that returns values is a mistake; [`step`](Self::step) with a [batched](crate::Batch) step gives those.
    #[track_caller]
    pub fn bulk<M, C: IntoComponent<M, Arguments: Accepts<Vec<T>>>>(&self, component: C) -> Task<T> {
        let component = component.into_component().spec;
        let problem = (!component.signature.products.is_empty() && component.nested_pipeline().is_none())
            .then(|| bulk_results_problem(component.id()));
        let (spec, function) = self.component_task::<Vec<T>, Nothing, C::Arguments>(component, TaskRole::Function);
        if let Some(problem) = problem {
            lock(&self.workflow).graph.add_mistake(spec.location, format!("task `{}`: {problem}", spec.name));
        }
        self.add_successor(TaskSpec { is_bulk: true, gathering: None, ..spec }, TaskFunction::IDENTITY)
            .change(|_, parts| parts.bulk = Some(function.call))
    }

    /// Adds a task that runs the pipeline on each segment. It is named as the pipeline is.
    ///
    /// The task's outputs are the results that the pipeline is [`returning`](crate::Builder::returning). For a pipeline
    /// without a result type, they are its last step's results, and `O` names their type. If `O` is `()`, the task is an
    /// output.
    #[track_caller]
    pub fn pipeline<O: Segment>(&self, pipeline: Pipeline<T, impl TaskOutput<O>>) -> Task<T, O> {
        let role = if Type::of::<O>() == Type::of::<()>() { TaskRole::Output } else { TaskRole::Function };
        let spec = TaskSpec::new(pipeline.name(), role);
        let (spec, function) = self.pipeline_task(spec, TaskPipeline::new(pipeline), TaskPipeline::into_typed_function);
        self.add_successor(spec, TaskFunction::Call(function))
    }

    /// Adds an output task that writes to the plugin.
    #[track_caller]
    pub fn output(&self, name: &str, plugin: impl OutputPlugin<T>) -> Task<T> {
        let spec = TaskSpec { plugin: Some(plugin.about()), ..TaskSpec::new(name, TaskRole::Output) };
        self.add_successor(spec, TaskFunction::IDENTITY).change(|_, parts| parts.output = Some(Box::new(plugin)))
    }

    /// Adds a task that pairs segments with the same key, and has `merge` make one output of each pair.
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
        let shared_key = key.clone();
        let key_as_json = move |segment: &T| encode(&shared_key(segment)?).ok();
        let pairs =
            PairJoin::new(move |segment: &T| key(segment).ok_or_else(|| "it has no key to be joined by".into()), merge);
        self.task(name).change(|spec, parts| {
            spec.join = Some(JoinSpec::pair("a key".into()));
            parts.join = Some(Box::new(pairs));
            parts.group = Some(Arc::new(key_as_json));
        })
    }

    /// Builds the specification and the function of a task that calls one step or sink.
    #[track_caller]
    fn component_task<P: Segment, S: Shape<Item: Segment>, A: Accepts<P>>(
        &self,
        component: Box<ComponentSpec>,
        role: TaskRole,
    ) -> (TaskSpec, ComponentFunction<P, S::Item>) {
        let spec = TaskSpec::new(component.id(), role);
        let states = lock(&self.workflow).states.clone();
        let runnable = TaskPipeline::from_component(component, A::input_accessors, &states);
        self.pipeline_task(spec, runnable, TaskPipeline::into_component_function::<S, A>)
    }

    /// Completes the specification of a task that runs a pipeline, and builds its function. If the pipeline has a
    /// problem, this records that as a mistake.
    fn pipeline_task<P: Segment, O: Segment>(
        &self,
        mut spec: TaskSpec,
        runnable: Result<TaskPipeline<P>, String>,
        into_function: fn(TaskPipeline<P>) -> ComponentFunction<P, O>,
    ) -> (TaskSpec, ComponentFunction<P, O>) {
        let mut workflow = lock(&self.workflow);
        spec.function = Some(spec.name.clone());
        let function = match runnable {
            Ok(runnable) => {
                spec.has_effects = Type::of::<O>() == Type::of::<()>() || runnable.has_sinks();
                spec.gathering = runnable.gathering;
                workflow.pipelines.push(runnable.erased());
                into_function(runnable)
            }
            Err(problem) => {
                // This keeps the check from also reporting that the task has no successor.
                spec.has_effects = true;
                workflow.graph.add_mistake(spec.location, format!("task `{}`: {problem}", spec.name));
                ComponentFunction::failing()
            }
        };
        (spec, function)
    }

    /// Adds a task that takes these segments.
    fn add_successor<O: Segment>(&self, spec: TaskSpec, function: TaskFunction<T, O>) -> Task<T, O> {
        let task = Task::new(&self.workflow, spec, function);
        self.link_to(&task);
        task
    }

    /// Sends these segments to a task that has already been added.
    pub(crate) fn link_to<O: Segment, K: Key>(&self, task: &Task<T, O, K>) {
        let mut inlet = None;
        task.clone().change(|_, parts| {
            parts.upstream.extend(self.reruns.iter().cloned());
            inlet = Some(parts.inlet.clone());
        });
        if let Some(inlet) = inlet {
            self.connect_to(&inlet);
        }
    }
}
