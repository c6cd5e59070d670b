//! The public methods with which a pipeline is put together.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use std::{fmt, mem};

use super::config::{DefaultEvaluator, ForEachEntry, PipelineConfig, StateEntry};
use super::entries::ComponentEntry;
use super::mistake::BuildError;
use super::steps::{Group, Switch};
use crate::core::base::{Location, Type};
use crate::core::component::IntoComponent;
use crate::core::component::argument::types::Accepts;
use crate::core::execute::{
    Call, ComponentSpec, ErrorHandler, Evaluator, Indexer, InputAccessor, Observer, Pipeline, Recovery, SinkExecutor,
    Tags, Untyped,
};
use crate::core::lineage::UidGenerator;
use crate::core::results::{Context, Error, Frame, Output, RunError, new_slots};
use crate::core::signature::family::{IsInitializer, IsSink, IsStep};
use crate::core::signature::shape::{Maybe, One, Several};
use crate::core::signature::{Family, Quantity, Strategy};

/// Collects the components and settings of a [`Pipeline`] whose input is an `I`, and whose result is an `R`.
#[must_use = "a builder does nothing until `build()`"]
pub struct Builder<I, R = Untyped> {
    config: Box<PipelineConfig>,
    types: PhantomData<fn(I) -> R>,
}

impl<I: Any + Send + Sync> Pipeline<I> {
    /// Returns a builder for a pipeline with that name.
    #[track_caller]
    pub fn builder(name: impl Into<String>) -> Builder<I> {
        let config = PipelineConfig::new(name.into(), Location::caller(), Type::of::<I>(), new_slots::<One<I>>);
        Builder { config: Box::new(config), types: PhantomData }
    }
}

/// # Components
impl<I: Any + Send + Sync, R> Builder<I, R> {
    /// Sets the component that makes the payload, before anything else runs.
    #[track_caller]
    pub fn initializer<M, C>(self, initializer: C) -> Self
    where
        C: IntoComponent<M, Family: IsInitializer, Arguments: Accepts<I>>,
    {
        self.with_component(initializer.into_component().spec, C::Arguments::input_accessors)
    }

    /// Adds a step. Steps run in the order written.
    #[track_caller]
    pub fn step<M, C: IntoComponent<M, Family: IsStep, Arguments: Accepts<I>>>(self, step: C) -> Self {
        self.with_component(step.into_component().spec, C::Arguments::input_accessors)
    }

    /// Adds steps that overlap as far as their signatures allow. Results and errors come out as in written order.
    pub fn concurrently(mut self, steps: impl FnOnce(Group<I>) -> Group<I>) -> Self {
        self.config.components.push_group(steps);
        self
    }

    /// Adds a choice between lists of steps, called arms. The arm of the first case that matches runs, or else the arm
    /// `otherwise`.
    ///
    /// ```
    /// # use pipeline::prelude::*;
    /// # #[derive(Clone)] struct Fee(u32);
    /// # #[step] fn free() -> Fee { Fee(0) }
    /// # #[step] fn flat_rate() -> Fee { Fee(5) }
    /// let shipping = Pipeline::<u32>::builder("shipping")
    ///     .switch(|switch| {
    ///         switch.case(|total: &u32| *total >= 50, |arm| arm.step(free)).otherwise(|arm| arm.step(flat_rate))
    ///     })
    ///     .returning::<Fee>()
    ///     .build()?;
    /// assert_eq!(shipping.invoke_blocking(20)?.0, 5);
    /// # Ok::<(), pipeline::Error>(())
    /// ```
    #[track_caller]
    pub fn switch(mut self, arms: impl FnOnce(Switch<I>) -> Switch<I>) -> Self {
        self.config.components = mem::take(&mut self.config.components).with_switch(arms);
        self
    }

    /// Turns the results of type `T` so far into objects, so that later steps and sinks can take each as their
    /// `#[object]`. Nothing is copied.
    #[track_caller]
    pub fn for_each<T: Any + Send + Sync>(mut self) -> Self {
        let steps = self.config.components.entries.iter().filter(|entry| entry.spec.signature.family == Family::Step);
        let entry = ForEachEntry { ty: Type::of::<T>(), before: steps.count(), added_at: Location::caller() };
        self.config.for_each.push(entry);
        self
    }

    /// Makes the run's newest `S` the pipeline's result, which [`invoke`](Pipeline::invoke) returns, a job stores and a
    /// stream sends on.
    ///
    /// `build()` then proves that every way to complete makes an `S`. Only a [`Strategy`] can still end a run without
    /// one, which is then the error [`Fault::NoResult`](crate::Fault::NoResult).
    #[track_caller]
    pub fn returning<S: Any + Send + Sync>(mut self) -> Builder<I, S> {
        self.config.result = Some((Type::of::<S>(), Location::caller()));
        Builder { config: self.config, types: PhantomData }
    }

