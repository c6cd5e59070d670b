//! What generated code calls to get argument number `index`, and to hand over what it returns.
//!
//! These are instantiated for every component, so they stay thin and leave the work to code that is not generic.

#![allow(missing_docs, reason = "only generated code names these")]

use std::any::Any;

use super::{Binding, Call};
use crate::core::component::HandoffArguments;
use crate::core::component::probe::ComponentError;
use crate::core::component::shape::Shape;
use crate::core::results::{AnyValue, Cell, Frame, Key, Reach};
use crate::{All, ContextValue, Error, Outcome, Parameter, Source};

#[inline]
pub fn input<'a, T: ?Sized + 'static>(call: &Call<'a>, index: usize) -> Result<&'a T, Error> {
    if let Binding::Input(lens) = &call.node.bindings[index]
        && let Some(lens) = lens.0.downcast_ref::<fn(&Frame) -> Option<&T>>()
        && let Some(input) = lens(call.frame())
    {
        return Ok(input);
    }
    Err(unavailable(call, index))
}

#[inline]
pub fn required<'a, T: Any>(call: &Call<'a>, index: usize) -> Result<&'a T, Error> {
    if let Some(value) = resolve(call, index)
        && let Some(value) = value.downcast_ref()
    {
        return Ok(value);
    }
    Err(unavailable(call, index))
}

#[inline]
pub fn optional<'a, T: Any>(call: &Call<'a>, index: usize) -> Result<Option<&'a T>, Error> {
    let Some(value) = resolve(call, index) else { return Ok(None) };
    value.downcast_ref().map(Some).ok_or_else(|| unavailable(call, index))
}

pub fn all<'a, T: Any>(call: &Call<'a>, index: usize) -> Result<All<'a, T>, Error> {
    let parameter = parameter(call, index);
    if let Binding::Given = call.node.bindings[index] {
        return Ok(given(call, index).filter_map(|value| value.downcast_ref()).collect());
    }
    let (reach, key) = parameter.search().ok_or_else(|| unavailable(call, index))?;
    let mut other_type = None;
    let all = call.every(reach, key, |entry| {
        other_type = other_type.or(Some(entry.ty()).filter(|&ty| ty != parameter.ty));
        entry.get()
    });
    if other_type.is_some() { Err(call.fault(parameter, parameter.ty, other_type)) } else { Ok(all) }
}

pub fn context<'a, T: ContextValue + ?Sized>(call: &Call<'a>, index: usize, key: &str) -> Result<Option<&'a T>, Error> {
    match call.context().get(key) {
        None if call.context().contains(key) => Err(unavailable(call, index)),
        entry => Ok(entry),
    }
}

pub fn present<T>(call: &Call<'_>, index: usize, value: Option<T>) -> Result<T, Error> {
    value.ok_or_else(|| unavailable(call, index))
}

/// Stores the value at once if no wrapper or evaluator has to see it first.
#[inline]
pub fn deliver<S: Shape, E: ComponentError>(call: &Call<'_>, returned: Result<S::Value, E>) -> Result<Outcome, Error> {
    match returned {
        Err(error) => return Err(error.into_error()),
        Ok(_) if const { S::QUANTITY.is_none() } => {}
        Ok(value) if call.node.stores_directly => call.cell().slot.fill::<S>(value),
        Ok(value) => return Ok(Outcome::boxed(Box::new(Some(value)))),
    }
    Ok(Outcome::empty())
}

#[inline]
fn resolve<'a>(call: &Call<'a>, index: usize) -> Option<&'a AnyValue> {
    if let Some(&Binding::OwnCell(cell)) = call.node.bindings.get(index)
        && let Some(value) = call.row.cells.get(cell).and_then(Cell::newest)
    {
        return Some(value);
    }
    look_up(call, index)
}

fn look_up<'a>(call: &Call<'a>, index: usize) -> Option<&'a AnyValue> {
    let bound = match &call.node.bindings[index] {
        Binding::RunCell(cell) => call.frame().root.cells[*cell].newest(),
        Binding::State(state) => Some(&**state),
        Binding::Given => given(call, index).last(),
        Binding::Object => call.row.object(call.frame()),
        Binding::OwnCell(_) | Binding::Input(_) | Binding::Dynamic => None,
    };
    bound.or_else(|| {
        let (reach, key) = parameter(call, index).search()?;
        Some(call.newest(reach, key)?.value)
    })
}

fn given<'a>(call: &Call<'a>, index: usize) -> impl Iterator<Item = &'a AnyValue> {
    call.frame().input::<HandoffArguments>().into_iter().flat_map(move |given| &given.values[index]).map(AsRef::as_ref)
}

#[cold]
fn unavailable(call: &Call<'_>, index: usize) -> Error {
    let parameter = parameter(call, index);
    let found = match parameter.source {
        Source::Context(key) => call.context().type_of(key),
        _ => parameter.search().and_then(|(reach, key)| Some(call.newest(reach, key)?.ty())),
    };
    call.fault(parameter, parameter.ty, found)
}

fn parameter<'a>(call: &Call<'a>, index: usize) -> &'a Parameter {
    &call.node.spec.signature.parameters[index]
}

impl Parameter {
    /// The search that serves it, if it takes results.
    pub(crate) fn search(&self) -> Option<(Reach, Key<'static>)> {
        let (reach, name) = match self.source {
            Source::Current(name) => (Reach::Current, name),
            Source::Latest(name) => (Reach::Inherited, name),
            _ => return None,
        };
        Some((reach, name.map_or(Key::Type(self.ty.id), Key::Name)))
    }
}
