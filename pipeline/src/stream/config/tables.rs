//! The tables of a workflow file, as types: the one source of its keys, their types and their descriptions.
//!
//! `schemars` derives the JSON Schema from these types, with the doc comments as its descriptions, and
//! [`keys`](super::keys) checks each file against that schema. The types are never deserialized, because serde stops at
//! the first mistake and the loader has to report them all.

#![expect(dead_code, reason = "only the schemas of these types are used")]

use std::borrow::Cow;
use std::num::NonZeroU32;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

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

/// A task. Any further keys are the settings of its plugin.
#[derive(JsonSchema)]
#[schemars(rename_all = "kebab-case")]
pub(super) struct TaskTable {
    /// The task's name, which is unique and is neither `all` nor `none`.
    name: String,
    /// The task's role.
    r#type: TaskTypeName,
    /// The plugin from which an input reads, or to which an output writes.
    plugin: Option<String>,
    /// `identity`, or the id of a step, a sink or a registered pipeline.
    r#fn: Option<String>,
    /// A query without periods or groups, in place of `fn`.
    query: Option<String>,
    /// Whether `fn` takes each whole batch, which then goes on unchanged.
    bulk: Option<bool>,
    /// How many segments a peer takes at a time. The default is 1000.
    batch_size: Option<NonZeroU32>,
    /// How long a peer waits for a batch to fill. The default is 1s.
    batch_timeout: Option<DurationValue>,
    /// Sets both `min-peers` and `max-peers`.
    n_peers: Option<NonZeroU32>,
    /// The task starts once it has this many peers. The default is 1.
    min_peers: Option<NonZeroU32>,
    /// The task takes up to this many peers. The default is `min-peers`.
    max_peers: Option<NonZeroU32>,
    /// The field or fields by which incoming segments are grouped.
    group_by_key: Option<OneOrMoreStrings>,
    /// A step whose result is a segment's group.
    group_by_fn: Option<String>,
    /// What happens when a grouped task loses a peer.
    flux_policy: Option<FluxPolicyName>,
    /// `always`, or a step that says whether an error restarts the peer.
    restart_pred_fn: Option<String>,
    /// The field or fields by which the task's windows skip repeated segments.
    uniqueness_key: Option<OneOrMoreStrings>,
    /// How long an id is remembered.
    uniqueness_ttl: Option<DurationValue>,
    /// Merges pairs of segments.
    join: Option<JoinTable>,
    /// How long a segment waits for its partner.
    join_ttl: Option<DurationValue>,
    /// Requeues a segment that fails.
    retry: Option<RetryTable>,
    /// Makes each peer call a function periodically.
    interval: Option<IntervalTable>,
    /// For an input, how long a call may take before its segment is replayed. The default is 60s.
    pending_timeout: Option<DurationValue>,
    /// For an input, how often `pending-timeout` is checked. The default is 1s.
    input_retry_timeout: Option<DurationValue>,
    /// For an input, how many of its segments can be in the workflow. The default is 10000.
    max_pending: Option<NonZeroU32>,
    /// For an input, how often a segment is replayed before it is rejected. The default is 10.
    max_replays: Option<u32>,
    /// For a live input, how long it is quiet before windows stop waiting for it. The default is 3s.
    idle_timeout: Option<DurationValue>,
    /// The language of `fn`.
    language: Option<LanguageName>,
    /// A label for readers.
    medium: Option<String>,
    /// A note for readers.
    doc: Option<String>,
}

/// A task's join.
#[derive(JsonSchema)]
#[schemars(rename_all = "kebab-case", deny_unknown_fields)]
pub(super) struct JoinTable {
    /// The field or fields that a pair shares.
    by: OneOrMoreStrings,
}

/// A task's requeues.
#[derive(JsonSchema)]
#[schemars(rename_all = "kebab-case", deny_unknown_fields)]
pub(super) struct RetryTable {
    /// How often a segment is requeued.
    n: u32,
}

