//! The tables of a workflow file, as types: the one source of its keys, their types and their descriptions.
//!
//! `schemars` derives the JSON Schema from these types, with the doc comments as its descriptions, and
//! [`keys`](super::keys) checks each file against that schema. The types are never deserialized, because serde stops at
//! the first mistake and the loader has to report them all.

#![expect(dead_code, reason = "only the schemas of these types are used")]

mod aggregation;
mod task;
mod values;
mod window;

use std::num::NonZeroU32;

use schemars::JsonSchema;
pub(super) use task::TaskTable;
use values::{DurationValue, OneOrMoreStrings};
use window::{TriggerTable, WindowTable};

/// A workflow: its tasks, the edges between them, and their conditions, windows and hooks.
#[derive(JsonSchema)]
#[schemars(rename_all = "kebab-case", deny_unknown_fields, title = "A pipeline workflow")]
pub(super) struct WorkflowFile {
    /// The name of the workflow's shared state and metrics. The default is the file's name.
    name: Option<String>,
    /// The edges between tasks, each as `[from, to]`.
    workflow: Option<Vec<[String; 2]>>,
    /// The tasks.
    catalog: Vec<TaskTable>,
    /// The conditions that choose which successors get which outputs.
    flow_conditions: Option<Vec<ConditionTable>>,
    /// The windows over tasks' outputs.
    windows: Option<Vec<WindowTable>>,
    /// The triggers, which say when windows fire and which task takes the firings.
    triggers: Option<Vec<TriggerTable>>,
    /// The hooks that peers call around their work.
    lifecycles: Option<Vec<LifecycleTable>>,
    /// The settings of all peers.
    peer_config: Option<PeerConfigTable>,
    /// The output task that takes rejected segments.
    dead_letter: Option<String>,
    /// The location of this schema, for editors.
    #[schemars(rename = "$schema")]
    schema: Option<String>,
    /// A note for readers.
    doc: Option<String>,
}

/// A flow condition. Any further keys are the parameters of its predicate.
#[derive(JsonSchema)]
#[schemars(rename_all = "kebab-case")]
pub(super) struct ConditionTable {
    /// The task whose outputs the condition tests.
    from: String,
    /// `all`, `none`, or a list of direct successors.
    to: OneOrMoreStrings,
    /// A query expression, a step's id, `[id, key, ...]` with parameters, or `[and | or | not, ...]`.
    predicate: serde_json::Value,
    /// Whether a match keeps later conditions from being tested.
    short_circuit: Option<bool>,
    /// The fields to remove from an output that matches.
    exclude_keys: Option<OneOrMoreStrings>,
    /// Whether the condition tests the function's errors instead of its outputs.
    thrown_exception: Option<bool>,
    /// A step that makes the segments to send for an error.
    post_transform: Option<String>,
    /// With `retry`, a match replays the input segment.
    action: Option<ActionName>,
    /// A note for readers.
    doc: Option<String>,
}

/// A lifecycle.
#[derive(JsonSchema)]
#[schemars(rename_all = "kebab-case", deny_unknown_fields)]
pub(super) struct LifecycleTable {
    /// The lifecycle's unique name.
    name: String,
    /// The task whose peers call the hooks, or `all`.
    task: String,
    /// The name of a registered lifecycle.
    calls: String,
    /// A note for readers.
    doc: Option<String>,
}

/// The settings of all peers.
#[derive(JsonSchema)]
#[schemars(rename_all = "kebab-case", deny_unknown_fields)]
pub(super) struct PeerConfigTable {
    /// How many segments can wait for a task. The default is 1000.
    inbox_capacity: Option<NonZeroU32>,
    /// How many segments can wait to leave a task. The default is 1000.
    outbox_capacity: Option<NonZeroU32>,
    /// The pause before a peer is restarted. The default is 2s.
    retry_start_interval: Option<DurationValue>,
    /// The pause after a `start-task` hook refuses. The default is 250ms.
    join_failure_back_off: Option<DurationValue>,
    /// The longest pause before completion is noticed. It has no effect, since there is no such pause.
    drained_back_off: Option<DurationValue>,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "kebab-case")]
enum ActionName {
    Retry,
}
