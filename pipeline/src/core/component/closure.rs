//! Closures as components.

use std::any::Any;
use std::borrow::Cow;
use std::sync::Arc;

use super::configure::Component;
use crate::core::base::{Location, Type};
use crate::core::execute::{
    AsyncBody, Call, ComponentBody, ComponentOrigin, ComponentSpec, Invocation, Invoke, InvokeAsync, Returns, SyncBody,
    inline_or_box,
};
use crate::core::results::Error;
use crate::core::signature::family::{Sink, Step};
use crate::core::signature::shape::{Maybe, Nothing, One, Several, Shape};
use crate::core::signature::{Family, Many, Outcome, Parameter, ResultTuple, Signature, Source, Spread, Spreading};

/// Makes a step from a closure, which reads the run through its [`Call`].
///
/// Its value is one result. If it returns an `Option`, [`Many`] or [`Spread`], say so with `.flatten()`.
///
/// ```
/// # use pipeline::prelude::*;
/// let length = step_fn("length", |call| Ok(call.input::<String>()?.len()));
/// # Pipeline::<String>::builder("demo").step(length).build().unwrap();
/// ```
#[track_caller]
pub fn step_fn<T: Any + Send + Sync>(
    id: impl Into<Cow<'static, str>>,
    step: impl Fn(&Call<'_>) -> Result<T, Error> + Send + Sync + 'static,
) -> Component<Step, One<T>, ()> {
    component(id.into(), Family::Step, ComponentBody::Sync(SyncBody::Object(Arc::new(ClosureBody(step)))))
}

/// Like [`step_fn`], but the closure reads what it needs and then returns a future, which owns its data.
#[track_caller]
pub fn step_fn_async<T: Any + Send + Sync, F: Future<Output = Result<T, Error>> + Send + 'static>(
    id: impl Into<Cow<'static, str>>,
    step: impl Fn(&Call<'_>) -> F + Send + Sync + 'static,
) -> Component<Step, One<T>, ()> {
    component(id.into(), Family::Step, ComponentBody::Async(AsyncBody::Object(Arc::new(ClosureBody(step)))))
}

/// Makes a sink from a closure, which reads the run through its [`Call`].
#[track_caller]
pub fn sink_fn(
    id: impl Into<Cow<'static, str>>,
    sink: impl Fn(&Call<'_>) -> Result<(), Error> + Send + Sync + 'static,
) -> Component<Sink, Nothing, ()> {
    component(id.into(), Family::Sink, ComponentBody::Sync(SyncBody::Object(Arc::new(ClosureBody(sink)))))
}

/// Like [`sink_fn`], but the closure reads what it needs and then returns a future, which owns its data.
#[track_caller]
pub fn sink_fn_async<F: Future<Output = Result<(), Error>> + Send + 'static>(
    id: impl Into<Cow<'static, str>>,
    sink: impl Fn(&Call<'_>) -> F + Send + Sync + 'static,
) -> Component<Sink, Nothing, ()> {
    component(id.into(), Family::Sink, ComponentBody::Async(AsyncBody::Object(Arc::new(ClosureBody(sink)))))
}

/// Makes a closure's component. Nothing tells what a closure reads, so its one parameter stands for the whole run.
#[track_caller]
fn component<F, S: Shape>(id: Cow<'static, str>, family: Family, body: ComponentBody) -> Component<F, S, ()> {
    let call = Parameter::single("call", Source::Run { reads_results: true }, Type::of::<Call<'static>>());
    let returns = Returns::of::<S>();
    let signature = Signature {
        id: id.clone(),
        family,
        is_async: matches!(body, ComponentBody::Async(_)),
        parameters: vec![call],
        products: returns.products(None),
        location: Location::caller(),
    };
    let mut spec = ComponentSpec::new(signature, body, returns, ComponentOrigin::Closure);
    spec.defaults.id = Some(id);
    Component::from_spec(spec)
}

impl<T: Any + Send + Sync> Component<Step, One<Option<T>>, ()> {
    /// Registers the `T` that the closure returns, and nothing for `None`.
    pub fn flatten(self) -> Component<Step, Maybe<T>, ()> {
        reshaped(self.spec)
    }
}

impl<T: Any + Send + Sync> Component<Step, One<Many<T>>, ()> {
    /// Registers each `T` that the closure returns.
    pub fn flatten(self) -> Component<Step, Several<T>, ()> {
        reshaped(self.spec)
    }
}

impl<T: ResultTuple> Component<Step, One<Spread<T>>, ()> {
    /// Registers each element of the tuple that the closure returns.
    pub fn flatten(self) -> Component<Step, Spreading<T>, ()> {
        reshaped(self.spec)
    }
}

/// Changes the shape in which the closure's value is registered to `S`.
fn reshaped<S: Shape>(mut spec: Box<ComponentSpec>) -> Component<Step, S, ()> {
    spec.returns = Returns::of::<S>();
    spec.options.resume.codec = None;
    spec.signature.products = spec.returns.products(None);
    Component::from_spec(spec)
}

/// Adapts a closure to [`Invoke`] or [`InvokeAsync`].
struct ClosureBody<C>(C);

impl<T, C> Invoke for ClosureBody<C>
where
    T: Any + Send + Sync,
    C: Fn(&Call<'_>) -> Result<T, Error> + Send + Sync + 'static,
{
    fn invoke(&self, call: &Call<'_>) -> Result<Outcome, Error> {
        self.0(call).map(|value| deliver(call, value))
    }
}

impl<T, F, C> InvokeAsync for ClosureBody<C>
where
    T: Any + Send + Sync,
    F: Future<Output = Result<T, Error>> + Send + 'static,
    C: Fn(&Call<'_>) -> F + Send + Sync + 'static,
{
    fn invoke<'a>(&'a self, call: &'a Call<'a>) -> Invocation<'a> {
        inline_or_box(async move { self.0(call).await.map(|value| deliver(call, value)) })
    }
}

/// Puts a closure's value straight into its slot, unless a wrapper or an evaluator has to see it first.
fn deliver<T: Any + Send + Sync>(call: &Call<'_>, value: T) -> Outcome {
    if !call.node.stores_directly || call.node.spec.signature.products.is_empty() {
        return Outcome::new(value);
    }
    call.cell().adopt(&mut Some(value));
    Outcome::empty()
}