/// A task's periodic call.
#[derive(JsonSchema)]
#[schemars(rename_all = "kebab-case", deny_unknown_fields)]
pub(super) struct IntervalTable {
    /// The step or sink to call.
    r#fn: String,
    /// The pause between calls.
    ms: DurationValue,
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

/// A window.
#[derive(JsonSchema)]
#[schemars(rename_all = "kebab-case", deny_unknown_fields)]
pub(super) struct WindowTable {
    /// The window's unique id.
    id: String,
    /// The task whose outputs the window takes.
    task: String,
    /// How the window's extents are laid out.
    r#type: WindowTypeName,
    /// `count`, `conj`, `[sum | min | max | average, field]`, or a registered aggregation.
    aggregation: OneOrMoreStrings,
    /// The field that holds a segment's number or time.
    window_key: Option<String>,
    /// The length of a fixed or sliding extent.
    range: Option<DistanceValue>,
    /// How far apart sliding extents end.
    slide: Option<DistanceValue>,
    /// The longest gap within a session.
    timeout_gap: Option<DistanceValue>,
    /// The number or time at which extents start. The default is 0, or no bound if the sizes are durations.
    min_key: Option<serde_json::Value>,
    /// How far ahead of the clock a time may be and still move the watermark. The default is 1h.
    max_ahead: Option<DurationValue>,
    /// The value that `min`, `max` or a registered aggregation starts with.
    init: Option<serde_json::Value>,
    /// How long after its end an extent is freed.
    allowed_lateness: Option<DistanceValue>,
    /// A strptime pattern for the key.
    time_format: Option<String>,
    /// The unit of a key that is a number.
    time_unit: Option<TimeUnitName>,
    /// A note for readers.
    doc: Option<String>,
}

/// A trigger.
#[derive(JsonSchema)]
#[schemars(rename_all = "kebab-case", deny_unknown_fields)]
pub(super) struct TriggerTable {
    /// The id of the trigger's window.
    window_id: String,
    /// When the trigger fires.
    on: TriggerName,
    /// Whether a fired extent keeps its state.
    refinement: RefinementName,
    /// The task or sink that takes the firings.
    sync: String,
    /// For `segment`, after how many segments the trigger fires.
    threshold: Option<NonZeroU32>,
    /// For `timer`, how often the trigger fires.
    period: Option<DurationValue>,
    /// For `punctuation`, a query expression on the segment, or a step's id.
    pred: Option<String>,
    /// For `percentile-watermark`, a share between 0 and 1.
    watermark_percentage: Option<f64>,
    /// How far the trigger's watermark is held back.
    delay: Option<DistanceValue>,
    /// The window's allowed lateness, if the window names none.
    allowed_lateness: Option<DistanceValue>,
    /// Whether all of a group's extents fire when one does.
    fire_all_extents: Option<bool>,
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
enum TaskTypeName {
    Input,
    Function,
    Output,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "kebab-case")]
enum FluxPolicyName {
    Kill,
    Continue,
    Recover,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "kebab-case")]
enum LanguageName {
    Rust,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "kebab-case")]
enum ActionName {
    Retry,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "kebab-case")]
enum WindowTypeName {
    Fixed,
    Sliding,
    Global,
    Session,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "kebab-case")]
enum TimeUnitName {
    S,
    Ms,
    Us,
    Ns,
    Serial,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "kebab-case")]
enum TriggerName {
    Segment,
    Timer,
    Punctuation,
    Watermark,
    PercentileWatermark,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "kebab-case")]
enum RefinementName {
    Accumulating,
    Discarding,
}

/// Matches a duration such as `30s`.
const DURATION_PATTERN: &str = "^[0-9.]+(ms|s|m|h|d)$";

/// A string, or a list of strings.
struct OneOrMoreStrings;

impl JsonSchema for OneOrMoreStrings {
    fn schema_name() -> Cow<'static, str> {
        "OneOrMoreStrings".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "array"], "items": {"type": "string"}})
    }
}

/// A duration with a unit, or a whole number of milliseconds.
struct DurationValue;

impl JsonSchema for DurationValue {
    fn schema_name() -> Cow<'static, str> {
        "DurationValue".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "integer"], "pattern": DURATION_PATTERN, "minimum": 0})
    }
}

/// A distance between window keys: a number, or a duration with a unit.
struct DistanceValue;

impl JsonSchema for DistanceValue {
    fn schema_name() -> Cow<'static, str> {
        "DistanceValue".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "number"], "pattern": DURATION_PATTERN, "minimum": 0})
    }
}
