//! The typed storage for what one component returns: a slot for each row of a table.
//!
//! A slot is filled through a shared reference, so that running steps can borrow their arguments while others
//! finish. It is emptied and used again by a later run, so a result needs no allocation of its own.

use std::any::Any;
use std::convert::Infallible;
use std::mem;

use spin::Once;

use crate::core::base::AnyValue;
use crate::core::signature::SpreadElements;
use crate::core::signature::shape::{Maybe, One, Several, Shape};

/// Makes that many empty slots for one component's return type.
pub(crate) type NewSlots = fn(usize) -> Box<dyn ResultSlots>;

/// Holds what one component's calls returned. The methods are compiled for every type of result, so they are few and
/// small.
pub(crate) trait ResultSlots: Any + Send + Sync {
    /// Returns the item that is `age` places before the newest in that row.
    fn item(&self, row: usize, age: usize) -> Option<&AnyValue>;
    /// Moves the value out of an `Option<S::Value>` into the row's slot. Returns false if `value` has another type.
    fn adopt(&self, row: usize, value: &mut dyn Any) -> bool;
    /// Empties the slot of the first row. Only tables with one row are used again.
    fn clear(&mut self);
}

/// The slots for the shape `S`. They are `spin::Once`s, because writing to a `OnceLock` was the largest cost of a step.
/// Only one call ever writes to a slot, so nothing spins.
struct TypedSlots<S: Shape>(Vec<Once<S::Value>>);

/// Makes empty slots for values of the shape `S`.
pub(crate) fn new_slots<S: Shape>(rows: usize) -> Box<dyn ResultSlots> {
    let mut slots = Vec::with_capacity(rows);
    for _ in 0..rows {
        slots.push(Once::INIT);
    }
    Box::new(TypedSlots::<S>(slots))
}

impl<S: Shape> TypedSlots<S> {
    #[inline]
    fn set(&self, row: usize, value: S::Value) {
        let Ok(_) = self.0.as_slice()[row].try_call_once(|| Ok::<_, Infallible>(value));
    }
}

impl dyn ResultSlots {
    /// Stores a value without boxing it.
    #[inline(always)]
    pub fn fill<S: Shape>(&self, row: usize, value: S::Value) {
        if let Some(slots) = (self as &dyn Any).downcast_ref::<TypedSlots<S>>() {
            slots.set(row, value);
        }
    }

    /// Returns the row's value, if that is a single `T`.
    #[inline(always)]
    pub fn single<T: Any + Send + Sync>(&self, row: usize) -> Option<&T> {
        match (self as &dyn Any).downcast_ref::<TypedSlots<One<T>>>() {
            Some(slots) => slots.0.as_slice()[row].get(),
            None => None,
        }
    }

    /// Like `fill`, but cheaper, for the first slot of a frame that is not shared yet.
    #[inline]
    pub fn put<S: Shape>(&mut self, value: S::Value) {
        if let Some(slot) = self.typed::<S>(0) {
            *slot = Once::initialized(value);
        }
    }

    /// Moves the row's newest `T` out.
    #[inline]
    pub fn pop<T: Any + Send + Sync>(&mut self, row: usize) -> Option<T> {
        if let Some(one) = self.typed::<One<T>>(row) {
            return mem::take(one).try_into_inner();
        }
        if let Some(maybe) = self.typed::<Maybe<T>>(row) {
            return maybe.get_mut()?.take();
        }
        if let Some(many) = self.typed::<Several<T>>(row) {
            return many.get_mut()?.pop();
        }
        let elements = self.typed::<SpreadElements>(row)?.get_mut()?;
        let index = elements.iter().position(|element| element.is::<T>())?;
        Some(*elements.remove(index).downcast().ok()?)
    }

    /// Moves all the row's `T`s to the end of `results`, oldest first.
    #[cfg(feature = "stream")]
    #[inline]
    pub fn move_all<T: Any + Send + Sync>(&mut self, row: usize, results: &mut Vec<T>) {
        if let Some(one) = self.typed::<One<T>>(row) {
            return results.extend(mem::take(one).try_into_inner());
        }
        let before = results.len();
        results.extend(std::iter::from_fn(|| self.pop::<T>(row)));
        results[before..].reverse();
    }

    /// Returns the row's value for changing, if that is a single `T`.
    pub fn get_mut<T: Any + Send + Sync>(&mut self, row: usize) -> Option<&mut T> {
        self.typed::<One<T>>(row)?.get_mut()
    }

    /// Returns the row's slot, if the slots have the shape `S`.
    #[inline]
    fn typed<S: Shape>(&mut self, row: usize) -> Option<&mut Once<S::Value>> {
        (self as &mut dyn Any).downcast_mut::<TypedSlots<S>>()?.0.get_mut(row)
    }
}

impl<S: Shape> ResultSlots for TypedSlots<S> {
    fn item(&self, row: usize, age: usize) -> Option<&AnyValue> {
        match self.0.as_slice()[row].get() {
            Some(value) => S::item(value, age),
            None => None,
        }
    }

    fn adopt(&self, row: usize, value: &mut dyn Any) -> bool {
        let Some(value) = value.downcast_mut::<Option<S::Value>>() else { return false };
        if let Some(value) = value.take() {
            self.set(row, value);
        }
        true
    }

    fn clear(&mut self) {
        self.0.as_mut_slice()[0] = Once::INIT;
    }
}