    /// Adds a sink. Sinks run after all steps, in the order written.
    #[track_caller]
    pub fn sink<M, C: IntoComponent<M, Family: IsSink, Arguments: Accepts<I>>>(self, sink: C) -> Self {
        self.with_component(sink.into_component().spec, C::Arguments::input_accessors)
    }

    /// Swaps the function of the component with that id, as a test does with a fake.
    ///
    /// The replacement must return the same type. It keeps the place, id and options of the original, except for
    /// options that were set on it here.
    #[track_caller]
    pub fn replace<M, C: IntoComponent<M, Arguments: Accepts<I>>>(mut self, id: &str, replacement: C) -> Self {
        let replacement = ComponentEntry::new(replacement.into_component().spec, C::Arguments::input_accessors);
        self.config.replacements.push((id.to_owned(), replacement));
        self
    }

    /// Picks objects that the payload holds: `.index(|order: &Order| &order.lines)`. Nothing is copied.
    ///
    /// If the payload is not a `P`, the input must be.
    #[track_caller]
    pub fn index<P: Any, O: Any + Send + Sync>(mut self, objects: fn(&P) -> &[O]) -> Self {
        self.config.indexers.push(Indexer::borrowing(objects, Location::caller()));
        self
    }

    /// Like [`index`](Self::index), but for objects that the closure makes rather than borrows.
    #[track_caller]
    pub fn index_with<P: Any, O: Any + Send + Sync>(
        mut self,
        objects: impl Fn(&P) -> Vec<O> + Send + Sync + 'static,
    ) -> Self {
        self.config.indexers.push(Indexer::owning(objects, Location::caller()));
        self
    }

    /// Gives a value to every `#[state] &T` parameter.
    #[track_caller]
    pub fn state<T: Any + Send + Sync>(mut self, value: T) -> Self {
        self.config.states.push(StateEntry {
            ty: Type::of::<T>(),
            value: Arc::new(value),
            added_at: Location::caller(),
        });
        self
    }

    /// Checks the wiring, and returns the pipeline.
    ///
    /// # Errors
    ///
    /// Returns a [`BuildError`] that lists every mistake, such as a parameter that no earlier step serves or an option
    /// that does not fit its component.
    pub fn build(self) -> Result<Pipeline<I, R>, BuildError> {
        self.config.assemble().map(Pipeline::new)
    }

    /// Adds values for `#[state]` whose types are already erased.
    #[cfg(feature = "stream")]
    pub(crate) fn with_states(mut self, states: &[(Type, Arc<crate::core::AnyValue>)]) -> Self {
        for (ty, value) in states {
            self.config.states.push(StateEntry { ty: *ty, value: value.clone(), added_at: self.config.location });
        }
        self
    }

    /// Changes what the pipeline declares for resumable runs.
    #[cfg(feature = "__queue")]
    pub(crate) fn with_resumability(self, change: impl FnOnce(&mut crate::core::execute::Resumability)) -> Self {
        self.set(|config| change(&mut config.resumability))
    }

    /// Adds a component whose types are already erased. `add_accessors` supplies the accessors for its `#[input]`s.
    #[track_caller]
    pub(crate) fn with_component(
        mut self,
        spec: Box<ComponentSpec>,
        add_accessors: fn(&mut Vec<InputAccessor>),
    ) -> Self {
        self.config.components.push(ComponentEntry::new(spec, add_accessors));
        self
    }

    fn set(mut self, change: impl FnOnce(&mut PipelineConfig)) -> Self {
        change(&mut self.config);
        self
    }
}

