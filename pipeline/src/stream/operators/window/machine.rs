//! One window's state, and how a segment enters it. It reads no clock and never waits.

use std::collections::VecDeque;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::agenda::Agenda;
use super::aggregation::Aggregation;
use super::definition::{KeyOf, Trigger, WindowSpec};
use super::extents::{Extent, Extents};
use super::fire::{Arrival, Output, Ready, Sweep};
use super::progress::{Progress, Source};
use super::rules::{Layout, Rules, Span};
use super::saved::Disorder;
use super::watch::Grouped;
use crate::records::Text;
use crate::stream::checkpoint::{Slot, Table};
use crate::stream::model::{Item, Key, Origin, Point};
use crate::{Context, Error};

pub(super) struct Machine<T, K, A: Aggregation<T>> {
    pub id: Text,
    key: KeyOf<T>,
    /// Those of the batch in hand.
    keys: Vec<Point>,
    guesses: Vec<Slot>,
    pub aggregation: A,
    pub rules: Rules,
    pub outputs: Vec<Output<T, K, A::Output>>,
    pub groups: Table<K, Group<A::State>>,
    pub progress: Progress,
    pub agenda: Agenda,
    span: Span,
    pub births: u64,
    /// A key beyond this is too far ahead of the wall clock to move the watermark.
    pub horizon: Point,
    /// How many such keys there have been, and the last of them.
    pub ahead: u64,
    pub last_ahead: Point,
    pub disorder: Disorder,
    pub late: u64,
    pub missed: u64,
    /// The extents to be looked at before anything else happens, why, and on whose account.
    pub ready: VecDeque<Ready>,
    pub sweep: Sweep,
    pub origin: Origin,
    /// How many firings the outputs hold.
    pub buffered: usize,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Group<S> {
    #[serde(rename = "e")]
    pub extents: Extents<S>,
    /// How many segments it has had.
    #[serde(rename = "n")]
    pub count: u64,
    /// Orders simultaneous firings, so that a resumed run writes them as an unbroken one does.
    #[serde(rename = "b")]
    pub birth: u64,
}

impl<T, K: Key, A: Aggregation<T>> Machine<T, K, A> {
    pub fn new(
        outline: &WindowSpec,
        key: KeyOf<T>,
        aggregation: A,
        triggers: Vec<Trigger<T>>,
        sources: &[Source],
    ) -> Self {
        Self {
            id: outline.id.clone(),
            key,
            keys: Vec::new(),
            guesses: Vec::new(),
            aggregation,
            rules: Rules::of(outline),
            outputs: triggers.into_iter().map(Output::new).collect(),
            groups: Table::default(),
            progress: Progress::new(sources),
            agenda: Agenda::default(),
            span: Span::default(),
            births: 0,
            horizon: Point::MAX,
            ahead: 0,
            last_ahead: Point::ZERO,
            disorder: Disorder::default(),
            late: 0,
            missed: 0,
            ready: VecDeque::new(),
            sweep: Sweep::Watermark,
            origin: Origin::default(),
            buffered: 0,
        }
    }

    pub fn read_keys(&mut self, items: &[Item<T>]) {
        self.key.of_all(items, &mut self.keys);
        if self.agenda.is_bloated() {
            self.plan_afresh();
        }
    }

    /// Looks up the groups of these segments ahead of time.
    pub fn guess_groups(&mut self, grouped: &Grouped<'_, T, K>, block: Range<usize>) {
        match grouped.sources {
            Some(sources) => self
                .groups
                .guess(sources[block].iter().map(|&source| &grouped.keys[source as usize]), &mut self.guesses),
            None => self.groups.guess(grouped.keys[block].iter(), &mut self.guesses),
        }
    }

