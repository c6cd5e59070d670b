//! The part of an error that says how long to wait before the next attempt.

use std::time::Duration;

/// Says how long to wait before trying again, as the HTTP header `Retry-After` does.
///
/// Make it the `#[source]` of your own error, or use [`Error::retry_after`](crate::Error::retry_after). The next attempt
/// then waits at least that long, up to a cap: a minute for [`Retry`](crate::Retry) and in a stream, and a day in a job.
///
/// ```
/// # use std::time::Duration;
/// # use pipeline::prelude::*;
/// #[derive(Debug, thiserror::Error)]
/// enum ApiError {
///     #[error("too many requests")]
///     TooManyRequests(#[source] RetryAfter),
/// }
///
/// let error = pipeline::Error::from(ApiError::TooManyRequests(RetryAfter(Duration::from_secs(2))));
/// assert_eq!(error.requested_wait(), Some(Duration::from_secs(2)));
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("retry after {0:?}")]
pub struct RetryAfter(pub Duration);
