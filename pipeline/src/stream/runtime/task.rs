//! One task's course: for each batch, the join, the function, the windows, and writing.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tokio::time::Instant;

use super::Halt;
use super::attempts::described;
use super::batcher::{Batcher, Next};
use super::crew::{Stage, WorkerPool};
use super::ledger::Effort;
use super::worker::Worker;
use crate::Error;
use crate::core::{catch_async, later, lock};
use crate::records::{Time, Value};
use crate::stream::checkpoint::{Restored, Saving};
use crate::stream::connectors::{Assignment, DynOutput, Start, partition_of};
use crate::stream::model::{Failure, Item, Origin, Rejected, Segment};
use crate::stream::observe::Counts;
use crate::stream::operators::{Barrier, BatchOutput, Join, Mark, Outlet, Side, Windows};

/// `None` for a segment that has no group.
pub type GroupOf<I> = Arc<dyn Fn(&I) -> Option<Value> + Send + Sync>;

/// The saved part with an output's [`Runner::ids_given`].
const IDS_GIVEN: &str = "output ids";

pub struct Runner<I, O> {
    pub worker: Arc<Worker<I, O>>,
    pub batcher: Batcher<I>,
    pub join: Option<Box<dyn Join<I>>>,
    pub windows: Option<Box<dyn Windows<I, O>>>,
    pub plugin: Option<Box<dyn DynOutput<O>>>,
    /// Whether an input that leads here cannot be read again, so that the plugin must never start afresh.
    pub keeps_earlier_output: bool,
    /// How many segments the plugin or the sink has been given. Their ids are numbered by this count, which leaves out
    /// what the task has rejected or joined before that point, and so does not depend on where batches end.
    pub ids_given: u64,
    pub outputs: Outlet<O>,
    pub rejects: Outlet<Rejected>,
    /// The inputs that lead here and are not drained.
    pub inputs: Vec<usize>,
    /// Whether a call that gives nothing has written its segment.
    pub is_sink: bool,
    /// Whether other tasks may need its peers after it has completed.
    pub outlasts_completion: bool,
    /// If each segment has to be seen to be in the right partition.
    pub group: Option<GroupOf<I>>,
    /// The inputs whose own segments come here.
    pub direct_inputs: Vec<usize>,
    pub frontier: u64,
    /// The origin of the last segment, and how many it has had of that.
    pub last: (Origin, usize),
}

impl<I: Segment, O: Segment> Runner<I, O> {
    fn crew(&self) -> Arc<WorkerPool> {
        self.worker.crew.clone()
    }

    pub async fn restore(&mut self, restored: &mut Restored) -> Result<(), Error> {
        self.join.iter_mut().try_for_each(|join| join.restore(restored))?;
        self.windows.iter_mut().try_for_each(|windows| windows.restore(restored))?;
        self.count(&Counts::default());
        let crew = self.crew();
        // Version 1 numbered the ids by these counts.
        let by_counts = crew
            .shared
            .monitor
            .count(crew.task, |counts| if self.is_sink { counts.received } else { counts.written + counts.rejected });
        self.ids_given = restored.value(IDS_GIVEN)?.unwrap_or(by_counts);
        let start = match restored.value("output")? {
            Some(bookmark) => Start::Resume(bookmark),
            None if crew.shared.is_resumed || self.keeps_earlier_output => Start::Added,
            None => Start::Afresh,
        };
        match &mut self.plugin {
            Some(plugin) => plugin.open(start).await,
            None => Ok(()),
        }
    }

