//! The state machine of an interval join.
//!
//! A pair is sent as soon as both its segments have arrived and the watermark has reached the earlier of their times.
//! With one input on each side, that is always so when the second segment arrives. With more inputs, the rule keeps the
//! pairs of a fast input from running ahead, so that the disorder that a later window sees has a bound.
//!
//! A segment that arrives ahead of the watermark is paired only with the segments that are behind the watermark. When
//! the watermark *reaches* the segment, it is paired with those that rank after it. So each pair is found exactly once.

use std::ops::RangeInclusive;

use serde::de::DeserializeOwned;

use super::clock::JoinClock;
use super::definition::{IntervalJoin, SideRules, Unmatched};
use super::held::{HeldSegment, HeldSegments};
use super::output::{Found, JoinOutput};
use super::ranks::Rank;
use super::stage::{JoinSetup, JoinStage, Sided, Stage, TwoSidedJoin};
use super::timers::{Timer, TimerAction, TimerQueue};
use crate::Error;
use crate::stream::checkpoint::{CheckpointReader, CheckpointWriter, Slot};
use crate::stream::model::{Key, Point, Segment, WriterUpdate};
use crate::stream::observe::Counts;
use crate::stream::operators::edge::JoinSide;
use crate::stream::operators::inbox::Inbox;
use crate::stream::operators::part_names::{JOIN_PAIRED_PART, JOIN_PART, JOIN_SECOND_PART};

/// A segment that an interval join can hold in its checkpoints.
trait Holdable: Segment + DeserializeOwned {}

impl<T: Segment + DeserializeOwned> Holdable for T {}

impl<A: Segment + DeserializeOwned, B: Segment + DeserializeOwned, K: Key, O: Segment> IntervalJoin<A, B, K, O> {
    /// Starts the join on an inbox, whose segments `split` converts to the types of their sides.
    pub(crate) fn start<S: Segment>(
        self,
        inbox: Inbox<S>,
        split: fn(S, JoinSide) -> Sided<A, B>,
        setup: JoinSetup,
    ) -> Box<dyn JoinStage<O>> {
        let start = |setup| IntervalState {
            clock: JoinClock::new(self.span, &setup),
            definition: self,
            first: HeldSegments::new(),
            second: HeldSegments::new(),
            setup,
            timers: TimerQueue::default(),
            paired_up_to: Point::MIN,
            next_number: 0,
            arriving: None,
        };
        Box::new(Stage::new(inbox, split, setup, start))
    }
}

struct IntervalState<A, B, K, O> {
    definition: IntervalJoin<A, B, K, O>,
    first: HeldSegments<K, A>,
    second: HeldSegments<K, B>,
    clock: JoinClock,
    setup: JoinSetup,
    /// What happens to the held segments as the watermark advances, earliest first.
    timers: TimerQueue,
    /// The time up to which the watermark has reached the held segments. Unlike the watermark, it is never reset.
    paired_up_to: Point,
    next_number: u64,
    /// The segment that was just taken, which is paired once the timers that it has made due have run.
    arriving: Option<Sided<HeldSegment<K, A>, HeldSegment<K, B>>>,
}

impl<A: Holdable, B: Holdable, K: Key, O> IntervalState<A, B, K, O> {
    /// Returns the least and the greatest time that a partner of a segment can have.
    fn partner_times(&self, side: JoinSide, time: Point) -> (Point, Point) {
        let (before, after) = (self.definition.span.before.length(), self.definition.span.after.length());
        match side {
            JoinSide::First => (time - before, time + after),
            JoinSide::Second => (time - after, time + before),
        }
    }

    /// Sets the timers of a held segment.
    fn schedule(&mut self, side: JoinSide, slot: Slot, (time, number): Rank) {
        let (_, latest) = self.partner_times(side, time);
        let due = latest + self.definition.span.delay_length() + Point::LEAST_STEP;
        self.timers.push(Timer { due, action: TimerAction::Free, number, side, slot });
        if time > self.paired_up_to {
            self.timers.push(Timer { due: time, action: TimerAction::Reach, number, side, slot });
        }
    }

    /// Holds the segment that has just arrived, and sends those of its pairs that the watermark has reached.
    fn add(&mut self, segment: Sided<HeldSegment<K, A>, HeldSegment<K, B>>, output: &mut JoinOutput<O>) {
        let number = self.next_number;
        self.next_number += 1;
        let (side, time, slot) = match segment {
            Sided::First(held) => (JoinSide::First, held.time, self.first.insert(number, held)),
            Sided::Second(held) => (JoinSide::Second, held.time, self.second.insert(number, held)),
        };
        self.schedule(side, slot, (time, number));
        let (earliest, mut latest) = self.partner_times(side, time);
        if time > self.paired_up_to {
            latest = latest.min(self.paired_up_to);
        }
        self.pair(side, slot, (earliest, 0)..=(latest, u64::MAX), output);
    }

    /// Pairs a held segment with the segments of the other side that have its key and one of these ranks.
    fn pair(&mut self, side: JoinSide, slot: Slot, ranks: RangeInclusive<Rank>, output: &mut JoinOutput<O>) {
        let Self { first, second, definition: IntervalJoin { merge, .. }, .. } = self;
        match side {
            JoinSide::First => pair(first, slot, second, ranks, |own, other| output.push_pair(merge(own, other))),
            JoinSide::Second => pair(second, slot, first, ranks, |own, other| output.push_pair(merge(other, own))),
        }
    }