    /// Adds the last of those segments for as long as that only changes a dirty extent's value, as most do. It says where it
    /// stopped.
    #[inline(always)]
    pub fn absorb(&mut self, grouped: &Grouped<'_, T, K>, rest: Range<usize>) -> Result<usize, (usize, Error)> {
        if self.progress.greatest == Point::ZERO && self.rules.layout != Layout::Global {
            // A key of zero does not show how the keys are spelt, so the next keys still have to be admitted.
            return Ok(rest.start);
        }
        let limit = self.agenda.first_due.min(self.horizon);
        let Some((id, keys)) = self.rules.quiet_keys(&self.span, &self.progress, limit) else {
            return Ok(rest.start);
        };
        let (all_dirty, mut greatest, mut next) = (self.rules.all_dirty, self.progress.greatest, rest.start);
        for (&slot, &key) in self.guesses[self.guesses.len() - rest.len()..].iter().zip(&self.keys[rest]) {
            let (Item { value: segment, .. }, group) = grouped.get(next);
            let Some(extent) = self.groups.get_guessed(slot, group).and_then(|group| group.extents.get_mut(id)) else {
                break;
            };
            if !(keys.start <= key
                && key < keys.end
                && extent.dirty == all_dirty
                && self.aggregation.takes(segment) == Ok(true))
            {
                break;
            }
            match self.aggregation.add(&mut extent.state, segment) {
                Ok(()) => {}
                // The caller then admits the segment, which rejects it.
                Err(_) if A::CHECKS_STATE && self.aggregation.check(&extent.state, segment).is_err() => break,
                Err(error) => return Err((next, error)),
            }
            (greatest, next) = (greatest.max(key), next + 1);
        }
        self.progress.greatest = greatest;
        Ok(next)
    }

    /// The segment's key, `None` to skip it, or why it is rejected. It changes no extent.
    #[inline(always)]
    pub fn admit(&mut self, index: usize, segment: &T, group: &K) -> Result<Option<Point>, String> {
        let key = if self.keys[index] == Point::MIN { self.key.of(segment)? } else { self.keys[index] };
        // Any other key is ordinary among those that the window has taken.
        if self.progress.greatest <= Point::ZERO || key < self.progress.greatest {
            self.key.check_against(segment, self.progress.greatest)?;
        }
        if let Layout::Grid { origin, range, slide } = self.rules.layout {
            if key < self.rules.lower_bound {
                return Err(below(key, origin));
            }
            self.span.move_to(key, origin, range, slide);
        }
        if !self.aggregation.takes(segment)? {
            return Ok(None);
        }
        if self.rules.frees() && self.rules.is_freed(self.last_upper(key, group), self.progress.greatest) {
            self.disorder.note_late(key, self.progress.greatest);
            return Err(format!("its key {key} is later than the allowed lateness, so its extent has been freed"));
        }
        if A::CHECKS_STATE {
            self.check_extents(segment, group, key)?;
        }
        Ok(Some(key))
    }

    /// Lets the aggregation reject a segment that does not go with what one of its extents holds.
    fn check_extents(&self, segment: &T, group: &K, key: Point) -> Result<(), String> {
        let Some((_, group)) = self.groups.find(group).and_then(|slot| self.groups.get(slot)) else { return Ok(()) };
        let mut last_id = match self.rules.layout {
            Layout::Grid { .. } => self.span.last,
            Layout::Global => key,
            Layout::Sessions { gap } => key + gap,
        };
        while let Some((id, extent)) = group.extents.up_to(last_id) {
            let is_entered = match self.rules.layout {
                Layout::Grid { .. } => self.span.first <= id,
                Layout::Global => true,
                Layout::Sessions { gap } => key <= extent.other_bound + gap,
            };
            if !is_entered {
                break;
            }
            self.aggregation.check(&extent.state, segment)?;
            last_id = id - Point::LEAST_STEP;
        }
        Ok(())
    }

    /// The upper bound of the last extent that the key would be in.
    fn last_upper(&self, key: Point, group: &K) -> Point {
        let Layout::Sessions { gap } = self.rules.layout else { return self.span.last };
        let session = self.groups.find(group).and_then(|slot| self.groups.get(slot)?.1.extents.up_to(key + gap));
        session.map_or(key, |(_, session)| key.max(session.other_bound))
    }

