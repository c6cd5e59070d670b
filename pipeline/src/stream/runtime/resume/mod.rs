//! Fits a saved state to a workflow that may have been edited since.
//!
//! [`SavedState::load`] reads a checkpoint's [`Manifest`], and `conflicts` compares the workflow that it describes with
//! the present one. State that still fits is kept. State that does not fit is dropped if it holds no data, or if the
//! user has named it in `Workflow::discard_state`. Otherwise the run is refused. The first checkpoint of the run saves
//! all changes together.
//!
//! Terms:
//! - A workflow's *shape* describes what its saved state depends on.
//! - A *part* is one named piece of a checkpoint. The *manifest* is the part that describes the whole run.
//! - A *unit* is state that can be dropped alone: that of an input, an output, a join, a window, or the *ids* by which
//!   a task skips repeats.
//! - A *segment* is one value that flows through a workflow. Its *position* is its place in one order of all input
//!   segments.
//! - *Version 1* is the first released format of the saved state, which can still be read.
//! - A *partition* is one share of a workflow's inputs. Each partition has its own run and its own checkpoints.
//! - The user *consents* to losing a unit by naming it in `Workflow::discard_state`. The manifest remembers those
//!   names, so that a name that stays in the program discards its state only once.

mod conflicts;
mod lookups;
mod manifest;

use std::mem;

use conflicts::{StateConflict, StateUnit, find_conflicts, refusal};
pub use manifest::{Manifest, state_error};

use crate::stream::checkpoint::{CheckpointReader, CheckpointStore, CheckpointWriter, InputHistory, PendingWrite};
use crate::stream::graph::{Graph, WorkflowShape};
use crate::stream::model::{StreamError, discard_setting};
use crate::stream::observe::Monitor;
use crate::stream::operators::part_names::{
    IDS_PART, JOIN_PART, JOIN_SECOND_PART, groups_part, panes_part, tables_part, window_part,
};

/// The name of the saved part that holds [`SavedState::undelivered`].
pub const OUTBOX_PART: &str = "outbox";

/// The state that a run starts from.
pub struct SavedState {
    pub manifest: Manifest,
    pub restored: CheckpointReader,
    /// What the last checkpoint holds for outputs, and may not have delivered.
    pub undelivered: Vec<PendingWrite>,
}

impl SavedState {
    /// Reads a partition's last checkpoint, and keeps what the workflow can carry on.
    pub async fn load(
        graph: &Graph,
        partitions: u32,
        mut restored: CheckpointReader,
        store: Option<&mut Box<dyn CheckpointStore>>,
        monitor: &Monitor,
    ) -> Result<Self, StreamError> {
        let current = WorkflowShape::of(graph, partitions);
        let (Some(mut manifest), Some(store)) = (Manifest::restore(&mut restored)?, store) else {
            let manifest = Manifest::new(current, graph.discards.clone());
            return Ok(Self { manifest, restored, undelivered: Vec::new() });
        };
        // The user has removed a name from `discard_state`, so listing it again later has to discard its state again.
        // The manifest forgets the name at once, in case this start fails before its first checkpoint.
        if !manifest.discarded.is_subset(&graph.discards) {
            manifest.discarded.retain(|name| graph.discards.contains(name));
            let mut saving = CheckpointWriter::default();
            manifest.save(&mut saving)?;
            store.commit(saving.parts, Vec::new()).await?;
        }
        let undelivered = restored.value(OUTBOX_PART).map_err(state_error)?.unwrap_or_default();
        let earlier = mem::take(&mut manifest.workflow);
        let mut state = Self { manifest, restored, undelivered };

        let mut units = state.conflicting_units(graph, &earlier, &current)?;
        state.add_requested_units(&mut units, graph, &earlier, monitor);
        lookups::follow_edits(graph, &earlier, &state.manifest, &mut units, monitor);
        for unit in &units {
            if graph.discards.contains(unit.name()) {
                monitor.warn(format!("the state of {} is discarded", unit.label()));
            }
            state.discard(unit);
        }
        state.note_edits(&earlier, &current, monitor);
        state.manifest.workflow = current;
        state.manifest.discarded = graph.discards.clone();
        Ok(state)
    }

    /// Returns the state that has to be dropped because it does not fit. Fails if that needs consent that is not given.
    fn conflicting_units(
        &self,
        graph: &Graph,
        earlier: &WorkflowShape,
        current: &WorkflowShape,
    ) -> Result<Vec<StateUnit>, StreamError> {
        let mut conflicts = find_conflicts(earlier, current);
        for name in self.restored.owners_of("output") {
            if !has_plugin(graph, &name) {
                let reason = format!("output `{name}` is gone, and has segments to deliver");
                conflicts.push(StateConflict { unit: StateUnit::Output(name), reason, spans_partitions: false });
            }
        }
        let lacks_consent = |conflict: &&StateConflict| {
            let needs_consent = conflict.spans_partitions || self.holds_data(&conflict.unit);
            needs_consent && !graph.discards.contains(conflict.unit.name())
        };
        let refused: Vec<_> = conflicts.iter().filter(lacks_consent).collect();
        if !refused.is_empty() {
            return Err(refusal(&refused));
        }
        Ok(conflicts.into_iter().map(|conflict| conflict.unit).collect())
    }

