//! One running window: its state machine, its timers, and the edges that take its firings.

use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::aggregation::Aggregation;
use super::definition::{Firing, KeyReader, Trigger, TriggerKind, Window, WindowSpec};
use super::set::WindowSetup;
use super::state::{FiringCause, GroupedBatch, WindowState};
use crate::core::later;
use crate::records::{Time, format_duration};
use crate::stream::checkpoint::{CheckpointReader, CheckpointWriter, PREFETCHED_KEYS};
use crate::stream::model::{Distance, Item, Key, Point, Segment, SegmentOrigin, WriterUpdate, discard_setting};
use crate::stream::observe::{Counts, Monitor};
use crate::stream::operators::BatchOutput;
use crate::stream::operators::edge::{Mark, Outlet, Port};
use crate::{Context, Error};

/// This long after shards have been given segments, the window waits for them, so that its count of groups is right
/// even if no further batch comes.
const RECOUNT_DELAY: Duration = Duration::from_millis(100);

/// A [`WindowOperator`] with the type of its aggregation erased.
pub(super) trait DynWindow<T, K>: Send {
    /// Reads the window keys of a batch, before any of its segments is admitted.
    fn begin_batch(&mut self, output: &BatchOutput<T>, groups: &Arc<Vec<K>>);
    /// Hands the batch's segments to the shards that have to add them.
    fn end_batch(&mut self);
    /// Has the processor fetch the states of the segments in `block`, which are about to be admitted one by one.
    fn prefetch(&self, batch: &GroupedBatch<'_, T, K>, block: Range<usize>);
    /// Returns the key of the segment at `index` of that batch, `None` to skip the segment, or the reason to reject it.
    fn admit(&mut self, index: usize, segment: &T, group: &K) -> Result<Option<Point>, String>;
    /// Adds a segment with the key that [`Self::admit`] has just returned for it. Returns whether it is late.
    fn add(&mut self, item: &Item<T>, group: &K, key: Option<Point>, context: &Context) -> Result<bool, Error>;
    /// Admits and adds segments from `next` on, until the window is full or rejects one. In that case, it returns the
    /// reason, and `next` is the rejected segment's index. Each late segment is counted in `late`.
    fn take_all(
        &mut self,
        batch: &GroupedBatch<'_, T, K>,
        next: &mut usize,
        late: &mut u64,
    ) -> Result<Option<String>, Error>;
    /// Whether the buffered firings have to be sent before more segments are added.
    fn is_full(&self) -> bool;
    /// Fires everything that is due, and sends the firings.
    fn send(&mut self, frontier: u64) -> BoxFuture<'_, Result<(), Error>>;
    fn forward(&self, mark: Mark) -> BoxFuture<'static, ()>;
    fn next_timer(&self) -> Option<Instant>;
    /// Runs the timer triggers that are due. Their firings get `origin`.
    fn fire_timers(&mut self, now: Instant, origin: SegmentOrigin) -> Result<(), Error>;
    fn update_writers(&mut self, origin: SegmentOrigin, writers: &WriterUpdate) -> Result<(), Error>;
    /// Handles the end of an input. After the last input, every extent with new data fires.
    fn drain(&mut self, origin: SegmentOrigin, is_last: bool) -> Result<(), Error>;
    /// Adds the events since the last call to `counts`, and what the window holds. The monitor is locked meanwhile.
    fn count(&mut self, counts: &mut Counts);
    fn save(&mut self, saving: &mut CheckpointWriter) -> Result<(), Error>;
    fn restore(&mut self, restored: &mut CheckpointReader) -> Result<(), Error>;
}

/// The typed parts of a window that has not started, and can still gain triggers.
pub(crate) struct WindowParts<T, K, A: Aggregation<T>> {
    pub(super) key: KeyReader<T>,
    pub(super) aggregation: A,
    pub triggers: Vec<Trigger<T>>,
    /// The edges that take each trigger's firings.
    pub ports: Vec<Port<Firing<K, A::Output>>>,
}

impl<T: Segment, K: Key, A: Aggregation<T>> WindowParts<T, K, A> {
    pub fn new(window: Window<T>, aggregation: A) -> Self {
        Self { key: window.key, aggregation, triggers: Vec::new(), ports: Vec::new() }
    }

