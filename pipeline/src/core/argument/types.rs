//! A component's parameters as types: a list `(First, (Second, ()))`, on which traits can make demands.

use std::any::Any;
use std::borrow::Borrow;
use std::marker::PhantomData;

use super::InputAccessor;

/// `#[input] &T`
#[derive(Debug)]
pub struct Input<T: ?Sized>(PhantomData<T>);

/// A result, payload or object, in the [shape](crate::types::shape) `S`.
#[derive(Debug)]
pub struct Fetched<S>(PhantomData<S>);

/// `#[context] &T`, or an `Option` of that
#[derive(Debug)]
pub struct ContextEntry<T: ?Sized>(PhantomData<T>);

/// `#[state] &T`
#[derive(Debug)]
pub struct State<T: ?Sized>(PhantomData<T>);

/// A [`FromRun`](crate::FromRun) type, in the [shape](crate::types::shape) `S`.
#[derive(Debug)]
pub struct Supplied<S>(PhantomData<S>);

/// Holds for a list of parameters that a pipeline with input `I` can serve.
pub trait Accepts<I> {
    #[doc(hidden)]
    fn lenses(lenses: &mut Vec<InputAccessor>);
}

impl<I> Accepts<I> for () {
    fn lenses(_: &mut Vec<InputAccessor>) {}
}

impl<I: InputAs<T> + Any, T: ?Sized + 'static, Rest: Accepts<I>> Accepts<I> for (Input<T>, Rest) {
    fn lenses(lenses: &mut Vec<InputAccessor>) {
        lenses.push(InputAccessor::new::<T>(|frame| frame.input::<I>().map(I::lend)));
        Rest::lenses(lenses);
    }
}

macro_rules! accepted_with_any_input {
    ($($argument:ident<T $(: ?$sized:ident)?>),*) => {$(
        impl<I, T $(: ?$sized)?, Rest: Accepts<I>> Accepts<I> for ($argument<T>, Rest) {
            fn lenses(lenses: &mut Vec<InputAccessor>) {
                Rest::lenses(lenses);
            }
        }
    )*};
}

accepted_with_any_input!(Fetched<T>, Supplied<T>, ContextEntry<T: ?Sized>, State<T: ?Sized>);

/// [`Borrow`], with a message for a component that asks for the wrong input.
#[diagnostic::on_unimplemented(
    message = "this component takes `#[input] &{T}`, but the pipeline's input is `{Self}`",
    label = "needs another input",
    note = "the pipeline's input must be that type, or `Borrow` as it"
)]
pub trait InputAs<T: ?Sized> {
    /// The input as a `T`.
    fn lend(&self) -> &T;
}

#[diagnostic::do_not_recommend]
impl<I: Borrow<T>, T: ?Sized> InputAs<T> for I {
    fn lend(&self) -> &T {
        self.borrow()
    }
}
