//! The typed handle on a component, and the methods that set its options.

use std::any::Any;
use std::borrow::Cow;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, mem};

use super::argument::types::Undo;
use super::declaration::Declaration;
use crate::core::base::Type;
use crate::core::execute::{
    Call, CallCondition, ComponentBody, ComponentOptions, ComponentSpec, ErrorHandler, Evaluator, KeyFunction, Wrapper,
    WrapperEntry,
};
use crate::core::results::{Context, ContextValue, Error};
use crate::core::signature::family::{IsSink, IsStep, IsUndo};
use crate::core::signature::shape::Shape;
use crate::core::signature::{Parameter, Source, Strategy};

/// An initializer, step or sink with its options.
///
/// Its parameters are its [family](crate::types::family), the [shape](crate::types::shape) of what it returns,
/// and its [arguments](crate::types::argument). They are always inferred.
#[must_use = "a component does nothing until it is added to a pipeline"]
pub struct Component<F, S, A> {
    pub(crate) spec: Box<ComponentSpec>,
    types: PhantomData<fn(F, S, A)>,
}

impl<F, S, A> Component<F, S, A> {
    pub(crate) fn from_spec(spec: Box<ComponentSpec>) -> Self {
        Self { spec, types: PhantomData }
    }

    /// Makes the component of an annotated item.
    #[doc(hidden)]
    pub fn annotated(declaration: &Declaration, body: ComponentBody) -> Self {
        Self { spec: declaration.spec(body), types: PhantomData }
    }

    /// Marks the options so far as the attribute's, so that later ones replace them.
    #[doc(hidden)]
    pub fn into_defaults(mut self) -> Self {
        self.spec.defaults = mem::take(&mut self.spec.options);
        self
    }

    /// Sets a handler that is called when the component's pipeline has closed.
    #[cfg(feature = "query")]
    pub(crate) fn on_pipeline_close(self, handler: impl Fn() + Send + Sync + 'static) -> Self {
        self.set(|options| options.on_close = Some(Arc::new(handler)))
    }

    fn set(mut self, change: impl FnOnce(&mut ComponentOptions)) -> Self {
        change(&mut self.spec.options);
        self
    }

    /// Adds a condition. `reads` describes the value that the test looks at, if it is one that `build()` can check.
    fn require(self, reads: Option<Parameter>, test: impl Fn(&Call<'_>) -> bool + Send + Sync + 'static) -> Self {
        self.set(|options| options.conditions.push(CallCondition { reads, test: Arc::new(test) }))
    }
}

impl<F, S, A> Clone for Component<F, S, A> {
    fn clone(&self) -> Self {
        Self::from_spec(self.spec.clone())
    }
}

impl<F, S, A> fmt::Debug for Component<F, S, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Component({})", self.spec.signature)
    }
}

/// The [`Component`] that `C` becomes.
type Configured<C, M> =
    Component<<C as IntoComponent<M>>::Family, <C as IntoComponent<M>>::Shape, <C as IntoComponent<M>>::Arguments>;
/// The [`Component`] that `C` becomes when it gets an undo with the parameters `U`.
type Undoable<C, M, U> = Component<
    <C as IntoComponent<M>>::Family,
    <C as IntoComponent<M>>::Shape,
    (Undo<U>, <C as IntoComponent<M>>::Arguments),
>;
/// The type that the component `C` returns, without any `Result`.
type ReturnedBy<C, M> = <<C as IntoComponent<M>>::Shape as Shape>::Value;
/// The type of one result of the component `C`.
type ResultOf<C, M> = <<C as IntoComponent<M>>::Shape as Shape>::Item;