    fn run(&mut self, Timer { due, action, number, side, slot }: Timer, output: &mut JoinOutput<O>) {
        match (action, side) {
            (TimerAction::Reach, _) => {
                let (_, latest) = self.partner_times(side, due);
                self.pair(side, slot, (due, number)..=(latest, u64::MAX), output);
            }
            (TimerAction::Free, JoinSide::First) => free(&mut self.first, slot, &self.definition.first, output),
            (TimerAction::Free, JoinSide::Second) => free(&mut self.second, slot, &self.definition.second, output),
        }
    }
}

/// Reads the key and the time of a segment, and advances the clock. Returns `None` if the segment is rejected.
fn admit<T: Segment, K: Key, O>(
    segment: T,
    side: JoinSide,
    rules: &SideRules<T, K, O>,
    clock: &mut JoinClock,
    setup: &JoinSetup,
    output: &mut JoinOutput<O>,
) -> Option<HeldSegment<K, T>> {
    let key = match (rules.key)(&segment) {
        Err(reason) if matches!(rules.unmatched, Unmatched::Reject) => {
            output.push_unmatched(segment, &rules.unmatched, Found::OnArrival, || reason);
            return None;
        }
        key => key.ok(),
    };
    let input = output.origin.input();
    let mut read_time = || {
        if let Some(reason) = key.as_ref().and_then(|key| setup.misplacement_of(key)) {
            return Err(reason);
        }
        let time = (rules.time)(&segment, clock.reached(side, input))?;
        clock.advance(side, input, time, &mut output.counts)?;
        Ok(time)
    };
    match read_time() {
        Ok(time) => Some(HeldSegment { key, time, is_matched: false, segment }),
        Err(reason) => {
            output.reject(&segment, reason);
            None
        }
    }
}

/// Calls `emit` with the segment in a slot of `own`, and each of its partners among these ranks of `other`.
fn pair<K: Key, T: Holdable, U: Holdable>(
    own: &mut HeldSegments<K, T>,
    slot: Slot,
    other: &mut HeldSegments<K, U>,
    ranks: RangeInclusive<Rank>,
    mut emit: impl FnMut(&T, &U),
) {
    if let Some(HeldSegment { key: Some(key), segment, .. }) = own.get(slot)
        && other.match_all(key, ranks, |partner| emit(segment, partner))
    {
        own.mark_matched(slot);
    }
}

/// Removes a segment, and applies the user's choice to it if it has found no partner.
fn free<K: Key, T: Holdable, O>(
    held: &mut HeldSegments<K, T>,
    slot: Slot,
    rules: &SideRules<T, K, O>,
    output: &mut JoinOutput<O>,
) {
    if let Some(HeldSegment { is_matched: false, segment, .. }) = held.remove(slot) {
        let reason = || "it found no partner within the span of the join".into();
        output.push_unmatched(segment, &rules.unmatched, Found::AfterHolding, reason);
    }
}

impl<A: Holdable, B: Holdable, K: Key, O: Segment> TwoSidedJoin<A, B, O> for IntervalState<A, B, K, O> {
    fn take(&mut self, segment: Sided<A, B>, output: &mut JoinOutput<O>) {
        let Self { definition: IntervalJoin { first, second, .. }, clock, setup, .. } = self;
        self.arriving = match segment {
            Sided::First(segment) => admit(segment, JoinSide::First, first, clock, setup, output).map(Sided::First),
            Sided::Second(segment) => admit(segment, JoinSide::Second, second, clock, setup, output).map(Sided::Second),
        };
    }

    fn step(&mut self, output: &mut JoinOutput<O>) -> bool {
        let now = self.clock.now();
        if let Some(timer) = self.timers.pop_due(if self.clock.has_ended() { Point::MAX } else { now }) {
            self.run(timer, output);
            return true;
        }
        self.paired_up_to = self.paired_up_to.max(now);
        let Some(segment) = self.arriving.take() else { return false };
        self.add(segment, output);
        true
    }

    fn read_clock(&mut self) {
        self.clock.move_horizon();
    }

    fn update_writers(&mut self, input: usize, update: &WriterUpdate) {
        self.clock.update_writers(input, update);
    }

    fn drain(&mut self, input: usize) {
        self.clock.drain(input);
    }

    fn report(&self, frontier: u64) {
        if let Some(report) = &self.setup.report {
            report(frontier, self.clock.reached_by_input());
        }
    }

    fn count_held(&self, counts: &mut Counts) {
        counts.unmatched = (self.first.len() + self.second.len()) as u64;
        counts.covering_join_delay = self.clock.covering_delay();
    }

    fn save(&mut self, saving: &mut CheckpointWriter) -> Result<(), Error> {
        self.clock.save(saving)?;
        saving.value(JOIN_PAIRED_PART, &self.paired_up_to)?;
        self.first.save(JOIN_PART, saving)?;
        self.second.save(JOIN_SECOND_PART, saving)
    }

    fn restore(&mut self, restored: &mut CheckpointReader) -> Result<(), Error> {
        self.clock.restore(restored)?;
        self.paired_up_to = restored.value(JOIN_PAIRED_PART)?.unwrap_or(Point::MIN);
        self.first.restore(JOIN_PART, restored)?;
        self.second.restore(JOIN_SECOND_PART, restored)?;
        let first = self.first.ranks().map(|(slot, rank)| (JoinSide::First, slot, rank));
        let second = self.second.ranks().map(|(slot, rank)| (JoinSide::Second, slot, rank));
        for (side, slot, (time, number)) in first.chain(second).collect::<Vec<_>>() {
            self.next_number = self.next_number.max(number + 1);
            self.schedule(side, slot, (time, number));
        }
        Ok(())
    }
}