    /// Adds the state that fits, but that the user has asked to discard for the first time.
    fn add_requested_units(
        &self,
        units: &mut Vec<StateUnit>,
        graph: &Graph,
        earlier: &WorkflowShape,
        monitor: &Monitor,
    ) {
        for name in &graph.discards {
            if units.iter().any(|unit| unit.name() == name) {
                continue;
            }
            let named = units_named(name, graph, earlier);
            if self.manifest.discarded.contains(name) {
                if !named.is_empty() {
                    monitor.warn(format!(
                        "the state of `{name}` is kept, as an earlier start has discarded it; to discard it again, \
                         start once without {}",
                        discard_setting([name.as_str()])
                    ));
                }
            } else if named.is_empty() {
                monitor.warn(format!("nothing named `{name}` has any state to discard"));
            } else {
                units.extend(named);
            }
        }
    }

    /// Returns whether dropping the unit would lose anything.
    fn holds_data(&self, unit: &StateUnit) -> bool {
        match unit {
            StateUnit::Input(name) => self.manifest.progress.get(name).is_some_and(|progress| progress.read > 0),
            StateUnit::Output(name) => self.undelivered.iter().any(|write| write.task == *name),
            StateUnit::Join(task) => {
                [JOIN_PART, JOIN_SECOND_PART].iter().any(|part| self.restored.has_entries(task, part))
            }
            StateUnit::Deduplication(task) => self.restored.has_entries(task, IDS_PART),
            StateUnit::Window { id, task } => {
                let has_tables =
                    [tables_part(id), panes_part(id)].iter().any(|part| self.restored.has_part(task, part));
                has_tables || self.restored.has_entries(task, &groups_part(id))
            }
        }
    }

    /// Drops the saved state of a unit.
    fn discard(&mut self, unit: &StateUnit) {
        match unit {
            StateUnit::Input(name) => {
                self.manifest.progress.remove(name);
            }
            StateUnit::Output(name) => {
                self.undelivered.retain(|write| write.task != *name);
                self.restored.discard(name, "output");
            }
            StateUnit::Join(task) => self.restored.discard_all(task, JOIN_PART),
            StateUnit::Deduplication(task) => self.restored.discard(task, IDS_PART),
            StateUnit::Window { id, task } => {
                for part in [window_part(id), groups_part(id), tables_part(id), panes_part(id)] {
                    self.restored.discard(task, &part);
                }
            }
        }
    }

    /// Tells the windows how to read state that was saved under the earlier shape.
    fn note_edits(&mut self, earlier: &WorkflowShape, current: &WorkflowShape, monitor: &Monitor) {
        for input in &current.inputs {
            let progress = self.manifest.progress.get(&input.name);
            self.restored.inputs.push(InputHistory {
                earlier_index: progress.and(earlier.inputs.iter().position(|other| other.name == input.name)),
                is_drained: progress.is_some_and(|progress| progress.is_drained),
            });
        }
        let has_read = self.manifest.progress.values().any(|progress| progress.read > 0);
        for (id, window) in &current.windows {
            if let Some(edit) = earlier.windows.get(id).and_then(|earlier| window.compatible_edit_from(earlier)) {
                self.restored.windows.insert(id.clone(), edit);
            } else if has_read {
                monitor.warn(format!(
                    "window `{id}` starts now, so its first extents lack the segments that were read before"
                ));
            }
        }
    }
}

/// Returns the units that `discard_state(name)` drops when none of them is in conflict. For an input or an output, that
/// is only how far it has read or written.
fn units_named(name: &str, graph: &Graph, earlier: &WorkflowShape) -> Vec<StateUnit> {
    let mut units = Vec::new();
    if let Some(window) = earlier.windows.get(name) {
        units.push(StateUnit::window(name, window));
    }
    if earlier.inputs.iter().any(|input| input.name == name) {
        units.push(StateUnit::Input(name.into()));
    } else if has_plugin(graph, name) {
        units.push(StateUnit::Output(name.into()));
    } else {
        if earlier.joins.contains_key(name) {
            units.push(StateUnit::Join(name.into()));
        }
        if earlier.ids.contains_key(name) {
            units.push(StateUnit::Deduplication(name.into()));
        }
    }
    units
}

/// Whether the workflow has a task of this name with a plugin.
fn has_plugin(graph: &Graph, name: &str) -> bool {
    graph.tasks.iter().any(|task| task.name == name && task.plugin.is_some())
}
