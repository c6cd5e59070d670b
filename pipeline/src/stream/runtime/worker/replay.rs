//! Replays segments, and rejects those that have had all their replays.
//!
//! A segment is replayed in its place, before anything that came of it is windowed or sent. So it counts once, keeps
//! its order, and is not repeated on other branches.

use std::mem;

use futures_util::future::BoxFuture;

use super::TaskWorker;
use super::attempt::{ReplayReason, SegmentAttempt, WorkerOutput};
use crate::core::{catch, lock};
use crate::stream::model::{Item, Segment, SegmentOrigin};
use crate::stream::operators::{CallOutcome, Hook, Routed};
use crate::stream::runtime::context::EarlyExit;
use crate::stream::runtime::pool::dead_letter_json;
use crate::stream::runtime::rerun::{Rerun, RerunResult};

impl<I: Segment, O: Segment> TaskWorker<I, O> {
    /// Takes the unfinished attempts out of `output`, and returns those that are to be tried again, in order.
    pub(super) async fn prepare_replays(
        &self,
        output: &mut WorkerOutput<I, O>,
    ) -> Result<Vec<SegmentAttempt<I, O>>, EarlyExit> {
        let mut unfinished = mem::take(&mut output.unfinished);
        unfinished.sort_by_key(|attempt| attempt.index);
        let mut ready = Vec::with_capacity(unfinished.len());
        for mut attempt in unfinished {
            if self.prepare_replay(&mut attempt, output).await? {
                ready.push(attempt);
            }
        }
        Ok(ready)
    }

    /// Counts one attempt's replay, and computes its segment again if a flow condition asked for it. Returns false if
    /// the segment has been rejected, or the tasks before this one no longer produce it.
    async fn prepare_replay(
        &self,
        attempt: &mut SegmentAttempt<I, O>,
        output: &mut WorkerOutput<I, O>,
    ) -> Result<bool, EarlyExit> {
        let Some(mut reason) = attempt.replay_reason.take() else { return Ok(true) };
        let shared = &self.pool.shared;
        let origin = attempt.item.origin;
        let reruns_upstream = matches!(reason, ReplayReason::Requested) && !self.upstream.is_empty();
        while attempt.replays < shared.inputs[origin.input()].delivery.max_replays {
            attempt.replays += 1;
            output.counts.replayed += 1;
            let input_pool = &self.input_pools[origin.input()];
            if input_pool.has_hooks()
                && let Some(place) = shared.acks.locate(origin)
            {
                input_pool.call_hook_once(Hook::AfterRetrySegment(place.number)).await?;
            }
            if !reruns_upstream {
                return Ok(true);
            }
            match self.rerun_upstream(origin).await? {
                Ok(segments) => {
                    let Some(segment) = segments.into_iter().nth(attempt.ordinal) else {
                        output.counts.filtered += 1;
                        return Ok(false);
                    };
                    attempt.item.value = segment;
                    output.replaced.push((attempt.index as usize, attempt.item.clone()));
                    return Ok(true);
                }
                Err(error) => reason = ReplayReason::Failed(error.to_string()),
            }
        }
        let cause = match &reason {
            ReplayReason::Failed(cause) => cause,
            ReplayReason::Requested => "a flow condition asks for another",
        };
        self.reject(attempt, format!("it has had its {} replays, and {cause}", attempt.replays), output)?;
        Ok(false)
    }

    /// Adds a segment to the dead letters, and remembers to leave it out of later reruns.
    pub(super) fn reject(
        &self,
        attempt: &SegmentAttempt<I, O>,
        reason: String,
        output: &mut WorkerOutput<I, O>,
    ) -> Result<(), EarlyExit> {
        let SegmentAttempt { item, ordinal, .. } = attempt;
        if !self.upstream.is_empty() {
            let first_pending = SegmentOrigin::new(self.pool.shared.acks.frontier(), 0);
            let mut rejected = lock(&self.rejected);
            *rejected = rejected.split_off(&(first_pending, 0));
            rejected.insert((item.origin, *ordinal));
        }
        output.rejected.push(self.pool.reject(Some(item.origin), dead_letter_json(&item.value), reason)?);
        Ok(())
    }

    /// Computes again the segments that reached this task from one input segment.
    async fn rerun_upstream(&self, origin: SegmentOrigin) -> RerunResult<I> {
        let mut all = Vec::new();
        for predecessor in self.upstream.iter().filter_map(|slot| slot.get()) {
            match predecessor.rerun(origin, self.pool.task).await? {
                Ok(segments) => all.extend(segments),
                Err(error) => return Ok(Err(error)),
            }
        }
        Ok(Ok(all))
    }

    /// Calls the function on one segment again, and returns the outputs that the task `target` would get.
    async fn rerun_segment(&self, item: Item<I>, target: usize) -> RerunResult<O> {
        let hash = self.hasher.as_ref().and_then(|hasher| hasher(&item.value).ok());
        let peer = self.pool.lock_any_peer(hash.unwrap_or(0)).await?;
        let mut detached = None;
        let outcome = self.call(&item, &peer.context, &mut detached).await;
        if let Some(detached) = detached {
            // The next replay would call the function on the same segment.
            detached.finished().await;
        }
        let routed = match outcome {
            CallOutcome::Returned(outputs) => catch(|| self.router.route(&peer.context, &item.value, outputs)),
            CallOutcome::Failed(error) => {
                catch(|| self.router.route_error(&peer.context, &item.value, &error)?.ok_or(error))
            }
            CallOutcome::TimedOut(_) => Err(format!("task `{}` timed out", self.pool.name).into()),
        };
        Ok(match routed {
            Ok(Routed::Outputs(outputs)) => {
                let sent =
                    outputs.into_iter().filter_map(|(output, decision)| self.router.sent_to(target, output, decision));
                Ok(sent.collect())
            }
            Ok(Routed::Replay) => Err(format!("task `{}` asks for another", self.pool.name).into()),
            Err(error) => Err(error),
        })
    }
}

impl<I: Segment, O: Segment> Rerun<O> for TaskWorker<I, O> {
    fn rerun(&self, origin: SegmentOrigin, target: usize) -> BoxFuture<'_, RerunResult<O>> {
        Box::pin(async move {
            let segments = match self.rerun_upstream(origin).await? {
                Ok(segments) => segments,
                Err(error) => return Ok(Err(error)),
            };
            let mut all = Vec::new();
            for (ordinal, value) in segments.into_iter().enumerate() {
                if lock(&self.rejected).contains(&(origin, ordinal)) {
                    continue;
                }
                match self.rerun_segment(Item { origin, value }, target).await? {
                    Ok(outputs) => all.extend(outputs),
                    Err(error) => return Ok(Err(error)),
                }
            }
            Ok(Ok(all))
        })
    }
}
