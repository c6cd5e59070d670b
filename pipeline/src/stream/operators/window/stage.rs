//! All the windows of a task.
//!
//! They belong to the task and not to its peers, and take its outputs in input order. So no result depends on the number
//! of peers, and losing one moves no state.

use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
use smallvec::SmallVec;
use tokio::time::Instant;

use super::aggregation::Aggregation;
use super::definition::WindowSpec;
use super::progress::Source;
use super::watch::{Grouped, Unstarted, Watch};
use crate::core::lock;
use crate::stream::checkpoint::{Restored, Saving};
use crate::stream::model::{Item, Key, Origin, Segment, SegmentError, WriterUpdate};
use crate::stream::observe::Counts;
use crate::stream::operators::batch_output::BatchOutput;
use crate::stream::operators::deduplication::Ids;
use crate::stream::operators::edge::Mark;
use crate::{Context, Error};

type KeysOf<I, K> = Box<dyn Fn(&[Item<I>], &mut Vec<K>) -> Result<(), SegmentError> + Send>;
type Start<O, K> = Box<dyn FnOnce(&WindowSpec, &[Source], usize) -> Option<Box<dyn Watch<O, K>>> + Send>;

/// A task's windows, with the type of its groups erased.
pub(crate) trait Windows<I, O>: Send {
    /// Notes the groups of a batch, before the function takes it.
    fn read_groups(&mut self, batch: &[Item<I>]) -> Result<(), SegmentError>;
    /// A replay has changed the segment at this index of that batch.
    fn read_group_again(&mut self, index: usize, item: &Item<I>) -> Result<(), SegmentError>;
    /// Gives the index of each output that it rejects, and why.
    fn take<'a>(
        &'a mut self,
        made: &'a BatchOutput<O>,
        context: &'a Context,
    ) -> BoxFuture<'a, Result<Vec<(usize, String)>, SegmentError>>;
    fn send(&mut self, frontier: u64) -> BoxFuture<'_, Result<(), Error>>;
    fn forward(&mut self, mark: Mark) -> BoxFuture<'_, ()>;
    fn next_timer(&self) -> Option<Instant>;
    fn fire_timers(&mut self, now: Instant, origin: Origin) -> Result<(), Error>;
    fn heed(&mut self, origin: Origin, writers: &Arc<WriterUpdate>, is_direct: bool) -> Result<(), Error>;
    fn drain(&mut self, origin: Origin, is_last: bool) -> Result<(), Error>;
    fn count(&mut self, counts: &mut Counts);
    fn save(&mut self, saving: &mut Saving) -> Result<(), Error>;
    fn restore(&mut self, restored: &mut Restored) -> Result<(), Error>;
}

/// A task's grouping, and the windows that have been added to it.
pub(crate) struct Grouping<I, O, K> {
    keys_of: KeysOf<I, K>,
    windows: Vec<Start<O, K>>,
}

impl<I: Segment, O: Segment, K: Key> Grouping<I, O, K> {
    pub fn by(key: impl Fn(&I) -> Result<K, Error> + Send + 'static) -> Self {
        let keys_of = move |batch: &[Item<I>], keys: &mut Vec<K>| {
            let mut result = Ok(());
            keys.reserve(batch.len());
            keys.extend(
                batch
                    .iter()
                    .map_while(|item| key(&item.value).map_err(|error| result = Err((Some(item.origin), error))).ok()),
            );
            result
        };
        Self { keys_of: Box::new(keys_of), windows: Vec::new() }
    }

    pub fn add<A: Aggregation<O>>(&mut self, window: Arc<Mutex<Option<Unstarted<O, K, A>>>>) {
        self.windows.push(Box::new(move |outline, sources, parcel| {
            Some(lock(&window).take()?.start(outline, sources, parcel))
        }));
    }

    pub fn start(
        self,
        outlines: &[WindowSpec],
        ids: Option<Box<dyn Ids<O>>>,
        sources: &[Source],
        parcel: usize,
    ) -> Box<dyn Windows<I, O>> {
        let windows =
            self.windows.into_iter().zip(outlines).filter_map(|(start, outline)| start(outline, sources, parcel));
        Box::new(Stage { keys_of: self.keys_of, keys: Vec::new(), windows: windows.collect(), ids })
    }
}

struct Stage<I, O, K> {
    keys_of: KeysOf<I, K>,
    keys: Vec<K>,
    windows: Vec<Box<dyn Watch<O, K>>>,
    ids: Option<Box<dyn Ids<O>>>,
}

