use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::BuildError;
use super::roster::Entrant;
use crate::core::argument::InputAccessor;
use crate::core::argument::types::Accepts;
use crate::core::component::family::{IsInitializer, IsSink, IsStep};
use crate::core::component::shape::{Maybe, One, Several};
use crate::core::component::{ComponentSpec, Evaluator, Handler};
use crate::core::results::{AnyValue, Frame, NewSlot, new_slot};
use crate::core::run::{Hooks, Indexer, Recovery};
use crate::core::sinks::Executor;
use crate::{
    Call, Context, Error, IntoComponent, Location, Observer, Output, Pipeline, Quantity, RunError, SinkExecutor,
    Strategy, Tags, Type, UidGenerator,
};

/// Collects the components and settings of a [`Pipeline`] whose input is an `I`.
#[must_use = "a builder does nothing until `build()`"]
pub struct Builder<I> {
    draft: Box<Draft>,
    input: PhantomData<fn(I)>,
}

/// A builder without its input type.
pub(super) struct Draft {
    pub name: Arc<str>,
    pub location: Location,
    pub input: Type,
    pub new_input: NewSlot,
    pub entrants: Vec<Entrant>,
    pub replacements: Vec<(String, Entrant)>,
    pub groups: usize,
    pub indexers: Vec<Indexer>,
    pub states: Vec<(Type, Arc<AnyValue>, Location)>,
    pub step_handlers: Vec<Handler>,
    pub sink_handlers: Vec<Handler>,
    /// For steps that make results of that type in that quantity.
    pub evaluators: Vec<(Type, Quantity, Evaluator)>,
    pub side_by_side: usize,
    pub discard_on_error: bool,
    pub uids: UidGenerator,
    pub hooks: Hooks,
    pub deadline: Option<Duration>,
    pub executor: Option<Executor>,
    pub background_capacity: usize,
    pub close_timeout: Duration,
    pub on_close: Vec<BoxFuture<'static, Result<(), Error>>>,
}

impl Draft {
    pub fn new(name: String, location: Location, input: Type, new_input: NewSlot) -> Self {
        Self {
            name: name.into(),
            location,
            input,
            new_input,
            entrants: Vec::new(),
            replacements: Vec::new(),
            groups: 0,
            indexers: Vec::new(),
            states: Vec::new(),
            step_handlers: Vec::new(),
            sink_handlers: Vec::new(),
            evaluators: Vec::new(),
            side_by_side: 1,
            discard_on_error: false,
            uids: UidGenerator::default(),
            hooks: Hooks::default(),
            deadline: None,
            executor: None,
            background_capacity: 1024,
            close_timeout: Duration::from_secs(15),
            on_close: Vec::new(),
        }
    }
}

/// # Components
impl<I: Any + Send + Sync> Builder<I> {
    #[track_caller]
    pub(crate) fn new(name: String) -> Self {
        Self {
            draft: Box::new(Draft::new(name, Location::caller(), Type::of::<I>(), new_slot::<One<I>>)),
            input: PhantomData,
        }
    }

    /// Sets the component that makes the payload, before anything else runs.
    #[track_caller]
    pub fn initializer<M, C>(self, initializer: C) -> Self
    where
        C: IntoComponent<M, Family: IsInitializer, Arguments: Accepts<I>>,
    {
        self.with_component(initializer.into_component().spec, C::Arguments::lenses)
    }

    /// Adds a step. Steps run in the order written.
    #[track_caller]
    pub fn step<M, C: IntoComponent<M, Family: IsStep, Arguments: Accepts<I>>>(self, step: C) -> Self {
        self.with_component(step.into_component().spec, C::Arguments::lenses)
    }

    /// Adds steps that overlap as far as their signatures allow. Results and errors come out as in written order.
    pub fn concurrently(mut self, steps: impl FnOnce(Group<I>) -> Group<I>) -> Self {
        let group = Some(self.draft.groups);
        let Group { entrants, .. } = steps(Group { entrants: Vec::new(), input: PhantomData });
        self.draft.groups += 1;
        self.draft.entrants.extend(entrants.into_iter().map(|entrant| Entrant { group, ..entrant }));
        self
    }

    /// Adds a sink. Sinks run after all steps, in the order written.
    #[track_caller]
    pub fn sink<M, C: IntoComponent<M, Family: IsSink, Arguments: Accepts<I>>>(self, sink: C) -> Self {
        self.with_component(sink.into_component().spec, C::Arguments::lenses)
    }

