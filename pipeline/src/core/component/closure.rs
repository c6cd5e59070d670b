//! Closures as components.

use std::any::Any;
use std::borrow::Cow;
use std::sync::Arc;

use super::family::{Sink, Step};
use super::shape::{Maybe, Nothing, One, Several, Shape};
use super::{
    AsyncBody, Body, Component, ComponentSpec, Family, Invocation, Invoke, InvokeAsync, Location, Many, Origin,
    Outcome, Parameter, Product, Quantity, Signature, Source, SyncBody, Type,
};
use crate::core::results::new_slot;
use crate::{Call, Error};

/// A step from a closure, which reads the run through its [`Call`].
///
/// Its value is one result. If it returns an `Option` or [`Many`], say so with `.flatten()`.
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
    component(id.into(), Family::Step, Body::Sync(SyncBody::Object(Arc::new(Closure(step)))))
}

/// [`step_fn`] for a closure that reads what it needs and then returns a future, which owns its data.
#[track_caller]
pub fn step_fn_async<T: Any + Send + Sync, F: Future<Output = Result<T, Error>> + Send + 'static>(
    id: impl Into<Cow<'static, str>>,
    step: impl Fn(&Call<'_>) -> F + Send + Sync + 'static,
) -> Component<Step, One<T>, ()> {
    component(id.into(), Family::Step, Body::Async(AsyncBody::Object(Arc::new(Closure(step)))))
}

/// A sink from a closure, which reads the run through its [`Call`].
#[track_caller]
pub fn sink_fn(
    id: impl Into<Cow<'static, str>>,
    sink: impl Fn(&Call<'_>) -> Result<(), Error> + Send + Sync + 'static,
) -> Component<Sink, Nothing, ()> {
    component(id.into(), Family::Sink, Body::Sync(SyncBody::Object(Arc::new(Closure(sink)))))
}

/// [`sink_fn`] for a closure that reads what it needs and then returns a future, which owns its data.
#[track_caller]
pub fn sink_fn_async<F: Future<Output = Result<(), Error>> + Send + 'static>(
    id: impl Into<Cow<'static, str>>,
    sink: impl Fn(&Call<'_>) -> F + Send + Sync + 'static,
) -> Component<Sink, Nothing, ()> {
    component(id.into(), Family::Sink, Body::Async(AsyncBody::Object(Arc::new(Closure(sink)))))
}

#[track_caller]
fn component<F, S: Shape>(id: Cow<'static, str>, family: Family, body: Body) -> Component<F, S, ()> {
    let call = Parameter {
        name: "call",
        source: Source::Run { reads_results: true },
        quantity: Quantity::One,
        ty: Type::of::<Call<'static>>(),
    };
    let signature = Signature {
        id: id.clone(),
        family,
        is_async: matches!(body, Body::Async(_)),
        parameters: vec![call],
        products: Product::of::<S>(),
        location: Location::caller(),
    };
    let mut spec = ComponentSpec::new(signature, body, new_slot::<S>, Origin::Closure);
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

fn reshaped<S: Shape>(mut spec: Box<ComponentSpec>) -> Component<Step, S, ()> {
    spec.signature.products = Product::of::<S>();
    spec.new_slot = new_slot::<S>;
    Component::from_spec(spec)
}

struct Closure<C>(C);

impl<T, C> Invoke for Closure<C>
where
    T: Any + Send + Sync,
    C: Fn(&Call<'_>) -> Result<T, Error> + Send + Sync + 'static,
{
    fn invoke(&self, call: &Call<'_>) -> Result<Outcome, Error> {
        self.0(call).map(Outcome::new)
    }
}

impl<T, F, C> InvokeAsync for Closure<C>
where
    T: Any + Send + Sync,
    F: Future<Output = Result<T, Error>> + Send + 'static,
    C: Fn(&Call<'_>) -> F + Send + Sync + 'static,
{
    fn invoke<'a>(&'a self, call: &'a Call<'a>) -> Invocation<'a> {
        Box::pin(async move { self.0(call).await.map(Outcome::new) })
    }
}