    pub async fn run(mut self) -> Result<(), Halt> {
        let crew = self.crew();
        let failed = |error| crew.failure(error, None);
        if self.inputs.is_empty() {
            self.batcher.close();
            crew.stop().await?;
        } else {
            crew.muster().await?;
        }
        loop {
            if !self.inputs.is_empty() && crew.has_hooks() {
                crew.muster().await?;
                crew.bring_all(Stage::BetweenBatches, Stage::Reading).await?;
            }
            let expiry = self.join.as_ref().and_then(|join| join.next_expiry());
            let expiry = expiry.map(|expiry| later(Instant::now(), expiry - Time::now()));
            let timer = self.windows.as_ref().and_then(|windows| windows.next_timer());
            match self.batcher.next(timer.into_iter().chain(expiry).min()).await? {
                Next::Batch(batch, frontier) => self.take(batch, frontier).await?,
                Next::Frontier(frontier) => self.conclude(BatchOutput::default(), frontier, None).await?,
                Next::Deadline => {
                    let origin =
                        Origin::new(self.frontier.saturating_sub(1), self.inputs.first().copied().unwrap_or(0));
                    self.windows
                        .iter_mut()
                        .try_for_each(|windows| windows.fire_timers(Instant::now(), origin))
                        .map_err(failed)?;
                    self.settle(origin, false).await?;
                }
                Next::Mark(Mark::Flush) => self.forward(Mark::Flush).await,
                Next::Mark(Mark::Writers(origin, writers)) => {
                    if let Some(windows) = &mut self.windows {
                        let is_direct = self.direct_inputs.contains(&origin.input());
                        windows.heed(origin, &writers, is_direct).map_err(failed)?;
                        self.conclude(BatchOutput::default(), self.frontier, None).await?;
                    }
                    self.forward(Mark::Writers(origin, writers)).await;
                }
                Next::Mark(Mark::Drained(origin)) => self.drain(origin).await?,
                Next::Mark(Mark::Barrier(barrier)) => {
                    self.report(&barrier).await.map_err(failed)?;
                    if barrier.is_last {
                        return Ok(());
                    }
                }
            }
        }
    }

    async fn take(&mut self, mut batch: Vec<Item<I>>, frontier: u64) -> Result<(), Halt> {
        let (crew, started, received) = (self.crew(), Instant::now(), batch.len());
        let failed = |(origin, error): Failure| crew.failure(error, origin);
        crew.shared.ledger.begin_batch(crew.task);
        crew.bring_all(Stage::BetweenBatches, Stage::Working).await?;

        let mut sides = self.batcher.take_sides(batch.len());
        let mut unfit = self.take_misplaced(&mut batch, &mut sides);
        if let Some(join) = &mut self.join {
            let (pairs, unjoinable) = join.pair(batch, &sides);
            batch = pairs;
            unfit.extend(unjoinable);
        }
        self.windows.iter_mut().try_for_each(|windows| windows.read_groups(&batch)).map_err(failed)?;
        let ordinal = self.note_origins(&batch);
        if self.is_sink {
            self.give_ids(batch.len());
        }
        let (mut made, replaced) = self.worker.process(batch, ordinal).await?;
        made.counts.received += received as u64;
        for (Item { origin, value }, reason) in unfit {
            made.rejected.push(crew.reject(Some(origin), described(&value), reason)?);
        }
        if let Some(windows) = &mut self.windows {
            replaced.iter().try_for_each(|(index, item)| windows.read_group_again(*index, item)).map_err(failed)?;
            let context = if crew.has_hooks() { crew.any(0).await?.context.clone() } else { crew.context.clone() };
            let refused = windows.take(&made, &context).await.map_err(failed)?;
            for (item, reason) in made.remove(refused) {
                made.rejected.push(crew.reject(Some(item.origin), described(&item.value), reason)?);
            }
        }
        made.counts.emitted += made.items.len() as u64;
        self.write(&mut made).await?;
        // A batch that it waits to fill is as large as it is, whatever the chunks.
        let effort = Effort {
            positions: frontier - self.frontier,
            segments: received,
            peers: crew.len(),
            time: started.elapsed(),
        };
        let effort = (received > 0).then(|| if self.batcher.waits() { effort.at_least_as_much() } else { effort });
        self.conclude(made, frontier, effort).await
    }

    /// Numbers the next `count` segments that the plugin or the sink gets.
    fn give_ids(&mut self, count: usize) {
        self.worker.assignment.before.store(self.ids_given, Relaxed);
        self.ids_given += count as u64;
    }

