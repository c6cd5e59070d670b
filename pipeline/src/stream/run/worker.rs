//! Shares a batch out among a task's peers, and puts what they make of it back in order.

use std::mem;
use std::sync::Arc;

use futures_util::future::try_join;
use tokio::task::JoinSet;

use super::attempts::{Attempt, Harvest};
use super::crew::Crew;
use super::replay::Upstream;
use super::{Halt, Item, Origin};
use crate::Error;
use crate::core::error::catch;
use crate::stream::function::{Call, Function};
use crate::stream::route::{Router, Verdict};
use crate::stream::{Counts, Rejected, Segment};

pub type Hasher<I> = Arc<dyn Fn(&I) -> Result<u64, Error> + Send + Sync>;

pub struct Worker<I, O> {
    pub function: Function<I, O>,
    pub bulk: Option<Call<Vec<I>, ()>>,
    pub router: Router<I, O>,
    pub requeues: Option<u32>,
    /// Of a segment's group.
    pub hasher: Option<Hasher<I>>,
    pub upstream: Upstream<I>,
    pub crew: Arc<Crew>,
}

/// A batch's outputs, in the order of its segments.
pub struct Made<O> {
    pub items: Vec<Item<O>>,
    /// Which segment of the batch each came of, unless they are one to one.
    pub sources: Option<Vec<u32>>,
    /// Empty if the task has no flow conditions.
    pub verdicts: Vec<Verdict>,
    pub rejected: Vec<Item<Rejected>>,
    pub counts: Counts,
}

impl<O> Default for Made<O> {
    fn default() -> Self {
        Self::of(Vec::new(), None)
    }
}

impl<O> Made<O> {
    fn of(items: Vec<Item<O>>, sources: Option<Vec<u32>>) -> Self {
        Self { items, sources, verdicts: Vec::new(), rejected: Vec::new(), counts: Counts::default() }
    }

    /// Takes out the outputs at these indexes, which are in order.
    pub fn remove<R>(&mut self, unwanted: Vec<(usize, R)>) -> Vec<(Item<O>, R)> {
        fn extract<T>(all: &mut Vec<T>, indexes: &[usize]) -> Vec<T> {
            let mut index = 0..;
            all.extract_if(.., |_| index.next().is_some_and(|index| indexes.binary_search(&index).is_ok())).collect()
        }
        if unwanted.is_empty() {
            return Vec::new();
        }
        let (indexes, reasons): (Vec<_>, Vec<_>) = unwanted.into_iter().unzip();
        extract(&mut self.verdicts, &indexes);
        extract(&mut self.items, &indexes).into_iter().zip(reasons).collect()
    }

    /// The next run of outputs that windows take. What an error route sends is none.
    pub fn next_windowed(&self, from: usize) -> Option<std::ops::Range<usize>> {
        let is_error = |&index: &usize| self.verdicts[index].is_error;
        let start = (from..self.verdicts.len()).find(|index| !is_error(index)).unwrap_or(self.verdicts.len().max(from));
        let end = (start..self.verdicts.len()).find(is_error).unwrap_or(self.items.len());
        (start < end).then_some(start..end)
    }
}

