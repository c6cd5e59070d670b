//! Shares a batch out among a task's peers, and puts what they make of it back in order.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::Halt;
use super::attempts::{Attempt, WorkerOutput};
use super::crew::WorkerPool;
use super::replay::{Replaced, Upstream};
use crate::Error;
use crate::core::catch;
use crate::stream::connectors::Assignment;
use crate::stream::model::{Item, Origin, Segment};
use crate::stream::observe::Counts;
use crate::stream::operators::{Applied, BatchOutput, Call, Function, Router};

pub type Hasher<I> = Arc<dyn Fn(&I) -> Result<u64, Error> + Send + Sync>;

pub struct Worker<I, O> {
    pub function: Function<I, O>,
    pub bulk: Option<Call<Vec<I>, ()>>,
    pub router: Router<I, O>,
    pub requeues: Option<u32>,
    /// Of a segment's group.
    pub hasher: Option<Hasher<I>>,
    pub upstream: Upstream<I>,
    pub crew: Arc<WorkerPool>,
    /// Whether its windows need to know which segment each output came of.
    pub wants_sources: bool,
    /// How long its function last took for a segment.
    pub nanos_each: AtomicU64,
    pub assignment: Assignment,
    /// Whether its function is a sink that may get a segment again.
    pub tells_ids: bool,
    /// Its peers, if it shares them with the runs of other partitions.
    pub turns: Option<Arc<Semaphore>>,
    /// The origins and ordinals of the pending segments that it has rejected, which a replay must leave out too.
    pub rejected: Mutex<BTreeSet<(Origin, usize)>>,
}

impl<I: Segment, O: Segment> Worker<I, O> {
    /// `ordinal` is how many segments of the first one's origin came before the batch.
    pub async fn process(
        self: &Arc<Self>,
        batch: Vec<Item<I>>,
        ordinal: usize,
    ) -> Result<(BatchOutput<O>, Replaced<I>), Halt> {
        let can_go_wrong = self.requeues.is_some() || self.crew.policy.restarts_if.is_some() || !self.router.is_empty();
        match &self.function {
            _ if can_go_wrong || self.bulk.is_some() => self.one_by_one(batch, ordinal).await,
            Function::Same(same) => Ok((BatchOutput::of(same(batch), None), Vec::new())),
            Function::Plain(_) => Ok((self.all_at_once(batch).await?, Vec::new())),
            Function::Call(_) => self.one_by_one(batch, ordinal).await,
        }
    }

    /// A group's segments go to one peer, in order. Others are cut into runs.
    fn share_out<T>(
        &self,
        all: Vec<T>,
        peers: usize,
        item: impl Fn(&T) -> &Item<I>,
    ) -> Result<Vec<Vec<T>>, (T, Error)> {
        match &self.hasher {
            _ if peers == 1 => Ok(vec![all]),
            Some(hasher) => {
                let mut parts = Vec::from_iter((0..peers).map(|_| Vec::with_capacity(all.len() / peers + 16)));
                for one in all {
                    match hasher(&item(&one).value) {
                        Ok(hash) => parts[hash as usize % peers].push(one),
                        Err(error) => return Err((one, error)),
                    }
                }
                Ok(parts)
            }
            None => {
                let mut all = all.into_iter();
                let mut run = |left: usize| {
                    let len = all.len().div_ceil(left);
                    all.by_ref().take(len).collect()
                };
                Ok((1..=peers).rev().map(&mut run).collect())
            }
        }
    }

    /// Whether so many segments are worth the other threads that would have to wake up for them.
    fn is_heavy(&self, segments: usize) -> bool {
        let each = Duration::from_nanos(self.nanos_each.load(Relaxed));
        each > Duration::from_nanos(500) && each.saturating_mul(segments as u32) > Duration::from_micros(200)
    }

    pub fn note_time(&self, start: Instant, segments: usize) {
        self.nanos_each.store(start.elapsed().as_nanos() as u64 / segments.max(1) as u64, Relaxed);
    }