    /// Takes out the segments whose group is another partition's, each with the reason, and drops their sides.
    fn take_misplaced(&self, batch: &mut Vec<Item<I>>, sides: &mut Vec<Side>) -> Vec<(Item<I>, String)> {
        let (Some(group), &Assignment { partition, partitions, .. }) = (&self.group, &self.worker.assignment) else {
            return Vec::new();
        };
        let mut reasons = Vec::new();
        let mut all_sides = std::mem::take(sides).into_iter();
        let misplaced = Vec::from_iter(batch.extract_if(.., |item| {
            let side = all_sides.next();
            if let Some(group) = group(&item.value)
                && let due = partition_of(&group, partitions)
                && due != partition
            {
                reasons.push(format!("its key {} belongs in partition {due}, not {partition}", group.excerpt()));
                return true;
            }
            sides.extend(side);
            false
        }));
        misplaced.into_iter().zip(reasons).collect()
    }

    /// How many segments of the first one's origin came before the batch.
    fn note_origins(&mut self, batch: &[Item<I>]) -> usize {
        let (Some(first), Some(last)) = (batch.first(), batch.last()) else { return 0 };
        let earlier = |origin| if self.last.0 == origin { self.last.1 } else { 0 };
        let (ordinal, run) =
            (earlier(first.origin), batch.iter().rev().take_while(|item| item.origin == last.origin).count());
        self.last = (last.origin, earlier(last.origin) + run);
        ordinal
    }

    async fn write(&mut self, made: &mut BatchOutput<O>) -> Result<(), Halt> {
        if self.is_sink {
            made.counts.written += std::mem::take(&mut made.counts.filtered);
        }
        if self.plugin.is_some() {
            self.give_ids(made.items.len());
        }
        let (Some(plugin), Some(first)) = (&mut self.plugin, made.items.first()) else { return Ok(()) };
        let (crew, before) = (&self.worker.crew, &self.worker.assignment.before);
        let most_replays = crew.shared.inputs[first.origin.input()].rules.max_replays;
        let (origins, segments): (Vec<_>, Vec<_>) = made.items.drain(..).map(|item| (item.origin, item.value)).unzip();
        for _ in 0..most_replays.max(1) {
            lock(&self.worker.assignment.left_out).clear();
            let Err(error) = catch_async(plugin.write(&segments)).await else {
                return count_written(&self.worker, &origins, &segments, made);
            };
            crew.lose(&mut *crew.any(0).await?, error, None).await?;
            crew.muster().await?;
            made.counts.replayed += segments.len() as u64;
        }
        // One at a time, so that a segment that cannot be written takes no other with it.
        for (origin, segment) in origins.into_iter().zip(segments.chunks(1)) {
            lock(&self.worker.assignment.left_out).clear();
            match catch_async(plugin.write(segment)).await {
                Ok(()) => count_written(&self.worker, &[origin], segment, made)?,
                Err(error) => {
                    let reason = format!("it has had its {most_replays} replays, and {error}");
                    made.rejected.push(crew.reject(Some(origin), described(&segment[0]), reason)?);
                    made.counts.emitted -= 1;
                }
            }
            before.fetch_add(1, Relaxed);
        }
        Ok(())
    }

    /// Sends what a batch has made, and acknowledges it.
    async fn conclude(&mut self, mut made: BatchOutput<O>, frontier: u64, effort: Option<Effort>) -> Result<(), Halt> {
        let crew = self.crew();
        if let Some(windows) = &mut self.windows {
            windows.send(frontier).await.map_err(|error| crew.failure(error, None))?;
        }
        if self.worker.router.is_empty() {
            self.outputs.send(made.items, frontier).await;
        } else {
            let parts = self.worker.router.distribute(made.items, &made.verdicts, &mut made.counts);
            self.outputs.send_each(parts.into_iter(), frontier).await;
        }
        made.counts.rejected += made.rejected.len() as u64;
        made.rejected.sort_by_key(|rejected| rejected.origin);
        self.rejects.send(made.rejected, frontier).await;
        self.count(&made.counts);
        crew.bring_all(Stage::Working, Stage::BetweenBatches).await?;
        self.frontier = frontier;
        crew.shared.ledger.advance(crew.task, frontier, effort);
        Ok(())
    }

