//! The calls of a task's function on single segments, with their timeouts.

use std::collections::VecDeque;
use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::task::unconstrained;
use tokio::time::{Instant, sleep_until};

use super::TaskWorker;
use super::attempt::{RoutedOutput, SegmentAttempt, WorkerOutput};
use crate::Context;
use crate::core::{catch, catch_async, millis};
use crate::records::format_duration;
use crate::stream::model::{Item, Segment, SegmentOrigin};
use crate::stream::operators::{
    AppliedBatch, CallOutcome, CallTimeouts, CallsInTurn, ComponentFunction, DetachedWork, FailedCall, StartedCall,
    TaskFunction, await_with_timeout,
};
use crate::stream::runtime::context::EarlyExit;
use crate::stream::runtime::pool::WorkerPool;

impl<I: Segment, O: Segment> TaskWorker<I, O> {
    /// Calls the function on the first segment of the queue, and leaves the outcome in its attempt.
    ///
    /// A function with batched components is called on all the queue's segments at once, so that they share batches.
    pub(super) async fn call_first(
        &self,
        queue: &mut VecDeque<SegmentAttempt<I, O>>,
        context: &Context,
    ) -> Result<(), EarlyExit> {
        let overlaps = matches!(&self.function, TaskFunction::Call(function) if function.in_turn.is_none());
        if !overlaps {
            let attempt = &mut queue[0];
            self.wait_until(attempt.not_before.take()).await?;
            self.call_attempt(attempt, context).await;
            return Ok(());
        }
        let mut due: Vec<_> = queue.iter_mut().filter(|attempt| attempt.outcome.is_none()).collect();
        self.wait_until(due.iter_mut().filter_map(|attempt| attempt.not_before.take()).max()).await?;
        if let TaskFunction::Call(ComponentFunction { in_batches: Some(in_batches), .. }) = &self.function
            && !in_batches.is_observed()
            && due.iter().all(|attempt| attempt.detached.is_none())
            && due.iter().all(|attempt| self.have_same_timeout(attempt.item.origin, due[0].item.origin))
        {
            let segments: Vec<_> = due.iter().map(|attempt| &attempt.item).collect();
            let outcomes = in_batches.call_all(&segments, &*self.pool).await;
            for (attempt, outcome) in due.into_iter().zip(outcomes) {
                attempt.outcome = Some(outcome);
            }
            return Ok(());
        }
        let mut calls = pin!(join_all(due.into_iter().map(|attempt| self.call_attempt(attempt, context))));
        // `unconstrained` keeps tokio from making the calls yield, so one poll starts them all. No other segment can
        // join a batched component's batch after that, so the batches are closed without waiting for their timeout.
        if unconstrained(&mut calls).now_or_never().is_none() {
            if let TaskFunction::Call(function) = &self.function
                && let Some(pipeline) = &function.flushed
            {
                pipeline.plan().flush_batches();
            }
            calls.await;
        }
        Ok(())
    }

    /// Returns whether the calls on segments with these origins may take equally long.
    fn have_same_timeout(&self, first: SegmentOrigin, second: SegmentOrigin) -> bool {
        first.input() == second.input() || self.pool.limit(first) == self.pool.limit(second)
    }

    /// Moves the attempt's segment into a call, which saves a clone. If the call succeeds, its outputs are added to
    /// `output`. Otherwise the attempt is returned, with the call's outcome in it.
    pub(super) async fn call_by_value(
        &self,
        in_turn: &dyn CallsInTurn<I, O>,
        attempt: SegmentAttempt<I, O>,
        context: &Context,
        output: &mut WorkerOutput<I, O>,
    ) -> Option<SegmentAttempt<I, O>> {
        let mut applied = AppliedBatch { items: Vec::new(), sources: None, filtered: 0 };
        let mut segments = vec![attempt.item].into_iter();
        let failed = in_turn.call_each(&mut segments, &mut applied, context, &*self.pool).await;
        if let Some(FailedCall { segment, outcome, detached }) = failed {
            return Some(SegmentAttempt { item: segment, outcome: Some(outcome), detached, ..attempt });
        }
        let source = attempt.index;
        output.counts.filtered += applied.filtered as u64;
        output.outputs.extend(applied.items.into_iter().map(|item| RoutedOutput { source, decision: None, item }));
        None
    }

    /// Calls the function on the attempt's segment, and leaves the outcome in the attempt.
    async fn call_attempt(&self, attempt: &mut SegmentAttempt<I, O>, context: &Context) {
        let context_with_id = self.passes_segment_ids.then(|| self.context_with_id(context, attempt));
        let context = context_with_id.as_ref().unwrap_or(context);
        attempt.outcome = Some(self.call(&attempt.item, context, &mut attempt.detached).await);
    }

    /// Returns a copy of the context with the segment's id, by which a sink can recognize a repeat.
    pub(super) fn context_with_id(&self, context: &Context, attempt: &SegmentAttempt<I, O>) -> Context {
        let json = serde_json::to_vec(&attempt.item.value).unwrap_or_default();
        context.clone().with("segment_id", self.assignment.id_of(attempt.index as usize, &json))
    }

    /// Waits for the time that an error has asked for, unless the workflow stops first.
    pub(super) async fn wait_until(&self, time: Option<Instant>) -> Result<(), EarlyExit> {
        let Some(time) = time else { return Ok(()) };
        tokio::select! {
            biased;
            () = sleep_until(time) => Ok(()),
            _ = self.pool.shared.stopping.wait() => Err(EarlyExit::Stopped),
        }
    }

    /// Calls the function on one segment, once `detached`, the work of the segment's last call, has ended. This call's
    /// own work is left in its place.
    pub(super) async fn call(
        &self,
        item: &Item<I>,
        context: &Context,
        detached: &mut Option<DetachedWork>,
    ) -> CallOutcome<Vec<O>> {
        let items = match &self.function {
            TaskFunction::Call(function) => {
                if let Some(earlier) = detached.take() {
                    earlier.finished().await;
                }
                let StartedCall { future, detached: work } = (function.call)(&item.value, context.clone());
                *detached = work;
                return await_with_timeout(catch_async(future), detached.as_ref(), item.origin, &*self.pool).await;
            }
            TaskFunction::Identity(same) => Ok(same(vec![item.clone()])),
            TaskFunction::WholeBatch(apply) => {
                catch(|| apply(vec![item.clone()]).map(|applied| applied.items).map_err(|(_, error)| error))
            }
        };
        items.map(|items| items.into_iter().map(|item| item.value).collect()).into()
    }
}

impl CallTimeouts for WorkerPool {
    /// The limit is the pending timeout of the segment's input, rounded up to the interval at which that is checked.
    fn limit(&self, origin: SegmentOrigin) -> Duration {
        let delivery = &self.shared.inputs[origin.input()].delivery;
        Duration::from_millis(millis(delivery.pending_timeout).next_multiple_of(millis(delivery.input_retry_timeout)))
    }

    fn warn_of_overrun(&self, limit: Duration) {
        self.shared.monitor.warn(format!(
            "task `{}`: a call has run for over {} and cannot be cancelled, so the task waits for it",
            self.name,
            format_duration(limit)
        ));
    }
}
