//! All the windows of one task.
//!
//! Windows belong to the task and not to its peers, and take its outputs in input order. So no result depends on the
//! number of peers or threads, and losing a peer moves no state.

use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::aggregation::Aggregation;
use super::definition::WindowSpec;
use super::operator::{DynWindow, WindowParts};
use super::shard_threads::ShardThreads;
use super::state::GroupedBatch;
use crate::core::lock;
use crate::stream::checkpoint::{CheckpointReader, CheckpointWriter, PREFETCHED_KEYS};
use crate::stream::model::{Item, Key, Segment, SegmentError, SegmentOrigin, WriterUpdate};
use crate::stream::observe::Counts;
use crate::stream::operators::batch_output::BatchOutput;
use crate::stream::operators::deduplication::Deduplicator;
use crate::stream::operators::edge::Mark;
use crate::stream::operators::watermark::InputGroup;
use crate::{Context, Error};

/// Appends the group of each segment in a batch to a list.
type ReadGroups<I, K> = Box<dyn Fn(&[Item<I>], &mut Vec<K>) -> Result<(), SegmentError> + Send>;
/// Starts a window. Returns `None` if it was started before.
type StartWindow<O, K> = Box<dyn FnOnce(&WindowSpec, &WindowSetup<'_>) -> Option<Box<dyn DynWindow<O, K>>> + Send>;

/// What a task's windows have to know of their run.
pub(crate) struct WindowSetup<'a> {
    /// The sets of inputs that advance the watermarks.
    pub sources: &'a [InputGroup],
    /// The most firings in one message.
    pub message_size: usize,
    /// The threads of the task's shards, or `None` if the run has only one thread.
    pub shard_threads: Option<ShardThreads>,
}

/// A task's windows, with the type of its groups erased.
pub(crate) trait TaskWindows<I, O>: Send {
    /// Records the groups of a batch, before the task's function takes the batch.
    fn read_groups(&mut self, batch: &[Item<I>]) -> Result<(), SegmentError>;
    /// Records the group of the segment at this index of that batch, after a replay has changed the segment.
    fn read_group_again(&mut self, index: usize, item: &Item<I>) -> Result<(), SegmentError>;
    /// Adds the batch's outputs to the windows. Returns the index of each rejected output, with the reason.
    fn add_batch<'a>(
        &'a mut self,
        output: &'a BatchOutput<O>,
        context: &'a Context,
    ) -> BoxFuture<'a, Result<Vec<(usize, String)>, SegmentError>>;
    /// Fires everything that is due, and sends the firings with this frontier.
    fn send(&mut self, frontier: u64) -> BoxFuture<'_, Result<(), Error>>;
    /// Sends the mark along the edges of every trigger.
    fn forward(&mut self, mark: Mark) -> BoxFuture<'_, ()>;
    /// Returns when the next timer trigger is due.
    fn next_timer(&self) -> Option<Instant>;
    fn fire_timers(&mut self, now: Instant, origin: SegmentOrigin) -> Result<(), Error>;
    /// Tells the watermarks of a change in an input's writers. `is_direct` is false if its segments come as firings.
    fn update_writers(
        &mut self,
        origin: SegmentOrigin,
        writers: &Arc<WriterUpdate>,
        is_direct: bool,
    ) -> Result<(), Error>;
    /// Handles the end of an input. After the last input, every extent with new data fires.
    fn drain(&mut self, origin: SegmentOrigin, is_last: bool) -> Result<(), Error>;
    fn count(&mut self, counts: &mut Counts);
    fn save(&mut self, saving: &mut CheckpointWriter) -> Result<(), Error>;
    fn restore(&mut self, restored: &mut CheckpointReader) -> Result<(), Error>;
}

/// A task's grouping, and the windows that have been added to it.
pub(crate) struct Grouping<I, O, K> {
    read_groups: ReadGroups<I, K>,
    windows: Vec<StartWindow<O, K>>,
}

