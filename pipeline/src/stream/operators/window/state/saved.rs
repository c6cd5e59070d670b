//! Saves a window's state, and restores it under a definition that may have been edited.

use serde::{Deserialize, Serialize};

use super::rules::{ExtentLayout, TriggerRule};
use super::window_state::{Disorder, FiringCause, WindowState};
use crate::Error;
use crate::stream::checkpoint::{CheckpointReader, CheckpointWriter};
use crate::stream::model::{Key, Point};
use crate::stream::operators::part_names::{groups_part, window_part};
use crate::stream::operators::watermark::Watermark;
use crate::stream::operators::window::aggregation::Aggregation;
use crate::stream::operators::window::definition::TriggerKind;

/// The watermark, the number of groups that there have been, and the history, which version 1 did not save.
#[derive(Serialize, Deserialize)]
struct SavedWindow<P>(P, u64, #[serde(default)] FiringHistory);

/// What has been fired and freed so far, which matters if the window's delays or lateness are edited.
#[derive(Default, Serialize, Deserialize)]
struct FiringHistory {
    freed_through: Option<Point>,
    disorder: Disorder,
    /// For each trigger, the extents that close up to here have been fired by the watermark or at the end of the inputs.
    #[serde(default)]
    fired_through: Vec<Option<Point>>,
}

impl<T, K: Key, A: Aggregation<T>> WindowState<T, K, A> {
    pub fn save(&mut self, saving: &mut CheckpointWriter) -> Result<(), Error> {
        let fired_through = self.rules.triggers.iter().map(|rule| self.fired_through(rule)).collect();
        let history = FiringHistory { freed_through: self.rules.freed_through, disorder: self.disorder, fired_through };
        saving.value(window_part(&self.id), &SavedWindow(&self.watermark, self.groups_created, history))?;
        self.groups.save(groups_part(&self.id), saving)
    }

    /// Restores the state. Returns the key that the saved watermark had reached, if that is beyond the horizon and so
    /// has been forgotten.
    pub fn restore(&mut self, restored: &mut CheckpointReader) -> Result<Option<Point>, Error> {
        let mut watermark = None;
        let mut fired_through = Vec::new();
        if let Some(SavedWindow::<Watermark>(saved, groups_created, history)) =
            restored.value(&window_part(&self.id))?
        {
            watermark = Some(saved);
            self.groups_created = groups_created;
            self.rules.freed_through = history.freed_through;
            self.disorder = history.disorder;
            fired_through = history.fired_through;
        }
        self.watermark.restore(watermark, &restored.inputs);
        let forgotten = self.watermark.forget_beyond(self.horizon);
        self.groups.restore(&groups_part(&self.id), restored)?;

        if let Some(edit) = restored.windows.get(&*self.id) {
            self.renumber_triggers(&edit.earlier_triggers);
            if forgotten.is_none() {
                self.note_earlier_firings(&edit.earlier_triggers, &fired_through);
            }
            if let Some(after) = edit.earlier_freed_after.filter(|_| self.watermark.greatest != Point::MIN) {
                self.rules.freed_through = self.rules.freed_through.max(Some(self.watermark.greatest - after));
            }
        }
        self.rebuild_due_queue();
        Ok(forgotten)
    }

    /// Returns the point up to which a watermark trigger has fired: every extent that closes by then has fired.
    fn fired_through(&self, rule: &TriggerRule) -> Option<Point> {
        let greatest = self.watermark.greatest;
        if greatest == Point::MIN || !matches!(rule.on, TriggerKind::Watermark | TriggerKind::Percentile(_)) {
            return None;
        }
        let through = match self.rules.layout {
            ExtentLayout::Global => return None,
            _ if self.cause != FiringCause::Completion => greatest - rule.delay,
            ExtentLayout::Grid { range, .. } => greatest + range,
            ExtentLayout::Sessions { .. } => self.rules.closing(greatest),
        };
        rule.fired_through.max(Some(through))
    }

    /// Remembers the extents that have fired although the watermark has yet to reach them, so that a second firing of
    /// one is marked as late.
    fn note_earlier_firings(&mut self, earlier_indexes: &[Option<usize>], saved: &[Option<Point>]) {
        for (rule, earlier) in self.rules.triggers.iter_mut().zip(earlier_indexes) {
            let through = earlier.and_then(|earlier| *saved.get(earlier)?);
            rule.fired_through = through.filter(|&through| through > self.watermark.greatest - rule.delay);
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
