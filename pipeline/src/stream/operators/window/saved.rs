//! Saves a window's state, and restores it under a definition that may have been edited.

use serde::{Deserialize, Serialize};

use super::aggregation::Aggregation;
use super::definition::On;
use super::fire::Sweep;
use super::machine::Machine;
use super::progress::Progress;
use super::rules::{Layout, Rule};
use crate::Error;
use crate::stream::checkpoint::{Restored, Saving};
use crate::stream::model::{Key, Point};

/// The watermark, the number of groups that there have been, and what version 1 did not save.
#[derive(Serialize, Deserialize)]
struct SavedWindow<P>(P, u64, #[serde(default)] History);

#[derive(Default, Serialize, Deserialize)]
struct History {
    freed_through: Option<Point>,
    disorder: Disorder,
    /// For each trigger, the extents that close up to here have been fired by the watermark or at the end of the inputs.
    #[serde(default)]
    fired_through: Vec<Option<Point>>,
}

/// How far out of order a window's keys have been.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Disorder {
    /// The greatest distance behind the greatest key, among the keys for which a delay matters.
    pub greatest: Point,
    pub has_been_late: bool,
}

impl Disorder {
    #[inline]
    pub fn note(&mut self, key: Point, greatest_key: Point) {
        if key < greatest_key {
            self.greatest = self.greatest.max(greatest_key - key);
        }
    }

    #[cold]
    pub fn note_late(&mut self, key: Point, greatest_key: Point) {
        self.note(key, greatest_key);
        self.has_been_late = true;
    }
}

impl<T, K: Key, A: Aggregation<T>> Machine<T, K, A> {
    pub fn save(&mut self, saving: &mut Saving) -> Result<(), Error> {
        let fired_through = self.rules.triggers.iter().map(|rule| self.fired_through(rule)).collect();
        let history = History { freed_through: self.rules.freed_through, disorder: self.disorder, fired_through };
        saving.value(format!("window {}", self.id), &SavedWindow(&self.progress, self.births, history))?;
        self.groups.save(format!("groups {}", self.id), saving)
    }

    /// Returns the key that the saved watermark had reached, if that is beyond the horizon and so has been forgotten.
    pub fn restore(&mut self, restored: &mut Restored) -> Result<Option<Point>, Error> {
        let mut progress = None;
        let mut fired_through = Vec::new();
        if let Some(SavedWindow::<Progress>(saved, births, history)) = restored.value(&format!("window {}", self.id))? {
            progress = Some(saved);
            self.births = births;
            self.rules.freed_through = history.freed_through;
            self.disorder = history.disorder;
            fired_through = history.fired_through;
        }
        self.progress.restore(progress, &restored.inputs);
        let forgotten = self.progress.forget_beyond(self.horizon);
        self.groups.restore(&format!("groups {}", self.id), restored)?;

        if let Some(edit) = restored.windows.get(&*self.id) {
            self.renumber_triggers(&edit.earlier_triggers);
            if forgotten.is_none() {
                self.note_earlier_firings(&edit.earlier_triggers, &fired_through);
            }
            if let Some(after) = edit.earlier_freed_after.filter(|_| self.progress.greatest != Point::MIN) {
                self.rules.freed_through = self.rules.freed_through.max(Some(self.progress.greatest - after));
            }
        }
        self.plan_afresh();
        Ok(forgotten)
    }

    /// Returns how far a watermark trigger has fired the extents, by their closing.
    fn fired_through(&self, rule: &Rule) -> Option<Point> {
        let greatest = self.progress.greatest;
        if greatest == Point::MIN || !matches!(rule.on, On::Watermark | On::Percentile(_)) {
            return None;
        }
        let through = match self.rules.layout {
            Layout::Global => return None,
            _ if self.sweep != Sweep::Completion => greatest - rule.delay,
            Layout::Grid { range, .. } => greatest + range,
            Layout::Sessions { .. } => self.rules.closing(greatest),
        };
        rule.fired_through.max(Some(through))
    }

    /// Remembers the extents that have fired although the watermark has yet to reach them, so that a second firing of
    /// one is marked as late.
    fn note_earlier_firings(&mut self, earlier_indexes: &[Option<usize>], saved: &[Option<Point>]) {
        for (rule, earlier) in self.rules.triggers.iter_mut().zip(earlier_indexes) {
            let through = earlier.and_then(|earlier| *saved.get(earlier)?);
            rule.fired_through = through.filter(|&through| through > self.progress.greatest - rule.delay);
            self.rules.fired_through = self.rules.fired_through.max(rule.fired_through);
        }
    }

    /// Moves each extent's dirty bits to the present indexes of the triggers. A new trigger has yet to fire any extent.
    fn renumber_triggers(&mut self, earlier_indexes: &[Option<usize>]) {
        let renumbered = |dirty: u32| {
            let bits = earlier_indexes.iter().map(|earlier| earlier.map_or(1, |earlier| dirty >> earlier & 1));
            bits.enumerate().map(|(index, bit)| bit << index).sum::<u32>()
        };
        let mut changes = Vec::new();
        for (slot, _, group) in self.groups.iter() {
            let changed = group.extents.iter().filter(|(_, extent)| renumbered(extent.dirty) != extent.dirty);
            changes.extend(changed.map(|(id, _)| (slot, id)));
        }
        for (slot, id) in changes {
            if let Some(extent) = self.groups.get_mut(slot).and_then(|(_, group)| group.extents.get_mut(id)) {
                extent.dirty = renumbered(extent.dirty);
            }
        }
    }
}
