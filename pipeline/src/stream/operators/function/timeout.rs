//! Waits for one call of a task's function, within the timeout of the segment's input.

use std::pin::{Pin, pin};
use std::time::Duration;

use futures_util::FutureExt;

use super::detached::DetachedWork;
use crate::Error;
use crate::stream::model::SegmentOrigin;

/// How a call ended. `T` is what it returns.
pub enum CallOutcome<T> {
    Returned(T),
    Failed(Error),
    /// The call was cancelled after this long.
    TimedOut(Duration),
}

impl<T> From<Result<T, Error>> for CallOutcome<T> {
    fn from(result: Result<T, Error>) -> Self {
        result.map_or_else(Self::Failed, Self::Returned)
    }
}

/// The timeouts of a task's calls. The runtime implements this.
pub trait CallTimeouts: Sync {
    /// Returns how long a call on a segment with that origin may take.
    fn limit(&self, origin: SegmentOrigin) -> Duration;

    /// Warns that a call has taken longer than `limit`, and cannot be cancelled.
    fn warn_of_overrun(&self, limit: Duration);
}

/// Awaits a call, and cancels it after its timeout, unless it has work under way that would go on.
#[inline]
pub async fn await_with_timeout<T>(
    call: impl Future<Output = Result<T, Error>>,
    detached: Option<&DetachedWork>,
    origin: SegmentOrigin,
    timeouts: &dyn CallTimeouts,
) -> CallOutcome<T> {
    let mut call = pin!(call);
    // Most calls end at once, and need no timer.
    match (&mut call).now_or_never() {
        Some(result) => result.into(),
        None => await_pending(call, detached, origin, timeouts).await,
    }
}

/// Does the work of [`await_with_timeout`] for a call that has not ended at its first poll.
async fn await_pending<T>(
    mut call: Pin<&mut impl Future<Output = Result<T, Error>>>,
    detached: Option<&DetachedWork>,
    origin: SegmentOrigin,
    timeouts: &dyn CallTimeouts,
) -> CallOutcome<T> {
    let limit = timeouts.limit(origin);
    loop {
        if let Ok(result) = tokio::time::timeout(limit, &mut call).await {
            return result.into();
        }
        let Some(detached) = detached else { return CallOutcome::TimedOut(limit) };
        if detached.can_be_cancelled() {
            // A background sink may have ended since the last poll, and that poll may start other work.
            if let Some(result) = (&mut call).now_or_never() {
                return result.into();
            }
            if detached.can_be_cancelled() {
                detached.cancel_sink();
                return CallOutcome::TimedOut(limit);
            }
        }
        // A replay would repeat work that may yet succeed. The timeout starts again when that work has ended.
        timeouts.warn_of_overrun(limit);
        tokio::select! {
            biased;
            result = &mut call => return result.into(),
            _ = detached.finished() => {}
        }
    }
}
