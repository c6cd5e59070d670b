//! Divides a batch among a task's peers, and puts their outputs back in order.

use std::sync::Arc;
use std::time::Instant;

use futures_util::future::try_join_all;
use tokio::task::JoinSet;

use super::TaskWorker;
use super::attempt::{ReplacedSegments, SegmentAttempt, WorkerOutput};
use crate::core::catch;
use crate::stream::model::{Item, Segment};
use crate::stream::operators::{AppliedBatch, BatchOutput, TaskFunction};
use crate::stream::runtime::context::EarlyExit;

impl<I: Segment, O: Segment> TaskWorker<I, O> {
    /// Applies the function and the flow conditions to a batch. `first_ordinal` is how many segments with the origin of
    /// its first segment came before the batch.
    pub async fn process(
        self: &Arc<Self>,
        batch: Vec<Item<I>>,
        first_ordinal: usize,
    ) -> Result<(BatchOutput<O>, ReplacedSegments<I>), EarlyExit> {
        let may_retry = self.requeues.is_some() || self.pool.policy.restarts_if.is_some() || !self.router.is_empty();
        if may_retry || self.bulk.is_some() {
            return self.process_each(batch, first_ordinal).await;
        }
        match &self.function {
            TaskFunction::Identity(same) => Ok((BatchOutput::new(same(batch), None), Vec::new())),
            TaskFunction::WholeBatch(_) => Ok((self.process_whole(batch).await?, Vec::new())),
            TaskFunction::Call(_) => self.process_each(batch, first_ordinal).await,
        }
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
        let mut output = BatchOutput::new(applied.items, applied.sources);
        output.counts.filtered = applied.filtered as u64;
        Ok(output)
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

    /// Calls the function on one segment at a time, in rounds, until no segment is left to be replayed.
    async fn process_each(
        self: &Arc<Self>,
        batch: Vec<Item<I>>,
        first_ordinal: usize,
    ) -> Result<(BatchOutput<O>, ReplacedSegments<I>), EarlyExit> {
        let mut attempts = first_attempts(batch, first_ordinal);
        let mut total = WorkerOutput::new();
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

/// Wraps each segment of a batch in an attempt, and numbers the segments that have the same origin.
fn first_attempts<I>(batch: Vec<Item<I>>, first_ordinal: usize) -> Vec<SegmentAttempt<I>> {
    let mut attempts: Vec<SegmentAttempt<I>> = Vec::with_capacity(batch.len());
    for (index, item) in (0..).zip(batch) {
        let ordinal = match attempts.last() {
            Some(previous) if previous.item.origin == item.origin => previous.ordinal + 1,
            Some(_) => 0,
            None => first_ordinal,
        };
        attempts.push(SegmentAttempt::new(index, ordinal, item));
    }
    attempts
}
