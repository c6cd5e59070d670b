//! Lets the macros tell return types apart by type, not by spelling, so that aliases work.
//!
//! An inherent constant on `Probe<Result<T, E>>` beats the trait's default. The answer then picks an impl.

#![allow(missing_docs, clippy::missing_errors_doc, reason = "only generated code names these")]

use std::convert::Infallible;
use std::marker::PhantomData;

use crate::core::results::{Error, Output};
use crate::core::signature::shape::{Maybe, Nothing, One, Several};
use crate::core::signature::{Many, Spread, Spreading};

/// The code of the shape of a plain value. The codes are numbers because a const generic cannot be an enum.
pub const ONE: u8 = 0;
/// The code of the shape of an `Option`.
pub const MAYBE: u8 = 1;
/// The code of the shape of a `Many`.
pub const SEVERAL: u8 = 2;
/// The code of the shape of `()`.
pub const NOTHING: u8 = 3;
/// The code of the shape of a `Spread`.
pub const SPREAD: u8 = 4;

/// Answers questions about `T` through its associated constants.
pub struct TypeProbe<T: ?Sized>(PhantomData<T>);

/// The answers for a type that has no inherent constant of that name.
pub trait ProbeDefaults {
    const FALLIBLE: bool = false;
    const SHAPE: u8 = ONE;
    /// Whether the type can be a result as it is, which `Result`, `Option`, `Many` and `Spread` cannot.
    const IS_PLAIN: bool = true;
    const IS_OUTPUT: bool = false;
    const IS_VEC: bool = false;
}

impl<T: ?Sized> ProbeDefaults for TypeProbe<T> {}

impl<T, E> TypeProbe<Result<T, E>> {
    pub const FALLIBLE: bool = true;
    pub const IS_PLAIN: bool = false;
}

impl<T> TypeProbe<Option<T>> {
    pub const SHAPE: u8 = MAYBE;
    pub const IS_PLAIN: bool = false;
}

impl<T> TypeProbe<Many<T>> {
    pub const SHAPE: u8 = SEVERAL;
    pub const IS_PLAIN: bool = false;
}

impl<T> TypeProbe<Spread<T>> {
    pub const SHAPE: u8 = SPREAD;
    pub const IS_PLAIN: bool = false;
}

impl<T> TypeProbe<Vec<T>> {
    pub const IS_VEC: bool = true;
}

impl TypeProbe<()> {
    pub const SHAPE: u8 = NOTHING;
}

impl TypeProbe<Output> {
    pub const IS_OUTPUT: bool = true;
}

/// Views a function's return value as a `Result`, whether or not it is one.
pub trait Returned<const FALLIBLE: bool> {
    type Value;
    type Error;

    fn split(self) -> Result<Self::Value, Self::Error>;
}

impl<T> Returned<false> for T {
    type Value = T;
    type Error = Infallible;

    #[inline]
    fn split(self) -> Result<T, Infallible> {
        Ok(self)
    }
}

impl<T, E> Returned<true> for Result<T, E> {
    type Value = T;
    type Error = E;

    #[inline]
    fn split(self) -> Self {
        self
    }
}

/// Maps a returned value and its shape code to the shape and the type of one result.
pub trait Shaped<const SHAPE: u8> {
    type Shape;
    type Item;
}

impl<T> Shaped<ONE> for T {
    type Shape = One<T>;
    type Item = T;
}

impl<T> Shaped<MAYBE> for Option<T> {
    type Shape = Maybe<T>;
    type Item = T;
}

impl<T> Shaped<SEVERAL> for Many<T> {
    type Shape = Several<T>;
    type Item = T;
}

impl<T> Shaped<SPREAD> for Spread<T> {
    type Shape = Spreading<T>;
    type Item = T;
}

impl Shaped<NOTHING> for () {
    type Shape = Nothing;
    type Item = ();
}

/// Converts a value as `Into<Error>` does, but with a compiler message that says what to do.
#[diagnostic::on_unimplemented(
    message = "a component cannot fail with `{Self}`",
    label = "not a standard error that is `Send + Sync`",
    note = "an error type of your own must implement `std::error::Error`, for example with `#[derive(Debug, thiserror::Error)]`",
    note = "a boxed error must be `Box<dyn std::error::Error + Send + Sync>`",
    note = "`anyhow::Error`, `pipeline::Error` and `String` also work"
)]
pub trait ComponentError {
    fn into_error(self) -> Error;
}

#[diagnostic::do_not_recommend]
impl<E: Into<Error>> ComponentError for E {
    fn into_error(self) -> Error {
        self.into()
    }
}
