//! The keys of an entry in the catalog.

use std::num::NonZeroU32;

use schemars::JsonSchema;

use super::values::{DistanceValue, DurationValue, OneOrMoreStrings, TimeUnitName};

/// A task. Any further keys are the settings of its plugin.
#[derive(JsonSchema)]
#[schemars(rename_all = "kebab-case")]
pub struct TaskTable {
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
    /// Joins the incoming segments: in pairs, with a `lookup`, or `with` another side within a span of time.
    join: Option<JoinTable>,
    /// How long a segment of a pair join waits for its partner.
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
    /// For a lookup join, the input, task or window whose newest record of each key is kept.
    lookup: Option<String>,
    /// The key of the lookup records. The default is `by`.
    lookup_by: Option<OneOrMoreStrings>,
    /// For an interval join, the input, task or window that is its second side.
    with: Option<String>,
    /// The key of the second side. The default is `by`.
    with_by: Option<OneOrMoreStrings>,
    /// The field that gets the whole lookup record or second segment. By default, the fields are merged.
    into: Option<String>,
    /// What becomes of a segment without a match. The default is `reject`.
    unmatched: Option<UnmatchedName>,
    /// What becomes of an unmatched segment of the second side. The default is `reject` if `unmatched` is `reject`, and otherwise `drop`.
    with_unmatched: Option<UnmatchedName>,
    /// The field that holds a segment's time or number.
    time: Option<String>,
    /// A strptime pattern for `time`.
    time_format: Option<String>,
    /// The unit of a `time` that is a number.
    time_unit: Option<TimeUnitName>,
    /// The IANA name of the zone of the times that have no offset. The default is UTC.
    time_zone: Option<String>,
    /// The time field of the second side. The default is `time`.
    with_time: Option<String>,
    /// A strptime pattern for the time of the second side.
    with_time_format: Option<String>,
    /// The unit of the second side's time, if that is a number.
    with_time_unit: Option<TimeUnitName>,
    /// The zone of the second side's times. The default is `time-zone`.
    with_time_zone: Option<String>,
    /// How far apart the times of a pair may be.
    within: Option<DistanceValue>,
    /// How long before a segment its partner on the second side may be. The default is `within`, or else 0.
    before: Option<DistanceValue>,
    /// How long after a segment its partner on the second side may be. The default is `within`, or else 0.
    after: Option<DistanceValue>,
    /// How far the segments may be out of order. The default is 0.
    delay: Option<DistanceValue>,
    /// How far ahead of the clock a time may be and still move the watermark. The default is 1h.
    max_ahead: Option<DurationValue>,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "kebab-case")]
enum UnmatchedName {
    Reject,
    Pass,
    Drop,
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