impl<I: Segment, O: Segment> Worker<I, O> {
    /// `ordinal` is how many segments of the first one's origin came before the batch.
    pub async fn process(self: &Arc<Self>, batch: Vec<Item<I>>, ordinal: usize) -> Result<Made<O>, Halt> {
        let can_go_wrong = self.requeues.is_some() || self.crew.policy.restarts_if.is_some() || !self.router.is_empty();
        match &self.function {
            _ if can_go_wrong || self.bulk.is_some() => self.one_by_one(batch, ordinal).await,
            Function::Same(same) => Ok(Made::of(same(batch), None)),
            Function::Plain { .. } => self.all_at_once(batch).await,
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
        let is_pure = matches!(self.function, Function::Plain { is_pure: true, .. });
        match self.hasher.as_ref().filter(|_| !is_pure) {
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

    /// The first part stays on this task, and the others may run on other threads.
    async fn side_by_side<T: Send + 'static, F>(&self, mut parts: impl Iterator<Item = F>) -> Result<Vec<T>, Halt>
    where
        F: Future<Output = Result<T, Halt>> + Send + 'static,
    {
        let Some(first) = parts.next() else { return Ok(Vec::new()) };
        let mut others = JoinSet::from_iter(parts);
        if others.is_empty() {
            return Ok(vec![first.await?]);
        }
        // Or the last of them would wait in this thread's own slot, from which tokio lets no other thread take it.
        drop(tokio::spawn(async {}));
        let rest = async move {
            let mut results = Vec::new();
            while let Some(result) = others.join_next().await {
                results.push(result.map_err(|error| self.crew.failure(error.into(), None))??);
            }
            Ok(results)
        };
        try_join(first, rest).await.map(|(first, rest)| [first].into_iter().chain(rest).collect())
    }

    /// For a plain function whose failure ends the run, so that nothing needs to be kept for another attempt.
    async fn all_at_once(self: &Arc<Self>, mut batch: Vec<Item<I>>) -> Result<Made<O>, Halt> {
        // For the time being, a segment's origin is its index.
        let origins: Arc<[Origin]> =
            (0..).zip(&mut batch).map(|(index, item)| mem::replace(&mut item.origin, Origin(index))).collect();
        let peers = self.crew.muster().await?;
        let parts = self.share_out(batch, peers.len(), |item| item);
        let parts = parts.map_err(|(item, error)| self.crew.failure(error, Some(origins[item.origin.0 as usize])))?;
        let parts = peers.into_iter().zip(parts).filter(|(_, part)| !part.is_empty()).map(|(peer, part)| {
            let (worker, origins) = (self.clone(), origins.clone());
            async move {
                let Function::Plain { apply, .. } = &worker.function else { return Ok(Vec::new()) };
                let _peer = worker.crew.peer(peer).await;
                let applied = catch(|| Ok(apply(part))).unwrap_or_else(|panic| Err((None, panic)));
                applied
                    .map_err(|(index, error)| worker.crew.failure(error, index.map(|index| origins[index.0 as usize])))
            }
        });
        let mut parts = self.side_by_side(parts).await?;
        parts.sort_by_key(|part| part.first().map(|item| item.origin));
        let mut items = parts
            .into_iter()
            .reduce(|mut all, mut part| {
                all.append(&mut part);
                all
            })
            .unwrap_or_default();
        if self.crew.len() > 1 {
            items.sort_by_key(|item| item.origin);
        }
        let restore = |item: &mut Item<O>| {
            let index = item.origin.0 as usize;
            item.origin = origins[index];
            index as u32
        };
        let sources = Vec::from_iter(items.iter_mut().map(restore));
        let repeats = sources.iter().zip(sources.iter().skip(1)).filter(|(a, b)| a == b).count();
        let counts = Counts { filtered: (origins.len() + repeats - sources.len()) as u64, ..Counts::default() };
        Ok(Made { counts, ..Made::of(items, Some(sources)) })
    }

    async fn one_by_one(self: &Arc<Self>, batch: Vec<Item<I>>, mut ordinal: usize) -> Result<Made<O>, Halt> {
        let mut previous = None;
        let attempts = (0..).zip(batch).map(|(index, item)| {
            ordinal = match previous.replace(item.origin) {
                Some(previous) if previous == item.origin => ordinal + 1,
                Some(_) => 0,
                None => ordinal,
            };
            Attempt::new(index, ordinal, item)
        });
        let (mut open, mut all) = (Vec::from_iter(attempts), Harvest::default());
        while !open.is_empty() {
            let peers = self.crew.muster().await?;
            let parts = self.share_out(open, peers.len(), |attempt| &attempt.item);
            let parts = parts.map_err(|(attempt, error)| self.crew.failure(error, Some(attempt.item.origin)))?;
            let parts = peers.into_iter().zip(parts).filter(|(_, part)| !part.is_empty());
            for harvest in self.side_by_side(parts.map(|(peer, part)| self.clone().work(peer, part))).await? {
                all.add(harvest);
            }
            open = self.prepare_replays(&mut all).await?;
        }
        all.outputs.sort_by_key(|(index, ..)| *index);
        all.rejected.sort_by_key(|rejected| rejected.origin);
        let verdicts = all.outputs.iter().filter_map(|&(_, verdict, _)| verdict).collect();
        let (sources, items) = all.outputs.into_iter().map(|(index, _, item)| (index, item)).unzip();
        Ok(Made { items, sources: Some(sources), verdicts, rejected: all.rejected, counts: all.counts })
    }
}