    async fn side_by_side<T: Send + 'static, F>(
        &self,
        parts: impl Iterator<Item = F>,
        is_heavy: bool,
    ) -> Result<Vec<T>, Halt>
    where
        F: Future<Output = Result<T, Halt>> + Send + 'static,
    {
        if !is_heavy {
            return try_join_all(parts).await;
        }
        let (mut parts, mut results) = (JoinSet::from_iter(parts), Vec::new());
        // Or the last of them would wait in this thread's own slot, from which tokio lets no other thread take it.
        drop(tokio::spawn(async {}));
        while let Some(result) = parts.join_next().await {
            results.push(result.map_err(|error| self.crew.failure(error.into(), None))??);
        }
        Ok(results)
    }

    /// For a plain function whose failure ends the run, so that nothing needs to be kept for another attempt.
    async fn all_at_once(self: &Arc<Self>, batch: Vec<Item<I>>) -> Result<BatchOutput<O>, Halt> {
        let peers = self.crew.muster().await?;
        let Applied { items, sources, filtered } = if self.is_heavy(batch.len()) {
            self.shared_out(batch, peers).await?
        } else {
            // A closure cannot tell that no peer runs it, but a tick must still not overlap it.
            let mut held = Vec::new();
            for peer in peers.into_iter().filter(|_| self.crew.policy.tick.is_some()) {
                held.push(self.crew.peer(peer).await);
            }
            self.apply(batch, self.wants_sources)?
        };
        Ok(BatchOutput {
            counts: Counts { filtered: filtered as u64, ..Counts::default() },
            ..BatchOutput::of(items, sources)
        })
    }

    fn apply(&self, batch: Vec<Item<I>>, wants_sources: bool) -> Result<Applied<O>, Halt> {
        let Function::Plain(apply) = &self.function else { return Err(Halt::Abandoned) };
        let (start, len) = (Instant::now(), batch.len());
        let applied = catch(|| Ok(apply(batch, wants_sources))).unwrap_or_else(|panic| Err((None, panic)));
        self.note_time(start, len);
        applied.map_err(|(origin, error)| self.crew.failure(error, origin))
    }

    async fn shared_out(self: &Arc<Self>, batch: Vec<Item<I>>, peers: Vec<usize>) -> Result<Applied<O>, Halt> {
        let parts = self.share_out(Vec::from_iter((0..).zip(batch)), peers.len(), |(_, item)| item);
        let parts = parts.map_err(|((_, item), error)| self.crew.failure(error, Some(item.origin)))?;
        let parts = peers.into_iter().zip(parts).filter(|(_, part)| !part.is_empty()).map(|(peer, part)| {
            let worker = self.clone();
            async move {
                let (_peer, (indexes, part)): (_, (Vec<u32>, _)) =
                    (worker.crew.peer(peer).await, part.into_iter().unzip());
                let Applied { items, sources, filtered } = worker.apply(part, true)?;
                let sources =
                    sources.map(|sources| sources.into_iter().map(|source| indexes[source as usize]).collect());
                Ok((Vec::from_iter(sources.unwrap_or(indexes).into_iter().zip(items)), filtered))
            }
        });
        let (parts, filtered): (Vec<_>, Vec<_>) = self.side_by_side(parts, true).await?.into_iter().unzip();
        let mut outputs = Vec::from_iter(parts.into_iter().flatten());
        outputs.sort_by_key(|&(source, _)| source);
        let (sources, items) = outputs.into_iter().unzip();
        Ok(Applied { items, sources: Some(sources), filtered: filtered.into_iter().sum() })
    }

    async fn one_by_one(
        self: &Arc<Self>,
        batch: Vec<Item<I>>,
        mut ordinal: usize,
    ) -> Result<(BatchOutput<O>, Replaced<I>), Halt> {
        let mut previous = None;
        let attempts = (0..).zip(batch).map(|(index, item)| {
            ordinal = match previous.replace(item.origin) {
                Some(previous) if previous == item.origin => ordinal + 1,
                Some(_) => 0,
                None => ordinal,
            };
            Attempt::new(index, ordinal, item)
        });
        let (mut open, mut all) = (Vec::from_iter(attempts), WorkerOutput::default());
        while !open.is_empty() {
            let peers = self.crew.muster().await?;
            let is_heavy = self.is_heavy(open.len());
            let parts = self.share_out(open, peers.len(), |attempt| &attempt.item);
            let parts = parts.map_err(|(attempt, error)| self.crew.failure(error, Some(attempt.item.origin)))?;
            let parts = peers.into_iter().zip(parts).filter(|(_, part)| !part.is_empty());
            for harvest in self.side_by_side(parts.map(|(peer, part)| self.clone().work(peer, part)), is_heavy).await? {
                all.add(harvest);
            }
            open = self.prepare_replays(&mut all).await?;
        }
        all.outputs.sort_by_key(|(index, ..)| *index);
        all.rejected.sort_by_key(|rejected| rejected.origin);
        let verdicts = all.outputs.iter().filter_map(|&(_, verdict, _)| verdict).collect();
        let (sources, items) = all.outputs.into_iter().map(|(index, _, item)| (index, item)).unzip();
        Ok((
            BatchOutput { items, sources: Some(sources), verdicts, rejected: all.rejected, counts: all.counts },
            all.replaced,
        ))
    }
}
