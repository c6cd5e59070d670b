//! Finds the parameter of a key's or a case's closure by its type alone.

use std::any::{Any, TypeId};
use std::fmt;
use std::hash::Hash;
use std::sync::Arc;

use super::Call;
use crate::core::base::{AnyValue, ErasedKey, Type};
use crate::core::execute::plan::HandoffArguments;
use crate::core::results::{ContextValue, Error};

impl<'a> Call<'a> {
    /// Returns the call's object, the run's newest result, the payload or the input, whichever is the first to be a `T`.
    pub(crate) fn look_up<T: ContextValue + ?Sized>(&self) -> Option<&'a T> {
        T::read(self.look_up_erased(T::STORED.id)?)
    }

    fn look_up_erased(&self, ty: TypeId) -> Option<&'a AnyValue> {
        let frame = self.frame();
        let has_type = |value: &&AnyValue| (*value).type_id() == ty;
        let own = self.row.object(frame).filter(has_type).or_else(|| self.newest_current(ty));
        let found =
            own.or_else(|| frame.payload().filter(has_type)).or_else(|| frame.input.item(0, 0).filter(has_type));
        found.or_else(|| frame.input::<HandoffArguments>()?.all_values().find(has_type))
    }
}

/// A key function with its types erased. It gives `None` if the run has no value for its parameter.
type ErasedKeyFn = dyn Fn(&Call<'_>) -> Option<ErasedKey> + Send + Sync;

/// A user's function that gives each call a key, such as its tenant.
#[derive(Clone)]
pub(crate) struct KeyFn {
    /// The type of the function's parameter.
    pub parameter: Type,
    function: Arc<ErasedKeyFn>,
}

impl KeyFn {
    pub fn new<T: ContextValue + ?Sized, K: Hash + Eq + Any + Send + Sync>(
        key: impl Fn(&T) -> K + Send + Sync + 'static,
    ) -> Self {
        Self { parameter: T::STORED, function: Arc::new(move |call| Some(ErasedKey::new(key(call.look_up()?)))) }
    }

    /// Returns the key of a call.
    pub fn of(&self, call: &Call<'_>) -> Result<ErasedKey, Error> {
        (self.function)(call).ok_or_else(|| call.fault(format_args!("key: &{}", self.parameter), self.parameter, None))
    }
}

impl fmt::Debug for KeyFn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "|&{}| ..", self.parameter)
    }
}
