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
pub mod spelling;
pub mod testing;
#[cfg(any(feature = "jobs", feature = "query"))]
pub mod time;
pub mod wrappers;

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, MutexGuard, PoisonError};

// The other parts of the crate reach the core's private items only through these names.
#[cfg(any(feature = "jobs", feature = "stream"))]
pub(crate) use argument::InputAccessor;
#[cfg(any(feature = "jobs", feature = "stream"))]
pub(crate) use argument::types;
#[cfg(feature = "jobs")]
pub(crate) use component::AsyncBody;
#[cfg(feature = "stream")]
pub(crate) use component::ComponentSpec;
#[cfg(feature = "stream")]
pub(crate) use component::Declaration;
#[cfg(feature = "jobs")]
pub(crate) use component::Handoff;
#[cfg(feature = "jobs")]
pub(crate) use component::HandoffArguments;
#[cfg(feature = "jobs")]
pub(crate) use component::HandoffBinding;
#[cfg(feature = "jobs")]
pub(crate) use component::Invocation;
#[cfg(feature = "jobs")]
pub(crate) use component::InvokeAsync;
#[cfg(any(feature = "jobs", feature = "query"))]
pub(crate) use component::family;
#[cfg(any(feature = "jobs", feature = "query"))]
pub(crate) use component::shape;
#[cfg(any(feature = "jobs", feature = "stream"))]
pub(crate) use error::catch;
#[cfg(any(feature = "jobs", feature = "stream"))]
pub(crate) use error::catch_async;
#[cfg(feature = "stream")]
pub(crate) use observe::mermaid;
#[cfg(feature = "admin")]
pub(crate) use observe::metric_names;
#[cfg(feature = "stream")]
pub(crate) use results::AnyValue;
#[cfg(feature = "jobs")]
pub(crate) use results::Frame;
#[cfg(feature = "stream")]
pub(crate) use run::ErasedPipeline;
#[cfg(feature = "jobs")]
pub(crate) use run::JobAttempt;
#[cfg(feature = "jobs")]
pub(crate) use run::JobScope;
#[cfg(feature = "jobs")]
pub(crate) use run::Ownership;
#[cfg(any(feature = "jobs", feature = "stream"))]
pub(crate) use run::PipelineOwner;
#[cfg(any(feature = "jobs", feature = "stream"))]
pub(crate) use run::Plan;
#[cfg(feature = "stream")]
pub(crate) use run::Run;
#[cfg(feature = "jobs")]
pub(crate) use run::runtime;
#[cfg(any(feature = "jobs", feature = "stream"))]
pub(crate) use sinks::TaskTracker;
#[cfg(feature = "query")]
pub(crate) use spelling::misspelt;
#[cfg(feature = "query")]
pub(crate) use spelling::nearest;
#[cfg(feature = "query")]
pub(crate) use time::LONGEST_MILLIS;
#[cfg(feature = "stream")]
pub(crate) use time::later;
#[cfg(any(feature = "jobs", feature = "query"))]
pub(crate) use time::millis;
use tracing::subscriber::NoSubscriber;
#[cfg(feature = "jobs")]
pub(crate) use wrappers::Growth;
#[cfg(any(feature = "jobs", feature = "stream"))]
pub(crate) use wrappers::{RetryPolicy, RetryScope};

/// No invariant of ours spans a panic, so a poisoned lock is still sound.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Tells of a failure that has no caller to return to. It must not vanish for want of a `tracing` subscriber.
pub(crate) fn report(failure: fmt::Arguments<'_>) {
    if has_subscriber() {
        tracing::error!(target: "pipeline", "{failure}");
    } else {
        error::contain(|| eprintln!("{failure}"));
    }
}

/// Like [`report`], but at the level WARN, for trouble that may pass.
#[cfg(any(feature = "jobs", feature = "stream"))]
pub(crate) fn warn(trouble: fmt::Arguments<'_>) {
    if has_subscriber() {
        tracing::warn!(target: "pipeline", "{trouble}");
    } else {
        error::contain(|| eprintln!("{trouble}"));
    }
}

pub(crate) fn has_subscriber() -> bool {
    !tracing::dispatcher::get_default(|subscriber| subscriber.is::<NoSubscriber>())
}

/// The text, cut to at most `limit` bytes and marked if it was longer.
#[cfg(feature = "jobs")]
pub(crate) fn cut(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        text.to_owned()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(limit - '…'.len_utf8())])
    }
}

pub(crate) fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Keyed by the system's randomness, so unlike that of any other process. It is not for secrets.
pub(crate) fn random() -> u64 {
    RandomState::new().hash_one(())
}
