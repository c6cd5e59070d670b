//! The typed storage for what one call returns.
//!
//! A slot is filled through a shared reference, so that running steps can borrow their arguments while others
//! finish. It is emptied and used again by a later run, so a result needs no allocation of its own.

use std::any::Any;

use spin::Once;

use crate::core::component::shape::Shape;

pub(crate) type AnyValue = dyn Any + Send + Sync;
pub(crate) type NewSlot = fn() -> Box<dyn Slot>;

pub(crate) trait Slot: Any + Send + Sync {
    /// The item that is `age` places before the newest.
    fn item(&self, age: usize) -> Option<&AnyValue>;
    /// Stores a value; false if it has another type.
    fn adopt(&self, value: Box<AnyValue>) -> bool;
    fn pop(&mut self) -> Option<Box<AnyValue>>;
    fn clear(&mut self);
}

/// Only one call ever writes to a slot, so nothing spins. Writing to a `OnceLock` was the largest cost of a step.
struct Typed<S: Shape>(Once<S::Value>);

pub(crate) fn new_slot<S: Shape>() -> Box<dyn Slot> {
    Box::new(Typed::<S>(Once::new()))
}

impl dyn Slot {
    /// Stores a value without boxing it, or hands it back if the slot has another shape.
    #[inline]
    pub fn fill<S: Shape>(&self, value: S::Value) -> Result<(), S::Value> {
        match (self as &dyn Any).downcast_ref::<Typed<S>>() {
            Some(slot) => slot.0.call_once(|| value),
            None => return Err(value),
        };
        Ok(())
    }

    /// [`fill`](Self::fill) for a slot that is not shared yet.
    #[inline]
    pub fn put<S: Shape>(&mut self, value: S::Value) {
        if let Some(slot) = (self as &mut dyn Any).downcast_mut::<Typed<S>>() {
            slot.0 = Once::initialized(value);
        }
    }

    pub fn newest_first(&self) -> impl Iterator<Item = &AnyValue> {
        (0..).map_while(|age| self.item(age))
    }
}

impl<S: Shape> Slot for Typed<S> {
    fn item(&self, age: usize) -> Option<&AnyValue> {
        let items = S::items(self.0.get()?);
        if age < items.len() { Some(&items[items.len() - 1 - age]) } else { None }
    }

    fn adopt(&self, value: Box<AnyValue>) -> bool {
        match value.downcast() {
            Ok(value) => self.0.call_once(|| *value),
            Err(_) => return false,
        };
        true
    }

    fn pop(&mut self) -> Option<Box<AnyValue>> {
        let (item, rest) = S::split_last(std::mem::take(&mut self.0).try_into_inner()?);
        if let Some(rest) = rest {
            self.0 = Once::initialized(rest);
        }
        Some(Box::new(item?))
    }

    fn clear(&mut self) {
        self.0 = Once::new();
    }
}
