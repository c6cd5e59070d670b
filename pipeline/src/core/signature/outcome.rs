//! The value that a call returned, with its type erased.

use std::any::{Any, TypeId};
use std::fmt;

use crate::core::base::AnyValue;

/// What a call returned, on its way out through the wrappers.
///
/// An outcome holds the function's value without the `Result` around it: a `T`, an `Option<T>` or a `Many<T>`. For a
/// batched component, the value is the `Vec` of answers.
#[derive(Default)]
pub struct Outcome(Option<Box<BoxedValue>>);

/// Holds an `Option` of the returned value, so that a slot can move the value out. [`Outcome`] boxes this again to be
/// one word, so that a `Result<Outcome, Error>` is returned in registers. Most calls have an empty outcome, because their
/// value has gone straight into its slot.
struct BoxedValue(Box<AnyValue>);

impl Outcome {
    /// Makes an outcome to return in place of the component's own, as a cache or a fallback does. `value` must have the
    /// type that the component returns.
    pub fn new<T: Any + Send + Sync>(value: T) -> Self {
        if TypeId::of::<T>() == TypeId::of::<()>() { Self::empty() } else { Self::boxed(Box::new(Some(value))) }
    }

    /// Makes an outcome from a boxed `Option` of the value.
    pub(crate) fn boxed(value: Box<AnyValue>) -> Self {
        Self(Some(Box::new(BoxedValue(value))))
    }

    /// Returns the boxed `Option` of the value, unless the outcome is empty.
    pub(crate) fn into_boxed(self) -> Option<Box<AnyValue>> {
        Some(self.0?.0)
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Makes an outcome that registers nothing, like a sink's.
    #[inline]
    pub fn empty() -> Self {
        Self(None)
    }

    /// Returns the value, if it is a `T`.
    pub fn get<T: Any>(&self) -> Option<&T> {
        self.0.as_ref()?.0.downcast_ref::<Option<T>>()?.as_ref()
    }

    /// Returns the value for changing, if it is a `T`.
    pub fn get_mut<T: Any>(&mut self) -> Option<&mut T> {
        self.0.as_mut()?.0.downcast_mut::<Option<T>>()?.as_mut()
    }

    /// Empties the outcome, and returns its value if that is a `T`.
    pub(crate) fn take<T: Any>(&mut self) -> Option<T> {
        self.0.take()?.0.downcast_mut::<Option<T>>()?.take()
    }
}

impl fmt::Debug for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outcome").field("is_empty", &self.0.is_none()).finish()
    }
}
