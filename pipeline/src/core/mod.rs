//! The core: annotated components, and the pipeline that runs them once per call.

pub mod argument;
pub mod build;
pub mod component;
pub mod context;
pub mod error;
pub mod lineage;
pub mod observe;
pub mod results;
pub mod run;
pub mod sinks;
pub mod testing;
pub mod wrappers;

use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// No invariant of ours spans a panic, so a poisoned lock is still sound.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Good enough for jitter, and saves a dependency.
pub(crate) fn random() -> u64 {
    RandomState::new().hash_one(())
}