impl<I: Segment, O: Segment, K: Key> Grouping<I, O, K> {
    /// Groups segments by `key`.
    pub fn by(key: Arc<impl Fn(&I) -> Result<K, Error> + Send + Sync + 'static>) -> Self {
        let read_groups = move |batch: &[Item<I>], groups: &mut Vec<K>| {
            let Some((first, others)) = batch.split_first() else { return Ok(()) };
            let first = key(&first.value).map_err(|error| (Some(first.origin), error))?;
            groups.push(first.clone());
            // A loop that cannot end early is three times as fast. So the first group stands in for any that fails.
            let mut result = Ok(());
            groups.extend(others.iter().map(|item| {
                key(&item.value).unwrap_or_else(|error| {
                    if result.is_ok() {
                        result = Err((Some(item.origin), error));
                    }
                    first.clone()
                })
            }));
            result
        };
        Self { read_groups: Box::new(read_groups), windows: Vec::new() }
    }

    /// Adds a window, which may gain triggers until the workflow starts.
    pub fn add<A: Aggregation<O>>(&mut self, window: Arc<Mutex<Option<WindowParts<O, K, A>>>>) {
        self.windows.push(Box::new(move |spec, setup| Some(lock(&window).take()?.start(spec, setup))));
    }

    /// Starts the windows. `specs` has the spec of each, in the order in which they were added.
    pub fn start(
        self,
        specs: &[WindowSpec],
        ids: Option<Box<dyn Deduplicator<O>>>,
        setup: &WindowSetup<'_>,
    ) -> Box<dyn TaskWindows<I, O>> {
        let windows = self.windows.into_iter().zip(specs).filter_map(|(start, spec)| start(spec, setup));
        Box::new(WindowSet {
            read_groups: self.read_groups,
            groups: Arc::default(),
            windows: windows.collect(),
            ids,
            late: 0,
        })
    }
}

/// The running windows of a task.
struct WindowSet<I, O, K> {
    read_groups: ReadGroups<I, K>,
    /// The group of each segment in the current batch, and then of each output. Shards may share the list.
    groups: Arc<Vec<K>>,
    windows: Vec<Box<dyn DynWindow<O, K>>>,
    ids: Option<Box<dyn Deduplicator<O>>>,
    /// How many segments have been late for any of the windows since the last count.
    late: u64,
}

/// Replaces the groups of a batch's segments with those of its outputs. `sources` has the index of each output's
/// segment.
fn keep_groups_of_outputs<K: Clone>(groups: &mut Vec<K>, sources: &[u32]) {
    if sources.is_sorted_by(|earlier, later| earlier < later) {
        for (output, &source) in sources.iter().enumerate() {
            groups.swap(output, source as usize);
        }
        groups.truncate(sources.len());
    } else {
        *groups = sources.iter().map(|&source| groups[source as usize].clone()).collect();
    }
}

/// Like [`DynWindow::take_all`], for several windows or with ids. A segment that any of them rejects changes none.
fn take_into_all_windows<O, K>(
    windows: &mut [Box<dyn DynWindow<O, K>>],
    mut ids: Option<&mut Box<dyn Deduplicator<O>>>,
    batch: &GroupedBatch<'_, O, K>,
    next: &mut usize,
    late: &mut u64,
) -> Result<Option<String>, Error> {
    let mut keys = Vec::with_capacity(windows.len());
    let mut prefetched = *next;
    while *next < batch.items.len() && !windows.iter().any(|window| window.is_full()) {
        if *next >= prefetched {
            prefetched = batch.items.len().min(*next + PREFETCHED_KEYS);
            for window in &*windows {
                window.prefetch(batch, *next..prefetched);
            }
        }
        let (item, group) = batch.get(*next);
        keys.clear();
        for window in &mut *windows {
            match window.admit(*next, &item.value, group) {
                Ok(key) => keys.push(key),
                Err(reason) => return Ok(Some(reason)),
            }
        }
        let is_first = match &mut ids {
            Some(ids) => ids.is_first(&item.value),
            None => Ok(true),
        };
        match is_first {
            Ok(true) => {
                let mut is_late = false;
                for (window, &key) in windows.iter_mut().zip(&keys) {
                    is_late |= window.add(item, group, key, batch.context)?;
                }
                *late += u64::from(is_late);
            }
            Ok(false) => {}
            Err(reason) => return Ok(Some(reason)),
        }
        *next += 1;
    }
    Ok(None)
}