    pub(super) fn start(self, spec: &WindowSpec, setup: &WindowSetup<'_>) -> Box<dyn DynWindow<T, K>> {
        let timers = spec.triggers.iter().enumerate().filter_map(|(index, trigger)| match trigger.on {
            TriggerKind::Timer(period) => Some(TriggerTimer { index, period, due: later(Instant::now(), period) }),
            _ => None,
        });
        Box::new(WindowOperator {
            state: WindowState::new(spec, self.key, self.aggregation, self.triggers, setup),
            outlets: self.ports.iter().map(|port| port.open(setup.message_size).for_bursts()).collect(),
            timers: timers.collect(),
            recount_at: None,
            skipped: 0,
            fired: 0,
            ahead: 0,
            max_ahead: spec.effective_max_ahead(),
            total_ahead: 0,
            size: spec.kind.size(),
            monitor: spec.monitor.clone(),
        })
    }
}

/// Drives a [`WindowState`] with the clock, and sends its firings.
struct WindowOperator<T, K, A: Aggregation<T>> {
    state: WindowState<T, K, A>,
    outlets: Vec<Outlet<Firing<K, A::Output>>>,
    timers: Vec<TriggerTimer>,
    /// When the window next waits for its shards and counts their groups.
    recount_at: Option<Instant>,
    /// How many segments were skipped since the last count. `fired` and `ahead` are reset likewise.
    skipped: u64,
    fired: u64,
    ahead: u64,
    max_ahead: Option<Duration>,
    /// How many keys have been too far ahead in this run.
    total_ahead: u64,
    /// The window's range or gap, which gives a suggested delay its unit.
    size: Option<Distance>,
    monitor: Monitor,
}

/// The schedule of a timer trigger.
struct TriggerTimer {
    /// The trigger's index in its window.
    index: usize,
    period: Duration,
    due: Instant,
}

impl<T, K, A: Aggregation<T>> WindowOperator<T, K, A> {
    /// Prefixes a message with the window's id.
    #[cold]
    fn with_window_id(&self, problem: impl std::fmt::Display) -> String {
        format!("window `{}`: {problem}", self.state.core.id)
    }

    /// Reads the clock, to set the greatest key that may move the watermark.
    fn move_horizon(&mut self) {
        if let Some(bound) = self.max_ahead {
            self.state.horizon = Point::of_time(Time::now()) + Distance::from(bound).length();
        }
    }

    /// Describes a key beyond the horizon, for a warning.
    fn too_far_ahead(&self, key: Point) -> String {
        format!(
            "{}, which is over {} ahead of the clock",
            key.time(),
            format_duration(self.max_ahead.unwrap_or_default())
        )
    }

    /// Warns of the first key that is too far ahead, and again at the tenth, the hundredth and so on.
    fn report_ahead(&mut self) {
        let before = self.total_ahead;
        self.ahead += self.state.ahead;
        self.total_ahead += mem::take(&mut self.state.ahead);
        if self.total_ahead.checked_ilog10() > before.checked_ilog10() {
            self.monitor.alert(self.with_window_id(format_args!(
                "{} segment(s) entered their extents without moving the watermark. The last has the time {}; if such \
                 times are right, raise the window's `max-ahead`",
                self.total_ahead,
                self.too_far_ahead(self.state.last_ahead)
            )));
        }
    }

    /// Returns the delay with which no segment would have been late, if the watermark triggers have a shorter one.
    fn covering_delay(&self) -> Option<Distance> {
        let (disorder, rules) = (self.state.disorder, &self.state.core.rules);
        let has_watermark = || rules.triggers.iter().any(|rule| rule.goes_by_watermark());
        let is_needed = disorder.has_been_late && disorder.greatest > rules.late_after? && has_watermark();
        self.size.filter(|_| is_needed).map(|size| size.with_length(disorder.greatest))
    }
}

impl<T: Segment, K: Key, A: Aggregation<T>> DynWindow<T, K> for WindowOperator<T, K, A> {
    fn begin_batch(&mut self, output: &BatchOutput<T>, groups: &Arc<Vec<K>>) {
        self.move_horizon();
        self.state.begin_batch(output, groups);
    }

    fn end_batch(&mut self) {
        if self.state.end_batch() && self.recount_at.is_none() {
            self.recount_at = Some(Instant::now() + RECOUNT_DELAY);
        }
    }

    fn prefetch(&self, batch: &GroupedBatch<'_, T, K>, block: Range<usize>) {
        self.state.prefetch(batch, block);
    }

    #[inline(always)]
    fn admit(&mut self, index: usize, segment: &T, group: &K) -> Result<Option<Point>, String> {
        self.state.admit(index, segment, group).map_err(|reason| self.with_window_id(reason))
    }

    #[inline(always)]
    fn add(&mut self, item: &Item<T>, group: &K, key: Option<Point>, context: &Context) -> Result<bool, Error> {
        match key {
            Some(key) => self.state.add(item, group, key, context).map_err(|error| self.with_window_id(error))?,
            None => self.skipped += 1,
        }
        Ok(mem::take(&mut self.state.has_added_late))
    }

