//! Saves the groups of a window, and restores them.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::GroupExtents;
use super::extents::Extent;
use crate::Error;
use crate::stream::checkpoint::{CheckpointReader, CheckpointWriter};
use crate::stream::model::Key;
use crate::stream::operators::part_names::groups_part;
use crate::stream::operators::window::state::rules::WindowRules;
use crate::stream::operators::window::state::saved::SavedExtent;

impl<K: Key, S: Serialize + DeserializeOwned> GroupExtents<K, S> {
    pub fn groups_created(&self) -> u64 {
        self.groups_created
    }

    pub fn save(&mut self, window_id: &str, saving: &mut CheckpointWriter) -> Result<(), Error> {
        self.groups.save(groups_part(window_id), saving)
    }

    /// Restores the groups. `renumber` moves dirty bits to the present indexes of the triggers.
    pub fn restore(
        &mut self,
        window_id: &str,
        restored: &mut CheckpointReader,
        groups_created: u64,
        renumber: impl Fn(u32) -> u32,
    ) -> Result<(), Error> {
        self.groups_created = groups_created;
        self.groups.restore(&groups_part(window_id), restored)?;
        let mut changes = Vec::new();
        for (slot, _, group) in self.groups.iter() {
            let changed = group.extents.iter().filter(|(_, extent)| renumber(extent.dirty) != extent.dirty);
            changes.extend(changed.map(|(id, _)| (slot, id)));
        }
        for (slot, id) in changes {
            if let Some(extent) = self.groups.get_mut(slot).and_then(|(_, group)| group.extents.get_mut(id)) {
                extent.dirty = renumber(extent.dirty);
            }
        }
        Ok(())
    }

    /// Adds the extents that the other kind of store had, and schedules all extents.
    pub fn import(&mut self, rules: &WindowRules, extents: Vec<SavedExtent<K, S>>) {
        for SavedExtent { group, id, state, dirty } in extents {
            let slot = self.slot_of(&group);
            if let Some((_, group)) = self.groups.get_mut(slot) {
                group.extents.insert(id, Extent { other_bound: rules.lower_of(id), state, dirty });
            }
        }
        self.rebuild_due_queue(rules);
    }

    /// Returns the extents for the other kind of store, in the order in which their groups came.
    pub fn export(self) -> Vec<SavedExtent<K, S>> {
        let mut groups: Vec<_> = self.groups.into_entries().collect();
        groups.sort_unstable_by_key(|(_, state)| state.creation_order);
        let mut extents = Vec::with_capacity(groups.len());
        for (group, state) in groups {
            for (id, Extent { state, dirty, .. }) in state.extents.into_sorted() {
                extents.push(SavedExtent { group: group.clone(), id, state, dirty });
            }
        }
        extents
    }
}
