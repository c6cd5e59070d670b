//! Divides a batch among a task's peers, and puts their outputs back in order.

use std::sync::Arc;
use std::time::Instant;
use std::{iter, vec};

use futures_util::future::try_join_all;
use tokio::task::JoinSet;

use super::TaskWorker;
use super::attempt::{ReplacedSegments, RoutedOutput, SegmentAttempt, WorkerOutput};
use crate::core::catch;
use crate::stream::model::{Item, Segment, SegmentOrigin};
use crate::stream::operators::{AppliedBatch, BatchOutput, CallsInTurn, FailedCall, TaskFunction};
use crate::stream::runtime::context::EarlyExit;

/// What calling a function in turn has made of a batch.
struct InTurnOutput<I, O> {
    /// The outputs of the calls that succeeded.
    applied: AppliedBatch<O>,
    /// The call that failed or timed out, if one did.
    failed: Option<FailedCall<I, O>>,
    /// The segments after that call.
    uncalled: vec::IntoIter<Item<I>>,
}

impl<I: Segment, O: Segment> TaskWorker<I, O> {
    /// Applies the function and the flow conditions to a batch, whose first segment has the ordinal `first_ordinal`.
    /// Returns the outputs, and the segments of the batch that replays have replaced with new values.
    pub async fn process(
        self: &Arc<Self>,
        batch: Vec<Item<I>>,
        first_ordinal: usize,
    ) -> Result<(BatchOutput<O>, ReplacedSegments<I>), EarlyExit> {
        if let Some(in_turn) = self.in_turn() {
            return self.process_in_turn(in_turn.clone(), batch, first_ordinal).await;
        }
        let is_plain = self.is_plain();
        let may_retry = self.requeues.is_some() || self.pool.policy.restarts_if.is_some();
        match &self.function {
            TaskFunction::Identity(same) if is_plain && !may_retry => {
                return Ok((BatchOutput::new(same(batch), None), Vec::new()));
            }
            TaskFunction::Identity(same) if !may_retry && self.can_route_in_place() => {
                return Ok((self.route_in_place(same(batch))?, Vec::new()));
            }
            TaskFunction::WholeBatch(_) if is_plain && !may_retry => {
                return Ok((self.process_whole(batch).await?, Vec::new()));
            }
            _ => {}
        }
        let origins: Vec<_> = batch.iter().map(|item| item.origin).collect();
        self.process_each(first_attempts(&origins, first_ordinal, batch.into_iter()), WorkerOutput::new()).await
    }

    /// Returns the interface for calling the function in turn, if the task can use it. That takes a single peer with
    /// nothing to do between two calls: no hooks, no flow conditions, no bulk function and no segment ids.
    pub(super) fn in_turn(&self) -> Option<&Arc<dyn CallsInTurn<I, O>>> {
        let TaskFunction::Call(function) = &self.function else { return None };
        let is_lone_peer = self.pool.size() == 1 && !self.pool.has_hooks();
        function.in_turn.as_ref().filter(|_| is_lone_peer && self.is_plain() && !self.passes_segment_ids)
    }

    /// Whether the task has neither flow conditions nor a bulk function.
    fn is_plain(&self) -> bool {
        self.router.is_empty() && self.bulk.is_none()
    }

    /// Calls the function in turn, on another thread if the batch is enough work. If a call fails or times out, its
    /// segment and those after it become attempts.
    async fn process_in_turn(
        self: &Arc<Self>,
        in_turn: Arc<dyn CallsInTurn<I, O>>,
        batch: Vec<Item<I>>,
        first_ordinal: usize,
    ) -> Result<(BatchOutput<O>, ReplacedSegments<I>), EarlyExit> {
        let origins: Vec<_> = batch.iter().map(|item| item.origin).collect();
        let spawns = self.is_worth_spawning(batch.len());
        let calls = self.clone().call_until_failure(in_turn, batch);
        let InTurnOutput { applied, failed, uncalled } = if spawns {
            self.spawn_all(iter::once(calls)).await?.pop().expect("one future has one result")
        } else {
            calls.await?
        };
        let Some(FailedCall { segment, outcome, detached }) = failed else {
            return Ok((applied.into(), Vec::new()));
        };

        let mut done = WorkerOutput::new();
        done.counts.filtered = applied.filtered as u64;
        let sources = applied.sources.unwrap_or_else(|| (0..applied.items.len() as u32).collect());
        for (source, item) in sources.into_iter().zip(applied.items) {
            done.outputs.push(RoutedOutput { source, decision: None, item });
        }
        let left: Vec<_> = [segment].into_iter().chain(uncalled).collect();
        let mut attempts = first_attempts(&origins, first_ordinal, left.into_iter());
        attempts[0].outcome = Some(outcome);
        attempts[0].detached = detached;
        self.process_each(attempts, done).await
    }

