//! Divides a batch among a task's peers, and puts their outputs back in order.

use std::sync::Arc;
use std::time::Instant;
use std::vec;

use futures_util::future::try_join_all;
use tokio::task::JoinSet;

use super::TaskWorker;
use super::attempt::{ReplacedSegments, RoutedOutput, SegmentAttempt, WorkerOutput};
use crate::core::catch;
use crate::stream::model::{Item, Segment, SegmentOrigin};
use crate::stream::operators::{AppliedBatch, BatchOutput, CallsInTurn, FailedCall, TaskFunction};
use crate::stream::runtime::context::EarlyExit;

impl<I: Segment, O: Segment> TaskWorker<I, O> {
    /// Applies the function and the flow conditions to a batch. `first_ordinal` is how many segments with the origin of
    /// its first segment came before the batch.
    pub async fn process(
        self: &Arc<Self>,
        batch: Vec<Item<I>>,
        first_ordinal: usize,
    ) -> Result<(BatchOutput<O>, ReplacedSegments<I>), EarlyExit> {
        let is_plain = self.router.is_empty() && self.bulk.is_none();
        let may_retry = self.requeues.is_some() || self.pool.policy.restarts_if.is_some();
        match &self.function {
            TaskFunction::Identity(same) if is_plain && !may_retry => {
                return Ok((BatchOutput::new(same(batch), None), Vec::new()));
            }
            TaskFunction::WholeBatch(_) if is_plain && !may_retry => {
                return Ok((self.process_whole(batch).await?, Vec::new()));
            }
            TaskFunction::Call(function) if is_plain && self.calls_in_turn() => {
                if let Some(in_turn) = &function.in_turn {
                    return self.process_in_turn(&**in_turn, batch, first_ordinal).await;
                }
            }
            _ => {}
        }
        let origins: Vec<_> = batch.iter().map(|item| item.origin).collect();
        self.process_each(first_attempts(&origins, first_ordinal, batch.into_iter()), WorkerOutput::new()).await
    }

    /// Whether the task has one peer, which needs nothing between two calls.
    fn calls_in_turn(&self) -> bool {
        self.pool.size() == 1 && !self.pool.has_hooks() && !self.passes_segment_ids
    }

    /// Calls the function on one segment after another. Only from a call that does not succeed onwards do the segments
    /// become attempts.
    async fn process_in_turn(
        self: &Arc<Self>,
        in_turn: &dyn CallsInTurn<I, O>,
        batch: Vec<Item<I>>,
        first_ordinal: usize,
    ) -> Result<(BatchOutput<O>, ReplacedSegments<I>), EarlyExit> {
        let origins: Vec<_> = batch.iter().map(|item| item.origin).collect();
        let mut applied = AppliedBatch::for_segments(batch.len());
        let mut segments = batch.into_iter();
        let permit = self.peer_permit().await;
        let peer = self.pool.lock_any_peer(0).await?;
        let failed = in_turn.call_each(&mut segments, &mut applied, &peer.context, &*self.pool).await;
        drop((peer, permit));
        let Some(FailedCall { segment, outcome, detached }) = failed else {
            return Ok((applied.into(), Vec::new()));
        };

        let mut done = WorkerOutput::new();
        done.counts.filtered = applied.filtered as u64;
        for (source, item) in applied.sources.into_iter().flatten().zip(applied.items) {
            done.outputs.push(RoutedOutput { source, decision: None, item });
        }
        let left: Vec<_> = [segment].into_iter().chain(segments).collect();
        let mut attempts = first_attempts(&origins, first_ordinal, left.into_iter());
        attempts[0].outcome = Some(outcome);
        attempts[0].detached = detached;
        self.process_each(attempts, done).await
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

    /// Runs the peers' futures as tasks of their own, and returns their results in any order.
    async fn spawn_all<T: Send + 'static, F>(&self, futures: impl Iterator<Item = F>) -> Result<Vec<T>, EarlyExit>
    where
        F: Future<Output = Result<T, EarlyExit>> + Send + 'static,
    {
        let mut tasks: JoinSet<_> = futures.collect();
        // Without this, the last task would wait in this thread's own slot, from which no other thread may take it.
        drop(tokio::spawn(async {}));
        let mut results = Vec::new();
        while let Some(joined) = tasks.join_next().await {
            let result = joined.map_err(|error| self.pool.failure(error.into(), None))?;
            results.push(result?);
        }
        Ok(results)
    }

    /// Applies a plain function whose failure ends the run, so that nothing needs to be kept for another attempt.
    async fn process_whole(self: &Arc<Self>, batch: Vec<Item<I>>) -> Result<BatchOutput<O>, EarlyExit> {
        let peers = self.pool.ready_peers().await?;
        let applied = if self.is_worth_spawning(batch.len()) {
            self.apply_in_parallel(batch, peers).await?
        } else {
            // A closure cannot tell that no peer runs it, but a tick must still not overlap it.
            let mut locked_peers = Vec::new();
            if self.pool.policy.tick.is_some() {
                for peer in peers {
                    locked_peers.push(self.pool.lock_peer(peer).await);
                }
            }
            self.apply(batch, self.wants_sources)?
        };
        Ok(applied.into())
    }

    /// Calls the plain function on this thread.
    fn apply(&self, batch: Vec<Item<I>>, wants_sources: bool) -> Result<AppliedBatch<O>, EarlyExit> {
        let TaskFunction::WholeBatch(apply) = &self.function else { return Err(EarlyExit::Abandoned) };
        let start = Instant::now();
        let len = batch.len();
        let applied = catch(|| Ok(apply(batch, wants_sources))).unwrap_or_else(|panic| Err((None, panic)));
        self.note_time(start, len);
        applied.map_err(|(origin, error)| self.pool.failure(error, origin))
    }

    /// Calls the plain function on each peer's share in a task of its own, and merges the outputs.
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
                let applied = worker.apply(segments, true)?;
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
