//! Keys whose type is erased, and a map that keeps some state for each key until the key is idle.

use std::any::Any;
use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

use super::sync::lock;

/// A map looks for idle keys after at most this many uses, or after as many uses as it has keys.
const USES_BETWEEN_SWEEPS: usize = 64;
/// A map that is used rarely looks for idle keys this often, plus [`SWEEP_DELAY_PER_KEY`] for each of its keys.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
const SWEEP_DELAY_PER_KEY: Duration = Duration::from_micros(10);

/// What a user's key function returned. Keys of different types are never equal.
pub(crate) struct ErasedKey(Box<dyn DynKey>);

/// `Hash` and `Eq` in a form that can be a trait object.
trait DynKey: Any + Send + Sync {
    fn equals(&self, other: &dyn Any) -> bool;
    fn hash_into(&self, hasher: &mut dyn Hasher);
}

impl<K: Hash + Eq + Any + Send + Sync> DynKey for K {
    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }

    fn hash_into(&self, mut hasher: &mut dyn Hasher) {
        self.hash(&mut hasher);
    }
}

impl ErasedKey {
    pub fn new(key: impl Hash + Eq + Any + Send + Sync) -> Self {
        Self(Box::new(key))
    }
}

impl PartialEq for ErasedKey {
    fn eq(&self, other: &Self) -> bool {
        (*self.0).equals(&*other.0)
    }
}

impl Eq for ErasedKey {}

impl Hash for ErasedKey {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (*self.0).hash_into(hasher);
    }
}

/// The state that is kept for one key.
pub(crate) trait KeyState {
    /// Returns whether a new state would do as well as this one. The map asks only while nobody holds the state.
    fn is_idle(&self, now: Instant) -> bool;
}

/// Holds a state for each key that is in use. Idle keys are swept out as the map is used, so it has at most about twice
/// as many entries as there are busy keys.
pub(crate) struct KeyedStates<K, S>(Mutex<StateMap<K, S>>);

/// The part of a [`KeyedStates`] that is behind its lock.
struct StateMap<K, S> {
    states: HashMap<K, Arc<S>>,
    uses_until_sweep: usize,
    next_sweep: Option<Instant>,
}

impl<K, S> Default for KeyedStates<K, S> {
    fn default() -> Self {
        Self(Mutex::new(StateMap { states: HashMap::new(), uses_until_sweep: 0, next_sweep: None }))
    }
}

impl<K: Hash + Eq, S: KeyState> KeyedStates<K, S> {
    /// Returns the key's state, which `new_state` makes if the key has none.
    pub fn get(&self, key: K, now: Instant, new_state: impl FnOnce() -> S) -> Arc<S> {
        let mut map = lock(&self.0);
        if map.uses_until_sweep == 0 || map.next_sweep.is_none_or(|due| due <= now) {
            map.sweep(now);
        }
        map.uses_until_sweep -= 1;
        map.states.entry(key).or_insert_with(|| Arc::new(new_state())).clone()
    }

    /// Returns the states of all keys.
    pub fn all(&self) -> Vec<Arc<S>> {
        lock(&self.0).states.values().cloned().collect()
    }
}

impl<K: Hash + Eq, S: KeyState> StateMap<K, S> {
    /// Removes the idle keys, and puts the next sweep far enough off that sweeping costs each use a constant time.
    fn sweep(&mut self, now: Instant) {
        self.states.retain(|_, state| Arc::strong_count(state) > 1 || !state.is_idle(now));
        let keys = self.states.len();
        self.uses_until_sweep = keys.max(USES_BETWEEN_SWEEPS);
        self.states.shrink_to(2 * self.uses_until_sweep);
        self.next_sweep = Some(now + SWEEP_INTERVAL + SWEEP_DELAY_PER_KEY.saturating_mul(keys as u32));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct BusyUntil(Instant);

    impl KeyState for BusyUntil {
        fn is_idle(&self, now: Instant) -> bool {
            now >= self.0
        }
    }

    #[test]
    fn a_key_stays_while_it_is_held_or_busy() {
        let states = KeyedStates::default();
        let start = Instant::now();
        let minute = Duration::from_secs(60);
        let held = states.get(0, start, || BusyUntil(start));
        states.get(1, start, || BusyUntil(start + minute));
        for key in 2..10_000 {
            states.get(key, start, || BusyUntil(start));
        }
        assert!(states.all().len() <= 2 + USES_BETWEEN_SWEEPS);
        assert_eq!(states.get(1, start, || BusyUntil(start)).0, start + minute);

        assert!(Arc::ptr_eq(&states.get(0, start + minute, || BusyUntil(start)), &held));
        assert_eq!(states.all().len(), 1);
    }
}
