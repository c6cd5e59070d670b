//! Repeats a request while its store is unavailable.

use std::time::Duration;

use tokio::time::Instant;

use super::error::StoreError;
use crate::Backoff;

/// Tries until the store is available, or `deadline` has passed. A full store is an error at once.
pub(crate) async fn retry_until<T, F: Future<Output = Result<T, StoreError>>>(
    deadline: Instant,
    attempt: impl FnMut() -> F,
) -> Result<T, StoreError> {
    retry_while(attempt, |error| matches!(error, StoreError::Unavailable { .. }) && Instant::now() < deadline).await
}

/// Tries until the store is available and has room, for a caller that is cancelled instead of timed out. It logs a
/// warning when it first finds the store full.
#[cfg(all(feature = "stream", feature = "__queue"))]
pub(crate) async fn until_available<T, F: Future<Output = Result<T, StoreError>>>(
    attempt: impl FnMut() -> F,
) -> Result<T, StoreError> {
    let mut has_warned = false;
    retry_while(attempt, |error| {
        if matches!(error, StoreError::Full { .. }) && !has_warned {
            has_warned = true;
            crate::core::warn(format_args!("{error}; it is tried again"));
        }
        error.is_transient()
    })
    .await
}

/// Tries again, after a short pause, for as long as `is_retried` accepts the error.
pub(crate) async fn retry_while<T, F: Future<Output = Result<T, StoreError>>>(
    mut attempt: impl FnMut() -> F,
    mut is_retried: impl FnMut(&StoreError) -> bool,
) -> Result<T, StoreError> {
    let backoff = Backoff::exponential(Duration::from_millis(10)).jittered().capped(Duration::from_millis(250));
    let mut failures = 0_u32;
    loop {
        match attempt().await {
            Err(error) if is_retried(&error) => failures = failures.saturating_add(1),
            result => return result,
        }
        tokio::time::sleep(backoff.delay_after(failures)).await;
    }
}
