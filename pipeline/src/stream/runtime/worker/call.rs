//! One call of a task's function, with its timeout.

use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::TaskWorker;
use crate::core::{catch, catch_async, millis};
use crate::records::format_duration;
use crate::stream::model::{Item, Segment, SegmentOrigin};
use crate::stream::operators::{DetachedWork, TaskFunction, function};
use crate::{Context, Error};

/// How a call ended.
pub enum CallOutcome<O> {
    Returned(Vec<O>),
    Failed(Error),
    /// The call was cancelled after this long.
    TimedOut(Duration),
}

impl<O> From<Result<Vec<O>, Error>> for CallOutcome<O> {
    fn from(result: Result<Vec<O>, Error>) -> Self {
        match result {
            Ok(outputs) => Self::Returned(outputs),
            Err(error) => Self::Failed(error),
        }
    }
}

impl<I: Segment, O: Segment> TaskWorker<I, O> {
    /// Calls the function on one segment, once `detached`, the work of the segment's last call, has ended. This call's
    /// own work is left in its place.
    pub(super) async fn call(
        &self,
        item: &Item<I>,
        context: &Context,
        detached: &mut Option<DetachedWork>,
    ) -> CallOutcome<O> {
        let items = match &self.function {
            TaskFunction::Call(call) => {
                if let Some(earlier) = detached.take() {
                    earlier.finished().await;
                }
                let (future, work) = function::start(call, &item.value, context.clone());
                *detached = work;
                return self.await_with_timeout(future, detached.as_ref(), item.origin).await;
            }
            TaskFunction::Identity(same) => Ok(same(vec![item.clone()])),
            TaskFunction::WholeBatch(apply) => {
                catch(|| apply(vec![item.clone()], false).map(|applied| applied.items).map_err(|(_, error)| error))
            }
        };
        match items {
            Ok(items) => CallOutcome::Returned(items.into_iter().map(|item| item.value).collect()),
            Err(error) => CallOutcome::Failed(error),
        }
    }

    /// Awaits a call, and cancels it after the pending timeout of the input that `origin` names.
    pub(super) async fn await_with_timeout<T>(
        &self,
        call: BoxFuture<'static, Result<Vec<T>, Error>>,
        detached: Option<&DetachedWork>,
        origin: SegmentOrigin,
    ) -> CallOutcome<T> {
        let mut call = pin!(catch_async(call));
        // Most calls end at once, and need no timer.
        if let Some(result) = (&mut call).now_or_never() {
            return result.into();
        }
        let delivery = &self.pool.shared.inputs[origin.input()].delivery;
        let check_interval = millis(delivery.input_retry_timeout);
        let limit = Duration::from_millis(millis(delivery.pending_timeout).next_multiple_of(check_interval));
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
            self.pool.shared.monitor.warn(format!(
                "task `{}`: a call has run for over {} and cannot be cancelled, so the task waits for it",
                self.pool.name,
                format_duration(limit)
            ));
            tokio::select! {
                biased;
                result = &mut call => return result.into(),
                _ = detached.finished() => {}
            }
        }
    }
}
