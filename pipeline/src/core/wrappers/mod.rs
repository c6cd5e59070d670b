//! The wrappers that come with the crate: [`Retry`], [`Timeout`], [`CircuitBreaker`], [`RateLimit`],
//! [`ConcurrencyLimit`] and `Cache`.
//!
//! Each implements [`Wrapper`](crate::Wrapper): it is handed the rest of the call, and decides whether, when and how
//! often to run it. Those that decide by the clock keep their decisions in a state machine that is handed the time.
//! [`RetryPolicy`] and [`Backoff`] are shared with jobs and streams. `keyed` lets the limits and the breaker keep a state
//! for each key.

mod backoff;
mod breaker;
#[cfg(feature = "cache")]
mod cache;
mod concurrency;
mod keyed;
mod rate;
mod retry;
mod retry_policy;
mod timeout;

use std::sync::Arc;

pub use backoff::Backoff;
#[cfg(feature = "__queue")]
pub(crate) use backoff::Growth;
pub use breaker::CircuitBreaker;
#[cfg(feature = "cache")]
pub use cache::Cache;
pub use concurrency::ConcurrencyLimit;
pub use rate::RateLimit;
pub use retry::{FailedAttempt, Retry};
#[cfg(any(feature = "__queue", feature = "stream"))]
pub(crate) use retry_policy::RetryPolicy;
#[cfg(any(feature = "__queue", feature = "stream"))]
pub(crate) use retry_policy::RetryScope;
pub use timeout::Timeout;

use crate::core::results::Error;

/// Returns whether a wrapper should act on an error.
pub(super) type ErrorFilter = Arc<dyn Fn(&Error) -> bool + Send + Sync>;
