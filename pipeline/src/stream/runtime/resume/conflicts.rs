//! Compares a workflow with the one that saved a checkpoint, to find the state that no longer fits.

use std::collections::{BTreeMap, BTreeSet};

use crate::stream::graph::{InputShape, WindowShape, WorkflowShape};
use crate::stream::model::{StreamError, discard_setting};

/// A piece of saved state that can be dropped alone. A window is named by its id, and any other piece by its task.
#[derive(PartialEq)]
pub enum StateUnit {
    Input(String),
    Output(String),
    Join(String),
    Deduplication(String),
    Window { id: String, task: String },
}

impl StateUnit {
    pub fn window(id: &str, window: &WindowShape) -> Self {
        Self::Window { id: id.into(), task: window.task.clone() }
    }

    /// Returns the name by which the user discards the state.
    pub fn name(&self) -> &str {
        match self {
            Self::Input(task) | Self::Output(task) | Self::Join(task) | Self::Deduplication(task) => task,
            Self::Window { id, .. } => id,
        }
    }

    /// Returns what messages call the state.
    pub fn label(&self) -> String {
        let kind = match self {
            Self::Input(_) => "input",
            Self::Output(_) => "output",
            Self::Join(_) => "the join of",
            Self::Deduplication(_) => "the uniqueness of",
            Self::Window { .. } => "window",
        };
        format!("{kind} `{}`", self.name())
    }
}

/// Saved state that the workflow cannot carry on.
pub struct StateConflict {
    pub unit: StateUnit,
    pub reason: String,
    /// Whether dropping it needs the user's consent even if it is empty here, since other partitions may hold its data.
    pub spans_partitions: bool,
}

impl StateConflict {
    /// Describes state whose definition has changed, or is gone if `now` is `None`.
    fn changed(unit: StateUnit, earlier: impl ToString, now: Option<impl ToString>) -> Self {
        let reason = match now {
            Some(now) => format!("{} was ({}) and is now ({})", unit.label(), earlier.to_string(), now.to_string()),
            None => format!("{} is gone", unit.label()),
        };
        Self { unit, reason, spans_partitions: false }
    }
}

/// Finds the inputs, ids, joins and windows of `earlier` whose state `current` cannot carry on.
pub fn find_conflicts(earlier: &WorkflowShape, current: &WorkflowShape) -> Vec<StateConflict> {
    let mut conflicts = Vec::new();
    for InputShape { name, source } in &earlier.inputs {
        let now = current.inputs.iter().find(|input| input.name == *name).map(|input| &input.source);
        if now != Some(source) {
            conflicts.push(StateConflict::changed(StateUnit::Input(name.clone()), source, now));
        }
    }
    conflicts.extend(changed_keys(&earlier.ids, &current.ids, StateUnit::Deduplication));

    if let (Some(before), Some(now)) = (earlier.partitions, current.partitions)
        && before != now
    {
        let joins = earlier.joins.keys().cloned().map(StateUnit::Join);
        let windows = earlier.windows.iter().map(|(id, saved)| StateUnit::window(id, saved));
        for unit in joins.chain(windows) {
            let reason = format!("for {}, the number of partitions was ({before}) and is now ({now})", unit.label());
            conflicts.push(StateConflict { unit, reason, spans_partitions: true });
        }
        return conflicts;
    }
    conflicts.extend(changed_keys(&earlier.joins, &current.joins, StateUnit::Join));
    for (id, saved) in &earlier.windows {
        let now = current.windows.get(id);
        if now.and_then(|now| now.compatible_edit_from(saved)).is_none() {
            conflicts.push(StateConflict::changed(StateUnit::window(id, saved), saved, now));
        }
    }
    conflicts
}

/// Compares the keys of the tasks that join, or of those that keep ids.
fn changed_keys(
    earlier: &BTreeMap<String, String>,
    current: &BTreeMap<String, String>,
    unit: fn(String) -> StateUnit,
) -> Vec<StateConflict> {
    let mut conflicts = Vec::new();
    for (task, earlier_key) in earlier {
        let current_key = current.get(task);
        if current_key != Some(earlier_key) {
            let now = current_key.map(|key| format!("by {key}"));
            conflicts.push(StateConflict::changed(unit(task.clone()), format!("by {earlier_key}"), now));
        }
    }
    conflicts
}

/// Builds the error that refuses a run because of these conflicts.
pub fn refusal(conflicts: &[&StateConflict]) -> StreamError {
    let reasons: Vec<_> = conflicts.iter().map(|conflict| conflict.reason.as_str()).collect();
    let names: BTreeSet<_> = conflicts.iter().map(|conflict| conflict.unit.name()).collect();
    StreamError::State(format!(
        "{}. Undo that change, or drop just that state with {}. All other state and all output are kept",
        reasons.join("; "),
        discard_setting(names)
    ))
}
