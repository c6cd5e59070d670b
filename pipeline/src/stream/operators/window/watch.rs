//! A window at work in a task: its machine, its timers, and the edges that take its firings.

use std::mem;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::aggregation::Aggregation;
use super::definition::{Firing, KeyOf, On, Trigger, WindowSpec};
use super::fire::{BUFFERED, Sweep};
use super::machine::Machine;
use super::progress::Source;
use crate::core::later;
use crate::records::{Time, format_duration};
use crate::stream::checkpoint::{Restored, Saving};
use crate::stream::model::{Distance, Item, Key, Origin, Point, Segment, WriterUpdate};
use crate::stream::observe::{Counts, Monitor};
use crate::stream::operators::edge::{Mark, Outlet, Port};
use crate::{Context, Error};

/// A task's outputs of one batch, each with its group.
pub(super) struct Grouped<'a, T, K> {
    pub items: &'a [Item<T>],
    pub keys: &'a [K],
    /// Which key each has, unless they are one to one.
    pub sources: Option<&'a [u32]>,
    pub context: &'a Context,
}

impl<T, K> Grouped<'_, T, K> {
    #[inline(always)]
    pub fn get(&self, index: usize) -> (&Item<T>, &K) {
        (&self.items[index], &self.keys[self.sources.map_or(index, |sources| sources[index] as usize)])
    }
}

/// A window with the type of its aggregation erased.
pub(super) trait Watch<T, K>: Send {
    fn read_keys(&mut self, items: &[Item<T>]);
    /// Of the segment at this index among those.
    fn admit(&mut self, index: usize, segment: &T, group: &K) -> Result<Option<Point>, String>;
    /// `None` is a segment that it skips.
    fn add(&mut self, item: &Item<T>, group: &K, key: Option<Point>, context: &Context) -> Result<(), Error>;
    /// Admits and adds from `next` on, until it is full or rejects the one at `next`.
    fn take_all(&mut self, grouped: &Grouped<'_, T, K>, next: &mut usize) -> Result<Option<String>, Error>;
    fn is_full(&self) -> bool;
    /// Fires all that is due, and sends it.
    fn send(&mut self, frontier: u64) -> BoxFuture<'_, Result<(), Error>>;
    fn forward(&self, mark: Mark) -> BoxFuture<'static, ()>;
    fn next_timer(&self) -> Option<Instant>;
    fn fire_timers(&mut self, now: Instant, origin: Origin) -> Result<(), Error>;
    fn heed(&mut self, origin: Origin, writers: &WriterUpdate) -> Result<(), Error>;
    fn drain(&mut self, origin: Origin, is_last: bool) -> Result<(), Error>;
    /// Adds what has happened since the last time, and what it holds. The monitor is locked meanwhile.
    fn count(&mut self, counts: &mut Counts);
    fn save(&mut self, saving: &mut Saving) -> Result<(), Error>;
    fn restore(&mut self, restored: &mut Restored) -> Result<(), Error>;
}

/// A window whose triggers are still being added.
pub(crate) struct Unstarted<T, K, A: Aggregation<T>> {
    pub(super) key: KeyOf<T>,
    pub(super) aggregation: A,
    pub triggers: Vec<Trigger<T>>,
    pub ports: Vec<Port<Firing<K, A::Output>>>,
}

impl<T: Segment, K: Key, A: Aggregation<T>> Unstarted<T, K, A> {
    pub fn new(window: super::definition::Window<T>, aggregation: A) -> Self {
        Self { key: window.key, aggregation, triggers: Vec::new(), ports: Vec::new() }
    }

