//! The wrapper that remembers what a step returned for each key.

use std::any::Any;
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
    /// The entries are made on first use, when the capacity is final.
    entries: Arc<OnceLock<Mutex<Entries<V>>>>,
}

/// The calls, by the step's id and the user's key.
type Entries<V> = quick_cache::unsync::Cache<(Arc<str>, ErasedKey), Arc<SharedCall<V>>>;

/// One call that all callers with its key share. If its caller leaves, the next one that waits makes it.
type SharedCall<V> = OnceCell<CallResult<V>>;

/// What a call returned, and when.
struct CallResult<V> {
    /// The value is `None` if the outcome was empty.
    value: Result<Option<V>, Error>,
    ended_at: Instant,
}

impl<V: Any + Clone + Send + Sync> Cache<V> {
    /// Makes a cache whose entries are found by `key`. The key must cover everything that the step's value depends on.
    ///
    /// The parameters of the [`KeyFunction`] are found by their types, whether or not the step takes them.
    pub fn by<Parameters>(key: impl KeyFunction<Parameters>) -> Self {
        Self { key: key.erase(), capacity: 10_000, time_to_live: Duration::from_secs(60), entries: Arc::default() }
    }

    /// Sets how many entries are kept. Beyond that, the least used are dropped. The default is 10,000.
    #[must_use]
    pub fn capacity(self, capacity: usize) -> Self {
        Self { capacity, entries: Arc::default(), ..self }
    }

    /// Sets for how long an entry is used after its call has ended. The default is a minute.
    #[must_use]
    pub fn time_to_live(self, time_to_live: Duration) -> Self {
        Self { time_to_live, ..self }
    }

    /// Returns the call that is running or has succeeded for the key, or else enters a new one.
    fn call_for(&self, key: (Arc<str>, ErasedKey)) -> Arc<SharedCall<V>> {
        let mut entries = lock(self.entries.get_or_init(|| Mutex::new(Entries::new(self.capacity))));
        let is_usable = |ended: &CallResult<V>| ended.value.is_ok() && ended.ended_at.elapsed() < self.time_to_live;
        if let Some(call) = entries.get(&key).filter(|call| call.get().is_none_or(is_usable)) {
            return call.clone();
        }
        let call = Arc::<SharedCall<V>>::default();
        entries.insert(key, call.clone());
        call
    }
}

impl<V: Any + Clone + Send + Sync> Wrapper for Cache<V> {
    async fn around(&self, next: Next<'_>) -> Result<Outcome, Error> {
        let call = next.keyed_call();
        let shared = self.call_for((call.layout().id.clone(), self.key.of(call)?));
        let mut own_result = None;
        let ended = shared.get_or_init(|| async {
            let result = own_result.insert(next.run().await);
            let value = result.as_ref().map(|outcome| outcome.get::<V>().cloned()).map_err(Error::clone);
            CallResult { value, ended_at: Instant::now() }
        });
        let ended = ended.await;
        own_result.unwrap_or_else(|| Ok(ended.value.clone()?.map_or_else(Outcome::empty, Outcome::new)))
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
        Self { key: self.key.clone(), entries: self.entries.clone(), ..*self }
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