/// Anything that can be added to a pipeline, and the options that can be put on it.
///
/// A component is an annotated function, a value (or an `Arc` of one) whose `impl` block is annotated, a closure in
/// [`step_fn`](crate::step_fn) or [`sink_fn`](crate::sink_fn), or a built [`Pipeline`](crate::Pipeline).
/// An option set here replaces the attribute's. `M` only keeps those cases apart.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a component",
    label = "not a step, sink or initializer",
    note = "mark the function or its `impl` block `#[step]`, `#[sink]` or `#[initializer]`",
    note = "a closure becomes a component through `step_fn` or `sink_fn`"
)]
pub trait IntoComponent<M>: Sized {
    /// The [family](crate::types::family) that says whether the component is an initializer, a step or a sink.
    type Family;
    /// The [shape](crate::types::shape) of what the component returns.
    type Shape: Shape;
    /// The list of the component's [parameters](crate::types::argument).
    type Arguments;

    /// Returns the component, with the options that it has so far.
    fn into_component(self) -> Configured<Self, M>;

    /// Sets the id that errors, tags, spans and metrics use. It must be unique in the pipeline.
    fn with_id(self, id: impl Into<Cow<'static, str>>) -> Configured<Self, M> {
        self.into_component().set(|options| options.id = Some(id.into()))
    }

