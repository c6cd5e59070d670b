//! The typed face of a component, on which its options are set.

use std::any::Any;
use std::borrow::Cow;
use std::marker::PhantomData;
use std::sync::Arc;
use std::{fmt, mem};

use super::family::{IsSink, IsStep};
use super::options::Condition;
use super::shape::Shape;
use super::{
    Body, ComponentSpec, Declaration, Declare, DeclareShared, Evaluator, Handler, Options, Parameter, Quantity, Source,
    Strategy, Type,
};
use crate::{Call, Context, Error, Wrapper};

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

    #[doc(hidden)]
    pub fn annotated(declaration: &Declaration, body: Body) -> Self {
        Self { spec: declaration.spec(body), types: PhantomData }
    }

    /// Marks the options so far as the attribute's, which later ones beat.
    #[doc(hidden)]
    pub fn into_defaults(mut self) -> Self {
        self.spec.defaults = mem::take(&mut self.spec.options);
        self
    }

    #[cfg(feature = "query")]
    pub(crate) fn on_pipeline_close(self, handler: impl Fn() + Send + Sync + 'static) -> Self {
        self.set(|options| options.on_close = Some(Arc::new(handler)))
    }

    fn set(mut self, change: impl FnOnce(&mut Options)) -> Self {
        change(&mut self.spec.options);
        self
    }

    fn require(self, reads: Option<Parameter>, test: impl Fn(&Call<'_>) -> bool + Send + Sync + 'static) -> Self {
        self.set(|options| options.conditions.push(Condition { reads, test: Arc::new(test) }))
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

type Configured<C, M> =
    Component<<C as IntoComponent<M>>::Family, <C as IntoComponent<M>>::Shape, <C as IntoComponent<M>>::Arguments>;
type Value<C, M> = <<C as IntoComponent<M>>::Shape as Shape>::Value;
type Item<C, M> = <<C as IntoComponent<M>>::Shape as Shape>::Item;

/// Anything that can be added to a pipeline, and the options that can be put on it.
///
/// That is an annotated function, a value (or an `Arc` of one) whose `impl` block is annotated, a closure in
/// [`step_fn`](crate::step_fn) or [`sink_fn`](crate::sink_fn), or a built [`Pipeline`](crate::Pipeline).
/// An option set here replaces the attribute's. `M` only keeps those cases apart.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a component",
    label = "not a step, sink or initializer",
    note = "mark the function or its `impl` block `#[step]`, `#[sink]` or `#[initializer]`",
    note = "a closure becomes a component through `step_fn` or `sink_fn`"
)]
pub trait IntoComponent<M>: Sized {
    /// Whether it is an initializer, a step or a sink.
    type Family;
    /// What it returns.
    type Shape: Shape;
    /// What it takes.
    type Arguments;

    /// The component, with the options that it has so far.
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
        self.into_component().set(|options| options.wrappers.push(Arc::new(wrapper)))
    }

    /// Handles an error that came through all wrappers: `Ok` recovers with that value, and `Err` goes to the next
    /// handler or ends the run.
    fn on_error(
        self,
        handler: impl Fn(Error) -> Result<Value<Self, M>, Error> + Send + Sync + 'static,
    ) -> Configured<Self, M> {
        let handler = Handler::new(false, move |error, _| handler(error));
        self.into_component().set(|options| options.handlers.push(handler))
    }

    /// [`on_error`](Self::on_error) for a handler that looks at the run.
    fn on_error_with(
        self,
        handler: impl Fn(Error, &Call<'_>) -> Result<Value<Self, M>, Error> + Send + Sync + 'static,
    ) -> Configured<Self, M> {
        self.into_component().set(|options| options.handlers.push(Handler::new(true, handler)))
    }

    /// Discards an object whose call fails beyond its handlers, instead of ending the run.
    /// [`Output::calls`](crate::Output::calls) keeps the error.
    fn discard_on_error(self) -> Configured<Self, M>
    where
        Self::Family: IsStep,
    {
        self.into_component().set(|options| options.discard_on_error = true)
    }

    /// Runs it only if the context passes the test. With several conditions, all must hold.
    fn when(self, test: impl Fn(&Context) -> bool + Send + Sync + 'static) -> Configured<Self, M> {
        self.into_component().require(None, move |call| test(call.context()))
    }

    /// Runs it only if this run has made a `T`, and the newest passes the test.
    fn when_result<T: Any>(self, test: impl Fn(&T) -> bool + Send + Sync + 'static) -> Configured<Self, M> {
        let reads = condition_on::<T>(Source::Current(None));
        self.into_component().require(Some(reads), move |call| call.find_current().is_some_and(&test))
    }

    /// Runs it for each object of type `T` that passes the test.
    fn when_object<T: Any>(self, test: impl Fn(&T) -> bool + Send + Sync + 'static) -> Configured<Self, M> {
        let reads = condition_on::<T>(Source::Object);
        self.into_component().require(Some(reads), move |call| call.object().is_ok_and(&test))
    }

    /// Lets each result decide how the run goes on. `None` is not evaluated; of a [`Many`](crate::Many), each item
    /// is, and the gravest strategy wins.
    fn evaluate(self, evaluator: impl Fn(&Item<Self, M>) -> Strategy + Send + Sync + 'static) -> Configured<Self, M>
    where
        Self::Family: IsStep,
    {
        let evaluator = Evaluator::new::<Self::Shape>(false, move |item, _| evaluator(item));
        self.into_component().set(|options| options.evaluator = Some(evaluator))
    }

    /// [`evaluate`](Self::evaluate) for an evaluator that looks at the run.
    fn evaluate_with(
        self,
        evaluator: impl Fn(&Item<Self, M>, &Call<'_>) -> Strategy + Send + Sync + 'static,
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

fn condition_on<T: Any>(source: Source) -> Parameter {
    Parameter { name: "condition", source, quantity: Quantity::One, ty: Type::of::<T>() }
}

/// The `M` of each kind of [`IntoComponent`].
pub mod via {
    use std::marker::PhantomData;

    pub enum Itself {}
    pub struct Value<F, S, A>(PhantomData<(F, S, A)>);
    pub struct Shared<F, S, A>(PhantomData<(F, S, A)>);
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