impl<I: Segment, O: Segment, K: Key> TaskWindows<I, O> for WindowSet<I, O, K> {
    fn read_groups(&mut self, batch: &[Item<I>]) -> Result<(), SegmentError> {
        match Arc::get_mut(&mut self.groups) {
            Some(groups) => groups.clear(),
            None => self.groups = Arc::new(Vec::with_capacity(batch.len())),
        }
        (self.read_groups)(batch, Arc::make_mut(&mut self.groups))
    }

    fn read_group_again(&mut self, index: usize, item: &Item<I>) -> Result<(), SegmentError> {
        let groups = Arc::make_mut(&mut self.groups);
        (self.read_groups)(std::slice::from_ref(item), groups)?;
        groups.swap_remove(index);
        Ok(())
    }

    fn add_batch<'a>(
        &'a mut self,
        output: &'a BatchOutput<O>,
        context: &'a Context,
    ) -> BoxFuture<'a, Result<Vec<(usize, String)>, SegmentError>> {
        Box::pin(async move {
            if let Some(ids) = &mut self.ids {
                ids.forget_expired();
            }
            if let Some(sources) = &output.sources {
                keep_groups_of_outputs(Arc::<Vec<K>>::make_mut(&mut self.groups), sources);
            }
            for window in &mut self.windows {
                window.begin_batch(output, &self.groups);
            }
            let mut next = 0;
            let mut rejected = Vec::new();
            while let Some(run) = output.next_windowed(next) {
                let batch = GroupedBatch { items: &output.items[..run.end], groups: &self.groups, context };
                next = run.start;
                let taken = match (&mut self.windows[..], self.ids.as_mut()) {
                    ([only], None) => only.take_all(&batch, &mut next, &mut self.late),
                    (windows, ids) => take_into_all_windows(windows, ids, &batch, &mut next, &mut self.late),
                };
                if let Some(reason) = taken.map_err(|error| (Some(output.items[next].origin), error))? {
                    rejected.push((next, reason));
                    next += 1;
                }
                for window in self.windows.iter_mut().filter(|window| window.is_full()) {
                    window.send(0).await.map_err(|error| (None, error))?;
                }
            }
            for window in &mut self.windows {
                window.end_batch();
            }
            Ok(rejected)
        })
    }

    fn send(&mut self, frontier: u64) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async move {
            for window in &mut self.windows {
                window.send(frontier).await?;
            }
            Ok(())
        })
    }

    fn forward(&mut self, mark: Mark) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            for window in &mut self.windows {
                window.forward(mark.clone()).await;
            }
        })
    }

    fn next_timer(&self) -> Option<Instant> {
        self.windows.iter().filter_map(|window| window.next_timer()).min()
    }

    fn fire_timers(&mut self, now: Instant, origin: SegmentOrigin) -> Result<(), Error> {
        self.windows.iter_mut().try_for_each(|window| window.fire_timers(now, origin))
    }

    fn update_writers(
        &mut self,
        origin: SegmentOrigin,
        writers: &Arc<WriterUpdate>,
        is_direct: bool,
    ) -> Result<(), Error> {
        // The order of an input's writers says nothing of the firings that come of their segments.
        if !is_direct && matches!(**writers, WriterUpdate::Several(_)) {
            return Ok(());
        }
        self.windows.iter_mut().try_for_each(|window| window.update_writers(origin, writers))
    }

    fn drain(&mut self, origin: SegmentOrigin, is_last: bool) -> Result<(), Error> {
        self.windows.iter_mut().try_for_each(|window| window.drain(origin, is_last))
    }

    fn count(&mut self, counts: &mut Counts) {
        counts.late += std::mem::take(&mut self.late);
        counts.groups = 0;
        counts.watermark = None;
        for window in &mut self.windows {
            window.count(counts);
        }
        if let Some(ids) = &mut self.ids {
            ids.count(counts);
        }
    }

    fn save(&mut self, saving: &mut CheckpointWriter) -> Result<(), Error> {
        if let Some(ids) = &mut self.ids {
            ids.save(saving)?;
        }
        self.windows.iter_mut().try_for_each(|window| window.save(saving))
    }

    fn restore(&mut self, restored: &mut CheckpointReader) -> Result<(), Error> {
        if let Some(ids) = &mut self.ids {
            ids.restore(restored)?;
        }
        self.windows.iter_mut().try_for_each(|window| window.restore(restored))
    }
}
