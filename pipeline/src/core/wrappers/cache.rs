//! The wrapper that remembers what a step returned for each key.

use std::any::Any;
use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tokio::sync::OnceCell;
use tokio::time::Instant;

use crate::core::base::{ErasedKey, Type, lock};
use crate::core::execute::{KeyFn, KeyFunction, Next, Wrapper, WrapperProfile};
use crate::core::results::Error;
use crate::core::signature::Outcome;

/// Answers a call with a clone of what the step last returned for the same key. `V` is the type that the step returns,
/// without any `Result`.
///
/// Concurrent calls that miss with the same key share one call, and its error. Errors are not kept. On a
/// [batched](crate::Batch) step, the cache stands around each member, so only the misses join a batch.
///
/// Clones share the entries, which are kept apart by the step's id.
///
/// ```
/// # use std::time::Duration;
/// # use pipeline::prelude::*;
/// #[derive(Clone)]
/// struct Rate(f64);
///
/// #[step]
/// async fn look_up(#[input] currency: &str) -> Rate {
///     Rate(if currency == "EUR" { 1.1 } else { 1.0 })
/// }
///
/// let cache = Cache::<Rate>::by(|currency: &str| currency.to_owned()).time_to_live(Duration::from_secs(10));
/// Pipeline::<String>::builder("rates").step(look_up.wrap(cache)).build()?;
/// # Ok::<(), pipeline::Error>(())
/// ```
pub struct Cache<V> {
    key: KeyFn,
    capacity: usize,
    time_to_live: Duration,
    /// The state is made on first use, when the capacity is final.
    state: Arc<OnceLock<Mutex<CacheState<V>>>>,
}

/// The step's id and the user's key.
type CacheKey = (Arc<str>, ErasedKey);

/// What the clones of a cache share.
struct CacheState<V> {
    entries: quick_cache::unsync::Cache<Arc<CacheKey>, Arc<CacheEntry<V>>>,
    /// The calls that have not ended. They are no entries, so that the capacity never evicts one.
    in_flight: HashMap<Arc<CacheKey>, CallInFlight<V>>,
}

/// What a call returned, and when.
struct CacheEntry<V> {
    /// The value is `None` if the outcome was empty.
    value: Option<V>,
    ended_at: Instant,
}

/// One call that all callers with its key share. If its caller leaves, the next one that waits makes it.
type SharedCall<V> = OnceCell<Result<Arc<CacheEntry<V>>, Error>>;

/// A shared call, and the number of callers that wait for it.
struct CallInFlight<V> {
    call: Arc<SharedCall<V>>,
    callers: usize,
}

/// What the cache has for a key.
enum Lookup<'a, V> {
    Hit(Arc<CacheEntry<V>>),
    Miss(Caller<'a, V>),
}

/// One caller of a call in flight. The call is forgotten when it ends, or when its last caller is dropped.
struct Caller<'a, V> {
    state: &'a Mutex<CacheState<V>>,
    key: Arc<CacheKey>,
    call: Arc<SharedCall<V>>,
}

impl<V: Any + Clone + Send + Sync> Cache<V> {
    /// Makes a cache whose entries are found by `key`. The key must cover everything that the step's value depends on.
    ///
    /// The parameters of the [`KeyFunction`] are found by their types, whether or not the step takes them.
    pub fn by<Parameters>(key: impl KeyFunction<Parameters>) -> Self {
        Self { key: key.erase(), capacity: 10_000, time_to_live: Duration::from_secs(60), state: Arc::default() }
    }

    /// Sets how many entries are kept. Beyond that, the least used are dropped. Calls in flight do not count. The
    /// default is 10,000.
    #[must_use]
    pub fn capacity(self, capacity: usize) -> Self {
        Self { capacity, state: Arc::default(), ..self }
    }

    /// Sets for how long an entry is used after its call has ended. The default is a minute.
    #[must_use]
    pub fn time_to_live(self, time_to_live: Duration) -> Self {
        Self { time_to_live, ..self }
    }

