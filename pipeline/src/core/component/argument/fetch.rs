//! What generated code calls to get argument number `index`, and to hand over what it returns.
//!
//! These are instantiated for every component, so they stay thin and leave the work to code that is not generic.

#![allow(clippy::missing_errors_doc, reason = "only generated code names these")]

use std::any::Any;

use crate::core::base::AnyValue;
use crate::core::component::probe::ComponentError;
use crate::core::execute::{Binding, Call, HandoffArguments};
use crate::core::results::{All, ContextValue, Error, Frame};
use crate::core::signature::shape::Shape;
use crate::core::signature::{Outcome, Parameter, Source};

/// Whether results are read and stored through code for their own type, which does the same as the general code in less
/// time. A debug build leaves that code out, so that it compiles sooner.
const TAKES_SHORTCUTS: bool = !cfg!(debug_assertions);

/// Fetches an `#[input] &T`.
#[inline]
pub fn input<'a, T: ?Sized + 'static>(call: &Call<'a>, index: usize) -> Result<&'a T, Error> {
    if let Binding::Input(accessor) = &call.node.bindings[index]
        && let Some(accessor) = accessor.0.downcast_ref::<fn(&Frame) -> Option<&T>>()
        && let Some(input) = accessor(call.frame())
    {
        return Ok(input);
    }
    Err(unavailable(call, index))
}

/// Fetches a result, state, payload or object that is taken as `&T`.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn required<'a, T: Any + Send + Sync>(call: &Call<'a>, index: usize) -> Result<&'a T, Error> {
    if const { TAKES_SHORTCUTS }
        && let Some(&Binding::OwnCell(column)) = call.node.bindings.get(index)
        && let Some(value) = call.row.cell(column).single()
    {
        return Ok(value);
    }
    if let Some(value) = resolve(call, index)
        && let Some(value) = value.downcast_ref()
    {
        return Ok(value);
    }
    Err(unavailable(call, index))
}

/// Fetches a result that is taken as `Option<&T>`.
#[inline]
pub fn optional<'a, T: Any>(call: &Call<'a>, index: usize) -> Result<Option<&'a T>, Error> {
    let Some(value) = resolve(call, index) else { return Ok(None) };
    value.downcast_ref().map(Some).ok_or_else(|| unavailable(call, index))
}

/// Fetches the results that are taken as `All<'_, T>`.
pub fn all<'a, T: Any>(call: &Call<'a>, index: usize) -> Result<All<'a, T>, Error> {
    let parameter = parameter(call, index);
    match call.node.bindings[index] {
        Binding::HandedOff => return Ok(handed_off(call, index).filter_map(|value| value.downcast_ref()).collect()),
        Binding::Undone => return Ok(undone(call, index).filter_map(|value| value.downcast_ref()).collect()),
        _ => {}
    }
    let (range, key) = parameter.search().ok_or_else(|| unavailable(call, index))?;
    let mut other_type = None;
    let all = call.every(range, key, |entry| {
        if other_type.is_none() && entry.ty() != parameter.ty {
            other_type = Some(entry.ty());
        }
        entry.get()
    });
    if other_type.is_some() { Err(call.fault(parameter, parameter.ty, other_type)) } else { Ok(all) }
}

/// Fetches a `#[context]` entry. An entry of another type is an error, and a missing one is `None`.
pub fn context<'a, T: ContextValue + ?Sized>(call: &Call<'a>, index: usize, key: &str) -> Result<Option<&'a T>, Error> {
    match call.context().get(key) {
        None if call.context().contains(key) => Err(unavailable(call, index)),
        entry => Ok(entry),
    }
}

/// Turns `None` into the error for a missing argument.
pub fn present<T>(call: &Call<'_>, index: usize, value: Option<T>) -> Result<T, Error> {
    value.ok_or_else(|| unavailable(call, index))
}

/// Takes what the function returned. The value goes straight into its slot, unless a wrapper or evaluator has to see it
/// first.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn deliver<S: Shape, E: ComponentError>(call: &Call<'_>, returned: Result<S::Value, E>) -> Result<Outcome, Error> {
    let mut value = match returned {
        Ok(value) => Some(value),
        Err(error) => return Err(error.into_error()),
    };
    if const { S::QUANTITY.is_some() } {
        if !call.node.stores_directly {
            return Ok(Outcome::boxed(Box::new(value)));
        }
        if const { TAKES_SHORTCUTS } {
            call.cell().slots().fill::<S>(call.row.index, &mut value);
        } else {
            call.cell().adopt(&mut value);
        }
    }
    Ok(Outcome::empty())
}

/// Finds an argument's value by its binding, and searches the results if that gives nothing.
fn resolve<'a>(call: &Call<'a>, index: usize) -> Option<&'a AnyValue> {
    let bound = match &call.node.bindings[index] {
        Binding::Undone => return undone(call, index).next_back(),
        // An undo also sees the results that a failure has retracted, because its step may have used them.
        Binding::OwnCell(column) if call.node.undoes.is_some() => call.row.cell(*column).stored_item(0),
        Binding::RunCell(column) if call.node.undoes.is_some() => call.frame().root().cell(*column).stored_item(0),
        Binding::OwnCell(column) => call.row.cell(*column).newest(),
        Binding::RunCell(column) => call.frame().root().cell(*column).newest(),
        Binding::State(state) => Some(&**state),
        Binding::HandedOff => handed_off(call, index).last(),
        Binding::Object => call.row.object(call.frame()),
        Binding::Input(_) | Binding::Dynamic => None,
    };
    bound.or_else(|| {
        let (range, key) = parameter(call, index).search()?;
        Some(call.newest(range, key)?.value)
    })
}

/// Returns the results for a parameter of the call that `call` undoes, oldest first.
#[cold]
fn undone<'a>(call: &Call<'a>, index: usize) -> impl DoubleEndedIterator<Item = &'a AnyValue> + use<'a> {
    parameter(call, index).search().and_then(|(_, key)| call.undone_results(key)).unwrap_or_default().into_iter()
}

/// Returns the values that were stored for a parameter of a handed-off sink.
fn handed_off<'a>(call: &Call<'a>, index: usize) -> impl Iterator<Item = &'a AnyValue> {
    let values = match call.frame().input::<HandoffArguments>() {
        Some(arguments) => &arguments.values[index][..],
        None => &[],
    };
    values.iter().map(AsRef::as_ref)
}

/// Makes the error for an argument that could not be fetched, naming the type that was found instead, if any.
#[cold]
fn unavailable(call: &Call<'_>, index: usize) -> Error {
    let parameter = parameter(call, index);
    let found = match parameter.source {
        Source::Context(key) => call.context().type_of(key),
        _ if matches!(call.node.bindings[index], Binding::Undone) => None,
        _ => parameter.search().and_then(|(range, key)| Some(call.newest(range, key)?.ty())),
    };
    call.fault(parameter, parameter.ty, found)
}

/// Returns the description of parameter number `index`.
fn parameter<'a>(call: &Call<'a>, index: usize) -> &'a Parameter {
    &call.node.spec.signature.parameters[index]
}
