//! Policies around a call. Those that decide by the clock are state machines that are handed the time.

mod backoff;
mod breaker;
mod concurrency;
mod rate;
mod retry;
mod retry_policy;
mod timeout;
mod wrapper;

pub use backoff::Backoff;
#[cfg(feature = "jobs")]
pub(crate) use backoff::Growth;
pub use breaker::{CircuitBreaker, CircuitState};
pub use concurrency::ConcurrencyLimit;
pub use rate::RateLimit;
pub use retry::Retry;
pub(crate) use retry_policy::{RetryPolicy, RetryScope};
pub use timeout::Timeout;
pub(crate) use wrapper::DynWrapper;
pub use wrapper::{Next, Wrapper};

type ErrorFilter = std::sync::Arc<dyn Fn(&crate::Error) -> bool + Send + Sync>;