    /// Adds a segment that has just been admitted, and fires what that makes due.
    #[inline(always)]
    pub fn add(&mut self, item: &Item<T>, group: &K, key: Point, context: &Context) -> Result<(), Error> {
        let slot = self.groups.find(group).unwrap_or_else(|| {
            self.births += 1;
            self.groups.insert(group.clone(), Group { extents: Extents::default(), count: 0, birth: self.births })
        });
        let (entered, first_upper) = match self.rules.layout {
            Layout::Grid { range, slide, .. } => {
                let mut upper = self.span.first;
                loop {
                    if self.rules.is_freed(upper, self.progress.greatest) {
                        self.missed += 1;
                    } else {
                        self.enter(slot, [upper, self.rules.lower_bound.max(upper - range)], &item.value)?;
                    }
                    if upper >= self.span.last {
                        break ([self.span.first, upper], self.span.first);
                    }
                    upper = upper + slide;
                }
            }
            Layout::Global => self.enter(slot, [key; 2], &item.value).map(|()| ([key; 2], key))?,
            Layout::Sessions { gap } => {
                // A key that is not late itself may still belong to a session that has fired.
                self.disorder.note(key, self.progress.greatest);
                let [lower, upper] = self.join_sessions(slot, key, gap)?;
                self.enter(slot, [lower, upper], &item.value).map(|()| ([lower; 2], upper))?
            }
        };
        let before = self.progress.greatest;
        let is_late = self.rules.late_after.is_some_and(|after| self.rules.closing(first_upper) + after <= before);
        if !is_late && self.rules.fired_through.is_some_and(|through| self.rules.closing(first_upper) <= through) {
            self.late += 1;
        }
        if key <= self.horizon {
            self.progress.advance(item.origin.input(), key);
        } else {
            self.ahead += 1;
            self.last_ahead = key;
        }
        if is_late || self.rules.watches_segments || self.agenda.first_due <= self.progress.greatest {
            if is_late {
                self.late += 1;
                self.disorder.note_late(key, before);
            }
            self.fire_after(
                item.origin,
                &Arrival { group: slot, segment: &item.value, entered, before, is_late, context },
            )?;
        }
        Ok(())
    }

    #[inline(always)]
    fn enter(&mut self, slot: Slot, [id, other_bound]: [Point; 2], segment: &T) -> Result<(), Error> {
        let Some((_, Group { extents, .. })) = self.groups.get_mut(slot) else { return Ok(()) };
        let dirty = self.rules.all_dirty;
        let was_dirty = match extents.get_mut(id) {
            Some(extent) => {
                self.aggregation.add(&mut extent.state, segment)?;
                Some(std::mem::replace(&mut extent.dirty, dirty))
            }
            None => {
                let mut state = self.aggregation.start();
                self.aggregation.add(&mut state, segment)?;
                extents.insert(id, Extent { other_bound, state, dirty });
                None
            }
        };
        if was_dirty != Some(dirty) {
            self.agenda.plan(&self.rules, slot, [id, other_bound], !was_dirty.unwrap_or(0), was_dirty.is_none());
        }
        Ok(())
    }

    /// Makes one session of those that the key is near, and gives its bounds.
    fn join_sessions(&mut self, slot: Slot, key: Point, gap: Point) -> Result<[Point; 2], Error> {
        let Some((_, Group { extents, .. })) = self.groups.get_mut(slot) else { return Ok([key; 2]) };
        if let Some((lower, upper)) = extents.up_to(key + gap).map(|(lower, session)| (lower, session.other_bound))
            && lower <= key
            && key <= upper + gap
            && let Some(session) = extents.get_mut(lower)
        {
            session.other_bound = upper.max(key);
            return Ok([lower, session.other_bound]);
        }
        let mut near = |id| {
            let (lower, _) = extents.up_to(id).filter(|(_, session)| key <= session.other_bound + gap)?;
            Some((lower, extents.remove(lower)?))
        };
        let Some((mut lower, mut session)) = near(key + gap) else { return Ok([key; 2]) };
        if let Some((earlier_lower, mut earlier)) = near(lower) {
            self.aggregation.merge(&mut earlier.state, session.state)?;
            (lower, session) = (earlier_lower, Extent { other_bound: session.other_bound, ..earlier });
        }
        let bounds = [lower.min(key), session.other_bound.max(key)];
        extents.insert(bounds[0], Extent { other_bound: bounds[1], ..session });
        Ok(bounds)
    }

    pub fn plan_afresh(&mut self) {
        self.agenda = Agenda::default();
        for (slot, _, group) in self.groups.iter() {
            for (id, extent) in group.extents.iter() {
                self.agenda.plan(&self.rules, slot, [id, extent.other_bound], extent.dirty, true);
                self.agenda.limit += 4 * (self.rules.triggers.len() + 1);
            }
        }
    }
}

#[cold]
fn below(key: Point, origin: Point) -> String {
    format!("its key {key} is below the window's min-key of {origin}")
}
