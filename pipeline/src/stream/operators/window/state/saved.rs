//! Saves a window's state, and restores it under a definition that may have been edited.

use serde::{Deserialize, Serialize};

use super::by_extent::ExtentTables;
use super::by_group::GroupExtents;
use super::core::FiringCause;
use super::rules::{ExtentLayout, TriggerRule};
use super::window_state::{Disorder, ExtentStore, WindowState};
use crate::Error;
use crate::stream::checkpoint::{CheckpointReader, CheckpointWriter};
use crate::stream::model::{Key, Point};
use crate::stream::operators::part_names::{groups_part, panes_part, tables_part, window_part};
use crate::stream::operators::watermark::Watermark;
use crate::stream::operators::window::aggregation::Aggregation;

/// The watermark, the number of groups that there have been, and the history, which version 1 did not save.
#[derive(Serialize, Deserialize)]
struct SavedWindow<P>(P, u64, #[serde(default)] FiringHistory);

/// A fixed, sliding or global extent on its way from the kind of store that saved it to the other kind.
pub struct SavedExtent<K, S> {
    pub group: K,
    pub id: Point,
    pub state: S,
    pub dirty: u32,
}

/// What has been fired and freed so far, which matters if the window's delays or lateness are edited.
#[derive(Default, Serialize, Deserialize)]
struct FiringHistory {
    freed_through: Option<Point>,
    disorder: Disorder,
    /// For each trigger, the extents that close up to here have been fired by the watermark or at the end of the inputs.
    #[serde(default)]
    fired_through: Vec<Option<Point>>,
    /// The extents that end up to here take nothing more from the panes.
    #[serde(default)]
    merged_through: Option<Point>,
    /// How many numbers the aggregation has given to its segments.
    #[serde(default)]
    arrivals: u64,
}

impl<T, K: Key, A: Aggregation<T>> WindowState<T, K, A> {
    pub fn save(&mut self, saving: &mut CheckpointWriter) -> Result<(), Error> {
        let rules = &self.core.rules;
        let mut history = FiringHistory {
            freed_through: rules.freed_through,
            disorder: self.disorder,
            fired_through: rules.triggers.iter().map(|rule| self.fired_through(rule)).collect(),
            merged_through: None,
            arrivals: self.arrivals.count(),
        };
        let id = &self.core.id;
        let mut groups_created = 0;
        match &mut self.store {
            ExtentStore::ByExtent(tables) => {
                history.merged_through = tables.merged_through();
                tables.save(id, saving)?;
            }
            ExtentStore::ByGroup(groups) => {
                groups_created = groups.groups_created();
                groups.save(id, saving)?;
            }
        }
        for part in self.outdated_parts.drain(..) {
            saving.blocks(&part, true, Vec::new());
        }
        saving.value(window_part(id), &SavedWindow(&self.core.watermark, groups_created, history))
    }

    /// Restores the state. Returns the key that the saved watermark had reached, if that is beyond the horizon and so
    /// has been forgotten.
    pub fn restore(&mut self, restored: &mut CheckpointReader) -> Result<Option<Point>, Error> {
        let (watermark, groups_created, history) = match restored.value(&window_part(&self.core.id))? {
            Some(SavedWindow::<Watermark>(watermark, groups, history)) => (Some(watermark), groups, history),
            None => (None, 0, FiringHistory::default()),
        };
        self.core.rules.freed_through = history.freed_through;
        self.disorder = history.disorder;
        self.arrivals.set_count(history.arrivals);
        self.core.watermark.restore(watermark, &restored.inputs);
        let forgotten = self.core.watermark.forget_beyond(self.horizon);

        let mut earlier_triggers: Vec<_> = (0..self.core.rules.triggers.len()).map(Some).collect();
        if let Some(edit) = restored.windows.get(&*self.core.id) {
            earlier_triggers.clone_from(&edit.earlier_triggers);
            if forgotten.is_none() {
                self.note_earlier_firings(&earlier_triggers, &history.fired_through);
            }
            let (rules, greatest) = (&mut self.core.rules, self.core.watermark.greatest);
            if let Some(after) = edit.earlier_freed_after.filter(|_| greatest != Point::MIN) {
                rules.freed_through = rules.freed_through.max(Some(greatest - after));
            }
        }
        // A new trigger has yet to fire any extent.
        let renumber = |dirty: u32| {
            let bits = earlier_triggers.iter().map(|earlier| earlier.map_or(1, |earlier| dirty >> earlier & 1));
            bits.enumerate().map(|(index, bit)| bit << index).sum::<u32>()
        };

        // Version 1 saved every window by group, and an edit of the triggers can change the kind of store too.
        let id = &self.core.id;
        let mut groups = GroupExtents::default();
        groups.restore(id, restored, groups_created, renumber)?;
        let mut tables = ExtentTables::new(&self.core);
        tables.restore(&self.core, restored, history.merged_through, renumber)?;
        if self.core.rules.needs_extents_by_group() {
            self.outdated_parts = vec![tables_part(id), panes_part(id)];
            groups.import(&self.core.rules, tables.export());
            self.store = ExtentStore::ByGroup(groups);
        } else {
            self.outdated_parts = vec![groups_part(id)];
            tables.import(&self.core, groups.export());
            self.store = ExtentStore::ByExtent(tables);
        }
        Ok(forgotten)
    }

    /// Returns the point up to which a watermark trigger has fired: every extent that closes by then has fired.
    fn fired_through(&self, rule: &TriggerRule) -> Option<Point> {
        let greatest = self.core.watermark.greatest;
        if greatest == Point::MIN || !rule.goes_by_watermark() {
            return None;
        }
        let through = match &self.core.rules.layout {
            ExtentLayout::Global => return None,
            _ if self.core.cause != FiringCause::Completion => greatest - rule.delay,
            ExtentLayout::Grid(grid) => grid.span(greatest).last,
            ExtentLayout::Sessions { .. } => self.core.rules.closing(greatest),
        };
        rule.fired_through.max(Some(through))
    }

    /// Remembers the extents that have fired although the watermark has yet to reach them, so that a second firing of
    /// one is marked as late.
    fn note_earlier_firings(&mut self, earlier_indexes: &[Option<usize>], saved: &[Option<Point>]) {
        for (rule, earlier) in self.core.rules.triggers.iter_mut().zip(earlier_indexes) {
            let through = earlier.and_then(|earlier| *saved.get(earlier)?);
            rule.fired_through = through.filter(|&through| through > self.core.watermark.greatest - rule.delay);
            self.core.rules.fired_through = self.core.rules.fired_through.max(rule.fired_through);
        }
    }
}