    /// Returns the key's entry if that is fresh. Otherwise it joins the key's call in flight, which may be a new one.
    fn look_up(&self, key: CacheKey) -> Lookup<'_, V> {
        let state = self.state.get_or_init(|| {
            let entries = quick_cache::unsync::Cache::new(self.capacity);
            Mutex::new(CacheState { entries, in_flight: HashMap::new() })
        });
        let mut locked = lock(state);
        if let Some(entry) = locked.entries.get(&key).filter(|entry| entry.ended_at.elapsed() < self.time_to_live) {
            return Lookup::Hit(entry.clone());
        }
        let key = Arc::new(key);
        let in_flight =
            locked.in_flight.entry(key.clone()).or_insert_with(|| CallInFlight { call: Arc::default(), callers: 0 });
        in_flight.callers += 1;
        Lookup::Miss(Caller { state, key, call: in_flight.call.clone() })
    }
}

impl<V: Any + Clone + Send + Sync> CacheEntry<V> {
    fn to_outcome(&self) -> Outcome {
        self.value.clone().map_or_else(Outcome::empty, Outcome::new)
    }
}

impl<V: Any + Clone> Caller<'_, V> {
    /// Ends the shared call, and makes an entry of it if it has succeeded.
    fn end_call(&self, result: &Result<Outcome, Error>) -> Result<Arc<CacheEntry<V>>, Error> {
        let ended = match result {
            Ok(outcome) => Ok(Arc::new(CacheEntry { value: outcome.get::<V>().cloned(), ended_at: Instant::now() })),
            Err(error) => Err(error.clone()),
        };
        let mut state = lock(self.state);
        state.in_flight.remove(&self.key);
        if let Ok(entry) = &ended {
            state.entries.insert(self.key.clone(), entry.clone());
        }
        ended
    }
}

impl<V> Drop for Caller<'_, V> {
    fn drop(&mut self) {
        // A call that has ended is no longer in flight, and a later call may have its key by now.
        if self.call.initialized() {
            return;
        }
        let mut state = lock(self.state);
        if let Some(in_flight) = state.in_flight.get_mut(&self.key)
            && Arc::ptr_eq(&in_flight.call, &self.call)
        {
            in_flight.callers -= 1;
            if in_flight.callers == 0 {
                state.in_flight.remove(&self.key);
            }
        }
    }
}

impl<V: Any + Clone + Send + Sync> Wrapper for Cache<V> {
    async fn around(&self, next: Next<'_>) -> Result<Outcome, Error> {
        let call = next.keyed_call();
        let key = (call.layout().id.clone(), self.key.of(call)?);
        let caller = match self.look_up(key) {
            Lookup::Hit(entry) => return Ok(entry.to_outcome()),
            Lookup::Miss(caller) => caller,
        };
        let mut own_result = None;
        let ended = caller.call.get_or_init(|| async {
            let result = next.run().await;
            caller.end_call(own_result.insert(result))
        });
        let ended = ended.await;
        own_result.unwrap_or_else(|| ended.clone().map(|entry| entry.to_outcome()))
    }

    fn name(&self) -> String {
        format!("Cache({} for {:?}, by {})", self.capacity, self.time_to_live, self.key)
    }

    fn check(&self) -> Result<(), Error> {
        if self.capacity == 0 { Err("the capacity must be at least 1".into()) } else { Ok(()) }
    }

    fn profile(&self) -> WrapperProfile {
        WrapperProfile { key: Some(self.key.clone()), cached_type: Some(Type::of::<V>()), ..WrapperProfile::default() }
    }
}

impl<V> Clone for Cache<V> {
    fn clone(&self) -> Self {
        Self { key: self.key.clone(), state: self.state.clone(), ..*self }
    }
}

impl<V> fmt::Debug for Cache<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache")
            .field("capacity", &self.capacity)
            .field("time_to_live", &self.time_to_live)
            .finish_non_exhaustive()
    }
}