    /// Sends the firings that no segment caused, and rejects what the join has given up on.
    async fn settle(&mut self, origin: Origin, is_end: bool) -> Result<(), Halt> {
        let reason =
            if is_end { "the input ended before its partner came" } else { "its partner did not come in time" };
        let mut made = BatchOutput::default();
        for segment in self.join.iter_mut().flat_map(|join| join.unmatched(is_end)) {
            let rejected = self.worker.crew.reject(None, described(&segment), reason.into())?;
            made.rejected.push(Item { origin, ..rejected });
        }
        self.conclude(made, self.frontier, None).await
    }

    async fn drain(&mut self, origin: Origin) -> Result<(), Halt> {
        let crew = self.crew();
        if self.inputs.contains(&origin.input()) {
            self.inputs.retain(|&input| input != origin.input());
            let is_last = self.inputs.is_empty();
            if is_last {
                self.batcher.close();
                crew.bring_all(Stage::Reading, Stage::BetweenBatches).await?;
            }
            let drained = self.windows.iter_mut().try_for_each(|windows| windows.drain(origin, is_last));
            drained.map_err(|error| crew.failure(error, None))?;
            self.settle(origin, is_last).await?;
            if is_last && !self.outlasts_completion {
                crew.stop().await?;
            }
        }
        self.forward(Mark::Drained(origin)).await;
        Ok(())
    }

    async fn report(&mut self, barrier: &Barrier) -> Result<(), Error> {
        let crew = self.crew();
        self.forward(Mark::Barrier(barrier.clone())).await;
        let mut saving = Saving::of(&crew.name);
        if barrier.is_checkpoint {
            self.join.iter_mut().try_for_each(|join| join.save(&mut saving))?;
            self.windows.iter_mut().try_for_each(|windows| windows.save(&mut saving))?;
            saving.value("counts", &crew.shared.monitor.count(crew.task, |counts| counts.clone()))?;
            if self.is_sink || self.plugin.is_some() {
                saving.value(IDS_GIVEN, &self.ids_given)?;
            }
            if let Some(plugin) = &mut self.plugin {
                saving.value("output", &plugin.checkpoint().await?)?;
            }
        }
        drop(barrier.reports.send(saving.parts));
        Ok(())
    }

    async fn forward(&mut self, mark: Mark) {
        if let Some(windows) = &mut self.windows {
            windows.forward(mark.clone()).await;
        }
        self.outputs.forward(mark.clone()).await;
        self.rejects.forward(mark).await;
    }

    fn count(&mut self, more: &Counts) {
        let crew = &self.worker.crew;
        crew.shared.monitor.count(crew.task, |counts| {
            counts.add(more);
            self.join.iter_mut().for_each(|join| join.count(counts));
            self.windows.iter_mut().for_each(|windows| windows.count(counts));
        });
    }
}

/// Counts the segments of a write that has succeeded, and rejects those that the plugin has left out.
///
/// Without dead letters, such a segment gets a warning, since it would otherwise fail every later run too.
fn count_written<I: Segment, O: Segment>(
    worker: &Worker<I, O>,
    origins: &[Origin],
    segments: &[O],
    made: &mut BatchOutput<O>,
) -> Result<(), Halt> {
    let left_out = std::mem::take(&mut *lock(&worker.assignment.left_out));
    made.counts.written += (segments.len() - left_out.len()) as u64;
    made.counts.emitted -= left_out.len() as u64;
    for (index, reason) in left_out {
        let segment = described(&segments[index]);
        if worker.assignment.has_dead_letters {
            made.rejected.push(worker.crew.reject(Some(origins[index]), segment, reason)?);
        } else {
            worker.assignment.alert(format!("{reason}: {}", segment.excerpt()));
            made.counts.rejected += 1;
        }
    }
    Ok(())
}