    /// Locks the task's only peer, and calls the function on the batch's segments until a call fails or times out.
    async fn call_until_failure(
        self: Arc<Self>,
        in_turn: Arc<dyn CallsInTurn<I, O>>,
        batch: Vec<Item<I>>,
    ) -> Result<InTurnOutput<I, O>, EarlyExit> {
        let len = batch.len();
        let mut applied = AppliedBatch::for_segments(len);
        let mut uncalled = batch.into_iter();
        let _permit = self.peer_permit().await;
        let peer = self.pool.lock_any_peer(0).await?;
        let start = Instant::now();
        let failed = in_turn.call_each(&mut uncalled, &mut applied, &peer.context, &*self.pool).await;
        self.note_time(start, len - uncalled.len());
        Ok(InTurnOutput { applied, failed, uncalled })
    }

    /// Divides elements into one share for each peer. A group's segments go to one peer, in order. Segments without
    /// groups are cut into consecutive runs.
    fn divide<T>(&self, all: Vec<T>, peers: usize, item_of: impl Fn(&T) -> &Item<I>) -> Result<Vec<Vec<T>>, EarlyExit> {
        if peers == 1 {
            return Ok(vec![all]);
        }
        let mut shares = Vec::with_capacity(peers);
        if let Some(hasher) = &self.hasher {
            shares.resize_with(peers, || Vec::with_capacity(all.len() / peers + 16));
            for element in all {
                let item = item_of(&element);
                let hash = hasher(&item.value).map_err(|error| self.pool.failure(error, Some(item.origin)))?;
                shares[hash as usize % peers].push(element);
            }
        } else {
            let mut rest = all.into_iter();
            for peers_left in (1..=peers).rev() {
                let len = rest.len().div_ceil(peers_left);
                shares.push(rest.by_ref().take(len).collect());
            }
        }
        Ok(shares)
    }

    /// Runs the peers' futures as tokio tasks, and returns their results in any order.
    async fn spawn_all<T: Send + 'static, F>(&self, futures: impl Iterator<Item = F>) -> Result<Vec<T>, EarlyExit>
    where
        F: Future<Output = Result<T, EarlyExit>> + Send + 'static,
    {
        let mut tasks: JoinSet<_> = futures.collect();
        let mut results = Vec::new();
        while let Some(joined) = tasks.join_next().await {
            let result = joined.map_err(|error| self.pool.failure(error.into(), None))?;
            results.push(result?);
        }
        Ok(results)
    }

    /// Applies a closure whose failure ends the run, so that nothing needs to be kept for another attempt.
    async fn process_whole(self: &Arc<Self>, batch: Vec<Item<I>>) -> Result<BatchOutput<O>, EarlyExit> {
        let peers = self.pool.ready_peers().await?;
        let applied = if self.is_worth_spawning(batch.len()) {
            self.apply_in_parallel(batch, peers).await?
        } else {
            // A closure takes no context, so one call can do the work of all peers. A tick must never run at the same
            // time as the function, so a task with ticks locks every peer for that call.
            let mut locked_peers = Vec::new();
            if self.pool.policy.tick.is_some() {
                for peer in peers {
                    locked_peers.push(self.pool.lock_peer(peer).await);
                }
            }
            self.apply(batch)?
        };
        Ok(applied.into())
    }

    /// Calls the closure on this thread.
    fn apply(&self, batch: Vec<Item<I>>) -> Result<AppliedBatch<O>, EarlyExit> {
        let TaskFunction::WholeBatch(apply) = &self.function else { return Err(EarlyExit::Abandoned) };
        let start = Instant::now();
        let len = batch.len();
        let applied = catch(|| Ok(apply(batch))).unwrap_or_else(|panic| Err((None, panic)));
        self.note_time(start, len);
        applied.map_err(|(origin, error)| self.pool.failure(error, origin))
    }