    /// Swaps the function of the component with that id, as a test does with a fake.
    ///
    /// The replacement must return the same type. It keeps the place, id and options of the original, except for
    /// options that were set on it here.
    #[track_caller]
    pub fn replace<M, C: IntoComponent<M, Arguments: Accepts<I>>>(mut self, id: &str, replacement: C) -> Self {
        self.draft
            .replacements
            .push((id.to_owned(), Entrant::new(replacement.into_component().spec, C::Arguments::lenses)));
        self
    }

    /// Picks objects that the payload holds: `.index(|order: &Order| &order.lines)`. Nothing is copied.
    ///
    /// If the payload is not a `P`, the input must be.
    #[track_caller]
    pub fn index<P: Any, O: Any + Send + Sync>(mut self, objects: fn(&P) -> &[O]) -> Self {
        self.draft.indexers.push(Indexer::borrowing(objects, Location::caller()));
        self
    }

    /// [`index`](Self::index) for objects that have to be made.
    #[track_caller]
    pub fn index_with<P: Any, O: Any + Send + Sync>(
        mut self,
        objects: impl Fn(&P) -> Vec<O> + Send + Sync + 'static,
    ) -> Self {
        self.draft.indexers.push(Indexer::owning(objects, Location::caller()));
        self
    }

    /// Gives a value to every `#[state] &T` parameter.
    #[track_caller]
    pub fn state<T: Any + Send + Sync>(mut self, value: T) -> Self {
        self.draft.states.push((Type::of::<T>(), Arc::new(value), Location::caller()));
        self
    }

    /// Checks the wiring, and reports all its mistakes together.
    pub fn build(self) -> Result<Pipeline<I>, BuildError> {
        self.draft.assemble().map(Pipeline::new)
    }

    #[cfg(feature = "stream")]
    pub(crate) fn with_states(mut self, states: &[(Type, Arc<AnyValue>)]) -> Self {
        self.draft.states.extend(states.iter().map(|(ty, value)| (*ty, value.clone(), self.draft.location)));
        self
    }

    #[track_caller]
    pub(crate) fn with_component(mut self, spec: Box<ComponentSpec>, lenses: fn(&mut Vec<InputAccessor>)) -> Self {
        self.draft.entrants.push(Entrant::new(spec, lenses));
        self
    }

    fn set(mut self, change: impl FnOnce(&mut Draft)) -> Self {
        change(&mut self.draft);
        self
    }
}

