//! The typed storage for what one call returns.
//!
//! A slot is filled through a shared reference, so that running steps can borrow their arguments while others
//! finish. It is emptied and used again by a later run, so a result needs no allocation of its own.

use std::any::Any;
use std::convert::Infallible;
use std::mem;

use spin::Once;

use crate::core::base::AnyValue;
use crate::core::signature::shape::{Maybe, One, Several, Shape};

/// Makes an empty slot for one component's return type.
pub(crate) type NewSlot = fn() -> Box<dyn ResultSlot>;

/// Holds what one call returned. The methods are compiled for every type of result, so they are few and small.
pub(crate) trait ResultSlot: Any + Send + Sync {
    /// Returns the item that is `age` places before the newest.
    fn item(&self, age: usize) -> Option<&AnyValue>;
    /// Moves the value out of an `Option<S::Value>` into the slot. Returns false if `value` has another type.
    fn adopt(&self, value: &mut dyn Any) -> bool;
    fn clear(&mut self);
}

/// The slot for the shape `S`. It uses `spin::Once` because writing to a `OnceLock` was the largest cost of a step.
/// Only one call ever writes to a slot, so nothing spins.
struct TypedSlot<S: Shape>(Once<S::Value>);

/// Makes an empty slot for a value of the shape `S`.
pub(crate) fn new_slot<S: Shape>() -> Box<dyn ResultSlot> {
    Box::new(TypedSlot::<S>(Once::INIT))
}

impl<S: Shape> TypedSlot<S> {
    #[inline]
    fn set(&self, value: S::Value) {
        let Ok(_) = self.0.try_call_once(|| Ok::<_, Infallible>(value));
    }
}

impl dyn ResultSlot {
    /// Stores a value without boxing it.
    #[inline]
    pub fn fill<S: Shape>(&self, value: S::Value) {
        if let Some(slot) = (self as &dyn Any).downcast_ref::<TypedSlot<S>>() {
            slot.set(value);
        }
    }

    /// Like `fill`, but cheaper, for a slot that is not shared yet.
    #[inline]
    pub fn put<S: Shape>(&mut self, value: S::Value) {
        if let Some(typed) = self.typed::<S>() {
            *typed = Once::initialized(value);
        }
    }

    /// Moves the newest item out, if it is a `T`.
    pub fn pop<T: Any + Send + Sync>(&mut self) -> Option<T> {
        if let Some(one) = self.typed::<One<T>>() {
            return mem::take(one).try_into_inner();
        }
        if let Some(maybe) = self.typed::<Maybe<T>>() {
            return maybe.get_mut()?.take();
        }
        self.typed::<Several<T>>()?.get_mut()?.pop()
    }

    pub fn get_mut<T: Any + Send + Sync>(&mut self) -> Option<&mut T> {
        self.typed::<One<T>>()?.get_mut()
    }

    pub fn newest_first(&self) -> impl Iterator<Item = &AnyValue> {
        (0..).map_while(|age| self.item(age))
    }

    /// Returns the storage, if the slot has the shape `S`.
    fn typed<S: Shape>(&mut self) -> Option<&mut Once<S::Value>> {
        Some(&mut (self as &mut dyn Any).downcast_mut::<TypedSlot<S>>()?.0)
    }
}

impl<S: Shape> ResultSlot for TypedSlot<S> {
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
