//! The error with which a handler puts its job off.

use std::time::Duration;

/// Ends a job's attempt without using it up, and runs the job again after this long.
///
/// Return it as the error of a closure, a step or a sink, or make it the `#[source]` of your own error. A snooze is no
/// failure: [`Retry`](crate::Retry), circuit breakers, error handlers, recovery pipelines and the worker's failure hook
/// all ignore it, also on the job's last attempt. The steps that have finished are undone, because the job starts from
/// its first step again, unless its run is [resumable](crate::jobs::Resumable). A run outside a job just ends with this
/// error.
///
/// ```
/// # #[cfg(any(feature = "jobs", feature = "postgres"))] mod example {
/// use std::time::Duration;
///
/// use pipeline::jobs::Snooze;
/// use pipeline::prelude::*;
///
/// #[step]
/// fn await_upload(#[input] path: &str) -> Result<(), pipeline::Error> {
///     if !std::fs::exists(path)? {
///         return Err(Snooze(Duration::from_secs(30)).into());
///     }
///     Ok(())
/// }
/// # }
/// # fn main() {}
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the job is snoozed for {0:?}")]
#[cfg_attr(not(feature = "__queue"), allow(dead_code, unreachable_pub, reason = "only `jobs` exports it"))]
pub struct Snooze(pub Duration);