    /// Names the step's results, for `#[current(name = "..")]`.
    fn named(self, name: impl Into<Cow<'static, str>>) -> Configured<Self, M>
    where
        Self::Family: IsStep,
    {
        self.into_component().set(|options| options.name = Some(name.into()))
    }

    /// Puts a wrapper around each call. The last one added is outermost, so
    /// `.wrap(Timeout::after(..)).wrap(Retry::attempts(3))` gives each attempt its own timeout.
    fn wrap(self, wrapper: impl Wrapper) -> Configured<Self, M> {
        self.into_component().set(|options| options.wrappers.push(WrapperEntry::new(wrapper)))
    }

    /// Handles an error that came through all wrappers: `Ok` recovers with that value, and `Err` goes to the next
    /// handler or ends the run.
    fn on_error(
        self,
        handler: impl Fn(Error) -> Result<ReturnedBy<Self, M>, Error> + Send + Sync + 'static,
    ) -> Configured<Self, M> {
        let handler = ErrorHandler::new(false, move |error, _| handler(error));
        self.into_component().set(|options| options.handlers.push(handler))
    }

    /// Like [`on_error`](Self::on_error), but the handler can read the run through its [`Call`].
    fn on_error_with(
        self,
        handler: impl Fn(Error, &Call<'_>) -> Result<ReturnedBy<Self, M>, Error> + Send + Sync + 'static,
    ) -> Configured<Self, M> {
        self.into_component().set(|options| options.handlers.push(ErrorHandler::new(true, handler)))
    }

    /// Discards an object whose call fails beyond its handlers, instead of ending the run.
    /// [`Output::calls`](crate::Output::calls) keeps the error.
    fn discard_on_error(self) -> Configured<Self, M>
    where
        Self::Family: IsStep,
    {
        self.into_component().set(|options| options.discard_on_error = true)
    }

    /// Runs the component only if the context passes the test. With several conditions, all must hold.
    fn when(self, test: impl Fn(&Context) -> bool + Send + Sync + 'static) -> Configured<Self, M> {
        self.into_component().require(None, move |call| test(call.context()))
    }

    /// Runs the component only if a step of this run has made a `T`, and the newest `T` passes the test.
    ///
    /// The payload and state are not results. To test one of them, add a step that takes it and returns what to test.
    fn when_result<T: Any>(self, test: impl Fn(&T) -> bool + Send + Sync + 'static) -> Configured<Self, M> {
        let reads = condition_on(Source::Current(None), Type::of::<T>());
        self.into_component().require(Some(reads), move |call| call.find_current().is_some_and(&test))
    }

    /// Runs the component only if the run's input passes the test. `T` is the pipeline's input type, or `str` for a
    /// `String`.
    fn when_input<T: ContextValue + ?Sized>(
        self,
        test: impl Fn(&T) -> bool + Send + Sync + 'static,
    ) -> Configured<Self, M> {
        let holds =
            move |call: &Call<'_>| call.frame().input.item(0, 0).and_then(|input| T::read(input)).is_some_and(&test);
        self.into_component().require(Some(condition_on(Source::Input, T::STORED)), holds)
    }

    /// Runs the component for each object of type `T` that passes the test.
    fn when_object<T: Any>(self, test: impl Fn(&T) -> bool + Send + Sync + 'static) -> Configured<Self, M> {
        let reads = condition_on(Source::Object, Type::of::<T>());
        self.into_component().require(Some(reads), move |call| call.object().is_ok_and(&test))
    }

    /// Lets each result decide how the run goes on. `None` is not evaluated. Of a [`Many`](crate::Many), each item is
    /// evaluated, and the most severe strategy wins.
    fn evaluate(self, evaluator: impl Fn(&ResultOf<Self, M>) -> Strategy + Send + Sync + 'static) -> Configured<Self, M>
    where
        Self::Family: IsStep,
    {
        let evaluator = Evaluator::new::<Self::Shape>(false, move |item, _| evaluator(item));
        self.into_component().set(|options| options.evaluator = Some(evaluator))
    }

    /// Like [`evaluate`](Self::evaluate), but the evaluator can read the run through its [`Call`].
    fn evaluate_with(
        self,
        evaluator: impl Fn(&ResultOf<Self, M>, &Call<'_>) -> Strategy + Send + Sync + 'static,
    ) -> Configured<Self, M>
    where
        Self::Family: IsStep,
    {
        self.into_component().set(|options| options.evaluator = Some(Evaluator::new::<Self::Shape>(true, evaluator)))
    }

    /// Runs the step even after [`Strategy::Stop`], and for discarded objects.
    fn pinned(self) -> Configured<Self, M>
    where
        Self::Family: IsStep,
    {
        self.into_component().set(|options| options.pinned = Some(true))
    }

    /// Undoes the attribute's `pinned`.
    fn unpinned(self) -> Configured<Self, M>
    where
        Self::Family: IsStep,
    {
        self.into_component().set(|options| options.pinned = Some(false))
    }

    /// Calls the step for up to `limit` objects at a time.
    fn side_by_side(self, limit: usize) -> Configured<Self, M>
    where
        Self::Family: IsStep,
    {
        self.into_component().set(|options| options.side_by_side = Some(limit))
    }

    /// Sets the most members that one call of a [batched](crate::Batch) component serves. The default is 100.
    fn batch_size(self, members: usize) -> Configured<Self, M> {
        self.into_component().set(|options| options.batch.size = Some(members))
    }

    /// Sets how long a [batch](crate::Batch) that is not full stays open after its first member has joined. The default
    /// is a millisecond.
    fn batch_timeout(self, timeout: Duration) -> Configured<Self, M> {
        self.into_component().set(|options| options.batch.timeout = Some(timeout))
    }

    /// Puts only members with the same key in one [batch](crate::Batch).
    ///
    /// The parameters of the [`KeyFunction`] are found by their types, whether or not the step takes them.
    fn batch_by<Parameters>(self, key: impl KeyFunction<Parameters>) -> Configured<Self, M> {
        self.into_component().set(|options| options.batch.keys.push(key.erase()))
    }

    /// Gives the step a sink that takes its effect back if the run fails later. The sink can take the step's result,
    /// even one that an evaluator has skipped, and has its own wrappers and handlers.
    ///
    /// The steps that finished are undone newest first. That also happens if the caller leaves, or the deadline passes,
    /// before the first sink has started. An undo that fails does not stop the others, and is in
    /// [`RunError::failed_undos`](crate::RunError::failed_undos).
    fn undo_with<N, U: IntoComponent<N, Family: IsUndo>>(self, undo: U) -> Undoable<Self, M, U::Arguments>
    where
        Self::Family: IsStep,
    {
        let undo = undo.into_component().spec;
        Component::from_spec(self.into_component().set(|options| options.undo = Some(undo)).spec)
    }

    /// Keeps a resumable run from saving what the step or initializer returns. A later attempt calls it again instead,
    /// with the same uid, if an unfinished component takes its result.
    ///
    /// Use this for a result that is large or has no JSON form, from a function that is safe to repeat.
    fn rerun(self) -> Configured<Self, M> {
        self.into_component().set(|options| options.resume.is_rerun = true)
    }

    /// Names an id that the component had before, so that resumable runs which are in flight keep its checkpoints. Its
    /// calls also keep the uids of that id. After several renames, name the oldest id first.
    fn formerly(self, id: impl Into<Cow<'static, str>>) -> Configured<Self, M> {
        self.into_component().set(|options| options.resume.former_ids.push(id.into()))
    }

    /// Calls a sync function on a blocking thread, so that it holds up no other task and can be timed out.
    fn blocking(self) -> Configured<Self, M> {
        self.into_component().set(|options| options.blocking = true)
    }

    /// Runs the sink on the sink executor; `run` does not wait for it.
    fn background(self) -> Configured<Self, M>
    where
        Self::Family: IsSink,
    {
        self.into_component().set(|options| options.background = Some(true))
    }

    /// Undoes the attribute's `background`.
    fn foreground(self) -> Configured<Self, M>
    where
        Self::Family: IsSink,
    {
        self.into_component().set(|options| options.background = Some(false))
    }

    /// Runs the sink in the background, one call at a time, in the order in which runs reached it.
    fn in_order(self) -> Configured<Self, M>
    where
        Self::Family: IsSink,
    {
        self.background().set(|options| options.in_order = true)
    }
}

/// Describes the value that a condition tests as a parameter, so that it is wired like one.
fn condition_on(source: Source, ty: Type) -> Parameter {
    Parameter::single("condition", source, ty)
}

/// Marker types for the `M` of [`IntoComponent`]. Each blanket impl has its own, so that the impls do not overlap.
pub mod via {
    use std::marker::PhantomData;

    /// Marks a `Component` or a `Pipeline`.
    pub enum Itself {}
    /// Marks a value whose `impl` block is annotated.
    pub struct Value<F, S, A>(PhantomData<(F, S, A)>);
    /// Marks an `Arc` of such a value.
    pub struct Shared<F, S, A>(PhantomData<(F, S, A)>);
    /// Marks an annotated function.
    pub struct Function<F, S, A>(PhantomData<(F, S, A)>);
}

#[diagnostic::do_not_recommend]
impl<F, S: Shape, A> IntoComponent<via::Itself> for Component<F, S, A> {
    type Family = F;
    type Shape = S;
    type Arguments = A;

    fn into_component(self) -> Self {
        self
    }
}

#[diagnostic::do_not_recommend]
impl<T: Declare<F, S, A>, F, S: Shape, A> IntoComponent<via::Value<F, S, A>> for T {
    type Family = F;
    type Shape = S;
    type Arguments = A;

    fn into_component(self) -> Component<F, S, A> {
        self.declare()
    }
}

#[diagnostic::do_not_recommend]
impl<T: DeclareShared<F, S, A>, F, S: Shape, A> IntoComponent<via::Shared<F, S, A>> for Arc<T> {
    type Family = F;
    type Shape = S;
    type Arguments = A;

    fn into_component(self) -> Component<F, S, A> {
        T::declare(self)
    }
}

#[diagnostic::do_not_recommend]
impl<G: FnOnce() -> T, T: Declare<F, S, A>, F, S: Shape, A> IntoComponent<via::Function<F, S, A>> for G {
    type Family = F;
    type Shape = S;
    type Arguments = A;

    fn into_component(self) -> Component<F, S, A> {
        self().declare()
    }
}

/// The attributes implement this for each annotated item. The family, shape and arguments are parameters, because a
/// public type cannot have a private associated type.
#[doc(hidden)]
pub trait Declare<F, S, A> {
    const DECLARATION: &'static Declaration;

    fn declare(self) -> Component<F, S, A>;
}

/// Like [`Declare`], for an annotated `impl` block whose value is already in an `Arc`.
#[doc(hidden)]
pub trait DeclareShared<F, S, A> {
    fn declare(this: Arc<Self>) -> Component<F, S, A>;
}