/// # Errors
impl<I: Any + Send + Sync> Builder<I> {
    /// Handles the errors of steps that have no handler of their own. After `Ok`, the step has no result and the run
    /// goes on.
    pub fn on_step_error(
        self,
        handler: impl Fn(Error, &Call<'_>) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Self {
        self.set(|draft| draft.step_handlers.push(Handler::new(true, handler)))
    }

    /// Handles the errors of sinks that have no handler of their own.
    pub fn on_sink_error(
        self,
        handler: impl Fn(Error, &Call<'_>) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Self {
        self.set(|draft| draft.sink_handlers.push(Handler::new(true, handler)))
    }

    /// Puts [`discard_on_error`](IntoComponent::discard_on_error) on every step that runs per object.
    pub fn discard_on_error(self) -> Self {
        self.set(|draft| draft.discard_on_error = true)
    }

    /// Handles an error that ended a run. After `Ok`, `run` returns the partial output; an `Err` takes the error's
    /// place and goes to the next handler.
    ///
    /// In a job, it is called only if no other attempt follows: on the last one, or for a permanent error.
    pub fn on_error(self, handler: impl Fn(&RunError) -> Result<(), Error> + Send + Sync + 'static) -> Self {
        self.set(|draft| draft.hooks.recoveries.push(Recovery::Handler(Box::new(handler))))
    }

    /// Hands a failed run to another pipeline, whose output `run` then returns.
    ///
    /// Its input is the error, it has the run's context, and it sees the partial results as `#[latest]`. It takes its
    /// turn among the [`on_error`](Self::on_error) handlers, and like them it runs in a job only if no other attempt
    /// follows.
    pub fn recover_with(self, recovery: Pipeline<RunError>) -> Self {
        self.set(|draft| draft.hooks.recoveries.push(Recovery::Pipeline(recovery.into_owned())))
    }

    /// Fails a run that takes longer. Its steps are cancelled; if its sinks have started, they go on in the background.
    pub fn deadline(self, limit: Duration) -> Self {
        self.set(|draft| draft.deadline = Some(limit))
    }
}

/// # Running and closing
impl<I: Any + Send + Sync> Builder<I> {
    /// Calls each step for up to `limit` objects at a time, unless the step says otherwise. The default is 1.
    pub fn side_by_side(self, limit: usize) -> Self {
        self.set(|draft| draft.side_by_side = limit)
    }

    /// Puts this [evaluator](IntoComponent::evaluate) on every step that makes a `T` and has none of its own.
    pub fn evaluate<T: Any + Send + Sync>(
        self,
        evaluator: impl Fn(&T) -> Strategy + Clone + Send + Sync + 'static,
    ) -> Self {
        let judge = move |item: &T, _: &Call<'_>| evaluator(item);
        let shapes = [
            (Quantity::One, Evaluator::new::<One<T>>(false, judge.clone())),
            (Quantity::Optional, Evaluator::new::<Maybe<T>>(false, judge.clone())),
            (Quantity::Many, Evaluator::new::<Several<T>>(false, judge)),
        ];
        self.set(|draft| draft.evaluators.extend(shapes.map(|(quantity, it)| (Type::of::<T>(), quantity, it))))
    }

    /// Shapes the output after the steps, before the sinks and the caller see it.
    pub fn on_output(self, hook: impl Fn(&mut Output) + Send + Sync + 'static) -> Self {
        self.set(|draft| draft.hooks.on_output.push(Box::new(hook)))
    }

    /// Runs background sinks there, instead of on the caller's tokio runtime.
    pub fn sink_executor(self, executor: impl SinkExecutor) -> Self {
        self.sink_executor_with(|| executor)
    }

    /// [`sink_executor`](Self::sink_executor) from a provider, which is called when the first sink needs it.
    pub fn sink_executor_with<E: SinkExecutor>(self, provider: impl FnOnce() -> E + Send + 'static) -> Self {
        self.set(|draft| draft.executor = Some(LazyLock::new(Box::new(|| Box::new(provider())))))
    }

    /// How many background calls may be outstanding before `run` waits. The default is 1,024.
    pub fn background_capacity(self, calls: usize) -> Self {
        self.set(|draft| draft.background_capacity = calls)
    }

    /// How long [`close`](Pipeline::close) waits. The default is 15 seconds.
    pub fn close_timeout(self, limit: Duration) -> Self {
        self.set(|draft| draft.close_timeout = limit)
    }

    /// Adds a handler that [`close`](Pipeline::close) calls once, after all runs and sinks have ended.
    pub fn on_close<F: Future<Output = Result<(), Error>> + Send>(
        self,
        handler: impl FnOnce() -> F + Send + 'static,
    ) -> Self {
        self.set(|draft| draft.on_close.push(Box::pin(async { handler().await })))
    }
}

/// # Lineage and observation
impl<I: Any + Send + Sync> Builder<I> {
    /// Says who asked for each run, for its [tag](crate::PipelineTag::author).
    pub fn author(self, resolver: impl Fn(&I, &Context) -> String + Send + Sync + 'static) -> Self {
        self.set(|draft| draft.hooks.author = Some(Box::new(of_input(resolver))))
    }

    /// Sets how uids are made. The default is UUIDv7.
    pub fn uid_generator(self, generator: UidGenerator) -> Self {
        self.set(|draft| draft.uids = generator)
    }

    /// Adds tags to each run's span and metrics. The resolver is called only for runs that something observes.
    pub fn tags(self, resolver: impl Fn(&I, &Context) -> Tags + Send + Sync + 'static) -> Self {
        self.set(|draft| draft.hooks.tags.push(Box::new(of_input(resolver))))
    }

    /// Tells `observer` of every run.
    pub fn observer(self, observer: impl Observer) -> Self {
        self.set(|draft| draft.hooks.observers.push(Arc::new(observer)))
    }
}

fn of_input<I: Any, T>(resolver: impl Fn(&I, &Context) -> T) -> impl Fn(&Frame, &Context) -> Option<T> {
    move |frame, context| Some(resolver(frame.input()?, context))
}

impl<I> fmt::Debug for Builder<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("name", &self.draft.name).finish_non_exhaustive()
    }
}

/// The steps of one [`concurrently`](Builder::concurrently).
#[must_use = "return the group from the closure"]
pub struct Group<I> {
    entrants: Vec<Entrant>,
    input: PhantomData<fn(I)>,
}

impl<I> Group<I> {
    /// Adds a step.
    #[track_caller]
    pub fn step<M, C: IntoComponent<M, Family: IsStep, Arguments: Accepts<I>>>(mut self, step: C) -> Self {
        self.entrants.push(Entrant::new(step.into_component().spec, C::Arguments::lenses));
        self
    }
}
