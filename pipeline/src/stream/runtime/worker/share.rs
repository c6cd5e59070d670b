//! One peer's work on its share of a batch, a segment at a time.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::TaskWorker;
use super::attempt::{ReplayReason, RoutedOutput, SegmentAttempt, WorkerOutput};
use crate::core::{RetryPolicy, RetryScope, catch, catch_async};
use crate::records::format_duration;
use crate::stream::model::{Item, Segment};
use crate::stream::operators::{CallOutcome, Routed, SegmentCall, StartedCall, await_with_timeout};
use crate::stream::runtime::context::EarlyExit;
use crate::stream::runtime::pool::{BatchPhase, Peer};
use crate::{Backoff, Context, Error};

impl<I: Segment, O: Segment> TaskWorker<I, O> {
    /// Has one peer work through its share. If the peer fails, the rest of the share is returned as unfinished.
    pub(super) async fn process_share(
        self: Arc<Self>,
        peer: usize,
        share: Vec<SegmentAttempt<I, O>>,
    ) -> Result<WorkerOutput<I, O>, EarlyExit> {
        let permit = self.peer_permit().await;
        let start = Instant::now();
        let len = share.len();
        let mut queue = VecDeque::from(share);
        let mut output = WorkerOutput::new();
        if let Some(mut peer) = self.pool.lock_peer(peer).await
            && let Err(error) = self.process_queue(&mut peer, &mut queue, &mut output).await?
        {
            let cause = queue.front().filter(|first| first.replay_reason.is_some()).map(|first| first.item.origin);
            self.pool.fail_peer(&mut peer, error, cause).await?;
        }
        drop(permit);
        self.note_time(start, len);
        output.unfinished.extend(queue);
        Ok(output)
    }

    /// Calls the function on each segment of the queue, and routes the results. The inner error fails the peer, and
    /// leaves what is not done in the queue.
    async fn process_queue(
        &self,
        peer: &mut Peer,
        queue: &mut VecDeque<SegmentAttempt<I, O>>,
        output: &mut WorkerOutput<I, O>,
    ) -> Result<Result<(), Error>, EarlyExit> {
        if self.pool.has_hooks()
            && let Err(error) = self.pool.advance_peer(peer, BatchPhase::Working).await
        {
            return Ok(Err(error));
        }
        if let Some(bulk) = &self.bulk
            && let ControlFlow::Break(result) = self.call_bulk(bulk, &peer.context, queue).await?
        {
            return Ok(result);
        }
        while let Some(mut attempt) = queue.pop_front() {
            let Some(outcome) = attempt.outcome.take() else {
                let has_to_wait = attempt.not_before.is_some() || attempt.detached.is_some();
                if !has_to_wait && let Some(in_turn) = self.in_turn() {
                    if let Some(failed) = self.call_by_value(&**in_turn, attempt, &peer.context, output).await {
                        queue.push_front(failed);
                    }
                } else {
                    queue.push_front(attempt);
                    self.call_first(queue, &peer.context).await?;
                }
                continue;
            };
            if let CallOutcome::Failed(error) = &outcome {
                attempt.not_before = self.retry_time_for(error);
            }
            let has_id = self.passes_segment_ids && !self.router.is_empty();
            let context_with_id = has_id.then(|| self.context_with_id(&peer.context, &attempt));
            let context = context_with_id.as_ref().unwrap_or(&peer.context);
            let segment = &attempt.item.value;
            let routed = match outcome {
                CallOutcome::Returned(outputs) => catch(|| self.router.route(context, segment, outputs)),
                CallOutcome::TimedOut(after) => {
                    output.replay(attempt, ReplayReason::Failed(timeout_reason(after)));
                    continue;
                }
                CallOutcome::Failed(error) if self.is_requeued(&attempt, &error) => {
                    output.counts.requeued += 1;
                    attempt.requeues += 1;
                    queue.push_back(attempt);
                    continue;
                }
                CallOutcome::Failed(error) => match catch(|| self.router.route_error(context, segment, &error)) {
                    Ok(Some(routed)) => {
                        output.counts.errors += 1;
                        Ok(routed)
                    }
                    Ok(None) if self.requeues.is_some() => {
                        let reason = format!("it failed {} time(s), last with: {error}", attempt.requeues + 1);
                        self.reject(&attempt, reason, output)?;
                        continue;
                    }
                    Ok(None) => Err(error),
                    Err(condition_error) => Err(condition_error),
                },
            };
            match routed {
                Ok(Routed::Replay) => output.replay(attempt, ReplayReason::Requested),
                Ok(Routed::Outputs(values)) => {
                    let source = attempt.index;
                    let origin = attempt.item.origin;
                    output.counts.filtered += u64::from(values.is_empty());
                    let routed = |(value, decision)| RoutedOutput { source, decision, item: Item { origin, value } };
                    output.outputs.extend(values.into_iter().map(routed));
                }
                Err(error) => {
                    attempt.replay_reason = Some(ReplayReason::Failed(error.to_string()));
                    queue.push_front(attempt);
                    return Ok(Err(error));
                }
            }
        }
        Ok(Ok(()))
    }

