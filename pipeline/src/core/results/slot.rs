//! The typed storage for what one call returns.
//!
//! A slot is filled through a shared reference, so that running steps can borrow their arguments while others
//! finish. It is emptied and used again by a later run, so a result needs no allocation of its own.

use std::any::Any;
use std::convert::Infallible;
use std::mem;

use spin::Once;

use crate::core::component::shape::{Maybe, One, Several, Shape};

pub(crate) type AnyValue = dyn Any + Send + Sync;
pub(crate) type NewSlot = fn() -> Box<dyn Slot>;

/// Its methods are generated for every type of result, so there are few, and they call little.
pub(crate) trait Slot: Any + Send + Sync {
    /// The item that is `age` places before the newest.
    fn item(&self, age: usize) -> Option<&AnyValue>;
    /// Moves the value out of an `Option<S::Value>`; false if it has another type.
    fn adopt(&self, value: &mut dyn Any) -> bool;
    fn clear(&mut self);
}

/// Only one call ever writes to a slot, so nothing spins. Writing to a `OnceLock` was the largest cost of a step.
struct Typed<S: Shape>(Once<S::Value>);

pub(crate) fn new_slot<S: Shape>() -> Box<dyn Slot> {
    Box::new(Typed::<S>(Once::INIT))
}

impl<S: Shape> Typed<S> {
    #[inline]
    fn set(&self, value: S::Value) {
        let Ok(_) = self.0.try_call_once(|| Ok::<_, Infallible>(value));
    }
}

impl dyn Slot {
    /// Stores a value without boxing it.
    #[inline]
    pub fn fill<S: Shape>(&self, value: S::Value) {
        if let Some(slot) = (self as &dyn Any).downcast_ref::<Typed<S>>() {
            slot.set(value);
        }
    }

    /// [`fill`](Self::fill) for a slot that is not shared yet.
    #[inline]
    pub fn put<S: Shape>(&mut self, value: S::Value) {
        if let Some(cell) = self.cell::<S>() {
            *cell = Once::initialized(value);
        }
    }

    /// Moves the newest item out, if it is a `T`.
    pub fn pop<T: Any + Send + Sync>(&mut self) -> Option<T> {
        if let Some(one) = self.cell::<One<T>>() {
            return mem::take(one).try_into_inner();
        }
        if let Some(maybe) = self.cell::<Maybe<T>>() {
            return maybe.get_mut()?.take();
        }
        self.cell::<Several<T>>()?.get_mut()?.pop()
    }

    pub fn get_mut<T: Any + Send + Sync>(&mut self) -> Option<&mut T> {
        self.cell::<One<T>>()?.get_mut()
    }

    pub fn newest_first(&self) -> impl Iterator<Item = &AnyValue> {
        (0..).map_while(|age| self.item(age))
    }

    fn cell<S: Shape>(&mut self) -> Option<&mut Once<S::Value>> {
        Some(&mut (self as &mut dyn Any).downcast_mut::<Typed<S>>()?.0)
    }
}

impl<S: Shape> Slot for Typed<S> {
    fn item(&self, age: usize) -> Option<&AnyValue> {
        match self.0.get() {
            Some(value) => S::item(value, age),
            None => None,
        }
    }

    fn adopt(&self, value: &mut dyn Any) -> bool {
        let Some(value) = value.downcast_mut::<Option<S::Value>>() else { return false };
        if let Some(value) = value.take() {
            self.set(value);
        }
        true
    }

    fn clear(&mut self) {
        self.0 = Once::INIT;
    }
}