/// Like [`Watch::take_all`]. A segment that any of them rejects changes none.
fn take_together<O, K>(
    windows: &mut [Box<dyn Watch<O, K>>],
    mut ids: Option<&mut Box<dyn Ids<O>>>,
    grouped: &Grouped<'_, O, K>,
    next: &mut usize,
) -> Result<Option<String>, Error> {
    while *next < grouped.items.len() && !windows.iter().any(|window| window.is_full()) {
        let (item, group) = grouped.get(*next);
        let keys: Result<SmallVec<[_; 4]>, _> =
            windows.iter_mut().map(|window| window.admit(*next, &item.value, group)).collect();
        match keys.and_then(|keys| Ok((ids.as_mut().map_or(Ok(true), |ids| ids.is_first(&item.value))?, keys))) {
            Ok((true, keys)) => {
                windows
                    .iter_mut()
                    .zip(keys)
                    .try_for_each(|(window, key)| window.add(item, group, key, grouped.context))?;
            }
            Ok((false, _)) => {}
            Err(reason) => return Ok(Some(reason)),
        }
        *next += 1;
    }
    Ok(None)
}

impl<I: Segment, O: Segment, K: Key> Windows<I, O> for Stage<I, O, K> {
    fn read_groups(&mut self, batch: &[Item<I>]) -> Result<(), SegmentError> {
        self.keys.clear();
        (self.keys_of)(batch, &mut self.keys)
    }

    fn read_group_again(&mut self, index: usize, item: &Item<I>) -> Result<(), SegmentError> {
        (self.keys_of)(std::slice::from_ref(item), &mut self.keys)?;
        self.keys.swap_remove(index);
        Ok(())
    }

    fn take<'a>(
        &'a mut self,
        made: &'a BatchOutput<O>,
        context: &'a Context,
    ) -> BoxFuture<'a, Result<Vec<(usize, String)>, SegmentError>> {
        Box::pin(async move {
            self.ids.iter_mut().for_each(|ids| ids.forget_expired());
            self.windows.iter_mut().for_each(|window| window.read_keys(&made.items));
            let (mut next, mut rejected) = (0, Vec::new());
            while let Some(run) = made.next_windowed(next) {
                let grouped = Grouped {
                    items: &made.items[..run.end],
                    keys: &self.keys,
                    sources: made.sources.as_deref(),
                    context,
                };
                next = run.start;
                let taken = match (&mut self.windows[..], self.ids.as_mut()) {
                    ([only], None) => only.take_all(&grouped, &mut next),
                    (windows, ids) => take_together(windows, ids, &grouped, &mut next),
                };
                if let Some(reason) = taken.map_err(|error| (Some(made.items[next].origin), error))? {
                    rejected.push((next, reason));
                    next += 1;
                }
                for window in self.windows.iter_mut().filter(|window| window.is_full()) {
                    window.send(0).await.map_err(|error| (None, error))?;
                }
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

    fn fire_timers(&mut self, now: Instant, origin: Origin) -> Result<(), Error> {
        self.windows.iter_mut().try_for_each(|window| window.fire_timers(now, origin))
    }

    fn heed(&mut self, origin: Origin, writers: &Arc<WriterUpdate>, is_direct: bool) -> Result<(), Error> {
        // The order of an input's writers says nothing of the firings that come of their segments.
        if !is_direct && matches!(**writers, WriterUpdate::Several(_)) {
            return Ok(());
        }
        self.windows.iter_mut().try_for_each(|window| window.heed(origin, writers))
    }

    fn drain(&mut self, origin: Origin, is_last: bool) -> Result<(), Error> {
        self.windows.iter_mut().try_for_each(|window| window.drain(origin, is_last))
    }

    fn count(&mut self, counts: &mut Counts) {
        (counts.groups, counts.watermark) = (0, None);
        self.windows.iter_mut().for_each(|window| window.count(counts));
        self.ids.iter_mut().for_each(|ids| ids.count(counts));
    }

    fn save(&mut self, saving: &mut Saving) -> Result<(), Error> {
        self.ids.iter_mut().try_for_each(|ids| ids.save(saving))?;
        self.windows.iter_mut().try_for_each(|window| window.save(saving))
    }

    fn restore(&mut self, restored: &mut Restored) -> Result<(), Error> {
        self.ids.iter_mut().try_for_each(|ids| ids.restore(restored))?;
        self.windows.iter_mut().try_for_each(|window| window.restore(restored))
    }
}