    pub(super) fn start(self, outline: &WindowSpec, sources: &[Source], parcel: usize) -> Box<dyn Watch<T, K>> {
        let timers = outline.triggers.iter().enumerate().filter_map(|(index, trigger)| match trigger.on {
            On::Timer(period) => Some(Timer { index, period, due: later(Instant::now(), period) }),
            _ => None,
        });
        Box::new(Watching {
            machine: Machine::new(outline, self.key, self.aggregation, self.triggers, sources),
            outlets: self.ports.iter().map(|port| port.open(parcel)).collect(),
            timers: timers.collect(),
            skipped: 0,
            fired: 0,
            ahead: 0,
            max_ahead: outline.bound_ahead(),
            all_ahead: 0,
            size: outline.kind.size(),
            monitor: outline.monitor.clone(),
        })
    }
}

struct Watching<T, K, A: Aggregation<T>> {
    machine: Machine<T, K, A>,
    outlets: Vec<Outlet<Firing<K, A::Output>>>,
    timers: Vec<Timer>,
    skipped: u64,
    fired: u64,
    ahead: u64,
    max_ahead: Option<Duration>,
    /// How many keys have been too far ahead in this run.
    all_ahead: u64,
    size: Option<Distance>,
    monitor: Monitor,
}

struct Timer {
    index: usize,
    period: Duration,
    due: Instant,
}

impl<T, K, A: Aggregation<T>> Watching<T, K, A> {
    #[cold]
    fn named(&self, problem: impl std::fmt::Display) -> String {
        format!("window `{}`: {problem}", self.machine.id)
    }

    fn move_horizon(&mut self) {
        if let Some(bound) = self.max_ahead {
            self.machine.horizon = Point::of_time(Time::now()) + Distance::from(bound).length();
        }
    }

    fn too_far_ahead(&self, key: Point) -> String {
        format!(
            "{}, which is over {} ahead of the clock",
            key.time(),
            format_duration(self.max_ahead.unwrap_or_default())
        )
    }

    /// Warns of the first key that is too far ahead, and again at the tenth, the hundredth and so on.
    fn report_ahead(&mut self) {
        let before = self.all_ahead;
        self.ahead += self.machine.ahead;
        self.all_ahead += mem::take(&mut self.machine.ahead);
        if self.all_ahead.checked_ilog10() > before.checked_ilog10() {
            self.monitor.alert(self.named(format_args!(
                "{} segment(s) entered their extents without moving the watermark. The last has the time {}; if such \
                 times are right, raise the window's `max-ahead`",
                self.all_ahead,
                self.too_far_ahead(self.machine.last_ahead)
            )));
        }
    }

    /// Returns the delay with which no segment would have been late, if the watermark triggers have a shorter one.
    fn covering_delay(&self) -> Option<Distance> {
        let (disorder, rules) = (self.machine.disorder, &self.machine.rules);
        let has_watermark = || rules.triggers.iter().any(|rule| matches!(rule.on, On::Watermark | On::Percentile(_)));
        let is_needed = disorder.has_been_late && disorder.greatest > rules.late_after? && has_watermark();
        self.size.filter(|_| is_needed).map(|size| size.with_length(disorder.greatest))
    }
}

impl<T: Segment, K: Key, A: Aggregation<T>> Watch<T, K> for Watching<T, K, A> {
    fn read_keys(&mut self, items: &[Item<T>]) {
        self.move_horizon();
        self.machine.read_keys(items);
    }

    #[inline(always)]
    fn admit(&mut self, index: usize, segment: &T, group: &K) -> Result<Option<Point>, String> {
        self.machine.admit(index, segment, group).map_err(|reason| self.named(reason))
    }

    #[inline(always)]
    fn add(&mut self, item: &Item<T>, group: &K, key: Option<Point>, context: &Context) -> Result<(), Error> {
        match key {
            Some(key) => self.machine.add(item, group, key, context).map_err(|error| self.named(error))?,
            None => self.skipped += 1,
        }
        Ok(())
    }

