//! The keys of windows and triggers.

use std::num::NonZeroU32;

use schemars::JsonSchema;

use super::aggregation::AggregationValue;
use super::values::{DistanceValue, DurationValue, TimeUnitName};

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
    /// A name such as `count`, a list such as `["sum", "amount"]` or `["top", "price", 3]`, or a table of those.
    aggregation: AggregationValue,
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
    /// The IANA name of the zone whose clock the extents follow, such as `Europe/Berlin`. The default is UTC.
    time_zone: Option<String>,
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
