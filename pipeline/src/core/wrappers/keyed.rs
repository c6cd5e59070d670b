//! The state that a limit or a breaker keeps for each key, once it has been given `by`.

use std::sync::Arc;

use tokio::time::Instant;

use crate::core::base::{ErasedKey, KeyState, KeyedStates};
use crate::core::execute::{KeyFn, Next};
use crate::core::results::Error;

/// A key function, and a state `S` for each key that is in use. Clones share the states.
pub(super) struct StatesByKey<S> {
    pub key: KeyFn,
    states: Arc<KeyedStates<ErasedKey, S>>,
}

impl<S: KeyState> StatesByKey<S> {
    pub fn new(key: KeyFn) -> Self {
        Self { key, states: Arc::default() }
    }

    /// Returns the state of the call's key, which `new_state` makes if the key has none.
    pub fn state_of(&self, next: Next<'_>, new_state: impl FnOnce() -> S) -> Result<Arc<S>, Error> {
        Ok(self.states.get(self.key.of(next.keyed_call())?, Instant::now(), new_state))
    }

    /// Returns the states of all keys.
    pub fn all(&self) -> Vec<Arc<S>> {
        self.states.all()
    }
}

/// Returns the end of a wrapper's name, which says by which type it keeps calls apart.
pub(super) fn name_suffix<S>(by_key: Option<&StatesByKey<S>>) -> String {
    by_key.map(|states| format!(", by {}", states.key)).unwrap_or_default()
}

impl<S> Clone for StatesByKey<S> {
    fn clone(&self) -> Self {
        Self { key: self.key.clone(), states: self.states.clone() }
    }
}

impl<S> std::fmt::Debug for StatesByKey<S> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Debug::fmt(&self.key, f)
    }
}
