//! The value that a call returned, with its type erased.

use std::any::{Any, TypeId};
use std::fmt;

use super::strategy::Strategy;
use crate::core::base::AnyValue;

/// What a call returned, on its way out through the wrappers.
///
/// It holds the function's value without the `Result` around it: a `T`, an `Option<T>` or a `Many<T>`. For a
/// batched component, that is the `Vec` of answers.
#[derive(Default)]
pub struct Outcome(
    /// The box holds an `Option` of the value, so that a slot can move the value out.
    pub(crate) Option<Box<AnyValue>>,
);

impl Outcome {
    /// Makes an outcome to return in place of the component's own, as a cache or a fallback does. `value` must have the
    /// type that the component returns.
    pub fn new<T: Any + Send + Sync>(value: T) -> Self {
        if TypeId::of::<T>() == TypeId::of::<()>() { Self::empty() } else { Self(Some(Box::new(Some(value)))) }
    }

    /// Makes an outcome that registers nothing, like a sink's.
    #[inline]
    pub fn empty() -> Self {
        Self(None)
    }

    /// Returns the value, if it is a `T`.
    pub fn get<T: Any>(&self) -> Option<&T> {
        self.0.as_ref()?.downcast_ref::<Option<T>>()?.as_ref()
    }

    /// Returns the value for changing, if it is a `T`.
    pub fn get_mut<T: Any>(&mut self) -> Option<&mut T> {
        self.0.as_mut()?.downcast_mut::<Option<T>>()?.as_mut()
    }

    /// Drops the value if the strategy is `Skip`, and passes the strategy on.
    pub(crate) fn clear_if_skipped(&mut self, strategy: Strategy) -> Strategy {
        if strategy == Strategy::Skip {
            self.0 = None;
        }
        strategy
    }
}

impl fmt::Debug for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outcome").field("is_empty", &self.0.is_none()).finish()
    }
}