    fn take_all(
        &mut self,
        batch: &GroupedBatch<'_, T, K>,
        next: &mut usize,
        late: &mut u64,
    ) -> Result<Option<String>, Error> {
        let mut prefetched = *next;
        while *next < batch.items.len() && !self.is_full() {
            if *next >= prefetched && !self.state.takes_runs() {
                prefetched = batch.items.len().min(*next + PREFETCHED_KEYS);
                self.state.prefetch(batch, *next..prefetched);
            }
            let start = *next;
            *next = self.state.add_run(batch, start).map_err(|(index, error)| {
                *next = index;
                self.with_window_id(error)
            })?;
            if *next > start {
                continue;
            }
            let (item, group) = batch.get(*next);
            match self.admit(*next, &item.value, group) {
                Ok(key) => *late += u64::from(self.add(item, group, key, batch.context)?),
                Err(reason) => return Ok(Some(reason)),
            }
            *next += 1;
        }
        Ok(None)
    }

    #[inline(always)]
    fn is_full(&self) -> bool {
        self.state.core.room() == 0
    }

    fn send(&mut self, frontier: u64) -> BoxFuture<'_, Result<(), Error>> {
        self.report_ahead();
        Box::pin(async move {
            loop {
                let is_last = !self.state.has_more_firings();
                self.fired += mem::take(&mut self.state.core.buffered) as u64;
                for (output, outlet) in self.state.core.outputs.iter_mut().zip(&mut self.outlets) {
                    let empty = Vec::with_capacity(output.firings.len());
                    outlet.send(mem::replace(&mut output.firings, empty), if is_last { frontier } else { 0 }).await;
                }
                if is_last {
                    return Ok(());
                }
                self.state.fire_more()?;
            }
        })
    }

    fn forward(&self, mark: Mark) -> BoxFuture<'static, ()> {
        let sends = self.outlets.iter().map(|outlet| outlet.forward(mark.clone())).collect::<Vec<_>>();
        Box::pin(async { drop(futures_util::future::join_all(sends).await) })
    }

    fn next_timer(&self) -> Option<Instant> {
        self.timers.iter().map(|timer| timer.due).chain(self.recount_at).min()
    }

    fn fire_timers(&mut self, now: Instant, origin: SegmentOrigin) -> Result<(), Error> {
        if self.recount_at.take_if(|time| *time <= now).is_some() {
            self.state.wait_for_shards();
        }
        let mut due = 0;
        for timer in self.timers.iter_mut().filter(|timer| timer.due <= now) {
            due |= 1 << timer.index;
            // A timer keeps its rhythm, unless it has fallen a whole period behind.
            let next = later(timer.due, timer.period);
            timer.due = if next > now { next } else { later(now, timer.period) };
        }
        if due == 0 { Ok(()) } else { self.state.fire_for(FiringCause::Timers(due), origin) }
    }

    fn update_writers(&mut self, origin: SegmentOrigin, writers: &WriterUpdate) -> Result<(), Error> {
        if !self.state.core.watermark.follows(origin.input()) {
            return Ok(());
        }
        self.state.core.watermark.update_writers(origin.input(), writers);
        self.state.fire_for(FiringCause::Watermark, origin)
    }

    fn drain(&mut self, origin: SegmentOrigin, is_last: bool) -> Result<(), Error> {
        if is_last {
            self.timers.clear();
            self.recount_at = None;
            return self.state.fire_for(FiringCause::Completion, origin);
        }
        self.state.core.watermark.drain(origin.input());
        self.state.fire_for(FiringCause::Watermark, origin)
    }

    fn count(&mut self, counts: &mut Counts) {
        counts.fired += mem::take(&mut self.fired);
        counts.nulls += mem::take(&mut self.skipped);
        counts.missed += mem::take(&mut self.state.core.missed);
        counts.ahead += mem::take(&mut self.ahead);
        if let Some(delay) = self.covering_delay() {
            counts.covering_delays.insert(self.state.core.id.to_string(), delay);
        }
        counts.groups += self.state.group_entries() as u64;
        counts.watermark = counts.watermark.into_iter().chain(self.state.delayed_watermark()).min();
    }

    fn save(&mut self, saving: &mut CheckpointWriter) -> Result<(), Error> {
        self.state.save(saving)
    }

    fn restore(&mut self, restored: &mut CheckpointReader) -> Result<(), Error> {
        self.move_horizon();
        let forgotten = self.state.restore(restored).map_err(|error| {
            format!("{error}; to drop that state, use {}", discard_setting([self.state.core.id.as_str()]))
        })?;
        if let Some(key) = forgotten {
            let problem = format!("its saved watermark was at {}, so it starts again", self.too_far_ahead(key));
            self.monitor.alert(self.with_window_id(problem));
        }
        Ok(())
    }
}
