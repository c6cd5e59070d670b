//! Describes what a workflow's saved state depends on: its inputs, joins, ids and windows.
//!
//! Each checkpoint holds a [`WorkflowShape`]. A run that resumes compares it with its own, to find which state it can keep.
//! Version 1 saved the same facts as text, which [`WorkflowShape::of_version_1`] reads.
//!
//! Terms:
//! - An *extent* is a window's aggregate of one range of keys, for one group. It is *freed* when its allowed lateness
//!   has passed.
//! - A trigger's *refinement* says whether an extent that it fires is discarded or goes on accumulating.
//! - *Version 1* is the first released format of the saved state, which can still be read.

mod version_1;

use std::collections::BTreeMap;
use std::fmt;
use std::mem::discriminant;

use serde::{Deserialize, Serialize};

use super::spec::Graph;
use crate::stream::checkpoint::WindowEdit;
use crate::stream::model::{Distance, Point};
use crate::stream::operators::{Computation, TriggerKind, WindowKind, WindowSpec};

/// The parts of a workflow's definition that its saved state depends on.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct WorkflowShape {
    /// The number of partitions. Version 1 saved it only for a workflow with windows or joins.
    pub partitions: Option<u32>,
    /// The inputs, in the order of the indexes that saved watermarks use.
    pub inputs: Vec<InputShape>,
    /// The key of each task that joins.
    pub joins: BTreeMap<String, String>,
    /// The key of each task that skips repeated ids.
    pub ids: BTreeMap<String, String>,
    /// Each window, by its id.
    pub windows: BTreeMap<String, WindowShape>,
}

/// What an input's saved position depends on.
#[derive(Serialize, Deserialize)]
pub(crate) struct InputShape {
    pub name: String,
    /// The plugin's description of what it reads.
    pub source: String,
}

/// What a window's saved extents depend on.
#[derive(Serialize, Deserialize)]
pub(crate) struct WindowShape {
    pub task: String,
    group: Option<String>,
    kind: WindowKind,
    /// The key from which extents are laid out.
    origin: Point,
    #[serde(default)]
    time_zone: Option<String>,
    computation: Computation,
    allowed_lateness: Option<Distance>,
    triggers: Vec<TriggerShape>,
}

/// What a trigger's saved state depends on.
#[derive(PartialEq, Serialize, Deserialize)]
struct TriggerShape {
    on: TriggerKind,
    delay: Option<Distance>,
    discards: bool,
}

impl WorkflowShape {
    /// Describes a graph that is run with so many partitions.
    pub fn of(graph: &Graph, partitions: u32) -> Self {
        let mut shape = Self { partitions: Some(partitions), ..Self::default() };
        for (_, input) in graph.inputs() {
            let source = input.plugin.as_ref().map(|about| about.description.clone()).unwrap_or_default();
            shape.inputs.push(InputShape { name: input.name.clone(), source });
        }
        for task in &graph.tasks {
            if let Some(join) = &task.join {
                shape.joins.insert(task.name.clone(), join.description.clone());
            }
            if let Some(key) = &task.uniqueness {
                shape.ids.insert(task.name.clone(), key.clone());
            }
            for window in &task.windows {
                let window_shape = WindowShape::new(window, &task.name, task.group.as_deref());
                shape.windows.insert(window.id.to_string(), window_shape);
            }
        }
        shape
    }
}

impl WindowShape {
    fn new(spec: &WindowSpec, task: &str, group: Option<&str>) -> Self {
        let named = || Computation { aggregation: spec.purpose.clone(), key: None, init: None };
        let triggers = spec.triggers.iter().map(|trigger| TriggerShape {
            on: trigger.on,
            delay: trigger.delay,
            discards: trigger.discards,
        });
        Self {
            task: task.into(),
            group: group.map(String::from),
            kind: spec.kind,
            origin: spec.origin(),
            time_zone: spec.zone().map(ToString::to_string),
            computation: spec.computation.clone().unwrap_or_else(named),
            allowed_lateness: spec.allowed_lateness,
            triggers: triggers.collect(),
        }
    }

    /// Returns how this window carries on the state of `earlier`, or `None` if that state would mean something else.
    pub fn compatible_edit_from(&self, earlier: &Self) -> Option<WindowEdit> {
        let has_same_extents = self.task == earlier.task
            && self.group == earlier.group
            && self.kind == earlier.kind
            && self.origin == earlier.origin
            && self.time_zone == earlier.time_zone
            && self.computation == earlier.computation;
        let earlier_triggers = self.match_triggers(&earlier.triggers);
        // A trigger that replaces another kind would fire again what that one has already written.
        let kept = earlier_triggers.iter().flatten().count();
        let replaces_trigger = kept < self.triggers.len() && kept < earlier.triggers.len();
        let earlier_freed_after = earlier.freed_after().filter(|&after| Some(after) != self.freed_after());
        (has_same_extents && !replaces_trigger).then_some(WindowEdit { earlier_triggers, earlier_freed_after })
    }

    /// Pairs each trigger with an earlier one that is equal, or else with one of its kind and refinement.
    fn match_triggers(&self, earlier: &[TriggerShape]) -> Vec<Option<usize>> {
        let mut matches = vec![None; self.triggers.len()];
        for is_match in [TriggerShape::eq, TriggerShape::is_like] {
            for (index, trigger) in self.triggers.iter().enumerate() {
                if matches[index].is_none() {
                    let mut free = (0..earlier.len()).filter(|&old| !matches.contains(&Some(old)));
                    matches[index] = free.find(|&old| is_match(trigger, &earlier[old]));
                }
            }
        }
        matches
    }

    /// Returns how long after their end the extents are freed, if they ever are.
    fn freed_after(&self) -> Option<Point> {
        self.kind.freed_after(self.allowed_lateness, self.triggers.iter().map(|trigger| trigger.delay))
    }
}

impl TriggerShape {
    /// Whether the two triggers have the same kind and refinement.
    fn is_like(&self, other: &Self) -> bool {
        discriminant(&self.on) == discriminant(&other.on) && self.discards == other.discards
    }
}

/// Describes the parts that cannot be edited, for an error.
impl fmt::Display for WindowShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.kind)?;
        if self.origin != Point::default() {
            write!(f, " from {}", self.origin)?;
        }
        if let Some(zone) = &self.time_zone {
            write!(f, " in {zone}")?;
        }
        write!(f, ", {}", self.computation.aggregation)?;
        if let Some(key) = &self.computation.key {
            write!(f, ", window-key {key}")?;
        }
        if let Some(init) = &self.computation.init {
            write!(f, ", init {init}")?;
        }
        write!(f, ", on `{}`", self.task)?;
        if let Some(group) = &self.group {
            write!(f, " by {group}")?;
        }
        for trigger in &self.triggers {
            write!(f, ", {}, {}", trigger.on, if trigger.discards { "discarding" } else { "accumulating" })?;
        }
        Ok(())
    }
}
