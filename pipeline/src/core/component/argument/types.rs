//! A component's parameters as types: a list `(First, (Second, ()))`, on which traits can make demands.

use std::any::Any;
use std::borrow::Borrow;
use std::marker::PhantomData;

use crate::core::execute::InputAccessor;
#[cfg(feature = "stream")]
use crate::core::{
    component::direct::{DirectCall, DirectFunction},
    shape::Shape,
};

/// Stands for a parameter `#[input] &T`.
#[derive(Debug)]
pub struct Input<T: ?Sized>(PhantomData<T>);

/// Stands for a parameter that takes a result, the payload or an object, in the [shape](crate::types::shape) `S`.
#[derive(Debug)]
pub struct Fetched<S>(PhantomData<S>);

/// Stands for a parameter `#[context] &T` or `#[context] Option<&T>`.
#[derive(Debug)]
pub struct ContextEntry<T: ?Sized>(PhantomData<T>);

/// Stands for a parameter `#[state] &T`.
#[derive(Debug)]
pub struct State<T: ?Sized>(PhantomData<T>);

/// Stands for a parameter of a [`FromRun`](crate::FromRun) type, in the [shape](crate::types::shape) `S`.
#[derive(Debug)]
pub struct Supplied<S>(PhantomData<S>);

/// Stands for the parameters `A` of a step's [undo](crate::IntoComponent::undo_with).
#[derive(Debug)]
pub struct Undo<A>(PhantomData<A>);

/// Holds for a list of parameters that a pipeline with input `I` can serve.
pub trait Accepts<I> {
    /// Appends one accessor for each `#[input]` in the list.
    #[doc(hidden)]
    fn input_accessors(accessors: &mut Vec<InputAccessor>);

    /// Returns the call that passes an `I` to `function`, if that is a `DirectFunction` of the list's `#[input]`.
    #[cfg(feature = "stream")]
    #[doc(hidden)]
    fn direct_call<S: Shape>(_function: &dyn Any) -> Option<DirectCall<I, S>> {
        None
    }
}

impl<I> Accepts<I> for () {
    fn input_accessors(_: &mut Vec<InputAccessor>) {}
}

impl<I: InputAs<T> + Any, T: ?Sized + 'static, Rest: Accepts<I>> Accepts<I> for (Input<T>, Rest) {
    fn input_accessors(accessors: &mut Vec<InputAccessor>) {
        accessors.push(InputAccessor::new::<T>(|frame| frame.input::<I>().map(I::lend)));
        Rest::input_accessors(accessors);
    }

    #[cfg(feature = "stream")]
    fn direct_call<S: Shape>(function: &dyn Any) -> Option<DirectCall<I, S>> {
        Some(function.downcast_ref::<DirectFunction<T, S>>()?.on_input(I::lend))
    }
}

impl<I, A: Accepts<I>, Rest: Accepts<I>> Accepts<I> for (Undo<A>, Rest) {
    fn input_accessors(accessors: &mut Vec<InputAccessor>) {
        A::input_accessors(accessors);
        Rest::input_accessors(accessors);
    }
}

macro_rules! accepted_with_any_input {
    ($($argument:ident<T $(: ?$sized:ident)?>),*) => {$(
        impl<I, T $(: ?$sized)?, Rest: Accepts<I>> Accepts<I> for ($argument<T>, Rest) {
            fn input_accessors(accessors: &mut Vec<InputAccessor>) {
                Rest::input_accessors(accessors);
            }

            #[cfg(feature = "stream")]
            fn direct_call<S: Shape>(function: &dyn Any) -> Option<DirectCall<I, S>> {
                Rest::direct_call(function)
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
    /// Borrows the input as a `T`.
    fn lend(&self) -> &T;
}

#[diagnostic::do_not_recommend]
impl<I: Borrow<T>, T: ?Sized> InputAs<T> for I {
    fn lend(&self) -> &T {
        self.borrow()
    }
}
