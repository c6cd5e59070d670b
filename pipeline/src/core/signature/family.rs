//! [`Family`](crate::Family) as types, so that a sink given to `.step` does not compile.

/// Marks an `#[initializer]`.
#[derive(Debug)]
pub enum Initializer {}

/// Marks a `#[step]`.
#[derive(Debug)]
pub enum Step {}

/// Marks a `#[sink]`.
#[derive(Debug)]
pub enum Sink {}

/// Holds for [`Initializer`] alone.
#[diagnostic::on_unimplemented(
    message = "this component is not an initializer",
    label = "expected an `#[initializer]`",
    note = "add a step with `.step(..)` and a sink with `.sink(..)`"
)]
pub trait IsInitializer {}

/// Holds for [`Step`] alone.
#[diagnostic::on_unimplemented(
    message = "this component is not a step",
    label = "expected a `#[step]`",
    note = "add a sink with `.sink(..)` and an initializer with `.initializer(..)`"
)]
pub trait IsStep {}

/// Holds for [`Sink`] alone.
#[diagnostic::on_unimplemented(
    message = "this component is not a sink",
    label = "expected a `#[sink]`",
    note = "add a step with `.step(..)` and an initializer with `.initializer(..)`"
)]
pub trait IsSink {}

/// Holds for the family of an undo, which is [`Sink`].
#[diagnostic::on_unimplemented(
    message = "an undo must be a sink",
    label = "expected a `#[sink]`",
    note = "an undo makes no result, so mark it `#[sink]`; for a closure, use `sink_fn`"
)]
pub trait IsUndo {}

#[diagnostic::do_not_recommend]
impl IsInitializer for Initializer {}
#[diagnostic::do_not_recommend]
impl IsStep for Step {}
#[diagnostic::do_not_recommend]
impl IsSink for Sink {}
#[diagnostic::do_not_recommend]
impl<F: IsSink> IsUndo for F {}