    /// Calls the closure on each peer's share in a tokio task of its own, and merges the outputs.
    async fn apply_in_parallel(
        self: &Arc<Self>,
        batch: Vec<Item<I>>,
        peers: Vec<usize>,
    ) -> Result<AppliedBatch<O>, EarlyExit> {
        let indexed: Vec<(u32, Item<I>)> = (0..).zip(batch).collect();
        let shares = self.divide(indexed, peers.len(), |(_, item)| item)?;
        let shares = peers.into_iter().zip(shares).filter(|(_, share)| !share.is_empty());
        let futures = shares.map(|(peer, share)| {
            let worker = self.clone();
            async move {
                let _peer = worker.pool.lock_peer(peer).await;
                let (indexes, segments): (Vec<u32>, _) = share.into_iter().unzip();
                let applied = worker.apply(segments)?;
                let sources = match applied.sources {
                    Some(in_share) => in_share.into_iter().map(|source| indexes[source as usize]).collect(),
                    None => indexes,
                };
                let outputs: Vec<_> = sources.into_iter().zip(applied.items).collect();
                Ok((outputs, applied.filtered))
            }
        });
        let mut outputs = Vec::new();
        let mut filtered = 0;
        for (share_outputs, share_filtered) in self.spawn_all(futures).await? {
            outputs.extend(share_outputs);
            filtered += share_filtered;
        }
        outputs.sort_by_key(|&(source, _)| source);
        let (sources, items) = outputs.into_iter().unzip();
        Ok(AppliedBatch { items, sources: Some(sources), filtered })
    }

    /// Calls the function on one segment at a time, in rounds, until no segment is left to be replayed. `total` has the
    /// outputs of the batch's earlier segments.
    async fn process_each(
        self: &Arc<Self>,
        mut attempts: Vec<SegmentAttempt<I, O>>,
        mut total: WorkerOutput<I, O>,
    ) -> Result<(BatchOutput<O>, ReplacedSegments<I>), EarlyExit> {
        while !attempts.is_empty() {
            let peers = self.pool.ready_peers().await?;
            let spawns = self.is_worth_spawning(attempts.len());
            let shares = self.divide(attempts, peers.len(), |attempt| &attempt.item)?;
            let shares = peers.into_iter().zip(shares).filter(|(_, share)| !share.is_empty());
            let futures = shares.map(|(peer, share)| self.clone().process_share(peer, share));
            let outputs = if spawns { self.spawn_all(futures).await? } else { try_join_all(futures).await? };
            for output in outputs {
                total.append(output);
            }
            attempts = self.prepare_replays(&mut total).await?;
        }
        let WorkerOutput { mut outputs, mut rejected, replaced, counts, .. } = total;
        outputs.sort_by_key(|output| output.source);
        rejected.sort_by_key(|rejected| rejected.origin);
        let decisions = outputs.iter().filter_map(|output| output.decision).collect();
        let (sources, items) = outputs.into_iter().map(|output| (output.source, output.item)).unzip();
        Ok((BatchOutput { items, sources: Some(sources), decisions, rejected, counts }, replaced))
    }
}

impl<O> From<AppliedBatch<O>> for BatchOutput<O> {
    fn from(applied: AppliedBatch<O>) -> Self {
        let mut output = Self::new(applied.items, applied.sources);
        output.counts.filtered = applied.filtered as u64;
        output
    }
}

/// Wraps the last segments of a batch in attempts, and numbers the segments that have the same origin. `origins` are
/// those of the whole batch.
fn first_attempts<I, O>(
    origins: &[SegmentOrigin],
    first_ordinal: usize,
    mut last_segments: vec::IntoIter<Item<I>>,
) -> Vec<SegmentAttempt<I, O>> {
    let skipped = origins.len() - last_segments.len();
    let mut attempts = Vec::with_capacity(last_segments.len());
    let mut ordinal = first_ordinal;
    for (index, origin) in origins.iter().enumerate() {
        if index > 0 {
            ordinal = if origins[index - 1] == *origin { ordinal + 1 } else { 0 };
        }
        if index >= skipped {
            attempts.extend(last_segments.next().map(|item| SegmentAttempt::new(index as u32, ordinal, item)));
        }
    }
    attempts
}