    fn take_all(&mut self, grouped: &Grouped<'_, T, K>, next: &mut usize) -> Result<Option<String>, Error> {
        /// So many groups fit the processor's first cache.
        const BLOCK: usize = 128;
        let mut end = *next;
        while *next < grouped.items.len() && !self.is_full() {
            if *next == end {
                end = grouped.items.len().min(end + BLOCK);
                self.machine.guess_groups(grouped, *next..end);
            }
            *next = self.machine.absorb(grouped, *next..end).map_err(|(index, error)| {
                *next = index;
                self.named(error)
            })?;
            if *next == end {
                continue;
            }
            let (item, group) = grouped.get(*next);
            match self.admit(*next, &item.value, group) {
                Ok(key) => self.add(item, group, key, grouped.context)?,
                Err(reason) => return Ok(Some(reason)),
            }
            *next += 1;
        }
        Ok(None)
    }

    #[inline(always)]
    fn is_full(&self) -> bool {
        self.machine.buffered >= BUFFERED
    }

    fn send(&mut self, frontier: u64) -> BoxFuture<'_, Result<(), Error>> {
        self.report_ahead();
        Box::pin(async move {
            loop {
                let is_last = self.machine.ready.is_empty();
                self.fired += mem::take(&mut self.machine.buffered) as u64;
                for (output, outlet) in self.machine.outputs.iter_mut().zip(&mut self.outlets) {
                    let room = Vec::with_capacity(output.firings.len());
                    outlet.send(mem::replace(&mut output.firings, room), if is_last { frontier } else { 0 }).await;
                }
                if is_last {
                    return Ok(());
                }
                self.machine.fire_ready()?;
            }
        })
    }

    fn forward(&self, mark: Mark) -> BoxFuture<'static, ()> {
        let sends = Vec::from_iter(self.outlets.iter().map(|outlet| outlet.forward(mark.clone())));
        Box::pin(async { drop(futures_util::future::join_all(sends).await) })
    }

    fn next_timer(&self) -> Option<Instant> {
        self.timers.iter().map(|timer| timer.due).min()
    }

    fn fire_timers(&mut self, now: Instant, origin: Origin) -> Result<(), Error> {
        let mut due = 0;
        for timer in self.timers.iter_mut().filter(|timer| timer.due <= now) {
            due |= 1 << timer.index;
            timer.due =
                Some(later(timer.due, timer.period)).filter(|&next| next > now).unwrap_or(later(now, timer.period));
        }
        if due == 0 { Ok(()) } else { self.machine.begin(Sweep::Timers(due), origin) }
    }

    fn heed(&mut self, origin: Origin, writers: &WriterUpdate) -> Result<(), Error> {
        if !self.machine.progress.follows(origin.input()) {
            return Ok(());
        }
        self.machine.progress.heed(origin.input(), writers);
        self.machine.begin(Sweep::Watermark, origin)
    }

    fn drain(&mut self, origin: Origin, is_last: bool) -> Result<(), Error> {
        if is_last {
            self.timers.clear();
            return self.machine.begin(Sweep::Completion, origin);
        }
        self.machine.progress.drain(origin.input());
        self.machine.begin(Sweep::Watermark, origin)
    }

    fn count(&mut self, counts: &mut Counts) {
        counts.fired += mem::take(&mut self.fired);
        counts.nulls += mem::take(&mut self.skipped);
        counts.late += mem::take(&mut self.machine.late);
        counts.missed += mem::take(&mut self.machine.missed);
        counts.ahead += mem::take(&mut self.ahead);
        if let Some(delay) = self.covering_delay() {
            counts.covering_delays.insert(self.machine.id.to_string(), delay);
        }
        counts.groups += self.machine.groups.len() as u64;
        counts.watermark = counts.watermark.into_iter().chain(self.machine.watermark()).min();
    }

    fn save(&mut self, saving: &mut Saving) -> Result<(), Error> {
        self.machine.save(saving)
    }

    fn restore(&mut self, restored: &mut Restored) -> Result<(), Error> {
        self.move_horizon();
        let forgotten = self
            .machine
            .restore(restored)
            .map_err(|error| format!("{error}; to drop that state, use `--discard-state {}`", self.machine.id))?;
        if let Some(key) = forgotten {
            let problem = format!("its saved watermark was at {}, so it starts again", self.too_far_ahead(key));
            self.monitor.alert(self.named(problem));
        }
        Ok(())
    }
}
