//! Logs failures that have no caller to return to.

use std::fmt;

use tracing::subscriber::NoSubscriber;

use super::sync::contain;

/// Logs a failure that has no caller to return to. Without a `tracing` subscriber it goes to stderr, so that it is
/// never lost.
pub(crate) fn report(failure: fmt::Arguments<'_>) {
    if has_subscriber() {
        tracing::error!(target: "pipeline", "{failure}");
    } else {
        contain(|| eprintln!("{failure}"));
    }
}

/// Like [`report`], but at the level WARN, for trouble that may pass.
#[cfg(any(feature = "__queue", feature = "stream"))]
pub(crate) fn warn(trouble: fmt::Arguments<'_>) {
    if has_subscriber() {
        tracing::warn!(target: "pipeline", "{trouble}");
    } else {
        contain(|| eprintln!("{trouble}"));
    }
}

/// Returns whether a `tracing` subscriber is installed for this thread.
pub(crate) fn has_subscriber() -> bool {
    !tracing::dispatcher::get_default(|subscriber| subscriber.is::<NoSubscriber>())
}