/// # Errors
impl<I: Any + Send + Sync, R> Builder<I, R> {
    /// Handles the errors of steps that have no handler of their own. After `Ok`, the step has no result and the run
    /// goes on.
    pub fn on_step_error(
        self,
        handler: impl Fn(Error, &Call<'_>) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Self {
        self.set(|config| config.step_handlers.push(ErrorHandler::new(true, handler)))
    }

    /// Handles the errors of sinks that have no handler of their own.
    pub fn on_sink_error(
        self,
        handler: impl Fn(Error, &Call<'_>) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Self {
        self.set(|config| config.sink_handlers.push(ErrorHandler::new(true, handler)))
    }

    /// Puts [`discard_on_error`](IntoComponent::discard_on_error) on every step that runs per object.
    pub fn discard_on_error(self) -> Self {
        self.set(|config| config.discard_on_error = true)
    }

    /// Handles an error that ended a run. After `Ok`, `run` returns the partial output; an `Err` takes the error's
    /// place and goes to the next handler.
    ///
    /// In a job, it is called only if no other attempt follows: on the last one, or for a permanent error.
    pub fn on_error(self, handler: impl Fn(&RunError) -> Result<(), Error> + Send + Sync + 'static) -> Self {
        self.set(|config| config.hooks.recoveries.push(Recovery::Handler(Box::new(handler))))
    }

    /// Hands a failed run to another pipeline, whose output `run` then returns.
    ///
    /// Its input is the error, it has the run's context, and it sees the partial results as `#[latest]`. It takes its
    /// turn among the [`on_error`](Self::on_error) handlers, and like them it runs in a job only if no other attempt
    /// follows.
    pub fn recover_with<S>(self, recovery: Pipeline<RunError, S>) -> Self {
        self.set(|config| config.hooks.recoveries.push(Recovery::Pipeline(recovery.into_owned())))
    }

    /// Fails a run that takes longer. Its steps are cancelled; if its sinks have started, they go on in the background.
    pub fn deadline(self, limit: Duration) -> Self {
        self.set(|config| config.deadline = Some(limit))
    }
}

/// # Running and closing
impl<I: Any + Send + Sync, R> Builder<I, R> {
    /// Calls each step for up to `limit` objects at a time, unless the step says otherwise. The default is 1.
    pub fn side_by_side(self, limit: usize) -> Self {
        self.set(|config| config.side_by_side = limit)
    }

    /// Puts this [evaluator](IntoComponent::evaluate) on every step that makes a `T` and has none of its own.
    pub fn evaluate<T: Any + Send + Sync>(
        self,
        evaluator: impl Fn(&T) -> Strategy + Clone + Send + Sync + 'static,
    ) -> Self {
        let evaluate = move |item: &T, _: &Call<'_>| evaluator(item);
        let shapes = [
            (Quantity::One, Evaluator::new::<One<T>>(false, evaluate.clone())),
            (Quantity::Optional, Evaluator::new::<Maybe<T>>(false, evaluate.clone())),
            (Quantity::Many, Evaluator::new::<Several<T>>(false, evaluate)),
        ];
        let defaults =
            shapes.map(|(quantity, evaluator)| DefaultEvaluator { ty: Type::of::<T>(), quantity, evaluator });
        self.set(|config| config.evaluators.extend(defaults))
    }

    /// Shapes the output after the steps, before the sinks and the caller see it.
    pub fn on_output(self, hook: impl Fn(&mut Output) + Send + Sync + 'static) -> Self {
        self.set(|config| config.hooks.on_output.push(Box::new(hook)))
    }

    /// Runs background sinks on `executor`, instead of on the caller's tokio runtime.
    pub fn sink_executor(self, executor: impl SinkExecutor) -> Self {
        self.sink_executor_with(|| executor)
    }

    /// Like [`sink_executor`](Self::sink_executor), but calls `provider` for the executor when the first sink needs it.
    pub fn sink_executor_with<E: SinkExecutor>(self, provider: impl FnOnce() -> E + Send + 'static) -> Self {
        self.set(|config| config.executor = Some(LazyLock::new(Box::new(|| Box::new(provider())))))
    }

    /// Sets how many background calls may be outstanding before `run` waits. The default is 1,024, or two full
    /// batches of each batched background sink if that is more.
    pub fn background_capacity(self, calls: usize) -> Self {
        self.set(|config| config.background_capacity = Some(calls))
    }

    /// Sets how long [`close`](Pipeline::close) waits. The default is 15 seconds.
    pub fn close_timeout(self, limit: Duration) -> Self {
        self.set(|config| config.close_timeout = limit)
    }

    /// Adds a handler that [`close`](Pipeline::close) calls once, after all runs and sinks have ended.
    pub fn on_close<F: Future<Output = Result<(), Error>> + Send>(
        self,
        handler: impl FnOnce() -> F + Send + 'static,
    ) -> Self {
        self.set(|config| config.on_close.push(Box::pin(async { handler().await })))
    }
}

/// # Lineage and observation
impl<I: Any + Send + Sync, R> Builder<I, R> {
    /// Says who asked for each run, for its [tag](crate::PipelineTag::author).
    pub fn author(self, resolver: impl Fn(&I, &Context) -> String + Send + Sync + 'static) -> Self {
        self.set(|config| config.hooks.author = Some(Box::new(of_input(resolver))))
    }

    /// Sets how uids are made. The default is UUIDv7.
    pub fn uid_generator(self, generator: UidGenerator) -> Self {
        self.set(|config| config.uids = generator)
    }

    /// Adds tags to each run's span and metrics. The resolver is called only for runs that something observes.
    pub fn tags(self, resolver: impl Fn(&I, &Context) -> Tags + Send + Sync + 'static) -> Self {
        self.set(|config| config.hooks.tags.push(Box::new(of_input(resolver))))
    }

    /// Tells `observer` of every run.
    pub fn observer(self, observer: impl Observer) -> Self {
        self.set(|config| config.hooks.observers.push(Arc::new(observer)))
    }
}

/// Adapts a resolver of the typed input to one that reads the input from the frame.
fn of_input<I: Any, T>(resolver: impl Fn(&I, &Context) -> T) -> impl Fn(&Frame, &Context) -> Option<T> {
    move |frame, context| Some(resolver(frame.input()?, context))
}

impl<I, R> fmt::Debug for Builder<I, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("name", &self.config.name).finish_non_exhaustive()
    }
}
