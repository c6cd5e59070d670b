//! One window's state, and how a segment enters it. It reads no clock and never waits.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::agenda::{Agenda, Progress};
use super::definition::{KeyOf, WindowOutline};
use super::extents::{Extent, Extents};
use super::fire::{Arrival, Output, Ready, Sweep};
use super::rules::{Layout, Rules, Span};
use super::{Aggregation, Point, Trigger};
use crate::records::Text;
use crate::stream::Key;
use crate::stream::run::{Item, Origin};
use crate::stream::state::{Restored, Saving, Slot, Table};
use crate::{Context, Error};

pub(super) struct Machine<T, K, A: Aggregation<T>> {
    pub id: Text,
    key: KeyOf<T>,
    pub aggregation: A,
    pub rules: Rules,
    pub outputs: Vec<Output<T, K, A::Output>>,
    pub groups: Table<K, Group<A::State>>,
    pub progress: Progress,
    pub agenda: Agenda,
    span: Span,
    births: u64,
    pub late: u64,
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
        outline: &WindowOutline,
        key: KeyOf<T>,
        aggregation: A,
        triggers: Vec<Trigger<T>>,
        inputs: &[usize],
    ) -> Self {
        Self {
            id: outline.id.clone(),
            key,
            aggregation,
            rules: Rules::of(outline),
            outputs: triggers.into_iter().map(Output::new).collect(),
            groups: Table::default(),
            progress: Progress::new(inputs),
            agenda: Agenda::default(),
            span: Span::default(),
            births: 0,
            late: 0,
            ready: VecDeque::new(),
            sweep: Sweep::Watermark,
            origin: Origin::default(),
            buffered: 0,
        }
    }

    /// The segment's key, `None` to skip it, or why it is rejected. It changes nothing.
    #[inline(always)]
    pub fn admit(&mut self, segment: &T, group: &K) -> Result<Option<Point>, String> {
        let key = (self.key)(segment)?;
        if let Layout::Grid { origin, range, slide } = self.rules.layout {
            if key < origin {
                return Err(below(key, origin));
            }
            self.span.move_to(key, origin, range, slide);
        }
        if !self.aggregation.takes(segment)? {
            return Ok(None);
        }
        if self.rules.freed_after.is_some() && self.rules.is_freed(self.last_upper(key, group), self.progress.greatest)
        {
            return Err(format!("its key {key} is later than the allowed lateness, so its extent has been freed"));
        }
        Ok(Some(key))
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
        let slot = match self.groups.find(group) {
            Some(slot) => slot,
            None => self.start_group(group),
        };
        let (entered, first_upper) = match self.rules.layout {
            Layout::Grid { origin, range, slide } => {
                let mut upper = self.span.first;
                loop {
                    if !self.rules.is_freed(upper, self.progress.greatest) {
                        self.enter(slot, [upper, origin.max(upper - range)], &item.value)?;
                    }
                    if upper >= self.span.last {
                        break ([self.span.first, upper], self.span.first);
                    }
                    upper = upper + slide;
                }
            }
            Layout::Global => self.enter(slot, [key; 2], &item.value).map(|()| ([key; 2], key))?,
            Layout::Sessions { gap } => {
                let [lower, upper] = self.join_sessions(slot, key, gap)?;
                self.enter(slot, [lower, upper], &item.value).map(|()| ([lower; 2], upper))?
            }
        };
        let before = self.progress.greatest;
        let is_late = self.rules.late_after.is_some_and(|after| self.rules.closing(first_upper) + after <= before);
        self.progress.advance(item.origin.input(), key);
        if is_late || self.rules.watches_segments || self.agenda.first_due <= self.progress.greatest {
            self.late += u64::from(is_late);
            self.fire_after(
                item.origin,
                &Arrival { group: slot, segment: &item.value, entered, before, is_late, context },
            )?;
        }
        Ok(())
    }

    #[inline(never)]
    fn start_group(&mut self, group: &K) -> Slot {
        self.births += 1;
        self.groups.insert(group.clone(), Group { extents: Extents::default(), count: 0, birth: self.births })
    }

    #[inline(always)]
    fn enter(&mut self, slot: Slot, [id, other_bound]: [Point; 2], segment: &T) -> Result<(), Error> {
        let Some((_, group)) = self.groups.get_mut(slot) else { return Ok(()) };
        match group.extents.get_mut(id) {
            Some(extent) if extent.dirty == self.rules.all_dirty => self.aggregation.add(&mut extent.state, segment),
            _ => self.enter_clean(slot, [id, other_bound], segment),
        }
    }

    /// Enters an extent that is new, or that some trigger has fired.
    #[inline(never)]
    fn enter_clean(&mut self, slot: Slot, [id, other_bound]: [Point; 2], segment: &T) -> Result<(), Error> {
        let Some((_, Group { extents, .. })) = self.groups.get_mut(slot) else { return Ok(()) };
        let is_new = extents.get_mut(id).is_none();
        if is_new {
            extents.insert(id, Extent { other_bound, state: self.aggregation.start(), dirty: 0 });
        }
        let Some(extent) = extents.get_mut(id) else { return Ok(()) };
        self.agenda.plan(&self.rules, slot, [id, other_bound], !extent.dirty, is_new);
        extent.dirty = self.rules.all_dirty;
        self.aggregation.add(&mut extent.state, segment)
    }

    /// Makes one session of those that the key is near, and gives its bounds.
    fn join_sessions(&mut self, slot: Slot, key: Point, gap: Point) -> Result<[Point; 2], Error> {
        let Some((_, Group { extents, .. })) = self.groups.get_mut(slot) else { return Ok([key; 2]) };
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

    pub fn save(&mut self, saving: &mut Saving) -> Result<(), Error> {
        saving.value(format!("window {}", self.id), &(self.progress.greatest, &self.progress.by_input, self.births))?;
        self.groups.save(format!("groups {}", self.id), saving)
    }

    pub fn restore(&mut self, restored: &mut Restored) -> Result<(), Error> {
        if let Some(saved) = restored.value(&format!("window {}", self.id))? {
            (self.progress.greatest, self.progress.by_input, self.births) = saved;
        }
        self.groups.restore(&format!("groups {}", self.id), restored)?;
        for (slot, _, group) in self.groups.iter() {
            for (id, extent) in group.extents.iter() {
                self.agenda.plan(&self.rules, slot, [id, extent.other_bound], extent.dirty, true);
            }
        }
        Ok(())
    }
}

#[cold]
fn below(key: Point, origin: Point) -> String {
    format!("its key {key} is below the window's min-key of {origin}")
}
