//! The typed storage for what one component returns: a slot for each row of a table, in chunks of a few rows.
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

/// The number of slots in a chunk. A vector of any length would be much more code to compile for each type of result,
/// and a longer chunk would waste memory in the tables that have one row.
pub(super) const ROWS_PER_CHUNK: usize = 4;

#[inline]
fn index_in_chunk(row: usize) -> usize {
    row % ROWS_PER_CHUNK
}

/// Makes an empty chunk for one component's return type.
pub(crate) type NewSlots = fn() -> Box<dyn ResultSlots>;

/// A chunk of what one component's calls returned. A `row` is one of the table's rows that lie in this chunk. The methods
/// are compiled for every type of result, so they are few and small.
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
struct TypedSlots<S: Shape>([Once<S::Value>; ROWS_PER_CHUNK]);

/// Makes empty slots for values of the shape `S`.
pub(crate) fn new_slots<S: Shape>() -> Box<dyn ResultSlots> {
    Box::new(TypedSlots::<S>([Once::INIT; ROWS_PER_CHUNK]))
}

impl<S: Shape> TypedSlots<S> {
    /// Moves the value, if there is one, into the row's slot.
    #[inline]
    fn set(&self, row: usize, value: &mut Option<S::Value>) {
        let slot = &self.0[index_in_chunk(row)];
        if let Some(value) = value.take() {
            let Ok(_) = slot.try_call_once(|| Ok::<_, Infallible>(value));
        }
    }
}

impl dyn ResultSlots {
    /// Like [`ResultSlots::adopt`], but the compiler can inline it.
    #[inline(always)]
    pub fn fill<S: Shape>(&self, row: usize, value: &mut Option<S::Value>) {
        if let Some(slots) = (self as &dyn Any).downcast_ref::<TypedSlots<S>>() {
            slots.set(row, value);
        }
    }

    /// Returns the row's value, if that is a single `T`.
    #[inline(always)]
    pub fn single<T: Any + Send + Sync>(&self, row: usize) -> Option<&T> {
        match (self as &dyn Any).downcast_ref::<TypedSlots<One<T>>>() {
            Some(slots) => slots.0[index_in_chunk(row)].get(),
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
        Some(&mut (self as &mut dyn Any).downcast_mut::<TypedSlots<S>>()?.0[index_in_chunk(row)])
    }
}

impl<S: Shape> ResultSlots for TypedSlots<S> {
    fn item(&self, row: usize, age: usize) -> Option<&AnyValue> {
        match self.0[index_in_chunk(row)].get() {
            Some(value) => S::item(value, age),
            None => None,
        }
    }

    fn adopt(&self, row: usize, value: &mut dyn Any) -> bool {
        let Some(value) = value.downcast_mut::<Option<S::Value>>() else { return false };
        self.set(row, value);
        true
    }

    fn clear(&mut self) {
        self.0[0] = Once::INIT;
    }
}
