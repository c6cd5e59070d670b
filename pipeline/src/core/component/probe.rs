//! Lets the macros tell return types apart by type, not by spelling, so that aliases work.
//!
//! An inherent constant on `Probe<Result<T, E>>` beats the trait's default. The answer then picks an impl.

#![allow(missing_docs, reason = "only generated code names these")]

use std::convert::Infallible;
use std::marker::PhantomData;

use super::shape::{Many, Maybe, Nothing, One, Several};
use crate::{Error, Output};

pub const ONE: u8 = 0;
pub const MAYBE: u8 = 1;
pub const SEVERAL: u8 = 2;
pub const NOTHING: u8 = 3;

pub struct Probe<T: ?Sized>(PhantomData<T>);

pub trait ProbeDefaults {
    const FALLIBLE: bool = false;
    const SHAPE: u8 = ONE;
    /// Whether it can be a result as it is.
    const IS_PLAIN: bool = true;
    const IS_OUTPUT: bool = false;
}

impl<T: ?Sized> ProbeDefaults for Probe<T> {}

impl<T, E> Probe<Result<T, E>> {
    pub const FALLIBLE: bool = true;
    pub const IS_PLAIN: bool = false;
}

impl<T> Probe<Option<T>> {
    pub const SHAPE: u8 = MAYBE;
    pub const IS_PLAIN: bool = false;
}

impl<T> Probe<Many<T>> {
    pub const SHAPE: u8 = SEVERAL;
    pub const IS_PLAIN: bool = false;
}

impl Probe<()> {
    pub const SHAPE: u8 = NOTHING;
}

impl Probe<Output> {
    pub const IS_OUTPUT: bool = true;
}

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

impl Shaped<NOTHING> for () {
    type Shape = Nothing;
    type Item = ();
}

#[diagnostic::on_unimplemented(
    message = "a component cannot fail with `{Self}`",
    label = "not an error that can cross threads",
    note = "use a `std::error::Error` that is `Send + Sync`, `anyhow::Error`, `pipeline::Error` or a `String`"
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