    /// Calls the bulk function on the whole queue. If the call fails or times out, this marks every segment for a
    /// replay, and breaks. Only a failure breaks with an error, since a timeout does not fail the peer.
    async fn call_bulk(
        &self,
        bulk: &SegmentCall<Vec<I>, ()>,
        context: &Context,
        queue: &mut VecDeque<SegmentAttempt<I, O>>,
    ) -> Result<ControlFlow<Result<(), Error>>, EarlyExit> {
        let Some(origin) = queue.front().map(|first| first.item.origin) else { return Ok(ControlFlow::Continue(())) };
        self.wait_until(queue.iter_mut().filter_map(|attempt| attempt.not_before.take()).max()).await?;
        let segments: Vec<_> = queue.iter().map(|attempt| attempt.item.value.clone()).collect();
        for attempt in queue.iter_mut() {
            if let Some(earlier) = attempt.detached.take() {
                earlier.finished().await;
            }
        }
        let StartedCall { future, detached } = bulk(&segments, context.clone());
        let (reason, result) =
            match await_with_timeout(catch_async(future), detached.as_ref(), origin, &*self.pool).await {
                CallOutcome::Returned(_) => return Ok(ControlFlow::Continue(())),
                CallOutcome::Failed(error) => (error.to_string(), Err(error)),
                CallOutcome::TimedOut(after) => (timeout_reason(after), Ok(())),
            };
        let not_before = result.as_ref().err().and_then(|error| self.retry_time_for(error));
        for attempt in queue {
            attempt.not_before = not_before;
            attempt.replay_reason = Some(ReplayReason::Failed(reason.clone()));
            attempt.detached.clone_from(&detached);
        }
        Ok(ControlFlow::Break(result))
    }

    /// Whether a segment whose call failed goes to the back of the queue, to be tried again.
    fn is_requeued(&self, attempt: &SegmentAttempt<I, O>, error: &Error) -> bool {
        self.retry_policy().delay_after(attempt.requeues + 1, error).is_some()
    }

    /// Returns the time before which `error` asks not to try again, if it says so.
    fn retry_time_for(&self, error: &Error) -> Option<tokio::time::Instant> {
        let wait = self.retry_policy().requested_wait(error);
        (!wait.is_zero()).then(|| tokio::time::Instant::now() + wait)
    }

    fn retry_policy(&self) -> RetryPolicy {
        RetryPolicy::new(self.requeues.unwrap_or(0).saturating_add(1), Backoff::none(), RetryScope::Call)
    }
}

fn timeout_reason(after: Duration) -> String {
    format!("it was still being worked on after {}", format_duration(after))
}
